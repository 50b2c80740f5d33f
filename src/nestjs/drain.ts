import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Middleware } from '../contracts/calls.js';
import type { TenantOptions } from '../contracts/options.js';
import { type ClientManager, TenantPool } from '../index.js';
import { settledWithin } from '../support/async/waiting.js';

/** The work in progress that a shutdown waits for. */
export class WorkInProgress {
  readonly #work = new Set<Promise<unknown>>();

  readonly middleware: Middleware = (call, next) => this.track(next(call));

  track<T>(work: Promise<T>): Promise<T> {
    this.#work.add(work);
    return work.finally(() => this.#work.delete(work));
  }

  /** Also waits for work that begins meanwhile, such as the next call of a sequence. */
  async wait(timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    do {
      await settledWithin(Promise.allSettled(this.#work), Math.max(deadline - performance.now(), 0));
      // Let the last result reach its caller. A close in this tick would reject it.
      await nextTurn();
    } while (this.#work.size > 0 && performance.now() < deadline);
  }
}

/** A pool whose `use` counts as work in progress, also between its calls. */
export class DrainedPool extends TenantPool {
  readonly #drain: WorkInProgress;

  constructor(options: TenantOptions, drain: WorkInProgress) {
    super(options);
    this.#drain = drain;
  }

  override use<T>(tenant: string, work: (manager: ClientManager) => T | Promise<T>): Promise<T> {
    return this.#drain.track(super.use(tenant, work));
  }
}
