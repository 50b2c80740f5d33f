import { untilAborted } from './waiting.js';

/** Runs work one at a time for each key, in the order of arrival. */
export class KeyedQueue<Key = string> {
  readonly #lastInLine = new Map<Key, Promise<void>>();

  /** `signal` cancels the wait, but not work that has begun. */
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
