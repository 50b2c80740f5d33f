import { randomInt } from 'node:crypto';
import type { RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { PatchbayError } from '../contracts/errors.js';
import { RequestTable } from '../rpc/request-table.js';
import type { Caller, Params, Request } from './request.js';
import type { PossibleCauses } from './ownership.js';
import { RequestGroup } from './request-group.js';

/** Past this limit, the oldest cancelled request's caller is forgotten, so that a hung server costs little memory. */
const MAX_ABANDONED = 1000;

export interface PendingRequest {
  readonly id: number;
  readonly request: Request;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  readonly recover: ((error: unknown, request: Request) => Promise<unknown>) | undefined;
  /** Closes the request's own stream, if it has one. */
  readonly stream: AbortController | undefined;
  /** Set once it has joined a `RequestGroup`. */
  leaveGroups: (() => void)[] | undefined;
}

interface OpenTask {
  readonly request: Request;
  readonly leaveGroups: (() => void)[];
  onStatus?(task: Params): void;
}

/** One of the sessions of a transport that has several. A message can only be about a request of its own session. */
export interface TransportSession {
  /** The ids of the open requests that have entered the session since the last call. */
  takeNewRequestIds(): Iterable<unknown>;
}

/**
 * All that a server may be working on, in either era: pending requests, open tasks and abandoned requests.
 * A pending request joins a group only when a message that names no request arrives, so a plain call never does.
 */
export class PendingRequests implements TransportSession {
  /** Random, so that text which a server logs, such as a fetched page, cannot guess an id and pose as its response. */
  #firstNewId = randomInt(2 ** 20, 2 ** 29);
  readonly #pending = new RequestTable<PendingRequest>(this.#firstNewId);
  readonly #groupsBySession = new WeakMap<TransportSession, RequestGroup>();
  readonly #tasks = new Map<unknown, OpenTask>();
  readonly #tasksByToken = new RequestTable<OpenTask>();
  readonly #taskGroup = new RequestGroup();
  /** Servers need not answer a cancelled request, so each is remembered for as long as it could have run. */
  readonly #abandoned = new Map<unknown, { readonly until: number; leaveGroup(): void }>();
  readonly #abandonedGroup = new RequestGroup();
  #forgottenUntil = 0;

  constructor(private readonly maxRequestMs: number) {}

  get size(): number {
    return this.#pending.size;
  }

  add(
    request: Request,
    resolve: PendingRequest['resolve'],
    reject: PendingRequest['reject'],
    recover: PendingRequest['recover'],
    stream: PendingRequest['stream'],
  ): number {
    const id = this.#pending.nextId();
    this.#pending.set(id, { id, request, resolve, reject, recover, stream, leaveGroups: undefined });
    return id;
  }

  get(id: unknown): PendingRequest | undefined {
    return this.#pending.get(id);
  }

  /** Removes a request. A tool call whose result has a `taskId` stays open as that task. */
  take(id: unknown, taskId?: string): PendingRequest | undefined {
    const pending = this.#pending.take(id);
    const task = taskId !== undefined && pending?.request.tool ? this.openTask(taskId, pending.request) : undefined;
    if (task) task.leaveGroups.push(...(pending?.leaveGroups ?? []));
    else pending?.leaveGroups?.forEach((leave) => leave());
    return pending;
  }

  failAll(error: PatchbayError): void {
    for (const { id } of this.#pending.values) this.take(id)?.reject(error);
  }

  /** The request that a progress token belongs to. A task keeps the token of its call. */
  requestFor(token: unknown): Request | undefined {
    return (this.get(token) ?? this.#tasksByToken.get(token))?.request;
  }

  task(taskId: unknown): OpenTask | undefined {
    return this.#tasks.get(taskId);
  }

  /** Returns the task's entry, or `undefined` if another request has a task with that id. */
  openTask(taskId: string, request: Request): OpenTask | undefined {
    const known = this.#tasks.get(taskId);
    if (known) return known.request === request ? known : undefined;
    const task = { request, leaveGroups: request.caller ? [this.#taskGroup.add(request.caller, request)] : [] };
    this.#tasks.set(taskId, task);
    if (request.id !== undefined) this.#tasksByToken.set(request.id, task);
    return task;
  }

  closeTask(taskId: string, { hasEnded }: { hasEnded: boolean }): void {
    const task = this.#tasks.get(taskId);
    if (!task) return;
    const { id, caller } = task.request;
    this.#tasks.delete(taskId);
    this.#tasksByToken.take(id);
    if (caller && !hasEnded) this.abandon(`task ${taskId}`, caller);
    for (const leave of task.leaveGroups) leave();
  }

  /** Remembers the caller of a request that was cancelled, since the server may still send messages about it. */
  abandon(id: RequestId, caller: Caller): void {
    this.release(id);
    const until = performance.now() + this.maxRequestMs;
    this.#abandoned.set(id, { until, leaveGroup: this.#abandonedGroup.add(caller) });
    this.#forgetOldest();
  }

  /** Forgets an abandoned request that the server has answered, or never got. */
  release(id: unknown): void {
    // Some servers answer with the id as a string.
    const key = typeof id === 'string' && !this.#abandoned.has(id) ? Number(id) : id;
    this.#abandoned.get(key)?.leaveGroup();
    this.#abandoned.delete(key);
  }

  /** Tasks and abandoned requests count in every session. */
  possibleCauses(session: TransportSession = this): PossibleCauses {
    const group = this.#groupsBySession.get(session) ?? new RequestGroup();
    this.#groupsBySession.set(session, group);
    for (const id of session.takeNewRequestIds()) {
      const pending = this.get(id);
      const caller = pending?.request.caller;
      if (caller) (pending.leaveGroups ??= []).push(group.add(caller, pending.request));
    }
    this.#forgetOldest();
    return {
      open: [group, this.#taskGroup].filter(({ newest }) => newest),
      abandoned: this.#abandoned.size > 0 ? this.#abandonedGroup : undefined,
      hasUnknown: this.#forgottenUntil > performance.now(),
    };
  }

  /**
   * This table acts as the session if the transport has only one. Ids are consecutive, so it scans whichever is
   * shorter: the new ids or the pending requests.
   */
  takeNewRequestIds(): number[] {
    const first = this.#firstNewId;
    this.#firstNewId = this.#pending.lastId + 1;
    const length = this.#firstNewId - first;
    if (length <= this.size) return Array.from({ length }, (_, index) => first + index);
    return this.#pending.values.map(({ id }) => id).filter((id) => id >= first);
  }

  #forgetOldest(): void {
    for (const [id, { until }] of this.#abandoned) {
      if (until > performance.now() && this.#abandoned.size <= MAX_ABANDONED) return;
      this.release(id);
      this.#forgottenUntil = until;
    }
  }
}
