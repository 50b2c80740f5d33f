import { messageOf, onAbort } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import type { AccountRecords } from './account-records.js';
import type { Grant } from '../formats.js';

export type LoginListener = (change: 'login' | 'logout') => void;

/** Identifies a login. `null` means that nobody is logged in. */
const loginOf = (grant: Grant | undefined): number | null => (grant ? (grant.loggedInAt ?? 0) : null);

/** Calls `listener` when the stored login expires, or another manager replaces or deletes it. Refreshes are ignored. */
export async function watchLogin(records: AccountRecords, listener: LoginListener): Promise<void> {
  const { signal, name, logger } = records.setup.context;
  const { loadedGrants, ownChanges } = records.state;
  let known = loadedGrants.has(name) ? { grant: loadedGrants.get(name) } : undefined;
  let watched: { readonly grantId?: string; stop(): void } = { stop: ignore };
  let checks = Promise.resolve();
  let isQueued = false;

  async function check(): Promise<void> {
    isQueued = false;
    const grantId = await records.currentGrantId();
    if (grantId !== watched.grantId && !signal.aborted) {
      watched.stop();
      watched = { grantId, stop: grantId === undefined ? ignore : records.grants.watch(grantId, queueCheck) };
    }
    const grant = grantId === undefined ? undefined : await records.grants.read(grantId);
    const before = known;
    known = { grant };
    if (!before || signal.aborted) return;
    if (loginOf(grant) !== loginOf(before.grant)) {
      const isOwn = ownChanges.get(name) === loginOf(grant);
      ownChanges.delete(name);
      if (!isOwn) listener(grant ? 'login' : 'logout');
    } else if (before.grant?.isRefused && !grant?.isRefused) {
      // Another process had refreshed the login during an outage of the store, and has now saved it.
      listener('login');
    } else if (grant?.isRefused && !before.grant?.isRefused && !records.setup.isInteractive) {
      // The new session is refused, so the server's status asks for a login. An interactive one would open a browser.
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

  onAbort(signal, records.servers.watch(records.serverId, queueCheck));
  onAbort(signal, records.logouts.watch(records.serverId, queueCheck));
  onAbort(signal, () => watched.stop());
  queueCheck();
  await checks;
}
