import { KeyedQueue, type StorePlugin, type StoreWriteOptions } from '../../src/plugin/index.js';
import { KeyedListeners } from '../shared/keyed-listeners.js';
import { type CreateOptions, lifetimeOf, lifetimeOfNew } from './write-options.js';

const SWEEP_PERIOD_MS = 60_000;

interface ExpiringValue {
  value: string;
  expiresAt: number;
}

/** The default store. It lasts as long as the process, and managers in that process can share it. */
export class MemoryStore implements StorePlugin {
  readonly #entries = new Map<string, ExpiringValue>();
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();
  #nextSweepAt = 0;

  async get(key: string): Promise<string | undefined> {
    return this.#unexpired(key)?.value;
  }

  async set(key: string, value: string, options?: StoreWriteOptions): Promise<void> {
    const ttl = lifetimeOf(options);
    this.#sweep();
    const expiresAt = ttl === 'keep' ? this.#unexpired(key)?.expiresAt : Date.now() + ttl;
    if (expiresAt === undefined) return;
    this.#entries.set(key, { value, expiresAt });
    this.#listeners.notify(key);
  }

  async setIfAbsent(key: string, value: string, options?: CreateOptions): Promise<boolean> {
    const ttlMs = lifetimeOfNew(options);
    if (this.#unexpired(key)) return false;
    await this.set(key, value, { ttlMs });
    return true;
  }

  async delete(key: string): Promise<void> {
    if (this.#entries.delete(key)) this.#listeners.notify(key);
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#locks.run(key, work, signal);
  }

  watch(key: string, listener: () => void): () => void {
    return this.#listeners.add(key, listener);
  }

  async expireAfter(key: string, ttlMs: number): Promise<void> {
    const entry = this.#unexpired(key);
    if (entry) entry.expiresAt = Date.now() + ttlMs;
  }

  async listKeys(prefix: string): Promise<string[]> {
    return [...this.#entries.keys()].filter((key) => key.startsWith(prefix) && this.#unexpired(key));
  }

  #unexpired(key: string): ExpiringValue | undefined {
    const entry = this.#entries.get(key);
    if (!entry || entry.expiresAt > Date.now()) return entry;
    this.#entries.delete(key);
    return undefined;
  }

  /** Removes expired entries. Only writes make the store grow, so they trigger this and no timer is needed. */
  #sweep(): void {
    if (Date.now() < this.#nextSweepAt) return;
    this.#nextSweepAt = Date.now() + SWEEP_PERIOD_MS;
    for (const key of this.#entries.keys()) this.#unexpired(key);
  }
}
