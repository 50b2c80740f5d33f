import type { RpcError } from '../../rpc/rpc-error.js';
import { andThen, onAbort } from '../../support/async/waiting.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import type { Hold } from '../../support/budget/hold.js';
import { weigh } from '../../support/budget/weigh.js';
import type { ClientSession } from '../session/client-session.js';
import { ExpiringMap } from '../session/expiring-map.js';
import { invalidParams } from '../session/parsing.js';
import type { RelayedTask } from './relayed-task.js';

/** A finished task is kept for its server's time to live, within these bounds. */
const MIN_TTL_MS = 60_000;
const MAX_TTL_MS = 60 * 60_000;

export const unknownTask = (): RpcError => invalidParams('No such task is known. It may have expired.');

/** The tasks of one manager's clients. A task that has an owner is visible to that session alone, and ends with it. */
export class TaskTable {
  /** Tasks with no owner are keyed by the table itself. */
  readonly #byOwner = new WeakMap<object, Map<string, RelayedTask>>();
  /** For each task, the function that removes it. */
  readonly #removers = new Set<() => void>();
  readonly #finished = new ExpiringMap<RelayedTask, () => void>((remove) => remove());
  #finishedBytes = 0;

  constructor(
    private readonly budget: TenantBudget,
    private readonly keepOpenDuring: (work: Promise<unknown>) => void,
  ) {}

  /** The call's hold must have taken a task already. At the limit, the task that finished first is removed. */
  add<Task extends RelayedTask>(task: Task, owner?: ClientSession): Task {
    if (this.#removers.size >= this.budget.maxOf('tasks')) this.#finished.expireOldest();
    const own = this.#byOwner.get(owner ?? this) ?? new Map<string, RelayedTask>();
    this.#byOwner.set(owner ?? this, own.set(task.id, task));
    const { hold } = task.call;
    const release = hold.retain();
    const removed = new Promise<void>((resolve) => {
      let bytes = 0;
      const stopWatching = onAbort(
        owner?.ended,
        () => void andThen(this.budget.step(), () => task.cancel().then(() => remove())),
      );
      const remove = (): void => {
        if (!this.#removers.delete(remove)) return;
        stopWatching();
        if (own.get(task.id) === task) own.delete(task.id);
        this.#finished.delete(task);
        this.#finishedBytes -= bytes;
        release();
        resolve();
      };
      this.#removers.add(remove);
      void task.finished.then((outcome) => {
        if (!this.#removers.has(remove)) return;
        bytes = keepOnlyBytes(hold, weigh(outcome));
        this.#finishedBytes += bytes;
        // Results are kept in case a client asks again, which must not keep new work out for an hour.
        while (this.#finishedBytes > this.budget.maxOf('bytes') / 2 && this.#finished.expireOldest());
        this.#finished.add(task, remove, Math.max(MIN_TTL_MS, Math.min(task.ttlMs ?? Infinity, MAX_TTL_MS)));
      });
    });
    this.keepOpenDuring(removed);
    return task;
  }

  get(id: string, owner?: ClientSession): RelayedTask | undefined {
    return this.#byOwner.get(owner ?? this)?.get(id);
  }

  list(owner: ClientSession): RelayedTask[] {
    return [...(this.#byOwner.get(owner)?.values() ?? [])];
  }

  /** Forgets every task, and cancels none. */
  close(): void {
    for (const remove of this.#removers) remove();
  }
}

/** A finished task keeps its arguments and its outcome. Returns their bytes. */
function keepOnlyBytes(hold: Hold, outcomeBytes: number): number {
  return hold.force('tasks', 0).force('requests', 0).addBytes(outcomeBytes).bytes;
}
