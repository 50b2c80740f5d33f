import { homedir } from 'node:os';
import { join } from 'node:path';

const MACHINE_FOLDERS = {
  SystemRoot: 'C:\\Windows',
  ProgramFiles: 'C:\\Program Files',
  ProgramData: 'C:\\ProgramData',
};

export const appData = (): string => process.env.APPDATA || join(homedir(), 'AppData', 'Roaming');
export const localAppData = (): string => process.env.LOCALAPPDATA || join(homedir(), 'AppData', 'Local');

export const machineFolder = (name: keyof typeof MACHINE_FOLDERS): string => process.env[name] || MACHINE_FOLDERS[name];

/** Windows' own programs are started by their full paths, since a bare name is first looked for in the working folder. */
export const systemProgram = (path: string): string => join(machineFolder('SystemRoot'), 'System32', path);
