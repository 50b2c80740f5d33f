import { RpcError } from '../../rpc/rpc-error.js';
import { onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from '../session/client-session.js';
import { GroupedMap } from '../session/grouped-map.js';
import { invalidParams, REFUSED } from '../session/parsing.js';
import type { RelayedTask } from './relayed-task.js';

const MAX_TASKS = 1000;
/** A finished task is kept for its server's time to live, within these bounds. */
const MIN_TTL_MS = 60_000;
const MAX_TTL_MS = 60 * 60_000;

export const unknownTask = (): RpcError => invalidParams('No such task is known. It may have expired.');

/** The tasks of one manager's clients. A task that has an owner is visible to that session alone, and ends with it. */
export class TaskTable {
  readonly #byOwner = new GroupedMap<ClientSession | undefined, string, RelayedTask>();
  /** Each task, with the function that removes it. */
  readonly #removers = new Map<RelayedTask, () => void>();
  /** In the order in which they finished. */
  readonly #finished = new Set<RelayedTask>();

  constructor(private readonly keepOpenDuring: (work: Promise<unknown>) => void) {}

  /** At the limit, removes the task that finished first. Throws if all are running. */
  makeRoom(): void {
    if (this.#removers.size < MAX_TASKS) return;
    const [oldest] = this.#finished;
    if (!oldest) throw new RpcError(REFUSED, `${MAX_TASKS} tasks are running already. Try again later.`);
    this.#removers.get(oldest)?.();
  }

  add<Task extends RelayedTask>(task: Task, owner?: ClientSession): Task {
    const removed = new Promise<void>((resolve) => {
      let expiry: NodeJS.Timeout | undefined;
      const stopWatching = onAbort(owner?.ended, () => void task.cancel().then(() => remove()));
      const remove = (): void => {
        clearTimeout(expiry);
        stopWatching();
        if (this.get(task.id, owner) === task) this.#byOwner.delete(owner, task.id);
        this.#removers.delete(task);
        this.#finished.delete(task);
        resolve();
      };
      this.#byOwner.set(owner, task.id, task);
      this.#removers.set(task, remove);
      void task.finished.then(() => {
        if (!this.#removers.has(task)) return;
        this.#finished.add(task);
        expiry = setTimeout(remove, Math.max(MIN_TTL_MS, Math.min(task.ttlMs ?? Infinity, MAX_TTL_MS))).unref();
      });
    });
    this.keepOpenDuring(removed);
    return task;
  }

  get(id: string, owner?: ClientSession): RelayedTask | undefined {
    return this.#byOwner.get(owner, id);
  }

  list(owner: ClientSession): RelayedTask[] {
    return [...this.#byOwner.values(owner)];
  }

  /** Forgets every task, and cancels none. */
  close(): void {
    for (const remove of this.#removers.values()) remove();
  }
}
