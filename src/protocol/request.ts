import { AsyncResource } from 'node:async_hooks';
import type { Progress, RequestId, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { RequestOptions } from '../contracts/calls.js';
import type { PluginHost } from '../contracts/context.js';
import { aborted, type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { EVENT_STREAM_METHOD } from '../contracts/protocol.js';
import { ignore, onAbort } from '../support/async/waiting.js';
import type { Hold } from '../support/budget/hold.js';
import type { Deadline } from './deadline.js';

export type Params = Record<string, unknown>;
type Settle = (outcome: unknown) => void;
type CancelListener = (reason: PatchbayError) => void;

export interface Caller {
  readonly tenant: string | undefined;
  /** The caller's manager. On a shared server, that is not the manager that runs the server. */
  readonly host?: PluginHost;
  /** The request's options, with its context, handlers and callbacks. */
  readonly options: RequestOptions;
  /** The caller's async context. Absent if this object stands for several callers. */
  readonly scope?: AsyncResource;
  readonly wantsBigIntegers?: boolean;
  /** What the request has taken of its tenant's budget, if a pool has opened its manager. */
  readonly hold?: Hold;
}

export const currentScope = (): AsyncResource => new AsyncResource('mcp-patchbay', { requireManualDestroy: true });

/** A socket's events run in the async context of whoever opened it, which other callers' callbacks must not see. */
const NEUTRAL_SCOPE = currentScope();

/** Runs a callback in a caller's async context, or in one that belongs to no caller. */
export function runAs<T>(caller: Caller | undefined, callback: () => T): T {
  return (caller?.scope ?? NEUTRAL_SCOPE).runInAsyncScope(callback);
}

/** One request, from the public API down to the wire. Internal requests, such as a listing, have no caller. */
export class Request {
  /** Set by routing. `expose` adds the server's name to an error and removes its secrets. */
  server: { expose(error: unknown, code: ErrorCode): PatchbayError } | undefined;
  tool: Tool | undefined;
  /** Set when the request is sent to a server. */
  deadline: Deadline | undefined;
  /** The id of its latest message, which is also its progress token. */
  id: RequestId | undefined;
  /** How many of its messages may have reached the server. While it is 0, the server has certainly not acted on it. */
  deliveries = 0;
  /** Only the numbers, since the rest may be of any size. */
  lastProgress: Pick<Progress, 'progress' | 'total'> | undefined;
  /** The `inputResponses` and `requestState` to send after `input_required`. The server has begun the work. */
  continuation: Params | undefined;
  /** For `subscriptions/listen`: gets the params of the server's acknowledgement. */
  onAcknowledged: ((agreed: Params) => void) | undefined;
  /** Called once, before the caller of `run` continues. `result` is `undefined` after a failure. */
  onEnd: ((result: unknown, error: unknown) => void) | undefined;
  /** Set by the wire that sent the request, to tell the server of a cancellation. */
  cancelOnWire: ((request: Request, reason: PatchbayError) => void) | undefined;
  #reason: PatchbayError | undefined;
  #reject: Settle | undefined;
  #listeners: Set<CancelListener> | undefined;
  #controller: AbortController | undefined;
  #cleanups: (() => void)[] | undefined;

  constructor(
    readonly method: string,
    public params?: Params,
    readonly caller?: Caller,
    /** Overrides the server's `timeout`. */
    public timeout = caller?.options.timeout,
  ) {}

  /** Whether it stays open until it is cancelled, so that nothing may wait for its end. */
  get isStream(): boolean {
    return this.method === EVENT_STREAM_METHOD;
  }

  get cancelReason(): PatchbayError | undefined {
    return this.#reason;
  }

  /** Aborts when the request is cancelled. A signal costs as much as the rest of a call, so it is made on demand. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#reason) this.#controller.abort(this.#reason);
    return this.#controller.signal;
  }

  /** A child request with the same caller that fails on its own: one call of a hook's `next`, or one poll of a task. */
  fork(method = this.method, params = this.params): Request {
    const fork = new Request(method, params, this.caller, this.timeout);
    fork.server = this.server;
    if (method === this.method) fork.tool = this.tool;
    return fork;
  }

  /** Settles as `work` does, or at once when the request or its `parent` is cancelled, whatever `work` waits for. */
  run<T>(work: (request: Request) => Promise<T>, parent?: Request): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#reject = reject;
      if (parent) this.addCleanup(parent.onCancel((reason) => this.cancel(reason)));
      try {
        this.throwIfCancelled();
        work(this).then(
          (result) => (this.#reason ? this.#fail(this.#reason) : this.#end(resolve as Settle, result, undefined)),
          (error: unknown) => this.#fail(error),
        );
      } catch (error) {
        this.#fail(error);
      }
    });
  }

  /** Whether `run` has been called and has not settled, so that a cleanup which is added now will be called. */
  get isRunning(): boolean {
    return this.#reject !== undefined;
  }

  addCleanup(cleanup: () => void): void {
    if (this.#cleanups) this.#cleanups.push(cleanup);
    else this.#cleanups = [cleanup];
  }

  /** Until `run` settles, an abort cancels the request: with `ABORTED` or, if `isRemoval`, with the signal's reason. */
  cancelOn(signal: AbortSignal | undefined, isRemoval = false): void {
    if (!signal || this.#reason) return;
    const stop = onAbort(signal, () =>
      this.cancel(isRemoval ? (signal.reason as PatchbayError) : aborted(signal.reason)),
    );
    this.addCleanup(stop);
  }

  cancel(reason: PatchbayError): void {
    if (this.#reason) return;
    this.#reason = this.server?.expose(reason, reason.code) ?? reason;
    // Innermost first, so that the server is told before the caller continues.
    this.cancelOnWire?.(this, this.#reason);
    for (const listener of [...(this.#listeners ?? [])].reverse()) listener(this.#reason);
    this.#listeners = undefined;
    // Deferred, so that `onEnd` runs neither inside the code that cancelled nor in its async context.
    if (this.#reject) void runAs(this.caller, () => Promise.resolve().then(() => this.#fail(reason)));
    this.#controller?.abort(this.#reason);
  }

  /** Calls `listener` when the request is cancelled, or at once if it is, until the returned function is called. */
  onCancel(listener: CancelListener): () => void {
    if (this.#reason) {
      listener(this.#reason);
      return ignore;
    }
    const listeners = (this.#listeners ??= new Set()).add(listener);
    return () => void listeners.delete(listener);
  }

  throwIfCancelled(): void {
    if (this.#reason) throw this.#reason;
  }

  #fail(error: unknown): void {
    if (this.#reject) this.#end(this.#reject, undefined, this.#reason ?? error);
  }

  #end(settle: Settle, result: unknown, error: unknown): void {
    this.#reject = undefined;
    if (this.#cleanups) for (const cleanup of this.#cleanups) cleanup();
    this.#cleanups = undefined;
    settle(result ?? error);
    this.onEnd?.(result, error);
  }
}

/** The reason for cancelling an internal request that is no longer needed. */
export const notNeeded = (): PatchbayError => new PatchbayError('ABORTED', 'The request is no longer needed.');
