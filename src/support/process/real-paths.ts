import { realpathSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';

export function realPathOf(path: string): string {
  return tryOrNothing(() => realpathSync.native(path)) ?? resolve(path);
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
