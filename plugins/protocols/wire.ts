import type { Transport, TransportSendOptions } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { asConnectError, messageOf, NotDeliveredError, PatchbayError } from '../../src/contracts/errors.js';
import { isResponse, isSet } from '../../src/contracts/protocol.js';
import type { SessionEvents } from '../../src/contracts/session.js';
import { isRecord } from '../../src/support/json.js';
import { CLOSE_BOUND_MS, settledWithin } from '../../src/support/waiting.js';
import { outcomeUnknown } from './failures.js';
import { PendingRequests } from './pending-requests.js';

/**
 * One transport, for either era. It settles the host's own requests and reports notifications; the rest goes to the
 * SDK client that is attached. It outlives a client whose greeting is refused, so the next can use the same child.
 */
export class Wire {
  readonly pending = new PendingRequests((message) => this.#send(message));
  /** Set once negotiation has chosen this wire, so that a failed attempt reports nothing. */
  events: SessionEvents | undefined;
  readonly #transport: Transport;
  readonly #logger: Logger;
  #client: Transport | undefined;
  #lastError: Error | undefined;
  #endReason: PatchbayError | undefined;
  #closing: Promise<void> | undefined;

  constructor(transport: Transport, logger: Logger) {
    this.#transport = transport;
    this.#logger = logger;
    transport.onmessage = (message) => this.#receive(message);
    transport.onclose = () => this.#end();
    transport.onerror = (error) => {
      this.#lastError = error;
      logger.debug(`Transport error: ${messageOf(error)}`);
    };
  }

  /** Why the transport ended, if it has. */
  get endReason(): PatchbayError | undefined {
    return this.#endReason;
  }

  get isHttp(): boolean {
    return 'hasPerRequestStream' in this.#transport && this.#transport.hasPerRequestStream === true;
  }

  /** The transport that an SDK client is given. Closing it only detaches that client. */
  attach(onProtocolVersion?: (version: string) => void): Transport {
    const client: Transport & { hasPerRequestStream: boolean } = {
      hasPerRequestStream: this.isHttp,
      start: async () => {},
      send: (message, options) => this.#send(message, options),
      close: async () => {
        if (this.#client !== client) return;
        this.#client = undefined;
        client.onclose?.();
      },
      setProtocolVersion: (version) => {
        onProtocolVersion?.(version);
        this.#transport.setProtocolVersion?.(version);
      },
    };
    void this.#client?.close();
    this.#client = client;
    return client;
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    this.events = undefined;
    const closed = Promise.resolve()
      .then(() => this.#transport.close())
      .catch((error: unknown) => this.#logger.warn(`The transport did not close cleanly: ${messageOf(error)}`));
    this.#end();
    await settledWithin(closed, CLOSE_BOUND_MS);
  }

  async #send(
    message: JSONRPCMessage,
    options?: TransportSendOptions & { requestSignal?: AbortSignal },
  ): Promise<void> {
    if (this.#endReason) throw new NotDeliveredError(this.#endReason.message, { cause: this.#endReason });
    try {
      await this.#transport.send(message, options);
    } catch (error) {
      const failure = error instanceof PatchbayError ? error : outcomeUnknown(error);
      const isBroken = failure !== error || error instanceof NotDeliveredError;
      if (isBroken && !options?.requestSignal?.aborted) this.events?.lost(asConnectError(error));
      throw failure;
    }
  }

  #receive(message: unknown): void {
    if (!isRecord(message)) return;
    this.#lastError = undefined;
    if (isResponse(message)) {
      if (this.pending.settle(message)) return;
    } else if (!isSet(message.id)) {
      const method = message.method as string;
      const params = isRecord(message.params) ? message.params : {};
      if (method === 'notifications/progress' && this.pending.report(params)) return;
      this.#announce(method, params);
    }
    this.#client?.onmessage?.(strictly(message));
  }

  #announce(method: string, { uri, level, logger, data }: Record<string, unknown>): void {
    if (method === 'notifications/tools/list_changed') this.events?.listChanged('tools');
    else if (method === 'notifications/prompts/list_changed') this.events?.listChanged('prompts');
    else if (method === 'notifications/resources/list_changed') this.events?.listChanged('resources');
    else if (method === 'notifications/resources/updated' && typeof uri === 'string') {
      // After the SDK client has dropped its cached copy, so that a subscriber who reads gets the new contents.
      queueMicrotask(() => this.events?.resourceUpdated(uri));
    } else if (method === 'notifications/message') {
      this.events?.log({
        level: (level ?? 'info') as LoggingLevel,
        data,
        ...(typeof logger === 'string' && { logger }),
      });
    }
  }

  #end(): void {
    if (this.#endReason) return;
    const reason = asConnectError(this.#lastError ?? 'The server closed the connection.');
    this.#endReason = reason;
    this.events?.lost(reason);
    // One turn later, so that a send which is about to fail as not delivered can say so first.
    setImmediate(() => {
      this.pending.failAll(outcomeUnknown(reason));
      void this.#client?.close();
    });
  }
}

/** The SDKs ignore a message with a stray member, such as `"error": null` beside a result. */
function strictly(message: Record<string, unknown>): JSONRPCMessage {
  const { id, method, params, result, error } = message;
  const outcome = error ? { error } : { result };
  const body = isResponse(message) ? outcome : { method, ...(isRecord(params) && { params }) };
  return { jsonrpc: '2.0', ...(isSet(id) && { id }), ...body } as JSONRPCMessage;
}
