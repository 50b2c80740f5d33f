import type { StorePlugin } from '../../src/contracts/store.js';
import { KeyedListeners, KeyedQueue } from '../../src/support/keyed.js';

/** The default store. It lasts as long as the process, and managers in that process can share it. */
export class MemoryStore implements StorePlugin {
  readonly #values = new Map<string, string>();
  readonly #locks = new KeyedQueue();
  readonly #listeners = new KeyedListeners();

  async get(key: string): Promise<string | undefined> {
    return this.#values.get(key);
  }

  async set(key: string, value: string): Promise<void> {
    this.#values.set(key, value);
    this.#listeners.notify(key);
  }

  async delete(key: string): Promise<void> {
    if (this.#values.delete(key)) this.#listeners.notify(key);
  }

  withLock<T>(key: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#locks.run(key, work, signal);
  }

  watch(key: string, listener: () => void): () => void {
    return this.#listeners.add(key, listener);
  }
}
