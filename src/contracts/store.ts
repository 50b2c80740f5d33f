export interface StoreWriteOptions {
  /** The key is gone after this many milliseconds. */
  readonly ttlMs?: number;
  /** Replaces the value of a key that exists, and leaves its expiry as it is. A missing key stays missing. */
  readonly keepTtl?: boolean;
}

/**
 * Where catalogues, tokens and approvals are kept. Values are opaque text: the host versions and checks them.
 * Keys are any text of any length. A manager never closes its store, so that several can share one.
 */
export interface StorePlugin {
  get(key: string): Promise<string | undefined>;
  /**
   * A reader sees the old value or the new one, never a part. Only a store that has `expireAfter` is given `options`.
   * Without them, the key does not expire.
   */
  set(key: string, value: string, options?: StoreWriteOptions): Promise<void>;
  delete(key: string): Promise<void>;
  /** Runs `work` while nobody else who shares the store holds `key`'s lock. `signal` gives up the wait. */
  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /** Calls `listener` when `key` may have changed, until the returned function is called. */
  watch?(key: string, listener: () => void): () => void;
  /** Makes a key that exists expire `ttlMs` from now. Watchers need not hear of this, or of the expiry. */
  expireAfter?(key: string, ttlMs: number): Promise<void>;
  /** The keys that start with `prefix`, which is plain text and no pattern. It may scan the whole store. */
  listKeys?(prefix: string): Promise<string[]>;
  /**
   * For a store that holds records which `listKeys` cannot name: the values of those that may be under `prefix`.
   * A purge works out their keys as far as it can, and a record that `get` finds must then be listed.
   */
  readUnlisted?(prefix: string): Promise<string[]>;
  /**
   * Deletes those of such records that are provably under `prefix`, now or when that shows.
   * Resolves to the places of the records that it kept because they may have another prefix.
   */
  deleteUnlisted?(prefix: string): Promise<string[]>;
}
