import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { AuthPlugin } from './auth.js';
import type { TransportConfig } from './config.js';
import type { PatchbayError } from './errors.js';
import type { Limits } from './limits.js';
import type { StorePlugin } from './store.js';

/** The values that must not appear in one server's logs, errors and events. Those in its config are known already. */
export interface Secrets {
  /** Only the newest values are remembered, since tokens are replaced for as long as a connection lives. */
  add(value: string): void;
  /** Like `add`, but remembered at least until the returned function is called: for one request's credentials. */
  hold?(value: string, headerName?: string): () => void;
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
  /** Several tenants use the server, so what it prints may go to `logger` but never into an error. */
  readonly isShared?: boolean;
  /** The manager's OAuth, for a transport to which logins apply. */
  readonly auth?: AuthPlugin;
  /** To be awaited before each connection, with the IP address that will be used. It rejects if that is not allowed. */
  readonly guard?: (url: URL, address: string) => Promise<void>;
  /** Stops this server's timeouts while `work` waits for a person, as a login does. */
  withoutTimeouts<T>(work: () => Promise<T>): Promise<T>;
}

/** What a transport may say of itself. A plugin that delegates to another thereby says the same. */
export interface TransportTraits {
  /** The era to try first. By default `stateless` with `hasPerRequestStream`, and `handshake` without. */
  readonly firstEra?: 'handshake' | 'stateless';
  /** A config for another transport, to try in the handshake era if the server does not answer on this one. */
  readonly fallback?: TransportConfig;
  /** The config with which `login()` and `logout()` go to the OAuth plugin. Without it they are refused. */
  readonly login?: TransportConfig<'http' | 'sse'>;
  /** Whether every other way to open would fail as this one did. A probe is a guess, which a server may ignore. */
  endsNegotiation?(error: unknown, isProbe: boolean): boolean;
}

/** The SDK's `Transport`, with the optional members that the host reads. */
export interface PluginTransport extends Transport {
  /** As in the 2.x SDK: each request has a stream and headers of its own, and so may have its own credentials. */
  readonly hasPerRequestStream?: boolean;
  /** @internal Whether two callers' sessions have opened with different `instructions`. */
  readonly hasPersonalInstructions?: boolean;
  readonly traits?: TransportTraits;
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
  create(config: TransportConfig<Type>, context: TransportContext): PluginTransport | Promise<PluginTransport>;
  /** Says what is wrong with a config when it is registered, as in `needs "port" to be a number`. It quotes no value. */
  checkConfig?(config: TransportConfig<Type>): string | undefined;
  /** What decides which server a config reaches, beyond its own fields. A cached catalogue serves only an equal one. */
  identify?(config: TransportConfig<Type>): Record<string, unknown>;
}

/**
 * The message with which a transport fails one request after `send` has resolved, as when its reply is too large.
 * A server cannot forge it, because JSON cannot carry a class instance.
 */
export function failedResponse(id: RequestId, error: PatchbayError): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: -32603, message: error.message, data: error } };
}
