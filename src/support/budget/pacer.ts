import { setImmediate as nextTurn } from 'node:timers/promises';
import { LinkedList } from '../async/linked-list.js';

/** A step is the start of a request or a chunk of 64 KB, so this is some milliseconds of work. */
const STEPS_PER_TURN = 32;

/**
 * Keeps each turn of the event loop short, however much one tenant has to do. Node reads every socket that is ready in
 * each turn but accepts only one connection, and a call takes several turns, so long turns add up for everyone.
 */
export class Pacer {
  readonly #steps = new Map<string | undefined, number>();
  readonly #waiting = new Map<string | undefined, LinkedList<() => void>>();

  /** Counts one step. If the tenant has had its share of this turn, it returns a later turn to wait for. */
  step(tenant: string | undefined): Promise<void> | undefined {
    if (this.#steps.size === 0) void nextTurn().then(this.#beginTurn);
    const steps = this.#steps.get(tenant) ?? 0;
    if (steps < STEPS_PER_TURN) return void this.#steps.set(tenant, steps + 1);
    const queue = this.#waiting.get(tenant) ?? new LinkedList();
    this.#waiting.set(tenant, queue);
    return new Promise((resolve) => queue.push(resolve));
  }

  readonly #beginTurn = (): void => {
    this.#steps.clear();
    for (const [tenant, queue] of this.#waiting) {
      let steps = 0;
      for (; steps < STEPS_PER_TURN && queue.first; steps++) queue.shift()?.();
      this.#steps.set(tenant, steps);
      if (!queue.first) this.#waiting.delete(tenant);
    }
    if (this.#steps.size > 0) void nextTurn().then(this.#beginTurn);
  };
}
