import { ignore, untilAborted } from './waiting.js';

/** Runs work one at a time for each key, in the order of arrival. */
export class KeyedQueue<Key = string> {
  readonly #lastInLine = new Map<Key, Promise<void>>();

  /** `signal` gives up the wait, but not work that has begun. */
  run<T>(key: Key, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const ahead = this.#lastInLine.get(key) ?? Promise.resolve();
    const result = untilAborted(ahead, signal).then(work);
    const done = Promise.allSettled([ahead, result]).then(() => {
      if (this.#lastInLine.get(key) === done) this.#lastInLine.delete(key);
    });
    this.#lastInLine.set(key, done);
    return result;
  }
}

/** Listeners by key. They are called in a microtask, so that none runs inside the change that it hears of. */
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
