import { existsSync, readFileSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { foldersUpFrom, realPathOf } from '../../support/process/real-paths.js';
import { pathsIn } from '../host-files.js';
import { membersOf } from '../sections.js';

/** What a host keeps in a folder. One that cannot be listed holds nothing that the host could use either. */
export function listFolder(folder: string, pattern?: RegExp): string[] {
  try {
    return pathsIn(folder, pattern);
  } catch {
    return [];
  }
}

/** One spelling for each place, however a host wrote its path. */
export function canonical(path: string): string {
  const real = realPathOf(resolve(path));
  return process.platform === 'win32' ? real.toLowerCase() : real;
}

/** A folder and those above it in its git checkout, nearest first. */
export function withinCheckout(folder: string): string[] {
  const folders = foldersUpFrom(canonical(folder));
  const top = folders.findIndex((one) => existsSync(join(one, '.git')));
  return folders.slice(0, Math.max(top, 0) + 1);
}

/** Where a host may have filed what it knows of a project: also under the main checkout of a linked worktree. */
export function projectFolders(folder: string): string[] {
  const folders = withinCheckout(folder);
  const top = folders.at(-1) ?? folder;
  const [, main] = /^gitdir: (.*)[\\/]\.git[\\/]worktrees[\\/]/.exec(gitLinkIn(top)) ?? [];
  return main === undefined ? folders : [...folders, canonical(resolve(top, main))];
}

function gitLinkIn(folder: string): string {
  try {
    const link = statSync(join(folder, '.git'));
    return link.isFile() && link.size < 4096 ? readFileSync(join(folder, '.git'), 'utf8') : '';
  } catch {
    return '';
  }
}

/** The values of a table by path that belong to these canonical folders, in the folders' order. */
export function valuesFor(table: unknown, folders: readonly string[]): unknown[][] {
  const rows = membersOf(table).map(([path, value]) => ({ path: canonical(path), value }));
  return folders.map((folder) => rows.filter(({ path }) => path === folder).map(({ value }) => value));
}

/** What such a table says of the nearest folder that it has. Two spellings of that folder give two values. */
export function nearestValues(table: unknown, folders: readonly string[]): unknown[] {
  return valuesFor(table, folders).find((values) => values.length > 0) ?? [];
}
