/**
 * Where catalogues, tokens and approvals are kept. Values are opaque text: the host versions and checks them.
 * Keys are any text of any length. A manager never closes its store, so that several can share one.
 */
export interface StorePlugin {
  get(key: string): Promise<string | undefined>;
  /** A reader sees the old value or the new one, never a part. */
  set(key: string, value: string): Promise<void>;
  delete(key: string): Promise<void>;
  /** Runs `work` while nobody else who shares the store holds `key`'s lock. `signal` gives up the wait. */
  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** Calls `listener` when `key` may have changed, until the returned function is called. */
  watch?(key: string, listener: () => void): () => void;
}
