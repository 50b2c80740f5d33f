import { homedir } from 'node:os';

/** Expands a leading `~`, as a shell would. */
export function withHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}

/** Whether a command's argument names a JavaScript, TypeScript or Python file. */
export const isScriptName = (argument: string): boolean => /\.([cm]?[jt]s|py)$/.test(argument);
