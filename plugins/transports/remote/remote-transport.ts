import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import {
  type Budget,
  failedResponse,
  isRecord,
  isResponse,
  jsonOrNothing,
  messageOf,
  NotDeliveredError,
  type PatchbayError,
  type PluginTransport,
  parseMessage,
  RequestTable,
  type TransportContext,
  type TransportTraits,
  truncate,
} from '../../../src/plugin/index.js';
import { type HeaderMap, HeldSecrets } from '../../http/address.js';
import { RequestCanceller } from '../../http/http-pool.js';
import { tooManyValuesIn } from '../../shared/errors.js';
import { cancelledId, cancelledUnsent, DroppedRequests, type SendOptions, serialize } from '../sending.js';
import { JsonWalker } from '../stdio/json-walker.js';

/** How long a close waits for the server to acknowledge it. */
export const GRACEFUL_CLOSE_MS = 1000;

const ENVELOPE_CHARS = 500;
const LAST_ID = /,\s*"id"\s*:\s*("?\d+"?)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;

/** The members that any kind of message may have. */
export interface AnyMessage {
  readonly id?: RequestId;
  readonly method?: string;
  readonly params?: Record<string, unknown>;
}

/** The state of a message that is being sent. For a request, it lasts until the response. */
export interface Outgoing {
  /** Only a request has one. */
  readonly id?: RequestId;
  readonly method?: string;
  /** Stopped when the message or its answer is no longer wanted. */
  readonly canceller: RequestCanceller;
  readonly held: HeldSecrets;
  /** What its socket and its reply count against. */
  readonly budget: Budget | undefined;
  /** The result of the `headers` function for this message, if it was called already. Cleared once used. */
  callerHeaders?: HeaderMap;
  /** The message's JSON. Cleared when the send settles, so that a pending login does not keep it in memory. */
  body?: string;
  /** Whether the server may be acting on it. */
  isWritten?: boolean;
}

export interface PendingCall extends Outgoing {
  readonly id: RequestId;
  /** Settles the promise that `send` returned. Cleared once used. */
  sending?: { resolve(): void; reject(reason: Error): void };
}

const isPendingCall = (outgoing: Outgoing): outgoing is PendingCall => outgoing.id !== undefined;

const closed = (): NotDeliveredError => new NotDeliveredError('The connection is closed.');

/** The base of the remote transports. It parses messages, tracks open requests, and closes exactly once. */
export abstract class RemoteTransport implements PluginTransport {
  onmessage?: (message: JSONRPCMessage, extra?: object) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  declare readonly hasPerRequestStream?: boolean;
  declare readonly traits?: TransportTraits;
  readonly #calls = new RequestTable<PendingCall>();
  readonly #dropped = new DroppedRequests();
  #closing: Promise<void> | undefined;

  constructor(protected readonly context: TransportContext) {}

  /** Whether the server keeps a session, which belongs to the caller who opened it. */
  get hasSession(): boolean {
    return true;
  }

  setProtocolVersion?(version: string): void;
  abstract start(): Promise<void>;
  /** Resolves when the server has accepted the message. It must not hold on to `message`, which may be large. */
  protected abstract write(outgoing: Outgoing, message: AnyMessage, options: SendOptions): Promise<void>;
  /** Ends the session cleanly, and frees every socket and timer. */
  protected abstract release(): Promise<void>;

