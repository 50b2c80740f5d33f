import { existsSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';
import { platform } from '../../support/platform/index.js';
import { foldersUpFrom, realPathOf } from '../../support/process/real-paths.js';
import { pathsIn } from '../host-paths.js';
import { membersOf } from '../sections.js';

/** The paths in a folder, or none if it cannot be listed, in which case the host could not read them either. */
export function listFolder(folder: string, pattern?: RegExp): string[] {
  return tryOrNothing(() => pathsIn(folder, pattern)) ?? [];
}

/** A path in a form that can be compared: absolute, with symlinks resolved, and in lower case on Windows. */
export function canonical(path: string): string {
  return platform.pathKey(realPathOf(resolve(path)));
}

/** Resolves symlinks in the folder only: a file that is itself a symlink is still where the host looks for it. */
export const locationOf = (path: string): string => platform.pathKey(join(canonical(dirname(path)), basename(path)));

export function withinCheckout(folder: string): string[] {
  const folders = foldersUpFrom(canonical(folder));
  const top = folders.findIndex((one) => existsSync(join(one, '.git')));
  return folders.slice(0, Math.max(top, 0) + 1);
}

/** The folders under which a host may store a project's settings, including the main checkout of a linked worktree. */
export function projectFolders(folder: string): string[] {
  const folders = withinCheckout(folder);
  const top = folders.at(-1) ?? folder;
  const [, main] = /^gitdir: (.*)[\\/]\.git[\\/]worktrees[\\/]/.exec(tryOrNothing(() => gitLinkIn(top)) ?? '') ?? [];
  return main === undefined ? folders : [...folders, canonical(resolve(top, main))];
}

function gitLinkIn(folder: string): string {
  const link = statSync(join(folder, '.git'));
  return link.isFile() && link.size < 4096 ? readFileSync(join(folder, '.git'), 'utf8') : '';
}

/** For each of these canonical folders, the values that a table keyed by path has for it. */
export function valuesFor(table: unknown, folders: readonly string[]): unknown[][] {
  const rows = membersOf(table).map(([path, value]) => ({ path: canonical(path), value }));
  return folders.map((folder) => rows.filter(({ path }) => path === folder).map(({ value }) => value));
}

/** The values for the first of the folders that the table has: one for each way in which it spells that path. */
export function nearestValues(table: unknown, folders: readonly string[]): unknown[] {
  return valuesFor(table, folders).find((values) => values.length > 0) ?? [];
}
