import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

export const home = (...parts: string[]): string => join(homedir(), ...parts);
export const xdgConfig = (...parts: string[]): string => join(process.env.XDG_CONFIG_HOME || home('.config'), ...parts);
export const withJsonc = (path: string): string[] => [path, `${path}c`];
export const pathFromEnv = (variable: string): string[] =>
  process.env[variable] ? [resolve(process.env[variable])] : [];
export const firstExisting = (paths: string[]): string[] => [paths.find((path) => existsSync(path)) ?? paths[0] ?? ''];

export const copilotHome = (name: string): string => join(process.env.COPILOT_HOME || home('.copilot'), name);
export const geminiHome = (name: string): string => join(process.env.GEMINI_CLI_HOME || home(), '.gemini', name);

export const continueHome = (name = ''): string => join(process.env.CONTINUE_GLOBAL_DIR || home('.continue'), name);

export function gooseHome(name: string): string {
  if (process.env.GOOSE_PATH_ROOT) return join(process.env.GOOSE_PATH_ROOT, 'config', name);
  return process.platform === 'win32' ? appData('Block', 'goose', 'config', name) : xdgConfig('goose', name);
}

/** The user's own config, and then the one that Crush itself writes. */
export function crushFiles(): string[] {
  const { CRUSH_GLOBAL_CONFIG, CRUSH_GLOBAL_DATA, XDG_DATA_HOME, LOCALAPPDATA } = process.env;
  const data = process.platform === 'win32' ? LOCALAPPDATA || home('AppData', 'Local') : home('.local', 'share');
  const folders = [
    CRUSH_GLOBAL_CONFIG || xdgConfig('crush'),
    CRUSH_GLOBAL_DATA || join(XDG_DATA_HOME || data, 'crush'),
  ];
  return folders.map((folder) => join(folder, 'crush.json'));
}

export function appData(...parts: string[]): string {
  if (process.platform === 'darwin') return home('Library', 'Application Support', ...parts);
  if (process.platform === 'win32') return join(process.env.APPDATA || home('AppData', 'Roaming'), ...parts);
  return xdgConfig(...parts);
}

/** Where an administrator puts a host's settings: `/etc/<unixName>` on Linux, and a folder `name` elsewhere. */
export function systemFolder(unixName: string, name: string, onWindows: 'ProgramFiles' | 'ProgramData'): string {
  if (process.platform === 'darwin') return join('/Library/Application Support', name);
  if (process.platform !== 'win32') return join('/etc', unixName);
  return join(process.env[onWindows] ?? 'C:\\', onWindows === 'ProgramData' ? unixName : name);
}

export function pathsIn(folder: string, pattern = /./): string[] {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.sort().map((name) => join(folder, name));
}

export const continueBlocks = (folder: string): string[] => pathsIn(join(folder, 'mcpServers'), /\.(ya?ml|json)$/);
