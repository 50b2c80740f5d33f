import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, NotDeliveredError, type PatchbayError } from '../../../src/contracts/errors.js';
import { isResponse } from '../../../src/contracts/protocol.js';
import { failedResponse, type TransportContext } from '../../../src/contracts/transport.js';
import { CallTable } from '../../../src/support/call-table.js';
import { isRecord } from '../../../src/support/json.js';
import { truncate } from '../../../src/support/text.js';
import { Stopper } from './stopper.js';

/** How long a close waits for the server to take its leave. */
export const FAREWELL_MS = 1000;

/** A request that awaits its answer. */
export interface Call {
  readonly id: RequestId;
  /** Stopped when the answer is no longer wanted. */
  readonly stopper: Stopper;
}

/** What the remote transports share: they turn text into messages, know which requests are open, and end once. */
export abstract class RemoteTransport implements Transport {
  onmessage?: Transport['onmessage'];
  onerror?: Transport['onerror'];
  onclose?: Transport['onclose'];
  protected readonly context: TransportContext;
  /** By the text of their ids, since some servers answer `1` with `"1"`. */
  readonly #calls = new CallTable<string, Call>();
  #closing: Promise<void> | undefined;

  constructor(context: TransportContext) {
    this.context = context;
  }

  abstract start(): Promise<void>;
  abstract send(message: JSONRPCMessage): Promise<void>;
  /** Takes leave of the server, and frees every socket and timer. */
  protected abstract release(): Promise<void>;

  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      for (const call of this.#calls.values) this.abandon(call);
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

  /** Notes a message that is about to be sent, and gives its call if it is a request. */
  protected track(message: JSONRPCMessage): Call | undefined {
    if (this.isClosed) throw new NotDeliveredError('The connection is closed.');
    if (!('method' in message)) return undefined;
    if ('id' in message) {
      const call = { id: message.id, stopper: new Stopper() };
      this.#calls.set(String(call.id), call);
      return call;
    }
    if (message.method === 'notifications/cancelled') this.abandon(this.#calls.get(String(message.params?.requestId)));
    return undefined;
  }

  protected isOpen(call: Call): boolean {
    return this.#calls.get(String(call.id)) === call;
  }

  protected abandon(call: Call | undefined): void {
    if (!call) return;
    if (this.isOpen(call)) this.#calls.take(String(call.id));
    call.stopper.stop();
  }

  /** Forgets a call whose message did not get through, and says whether anyone still cares. */
  protected failsSend(call: Call | undefined): boolean {
    const isWanted = !call?.stopper.isStopped;
    this.abandon(call);
    return isWanted;
  }

  protected fail(call: Call, error: PatchbayError): void {
    if (this.isOpen(call)) this.deliver(failedResponse(call.id, error));
  }

  /** Ends a connection that can go no further. */
  protected lose(reason: PatchbayError): void {
    if (this.isClosed) return;
    // An oversized message on a shared channel does not say whose answer it is.
    if (reason.code === 'TOO_LARGE') for (const call of this.#calls.values) this.fail(call, reason);
    this.onerror?.(reason);
    void this.close();
  }

  /** Takes a message or a batch. An error that names no request answers `call`, in whose reply it came. */
  protected receive(text: string, call?: Call): void {
    let parsed: unknown;
    try {
      parsed = JSON.parse(text);
    } catch {
      if (text.trim()) this.context.logger.debug(`Skipped what is not JSON: ${this.#sample(text)}`);
      return;
    }
    for (const message of Array.isArray(parsed) ? (parsed as unknown[]) : [parsed]) {
      if (!isRecord(message)) continue;
      if (call && isRecord(message.error)) message.id ??= call.id;
      if ('method' in message || 'result' in message || 'error' in message) this.deliver(message as JSONRPCMessage);
    }
  }

  protected deliver(message: JSONRPCMessage): void {
    if (this.isClosed) return;
    if (isResponse(message)) this.#calls.take(String((message as { id?: RequestId }).id));
    try {
      this.onmessage?.(message);
    } catch (error) {
      // It would surface in a socket's event, and end the process.
      this.context.logger.warn(`A message from the server could not be handled: ${messageOf(error)}`);
    }
  }

  /** Redacted before it is cut, so that no half of a secret is left. */
  #sample(text: string): string {
    return truncate(this.context.secrets.redact(text.slice(0, 10_000)), 200);
  }
}
