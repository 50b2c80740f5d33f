import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import envPaths from 'env-paths';
import type { CommonOptions } from './invocation.js';

export const PROJECT_FILES = ['.mcp.json', 'mcp.json'] as const;

const folders = (): { data: string; config: string } => envPaths('patchbay', { suffix: '' });

export const stateDirOf = ({ stateDir }: CommonOptions): string => resolve(stateDir || folders().data);

/** The config for folders that have none of their own. */
export const userFile = (): string => join(folders().config, 'mcp.json');

export const projectFile = (): string | undefined =>
  PROJECT_FILES.map((name) => resolve(name)).find((path) => existsSync(path));

export function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/** Whether a path lies in a folder, as it is written or through links. */
export function isInside(folder: string, path: string): boolean {
  return [...foldersUpFrom(resolve(path)), ...foldersUpFrom(realPathOf(path))].some(
    (one) => realPathOf(one) === realPathOf(folder),
  );
}

/** The path itself, and each folder above it. */
export function foldersUpFrom(path: string): string[] {
  return dirname(path) === path ? [path] : [path, ...foldersUpFrom(dirname(path))];
}
