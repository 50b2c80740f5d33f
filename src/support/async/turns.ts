import { setImmediate as nextTurn } from 'node:timers/promises';
import { onAbort } from './waiting.js';

/** Once work has taken this long in one turn of the event loop, further work waits for another turn. */
const TURN_ALLOWANCE_MS = 10;

/** The request for which work is done. Its signal is read only if the work has to wait. */
export interface WorkOwner {
  readonly caller?: { readonly tenant: string | undefined };
  readonly signal: AbortSignal;
}

/** Runs a limited number of jobs at once, and one for each tenant. Tenants take turns, however many jobs each has. */
export class TenantTurns {
  /** What starts each waiting job, by tenant. A tenant moves to the end when one of its jobs ends. */
  readonly #waiting = new Map<string | undefined, Set<() => void>>();
  readonly #running = new Set<string | undefined>();

  constructor(private readonly maxRunning: number) {}

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  /** An abort ends the wait, but not a job that has begun. */
  async run<T>({ caller, signal }: WorkOwner, job: () => Promise<T>): Promise<T> {
    const tenant = caller?.tenant;
    signal.throwIfAborted();
    await this.#wait(tenant, signal);
    try {
      return await job();
    } finally {
      this.#running.delete(tenant);
      const queue = this.#waiting.get(tenant);
      if (queue && this.#waiting.delete(tenant)) this.#waiting.set(tenant, queue);
      this.#startNext();
    }
  }

  #wait(tenant: string | undefined, signal: AbortSignal): Promise<void> {
    const queue = this.#waiting.get(tenant) ?? new Set();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        stopWatching();
        if (queue.delete(start) && queue.size === 0) this.#waiting.delete(tenant);
      };
      const start = (): void => (leave(), resolve());
      const stopWatching = onAbort(signal, () => (leave(), reject(signal.reason)));
      this.#waiting.set(tenant, queue.add(start));
      this.#startNext();
    });
  }

  #startNext(): void {
    for (const [tenant, [start]] of this.#waiting) {
      if (this.#running.size >= this.maxRunning) return;
      if (this.#running.has(tenant)) continue;
      this.#running.add(tenant);
      start?.();
    }
  }
}

const onEventLoop = new TenantTurns(1);
let spentThisTurn: number | undefined;

/**
 * Runs synchronous work that may take some milliseconds, so that many requests never add up to one long block. It runs
 * at once unless this turn's allowance is spent. Then it waits for its tenant's turn, and is dropped if its request ends.
 */
export function inTurn<T>(owner: WorkOwner, work: () => T): T | Promise<T> {
  if (onEventLoop.isIdle && !isTurnSpent()) return measured(work);
  return onEventLoop.run(owner, async () => {
    while (isTurnSpent()) await nextTurn();
    owner.signal.throwIfAborted();
    return measured(work);
  });
}

const isTurnSpent = (): boolean => (spentThisTurn ?? 0) > TURN_ALLOWANCE_MS;

function measured<T>(work: () => T): T {
  const start = performance.now();
  if (spentThisTurn === undefined) void resetAllowanceNextTurn();
  spentThisTurn ??= 0;
  try {
    return work();
  } finally {
    spentThisTurn += performance.now() - start;
  }
}

async function resetAllowanceNextTurn(): Promise<void> {
  // The first callback may run right after this turn's I/O. Only the second is sure to follow timers and more I/O.
  await nextTurn();
  await nextTurn();
  spentThisTurn = undefined;
}
