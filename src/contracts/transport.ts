import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { TransportConfig } from './config.js';
import type { PatchbayError } from './errors.js';
import type { Limits } from './limits.js';
import type { StorePlugin } from './store.js';

/** The values that must not appear in one server's logs, errors and events. Those in its config are known already. */
export interface Secrets {
  add(value: string): void;
  redact(text: string): string;
}

export interface TransportContext {
  /** The server's name. */
  readonly name: string;
  /** Aborts when this connection is given up or closed. */
  readonly signal: AbortSignal;
  /** Names the server in each entry and removes its secrets. */
  readonly logger: Logger;
  readonly limits: Limits;
  readonly secrets: Secrets;
  /** The manager's store. A tenant sees only its own keys. */
  readonly store: StorePlugin;
  readonly tenant?: string;
  /** Stops this server's timeouts while `work` waits for a person, as a login does. */
  withoutTimeouts<T>(work: () => Promise<T>): Promise<T>;
}

/**
 * Makes the SDK `Transport` for servers of one `type`; `create` is called again for each reconnect.
 *
 * A transport says why it ended by calling `onerror` just before `onclose`. A `send` that rejects with a
 * `NotDeliveredError` is repeated on a new connection, another `PatchbayError` fails that one request as it is, and
 * any other rejection leaves the request's outcome unknown and retires the connection.
 */
export interface TransportPlugin<Type extends string = string> {
  readonly type: Type;
  create(config: TransportConfig<Type>, context: TransportContext): Transport | Promise<Transport>;
}

/**
 * The message with which a transport fails one request after `send` has resolved, as when its reply is too large.
 * A server cannot forge it, because JSON cannot carry a class instance.
 */
export function failedResponse(id: RequestId, error: PatchbayError): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: -32603, message: error.message, data: error } };
}
