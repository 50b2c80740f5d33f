/** How long a call's records outlast its expiry, so that it is seen to have expired and a late result can be read. */
export const DEFERRED_GRACE_MS = 10 * 60_000;

interface Expiring {
  readonly expiresAt: number;
}

/** Whether the records of a deferred call are still kept. */
export const isKept = ({ expiresAt }: Expiring): boolean => expiresAt + DEFERRED_GRACE_MS > Date.now();

/** The time to live of a record that belongs to these calls. */
export function lifetimeOf(calls: Expiring | readonly Expiring[]): { ttlMs: number } {
  const now = Date.now();
  const lastExpiry = [calls].flat().reduce((last, { expiresAt }) => Math.max(last, expiresAt), now);
  return { ttlMs: lastExpiry - now + DEFERRED_GRACE_MS };
}
