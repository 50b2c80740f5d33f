import { PatchbayError } from '../contracts/errors.js';
import { DEFAULT_LOCK_PATH, type LockChange, type LockOptions } from '../contracts/lock.js';
import { ClientManager } from '../manager/client-manager.js';
import { PATH_RULE, pathOf } from '../support/lock-file/json-file.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { listServers } from './listing.js';
import { changesFrom, type LockUpdate, writeUpdate } from './lock-update.js';

const LOCK_RULES: Rules<LockOptions> = { path: PATH_RULE, servers: rules.textList };

/**
 * Lists the manager's servers, which starts the lazy ones, and writes the lock file. Resolves to what has changed in it.
 * If a server fails, it rejects and the file stays as it was.
 */
export async function writeLock(manager: ClientManager, options: LockOptions = {}): Promise<LockChange[]> {
  return writeUpdate(await updateFor('writeLock', manager, options));
}

/** Like `writeLock`, but it writes nothing. The result is empty if the servers match the file. */
export async function checkLock(manager: ClientManager, options: LockOptions = {}): Promise<LockChange[]> {
  return changesFrom(await updateFor('checkLock', manager, options));
}

async function updateFor(subject: string, manager: ClientManager, options: LockOptions): Promise<LockUpdate> {
  if (!(manager instanceof ClientManager))
    throw new PatchbayError('INVALID_CONFIG', `${subject} takes a ClientManager.`);
  checkOptions(subject, options, LOCK_RULES);
  const { path = DEFAULT_LOCK_PATH, servers } = options;
  return {
    manager,
    path: pathOf(path),
    listings: await listServers(manager, servers),
    isPartial: servers !== undefined,
  };
}
