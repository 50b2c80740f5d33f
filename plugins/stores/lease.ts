import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, untilAborted } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';

/** A lock whose holder has not renewed it for this long is free. */
export const LEASE_MS = 10_000;

/** One contender's claim on a lock that is shared between processes. */
export interface Lease {
  tryAcquire(): Promise<boolean>;
  renew(): Promise<unknown>;
  /** Releases the lock only if this contender holds it. */
  release(): Promise<unknown>;
}

/** Waits for the lease, and renews it for as long as `work` runs. */
export async function withLease<T>(lease: Lease, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  for (let refusals = 1; !(await lease.tryAcquire()); refusals++) {
    await untilAborted(sleep(backoffMs(refusals, 5, 100)), signal);
  }
  let renewing: Promise<unknown> | undefined;
  const timer = setInterval(() => {
    renewing = lease.renew().catch(ignore);
  }, LEASE_MS / 5).unref();
  try {
    signal?.throwIfAborted();
    return await work();
  } finally {
    clearInterval(timer);
    await renewing;
    // A failed release must not hide the result. The lease expires by itself.
    await lease.release().catch(ignore);
  }
}
