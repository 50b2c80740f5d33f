export interface StoreWriteOptions {
  /** The key is gone after this many milliseconds. */
  readonly ttlMs?: number;
  /** Replaces the value of a key that exists, and leaves its expiry as it is. A missing key stays missing. */
  readonly keepTtl?: boolean;
}

/**
 * Keeps cached lists, tokens and approvals. Values are opaque text, which the host versions and checks. Keys are any
 * text of any length. A manager never closes its store, so several can share one.
 */
export interface StorePlugin {
  get(key: string): Promise<string | undefined>;
  /**
   * A reader sees the old value or the new one, never a part. Only a store that has `expireAfter` is given `options`.
   * Without them, the key does not expire.
   */
  set(key: string, value: string, options?: StoreWriteOptions): Promise<void>;
  delete(key: string): Promise<void>;
  /** Runs `work` while holding the lock for `key`, among all who share the store. `signal` cancels the wait for it. */
  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T>;
  /**
   * Like `set`, but only if the key is missing or has expired. Resolves to whether it wrote. Of any number of callers
   * who share the store, at most one gets `true`. Deferred calls need it, since a lock's holder can outlast its lock.
   */
  setIfAbsent?(key: string, value: string, options?: Pick<StoreWriteOptions, 'ttlMs'>): Promise<boolean>;
  /** Calls `listener` when `key` may have changed, until the returned function is called. */
  watch?(key: string, listener: () => void): () => void;
  /** Makes an existing key expire `ttlMs` from now. Watchers need not be told of this, or of the expiry. */
  expireAfter?(key: string, ttlMs: number): Promise<void>;
  /** The keys that start with `prefix`, which is plain text and not a pattern. It may scan the whole store. */
  listKeys?(prefix: string): Promise<string[]>;
  /**
   * For a store with records whose keys it cannot list, such as files named by a hash: the values of those that may be
   * under `prefix`. A purge derives keys from the values and calls `get`. Each record found that way must be listed
   * from then on.
   */
  readUnlisted?(prefix: string): Promise<string[]>;
  /**
   * Deletes the unlisted records that are certainly under `prefix`, now or once that becomes known. Resolves to the
   * locations of those that it kept because they may have another prefix.
   */
  deleteUnlisted?(prefix: string): Promise<string[]>;
}