  async send(message: AnyMessage, options: object & SendOptions & Pick<Outgoing, 'callerHeaders'> = {}): Promise<void> {
    if (this.isClosed) throw closed();
    const cancelled = cancelledId(message);
    if (cancelled !== undefined && !this.#cancel(cancelled as RequestId)) return;
    const { method } = message;
    const outgoing: Outgoing = {
      id: method === undefined ? undefined : message.id,
      method,
      canceller: new RequestCanceller(),
      held: new HeldSecrets(this.context.secrets),
      budget: options.budget ?? this.context.budget,
      callerHeaders: options.callerHeaders,
      body: serialize(message),
      isWritten: false,
    };
    if (!isPendingCall(outgoing)) return this.write(outgoing, message, options).finally(() => outgoing.held.release());
    this.#open(outgoing, options.requestSignal);
    return this.#untilSent(outgoing, this.write(outgoing, message, options));
  }

  /** For a request that the host does not know of, and that is harmless to repeat. */
  waitOutRateLimit<T>(send: () => Promise<T>): Promise<T> {
    return this.context.waitOutRateLimit?.(send) ?? send();
  }

  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      for (const call of this.#calls.values) this.#abandon(call, closed);
      await this.release();
      this.onclose?.();
    });
    return this.#closing;
  }

  protected get isClosed(): boolean {
    return this.#closing !== undefined;
  }

  protected get isIdle(): boolean {
    return this.#calls.size === 0;
  }

  protected isOpen(call: PendingCall): boolean {
    return this.#calls.get(call.id) === call;
  }

  protected fail(call: PendingCall, error: PatchbayError): void {
    if (this.isOpen(call)) this.deliver(failedResponse(call.id, error));
  }

  protected disconnect(reason: PatchbayError): void {
    if (this.isClosed) return;
    // On a shared channel there is no telling which request an oversized message answers.
    if (reason.code === 'TOO_LARGE') for (const call of this.#calls.values) this.fail(call, reason);
    this.onerror?.(reason);
    void this.close();
  }

  /** Parses and delivers a message or a batch. `call` is the request on whose stream it came, if any. */
  protected receive(text: string, call?: PendingCall): void {
    const refusal = tooManyValuesIn(text, this.context.limits.maxMessageValues);
    if (refusal) return this.#refuse(refusal, call ?? this.#callAnsweredBy(text));
    let parsed: unknown;
    try {
      parsed = parseMessage(text);
    } catch {
      if (!text.trim()) return;
      // Redacted before it is cut, so that no half of a secret is left.
      const excerpt = truncate(this.context.secrets.redact(text.slice(0, 10_000)), 200);
      return void this.context.logger.debug(`Skipped what is not JSON: ${excerpt}`);
    }
    for (const message of Array.isArray(parsed) ? (parsed as unknown[]) : [parsed]) {
      if (!isRecord(message)) continue;
      // An error with no id answers the request on whose stream it came.
      if (call && isRecord(message.error)) message.id ??= call.id;
      const isMessage = 'method' in message || 'result' in message || 'error' in message;
      if (isMessage) this.deliver(message as JSONRPCMessage, call);
    }
  }

  protected deliver(message: JSONRPCMessage, call?: Outgoing): void {
    if (this.isClosed) return;
    if (isResponse(message)) this.#calls.take((message as AnyMessage).id)?.held.release();
    try {
      this.onmessage?.(message, call && { relatedRequestId: call.id });
    } catch (error) {
      // If rethrown, it would be an uncaught exception in a socket's event handler.
      this.context.logger.warn(`A message from the server could not be handled: ${messageOf(error)}`);
    }
  }

  #refuse(refusal: PatchbayError, call: PendingCall | undefined): void {
    if (call) this.fail(call, refusal);
    else this.context.logger.warn(refusal.message);
  }

  /** Finds the call without parsing its response, so that the other calls on a shared channel go on. */
  #callAnsweredBy(text: string): PendingCall | undefined {
    const walker = new JsonWalker(0);
    // Servers write the id before the result or after it, so the middle need not be read.
    walker.walk(Buffer.from(text.slice(0, ENVELOPE_CHARS)), 0);
    const { id = LAST_ID.exec(text.slice(-ENVELOPE_CHARS))?.[1], hasOutcome } = walker.envelope;
    return hasOutcome && id !== undefined ? this.#calls.get(jsonOrNothing(id)) : undefined;
  }

  #open(call: PendingCall, signal: AbortSignal | undefined): void {
    if (signal?.aborted) {
      this.#dropped.add(call.id);
      throw cancelledUnsent();
    }
    this.#calls.set(call.id, call);
    // The signal belongs to this request alone, so the listener need not be removed.
    signal?.addEventListener('abort', () => {
      if (!call.isWritten) this.#dropped.add(call.id);
      this.#abandon(call, cancelledUnsent);
    });
  }

  #untilSent(call: PendingCall, writing: Promise<void>): Promise<void> {
    writing.then(
      () => settleSend(call),
      (error: Error) => {
        settleSend(call, error);
        this.#abandon(call, () => error);
      },
    );
    return new Promise((resolve, reject) => (call.sending = { resolve, reject }));
  }

  /** Abandons a request, and returns whether the server must be sent the cancellation. */
  #cancel(id: RequestId): boolean {
    const call = this.#calls.get(id);
    if (!call) return !this.#dropped.has(id);
    this.#abandon(call, cancelledUnsent);
    return call.isWritten === true;
  }

  #abandon(call: PendingCall, whyUnsent: () => Error): void {
    if (this.isOpen(call)) this.#calls.take(call.id);
    settleSend(call, call.isWritten ? undefined : whyUnsent());
    call.canceller.stop();
    call.held.release();
  }
}

/** Settles `send`, and drops the body and the error, whose stack would keep the caller's arguments in memory. */
function settleSend(call: PendingCall, error?: Error): void {
  if (error) call.sending?.reject(error);
  else call.sending?.resolve();
  call.sending = call.body = undefined;
}
