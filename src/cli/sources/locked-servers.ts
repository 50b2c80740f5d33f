import { existsSync } from 'node:fs';
import type { ServerConfig } from '../../contracts/config.js';
import { PatchbayError } from '../../contracts/errors.js';
import { DEFAULT_LOCK_PATH } from '../../contracts/lock.js';
import { LockFile } from '../../support/lock-file/lock-file.js';
import { quoted } from '../../support/text/text.js';
import { asUsageError, UsageError } from '../terminal/invocation.js';

export function readLock(path: string): LockFile {
  if (!/[./\\]/.test(path) && !existsSync(path)) {
    throw new UsageError(
      `There is no lock file ${quoted(path)}. To use ${DEFAULT_LOCK_PATH}, put --lock last.`,
      'INVALID_CONFIG',
    );
  }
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
