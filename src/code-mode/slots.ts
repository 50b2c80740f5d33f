import { ignore, onAbort } from '../support/async/waiting.js';

/** A semaphore: first come, first served. */
export class Slots {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(count: number) {
    this.#free = count;
  }

  /** Rejects with the signal's reason, and then holds no slot. */
  async take(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    if (this.#free >= 1) {
      this.#free--;
      return;
    }
    let stopWatching = ignore;
    await new Promise<void>((admit, reject) => {
      this.#waiting.add(admit);
      stopWatching = onAbort(signal, () => this.#waiting.delete(admit) && reject(signal?.reason));
    });
    stopWatching();
  }

  release(): void {
    const [admit] = this.#waiting;
    if (admit) this.#waiting.delete(admit);
    else this.#free++;
    admit?.();
  }
}
