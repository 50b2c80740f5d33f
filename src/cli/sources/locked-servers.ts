import type { ServerConfig } from '../../contracts/config.js';
import { PatchbayError } from '../../contracts/errors.js';
import { LockFile } from '../../support/lock-file/lock-file.js';
import { asUsageError } from '../terminal/invocation.js';

export function readLock(path: string): LockFile {
  try {
    return LockFile.read(path);
  } catch (error) {
    return asUsageError(error);
  }
}

/** For a server that is listed from the lock and has no usable config, as in a build that lacks its secrets. */
export const LISTED_ONLY: ServerConfig = {
  type: 'in-memory',
  lazy: true,
  server: () =>
    Promise.reject(new PatchbayError('INVALID_CONFIG', 'It is in the lock file, but has no config to start it with.')),
};
