import { messageOf, onAbort } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import type { AccountRecords } from './account-records.js';
import type { Grant } from '../formats.js';

interface LoginState {
  /** `null` if nobody is logged in. */
  readonly loggedInAt: number | null;
  readonly isRefused: boolean;
}

function stateOf(grant: Grant | undefined): LoginState {
  return { loggedInAt: grant ? (grant.loggedInAt ?? 0) : null, isRefused: grant?.isRefused === true };
}

/** Calls `listener` when another manager or process replaces or deletes the stored login. Refreshes are ignored. */
export async function watchLogin(
  records: AccountRecords,
  listener: (change: 'login' | 'logout') => void,
): Promise<void> {
  const { signal, name, logger } = records.setup.context;
  const { loadedGrants, ownChanges } = records.state;
  let known = loadedGrants.has(name) ? stateOf(loadedGrants.get(name)) : undefined;
  let watched: { readonly grantId?: string; stop(): void } = { stop: ignore };
  let checks = Promise.resolve();
  let isQueued = false;

  async function read(): Promise<LoginState> {
    const grantId = await records.currentGrantId();
    if (grantId !== watched.grantId && !signal.aborted) {
      watched.stop();
      watched = { grantId, stop: grantId === undefined ? ignore : records.grants.watch(grantId, queueCheck) };
    }
    return stateOf(grantId === undefined ? undefined : await records.grants.read(grantId));
  }

  async function check(): Promise<void> {
    isQueued = false;
    const before = known;
    const now = (known = await read());
    if (!before || signal.aborted) return;
    if (now.loggedInAt !== before.loggedInAt) {
      const isOwn = ownChanges.get(name) === now.loggedInAt;
      ownChanges.delete(name);
      if (!isOwn) listener(now.loggedInAt === null ? 'logout' : 'login');
    } else if (before.isRefused && !now.isRefused) {
      // Another process had refreshed the login during an outage of the store, and has now saved it.
      listener('login');
    }
  }

  function queueCheck(): void {
    if (isQueued) return;
    isQueued = true;
    checks = checks.then(check).catch((error: unknown) => {
      logger.warn(`Could not follow a change of its login: ${messageOf(error)}`);
    });
  }

  const stopWatchingServer = records.servers.watch(records.serverId, queueCheck);
  const stopWatchingLogouts = records.logouts.watch(records.serverId, queueCheck);
  onAbort(signal, () => {
    stopWatchingLogouts();
    stopWatchingServer();
    watched.stop();
  });
  queueCheck();
  await checks;
}
