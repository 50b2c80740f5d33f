import type { TaskStatus } from '../contracts/tasks.js';
import { isRecord, textOrNothing } from '../support/json/json.js';
import type { Params } from './request.js';

/** A task as a server describes it, in either era. */
export type TaskState = Params & { readonly taskId: string };

const STATUSES: readonly unknown[] = ['working', 'input_required', 'completed', 'failed', 'cancelled'];

/** The task that a server returned instead of a tool result: the result itself in 2026-07-28, or its `task` earlier. */
export function taskIn(result: unknown): TaskState | undefined {
  if (!isRecord(result)) return undefined;
  const task = result.resultType === 'task' ? result : result.content === undefined ? result.task : undefined;
  return isRecord(task) && typeof task.taskId === 'string' ? (task as TaskState) : undefined;
}

export function hasEnded({ status }: { readonly status?: unknown }): boolean {
  return status === 'completed' || status === 'failed' || status === 'cancelled';
}

/** A task's status, in the same form for both eras. A status that this release does not know counts as `working`. */
export function statusOf(task: Params): TaskStatus {
  const number = (value: unknown): number | undefined => (typeof value === 'number' ? value : undefined);
  return {
    status: (STATUSES.includes(task.status) ? task.status : 'working') as TaskStatus['status'],
    statusMessage: textOrNothing(task.statusMessage),
    createdAt: textOrNothing(task.createdAt),
    lastUpdatedAt: textOrNothing(task.lastUpdatedAt),
    ttlMs: number(task.ttlMs ?? task.ttl) ?? null,
    pollIntervalMs: number(task.pollIntervalMs ?? task.pollInterval),
  };
}

/** Removes one of the protocol's own members from a result's `_meta`, so that results look the same in both eras. */
export function withoutMeta(result: Params, key: string): Params {
  if (!isRecord(result._meta) || !(key in result._meta)) return result;
  const { _meta: all, ...body } = result;
  const { [key]: _dropped, ...meta } = all;
  return Object.keys(meta).length > 0 ? { ...body, _meta: meta } : body;
}
