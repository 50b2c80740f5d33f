import type { Progress, RequestId, Tool } from '@modelcontextprotocol/sdk/types.js';
import { aborted, type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { ignore, onAbort } from '../support/async/waiting.js';
import type { Caller } from './caller.js';
import type { Deadline } from './deadline.js';

export type Params = Record<string, unknown>;
type CancelListener = (reason: PatchbayError) => void;

/** One request, from where it enters down to the wire. The host's own, such as a listing, have no caller. */
export class Request {
  readonly method: string;
  params: Params | undefined;
  readonly caller: Caller | undefined;
  /** Set by routing. `expose` adds the server's name to an error and removes its secrets. */
  server: { expose(error: unknown, code: ErrorCode): PatchbayError } | undefined;
  /** The definition of the tool that is called. */
  tool: Tool | undefined;
  /** The longest silence, in place of the server's `timeout`. */
  timeout: number | undefined;
  /** Set while the request is with a server. */
  deadline: Deadline | undefined;
  /** The id of its latest message, which is also its progress token. */
  id: RequestId | undefined;
  lastProgress: Progress | undefined;
  /** Set once a 2026-07-28 server has asked for input: it has begun the work, and these params let it go on. */
  continuation: Params | undefined;
  /** For `subscriptions/listen`: hears which notifications the server agrees to send. */
  onAcknowledged: ((agreed: Params) => void) | undefined;
  #reason: PatchbayError | undefined;
  #listeners: CancelListener[] = [];
  #controller: AbortController | undefined;
  #cleanups: (() => void)[] | undefined;

  constructor(method: string, params?: Params, caller?: Caller, timeout = caller?.options.timeout) {
    this.method = method;
    this.params = params;
    this.caller = caller;
    this.timeout = timeout;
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

  /** A request of the same caller that fails by itself: one try of a hook's `next`, or one poll of a task. */
  fork(method = this.method, params = this.params): Request {
    const fork = new Request(method, params, this.caller, this.timeout);
    fork.server = this.server;
    if (method === this.method) fork.tool = this.tool;
    return fork;
  }

  /** Settles as `work` does, or at once when the request or its `parent` is cancelled, whatever `work` waits for. */
  run<T>(work: (request: Request) => Promise<T>, parent?: Request): Promise<T> {
    return new Promise((resolve, reject) => {
      const finish = (): void => {
        if (this.#cleanups) for (const cleanup of this.#cleanups.splice(0)) cleanup();
      };
      const fail = (error: unknown): void => {
        finish();
        reject(error);
      };
      this.onCancel(fail);
      if (parent) this.#addCleanup(parent.onCancel((reason) => this.cancel(reason)));
      if (this.#reason) return finish();
      work(this).then((value) => {
        finish();
        resolve(value);
      }, fail);
    });
  }

  /** Until `run` settles, an abort cancels the request: with `ABORTED`, or with a removal's own reason. */
  cancelOn(signal: AbortSignal | undefined, isRemoval = false): void {
    if (!signal || this.#reason) return;
    const stop = onAbort(signal, () =>
      this.cancel(isRemoval ? (signal.reason as PatchbayError) : aborted(signal.reason)),
    );
    this.#addCleanup(stop);
  }

  cancel(reason: PatchbayError): void {
    if (this.#reason) return;
    this.#reason = this.server?.expose(reason, reason.code) ?? reason;
    // The innermost first, so that the server is told before the caller goes on.
    for (const listener of this.#listeners.splice(0).reverse()) listener(this.#reason);
    this.#controller?.abort(this.#reason);
  }

  /** Calls `listener` when the request is cancelled, or at once if it is, until the returned function is called. */
  onCancel(listener: CancelListener): () => void {
    if (this.#reason) {
      listener(this.#reason);
      return ignore;
    }
    this.#listeners.push(listener);
    return () => {
      const index = this.#listeners.lastIndexOf(listener);
      if (index >= 0) this.#listeners.splice(index, 1);
    };
  }

  throwIfCancelled(): void {
    if (this.#reason) throw this.#reason;
  }

  #addCleanup(cleanup: () => void): void {
    (this.#cleanups ??= []).push(cleanup);
  }
}

/** The reason for cancelling a request of the host's own that is no longer needed. */
export const notNeeded = (): PatchbayError => new PatchbayError('ABORTED', 'The request is no longer needed.');
