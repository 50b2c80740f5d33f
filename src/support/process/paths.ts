import { homedir } from 'node:os';
import { platform } from '../platform/index.js';

/** Expands a leading `~`, as a shell would. */
export function withHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}

/** Whether two absolute paths are spelt alike. On Windows, `c:\work` is `C:\Work`. Links are not followed. */
export const isSamePath = (one: string, other: string): boolean => platform.pathKey(one) === platform.pathKey(other);

/** Whether a command's argument names a JavaScript, TypeScript or Python file. */
export const isScriptName = (argument: string): boolean => /\.([cm]?[jt]s|py)$/.test(argument);
