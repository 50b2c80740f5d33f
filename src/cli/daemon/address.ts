import { lstatSync, mkdirSync, readdirSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';
import { tryOrNothing } from '../../contracts/errors.js';
import { hashOf } from '../../support/json/json.js';
import { platform } from '../../support/platform/index.js';
import { stateDirOf } from '../sources/own-files.js';
import type { Sources } from '../sources/sources.js';
import { type CommonOptions, UsageError } from '../terminal/invocation.js';

const ID_LENGTH = 16;
const EXTENSION = '.sock';

/** The folder of one state folder's sockets. On Windows, each is a file that names a pipe. */
export function socketFolder(options: CommonOptions): string {
  const stateDir = stateDirOf(options);
  const id = hashOf(platform.pathKey(stateDir)).slice(0, ID_LENGTH);
  return platform.sockets.folder(stateDir, id, ID_LENGTH + EXTENSION.length);
}

export function socketPath(options: CommonOptions, sources: Sources): string {
  return join(socketFolder(options), hashOf(sources.identity).slice(0, ID_LENGTH) + EXTENSION);
}

export function socketsIn(folder: string): string[] {
  if (inodeOf(folder) === undefined) return [];
  assertPrivate(folder);
  return readdirSync(folder).flatMap((name) => (name.endsWith(EXTENSION) ? join(folder, name) : []));
}

export function makeSocketFolder(folder: string): void {
  if (inodeOf(folder) === undefined) mkdirSync(folder, { recursive: true, mode: 0o700 });
  assertPrivate(folder);
}

/** Whoever can enter the folder could call the servers, or pose as the daemon and be sent their secrets. */
export function assertPrivate(folder: string): void {
  if (platform.sockets.isPrivateFolder(folder)) return;
  const problem = `${folder} is not a folder that only you can open, so "patchbay up" does not use it.`;
  throw new UsageError(`${problem} Remove it, or choose another --state-dir.`, 'INVALID_CONFIG');
}

/** `undefined` if the path does not exist or cannot be accessed. */
export function inodeOf(path: string): bigint | undefined {
  return tryOrNothing(() => lstatSync(path, { bigint: true }).ino);
}

/** Removes the socket only if it is still `inode`, since another daemon may have replaced it. */
export function removeSocket(path: string, inode = inodeOf(path)): void {
  try {
    // Not `rmSync`: after its plain stat of a socket, Node's loader stops following symlinks.
    if (inodeOf(path) === inode) unlinkSync(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
  }
}
