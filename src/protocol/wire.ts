import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import type { Budget } from '../contracts/budget.js';
import { asConnectError, droppedMessage, messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import { isResponse } from '../contracts/protocol.js';
import type { PluginTransport } from '../contracts/transport.js';
import { RpcError } from '../rpc/rpc-error.js';
import { CLOSE_BOUND_MS, ignore, settledWithin } from '../support/async/waiting.js';
import { OVERHEAD_BYTES } from '../support/budget/hold.js';
import { weigh } from '../support/budget/weigh.js';
import { withBigInts } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { fromErrorResponse, outcomeUnknown, versionsIn } from './failures.js';
import { type PendingRequest, PendingRequests } from './pending-requests.js';
import { type Caller, type Params, Request, runAs } from './request.js';
import { ServerMessages } from './server-messages.js';
import type { SessionContext, SessionEvents } from './session.js';
import { taskIn } from './task-state.js';

/** What a protocol era adds to a request. */
export interface Stamp {
  readonly meta?: Params;
  readonly headers?: Record<string, string>;
  /** Whether the request is cancelled by closing its own stream, and not by a notification. */
  readonly ownsStream?: boolean;
  /** Handles a failure before the caller sees it. It may send the request again. */
  readonly recover?: (error: unknown, request: Request) => Promise<unknown>;
}

/** A request by which an era finds out whether the server still speaks the negotiated version. */
interface VersionProbe {
  readonly method: string;
  readonly stamp?: Stamp;
  /** Whether a result confirms the version. By default, any result does. */
  readonly confirms?: (result: unknown) => boolean;
}

type SendExtras = Parameters<PluginTransport['send']>[1] & {
  headers?: Stamp['headers'];
  requestSignal?: AbortSignal;
  budget?: Budget;
};

/** Progress extends the timeout of these methods, so they carry a progress token even with no `onProgress`. */
const PROGRESS_METHODS = new Set(['tools/call', 'prompts/get', 'resources/read']);
/** The codes with which a transport refuses a request that the server has not acted on. */
const NOT_SENT: readonly unknown[] = ['AUTH_REQUIRED', 'OVER_BUDGET'];
/** How long a cancelled call that asked for a task waits for that task's id. */
const TASK_ID_WAIT_MS = 5000;

/** JSON-RPC on one transport, for either era. If the server refuses one era, the next is tried on the same wire. */
export class Wire {
  readonly pending: PendingRequests;
  /** Set once negotiation has chosen this wire, so that a failed attempt reports nothing. */
  events: SessionEvents | undefined;
  readonly serverMessages: ServerMessages;
  /** The timers of cancellations that wait for a task's id, by request id. */
  readonly #delayedCancellations = new Map<unknown, NodeJS.Timeout>();
  #lastError: Error | undefined;
  #endReason: PatchbayError | undefined;
  #closing: Promise<void> | undefined;

  constructor(
    readonly transport: PluginTransport,
    private readonly context: SessionContext,
  ) {
    this.pending = new PendingRequests(context.maxTotalTimeout);
    this.serverMessages = new ServerMessages(this.pending, context, (message) => this.send(message));
    transport.onmessage = (message, extra) => this.#receive(message, extra);
    transport.onclose = () => this.#end();
    transport.onerror = (error) => {
      this.#lastError = error;
      context.transport.logger.debug(`Transport error: ${messageOf(error)}`);
    };
  }

  get endReason(): PatchbayError | undefined {
    return this.#endReason;
  }

  /** Sends a request with these params, and settles with its response. A cancellation is passed on to the server. */
  request(request: Request, params: Params | undefined, stamp: Stamp = {}): Promise<unknown> {
    return new Promise((resolve, reject) => {
      request.throwIfCancelled();
      const { method, caller } = request;
      const stream = stamp.ownsStream ? new AbortController() : undefined;
      const id = this.pending.add(request, resolve, reject, stamp.recover, stream);
      request.id = id;
      request.deliveries++;
      request.cancelOnWire = this.#cancel;
      if (caller) this.serverMessages.ownership.add(caller);
      const token = caller && wantsProgress(method, caller) ? id : undefined;
      const message = { jsonrpc: '2.0', id, method, params: withMeta(params, stamp.meta, token) } as const;
      const extras = stream && { headers: stamp.headers, requestSignal: stream.signal };
      // A shared server has no budget of its own, so its transport is told whose request this is.
      const budget = this.context.transport.isShared && caller?.host?.budget;
      this.send(message, budget ? { ...extras, budget } : extras).catch((error: unknown) => {
        if (error instanceof NotDeliveredError || NOT_SENT.includes((error as PatchbayError).code))
          request.deliveries--;
        fail(this.pending.take(id), error);
        // A transport rejects with ABORTED if it drops a cancelled request before writing it.
        if (error instanceof NotDeliveredError || (error as PatchbayError).code === 'ABORTED') this.pending.release(id);
      });
    });
  }

  /**
   * Throws the failure of a caller's request. An "unsupported version" error may come from a tool that passes on
   * another server's. So the request counts as undelivered only if the probe, which runs no tool, is refused too.
   */
  async rethrow(error: unknown, request: Request, { method, stamp, confirms }: VersionProbe): Promise<never> {
    if (versionsIn(error).length === 0) throw error;
    const isRefusal = (failure: unknown): boolean =>
      failure instanceof NotDeliveredError && failure.cause instanceof RpcError;
    const probing = new Request(method).run((probe) => this.request(probe, undefined, stamp), request);
    const isLost = await probing.then((result) => confirms?.(result) === false, isRefusal);
    throw isLost ? this.#loseVersion(error as PatchbayError) : error;
  }

  async send(message: JSONRPCMessage, options?: SendExtras): Promise<void> {
    if (this.#endReason) throw new NotDeliveredError(this.#endReason.message, { cause: this.#endReason });
    try {
      await this.transport.send(message, options);
    } catch (error) {
      if (error instanceof PatchbayError && !(error instanceof NotDeliveredError)) throw error;
      if (error instanceof TypeError) assertPlainJson(message);
      if (!options?.requestSignal?.aborted) this.events?.lost(asConnectError(error));
      throw error instanceof NotDeliveredError ? error : outcomeUnknown(error);
    }
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const { logger } = this.context.transport;
    this.events = undefined;
    const closed = Promise.resolve()
      .then(() => this.transport.close())
      .catch((error: unknown) => logger.warn(`The transport did not close cleanly: ${messageOf(error)}`));
    this.#end();
    await settledWithin(closed, CLOSE_BOUND_MS);
  }

  readonly #cancel = (request: Request, reason: PatchbayError): void => {
    const pending = this.pending.take(request.id);
    if (!pending) return;
    const { id: requestId, stream } = pending;
    pending.reject(reason);
    const { caller, tool } = request;
    if (caller) this.pending.abandon(requestId, caller);
    if (stream) return stream.abort();
    const params = { requestId, reason: reason.code === 'TIMEOUT' ? 'Timed out' : 'Cancelled' };
    const notify = (): void => {
      this.#delayedCancellations.delete(requestId);
      const send = (): Promise<void> => this.send({ jsonrpc: '2.0', method: 'notifications/cancelled', params });
      // A timer or an abort may run in another caller's async context, from which `headers` would take its token.
      (caller ? runAs(caller, send) : send()).catch(ignore);
    };
    // Only `tasks/cancel` stops a task, and a server that gets this notification never sends the task's id.
    const awaitsTask = tool && request.params?.task && !this.#endReason;
    if (awaitsTask) this.#delayedCancellations.set(requestId, setTimeout(notify, TASK_ID_WAIT_MS));
    else notify();
  };

  #receive(message: unknown, extra: object | undefined): void {
    if (!isRecord(message)) return;
    this.#lastError = undefined;
    if (isResponse(message)) return this.#settle(message);
    this.serverMessages.receive(message, extra ?? {}, this.events);
  }

  #settle(response: Params): void {
    const taskId = taskIn(response.result)?.taskId;
    // A task is opened at once, since its first messages may be in the same chunk.
    const pending = this.pending.take(response.id, taskId);
    if (!pending) {
      clearTimeout(this.#delayedCancellations.get(response.id));
      this.#delayedCancellations.delete(response.id);
      if (taskId === undefined) this.pending.release(response.id);
      else this.events?.taskAbandoned(taskId);
      return;
    }
    const refusal = holdResponse(pending.request, response);
    if (refusal) return pending.reject(refusal);
    const { result, error } = pending.request.caller?.wantsBigIntegers ? withBigInts(response) : response;
    if (error) fail(pending, this.#failureOf(error, pending));
    else pending.resolve(result);
  }

  /** A request with no caller runs no tool, so an "unsupported version" error is the server's own. */
  #failureOf(error: unknown, { request: { caller } }: PendingRequest): PatchbayError {
    const failure = fromErrorResponse(error);
    return this.events && !caller && versionsIn(failure).length > 0 ? this.#loseVersion(failure) : failure;
  }

  /** A server that has dropped the negotiated version did not run the request, so it may be sent again. */
  #loseVersion({ message, cause }: PatchbayError): NotDeliveredError {
    const refusal = new NotDeliveredError(message, { cause });
    this.events?.lost(refusal);
    return refusal;
  }

  #end(): void {
    if (this.#endReason) return;
    const reason = asConnectError(this.#lastError ?? 'The server closed the connection.');
    this.#endReason = reason;
    for (const timer of this.#delayedCancellations.values()) clearTimeout(timer);
    this.events?.lost(reason);
    // One turn later, so that a send which is about to reject with `NotDeliveredError` does so first.
    setImmediate(() => {
      this.pending.failAll(outcomeUnknown(reason));
      this.serverMessages.withdrawAll(reason);
    });
  }
}

/** A response may wait long for its checks and for middleware, so a large one counts until its request has ended. */
function holdResponse(request: Request, response: Params): PatchbayError | undefined {
  const budget = request.isRunning ? request.caller?.host?.budget : undefined;
  const bytes = budget ? weigh(response) : 0;
  if (!budget || bytes <= OVERHEAD_BYTES) return undefined;
  try {
    const hold = budget.hold().set('bytes', bytes);
    request.addCleanup(() => hold.release());
    return undefined;
  } catch (refusal) {
    return droppedMessage(refusal);
  }
}

function fail(pending: PendingRequest | undefined, error: unknown): void {
  if (!pending?.recover) return pending?.reject(error);
  const { recover, request } = pending;
  // A response arrives in the socket's async context, from which `headers` would take another caller's token.
  pending.resolve(runAs(request.caller, () => recover(error, request)));
}

/** A task reports its progress under the token of its call, so its polls need none. */
function wantsProgress(method: string, { options }: Caller): boolean {
  return PROGRESS_METHODS.has(method) || (options.onProgress !== undefined && !method.startsWith('tasks/'));
}

function withMeta(params: Params | undefined, meta: Params | undefined, progressToken?: number): Params | undefined {
  if (!meta && progressToken === undefined) return params;
  // On Node 20 a copy is several times slower if it gains a member, so a tool call's params always have `_meta`.
  const stamped = { ...params };
  const isTokenOnly = !meta && !stamped._meta;
  stamped._meta = isTokenOnly
    ? { progressToken }
    : Object.assign({}, stamped._meta, meta, progressToken && { progressToken });
  return stamped;
}

/** A plugin that writes with `JSON.stringify` fails on a `bigint`. Nothing was sent then, so the connection stays. */
function assertPlainJson(message: JSONRPCMessage): void {
  try {
    JSON.stringify(message);
  } catch (cause) {
    throw new PatchbayError('INVALID_ARGUMENTS', `Its transport cannot send this: ${messageOf(cause)}.`, { cause });
  }
}
