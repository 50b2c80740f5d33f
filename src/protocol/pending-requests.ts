import { randomInt } from 'node:crypto';
import type { RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { PatchbayError } from '../contracts/errors.js';
import { RequestTable } from '../rpc/request-table.js';
import type { Caller, Cause } from './caller.js';
import type { Params, Request } from './request.js';

/** Past this many, the oldest abandoned request counts as anyone's, so that a hung server costs little memory. */
const MAX_ABANDONED = 1000;

/** A request that awaits its answer. */
export interface Pending extends Cause {
  readonly id: number;
  readonly request: Request;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/** A task that the server is working on. */
export interface OpenTask extends Cause {
  readonly request: Request;
  onStatus?(task: Params): void;
}

export interface OpenCause extends Cause {
  readonly request: Request | undefined;
}

/** All that a server may be working on, in either era: pending requests, open tasks, and what callers abandoned. */
export class PendingRequests {
  /** Ids start at random, so that text which a server logs, such as a fetched page, cannot pose as a response. */
  readonly #pending = new RequestTable<Pending>(randomInt(2 ** 20, 2 ** 29));
  readonly #tasks = new Map<unknown, OpenTask>();
  /** Servers need not answer a cancelled request, so each is remembered for as long as it could have run. */
  readonly #abandoned = new Map<unknown, OpenCause & { readonly until: number }>();
  readonly #longestRequestMs: number;
  #forgottenUntil = 0;

  constructor(longestRequestMs: number) {
    this.#longestRequestMs = longestRequestMs;
  }

  get size(): number {
    return this.#pending.size;
  }

  add(request: Request, resolve: Pending['resolve'], reject: Pending['reject']): number {
    const id = this.#pending.nextId();
    this.#pending.set(id, { id, request, caller: request.caller, resolve, reject });
    return id;
  }

  get(id: unknown): Pending | undefined {
    return this.#pending.get(id);
  }

  take(id: unknown): Pending | undefined {
    return this.#pending.take(id);
  }

  failAll(error: PatchbayError): void {
    for (const pending of this.#pending.takeAll()) pending.reject(error);
  }

  /** The request that a progress token belongs to. A task keeps the token of its call. */
  requestFor(token: unknown): Request | undefined {
    const pending = this.get(token);
    return (pending ?? [...this.#tasks.values()].find(({ request }) => request.id === Number(token)))?.request;
  }

  task(taskId: unknown): OpenTask | undefined {
    return this.#tasks.get(taskId);
  }

  /** Gives the task's entry, unless another request holds it. */
  openTask(taskId: string, request: Request): OpenTask | undefined {
    const task = this.#tasks.get(taskId) ?? { request, caller: request.caller };
    this.#tasks.set(taskId, task);
    return task.request === request ? task : undefined;
  }

  closeTask(taskId: string, { hasEnded }: { hasEnded: boolean }): void {
    const caller = this.#tasks.get(taskId)?.caller;
    this.#tasks.delete(taskId);
    if (caller && !hasEnded) this.abandon(`task ${taskId}`, caller);
  }

  abandon(id: RequestId, caller: Caller): void {
    this.#abandoned.set(id, { caller, request: undefined, until: performance.now() + this.#longestRequestMs });
    this.#forgetOldest();
  }

  /** The server has answered an abandoned request, or never got it. It says whether there was one. */
  release(id: unknown): boolean {
    return this.#abandoned.delete(id) || this.#abandoned.delete(Number(id));
  }

  /** What could have caused a server's message: the task or request that the wire names, or else all of them. */
  causesOf(taskId: unknown, requestId: unknown): OpenCause[] {
    if (taskId !== undefined) return [this.#tasks.get(taskId) ?? []].flat();
    if (requestId !== undefined) return [this.get(requestId) ?? this.#abandoned.get(requestId) ?? []].flat();
    this.#forgetOldest();
    const forgotten = this.#forgottenUntil > performance.now() ? [{ caller: undefined, request: undefined }] : [];
    const callers = this.#pending.values.filter(({ caller }) => caller);
    return [...forgotten, ...this.#abandoned.values(), ...this.#tasks.values(), ...callers];
  }

  #forgetOldest(): void {
    for (const [id, { until }] of this.#abandoned) {
      if (until > performance.now() && this.#abandoned.size <= MAX_ABANDONED) return;
      this.#abandoned.delete(id);
      this.#forgottenUntil = until;
    }
  }
}
