import { setImmediate as nextTurn } from 'node:timers/promises';
import { settledWithin } from './waiting.js';

/** Promises that a shutdown waits for. */
export class WorkInProgress {
  readonly #work = new Set<Promise<unknown>>();

  get isEmpty(): boolean {
    return this.#work.size === 0;
  }

  track<T>(work: Promise<T>): Promise<T> {
    this.#work.add(work);
    return work.finally(() => this.#work.delete(work));
  }

  /** Also waits for work that begins meanwhile, such as the next call of a sequence. */
  async wait(timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    do {
      await settledWithin(Promise.allSettled(this.#work), Math.max(deadline - performance.now(), 0));
      // Let the last result reach its caller, who may begin more work.
      await nextTurn();
    } while (!this.isEmpty && performance.now() < deadline);
  }
}
