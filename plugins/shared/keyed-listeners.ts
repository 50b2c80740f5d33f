import { ignore } from './errors.js';

/** Listeners by key. They are called in a microtask, so that none runs inside the change that it is told of. */
export class KeyedListeners<Key = string> {
  readonly #byKey = new Map<Key, Set<{ listener: () => void }>>();

  get isEmpty(): boolean {
    return this.#byKey.size === 0;
  }

  /** Returns the function that removes the listener. */
  add(key: Key, listener: () => void): () => void {
    const entries = this.#byKey.get(key) ?? new Set();
    const entry = { listener };
    this.#byKey.set(key, entries.add(entry));
    return () => {
      entry.listener = ignore;
      if (entries.delete(entry) && entries.size === 0) this.#byKey.delete(key);
    };
  }

  notify(key: Key): void {
    for (const entry of this.#byKey.get(key) ?? []) queueMicrotask(() => entry.listener());
  }

  notifyAll(): void {
    for (const key of this.#byKey.keys()) this.notify(key);
  }
}
