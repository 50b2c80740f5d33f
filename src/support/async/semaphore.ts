import { LinkedList } from './linked-list.js';
import { onAbort } from './waiting.js';

/** Limits how much work runs at once. The rest waits in order of arrival. */
export class Semaphore {
  readonly #waiting = new LinkedList<{ admit(): void; reject(reason: unknown): void }>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Whether some work is waiting. */
  get isContended(): boolean {
    return this.#waiting.first !== undefined;
  }

  /** An abort ends the wait, but not work that has begun. `options.signal` is read only if the work has to wait. */
  async run<T>(
    work: () => Promise<T>,
    options: { readonly signal?: AbortSignal },
    toError = (reason: unknown): unknown => reason,
  ): Promise<T> {
    if (this.#free >= 1) this.#free--;
    else await this.#wait(options.signal, toError);
    try {
      return await work();
    } finally {
      const next = this.#waiting.shift();
      if (next) next.admit();
      else this.#free++;
    }
  }

  rejectWaiting(reason: unknown): void {
    while (this.#waiting.first) this.#waiting.shift()?.reject(reason);
  }

  #wait(signal: AbortSignal | undefined, toError: (reason: unknown) => unknown): Promise<void> {
    return new Promise((resolve, reject) => {
      const link = this.#waiting.push({
        admit: () => (stopWatching(), resolve()),
        reject: (reason) => (stopWatching(), reject(reason)),
      });
      const stopWatching = onAbort(signal, () => {
        this.#waiting.delete(link);
        reject(toError(signal?.reason));
      });
    });
  }
}
