import { RpcError } from '../../rpc/rpc-error.js';
import { onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import { ExpiringMap } from '../session/expiring-map.js';
import { invalidParams, REFUSED } from '../session/parsing.js';
import type { RelayedTask } from './relayed-task.js';

const MAX_TASKS = 1000;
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
  #starting = 0;

  constructor(private readonly keepOpenDuring: (work: Promise<unknown>) => void) {}

  /** Reserves a place for the task that `start` may add. Rejects if every place is running or reserved. */
  async reserve<Result>(start: () => Promise<Result>): Promise<Result> {
    if (this.#starting + this.#removers.size - this.#finished.size >= MAX_TASKS)
      throw new RpcError(REFUSED, `${MAX_TASKS} tasks are running already. Try again later.`);
    this.#starting++;
    return start().finally(() => this.#starting--);
  }

  /** Call it inside `reserve`. At the limit, the task that finished first is removed. */
  add<Task extends RelayedTask>(task: Task, owner?: ClientSession): Task {
    if (this.#removers.size >= MAX_TASKS) this.#finished.expireOldest();
    const own = this.#byOwner.get(owner ?? this) ?? new Map<string, RelayedTask>();
    this.#byOwner.set(owner ?? this, own.set(task.id, task));
    const removed = new Promise<void>((resolve) => {
      const stopWatching = onAbort(owner?.ended, () => void task.cancel().then(() => remove()));
      const remove = (): void => {
        stopWatching();
        if (own.get(task.id) === task) own.delete(task.id);
        this.#finished.delete(task);
        this.#removers.delete(remove);
        resolve();
      };
      this.#removers.add(remove);
      void task.finished.then(() => {
        const ttlMs = Math.max(MIN_TTL_MS, Math.min(task.ttlMs ?? Infinity, MAX_TTL_MS));
        if (this.#removers.has(remove)) this.#finished.add(task, remove, ttlMs);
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
