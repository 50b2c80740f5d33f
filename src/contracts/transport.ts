import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { AuthPlugin } from './auth.js';
import type { TransportConfig } from './config.js';
import type { ConnectionContext } from './context.js';
import type { PatchbayError } from './errors.js';

export interface TransportContext extends ConnectionContext {
  /** The manager's auth plugin, for a transport that supports logins. */
  readonly auth?: AuthPlugin;
  /**
   * For a request that the transport makes by itself, and that is harmless to repeat. While `send` rejects with a
   * `SERVER_ERROR` whose `cause.status` is 429, it is called again after a pause, for up to `connectTimeout`.
   */
  waitOutRateLimit?<T>(send: () => Promise<T>): Promise<T>;
}

/** Optional facts about a transport. They are on the transport, so a plugin that delegates to another inherits them. */
export interface TransportTraits {
  /**
   * Which protocol to try first: `handshake` is 2025-11-25 and earlier, and `stateless` is 2026-07-28. By default,
   * `stateless` if the transport has `hasPerRequestStream`.
   */
  readonly firstEra?: 'handshake' | 'stateless';
  /** A config for another transport, which is tried with `initialize` if the server does not answer on this one. */
  readonly fallback?: TransportConfig;
  /** The config that `login()` and `logout()` pass to the auth plugin. Without it they fail. */
  readonly login?: TransportConfig<'http' | 'sse'>;
  /**
   * Whether `error` rules out the other protocol versions and the fallback too. `isProbe` is true if the failed request
   * only tested for a version that the server may not know.
   */
  endsNegotiation?(error: unknown, isProbe: boolean): boolean;
}

/** The SDK's `Transport`, with the optional members that the host reads. */
export interface PluginTransport extends Transport {
  /** As in the 2.x SDK: each request has a stream and headers of its own, and so may have its own credentials. */
  readonly hasPerRequestStream?: boolean;
  /** True if two of the transport's sessions got different `instructions`. The host then shows none. */
  readonly hasPersonalInstructions?: boolean;
  readonly traits?: TransportTraits;
}

/**
 * Makes the SDK `Transport` for servers of one `type`. `create` is called again for each reconnect.
 *
 * A transport reports why it ended by calling `onerror` just before `onclose`. When `send` rejects:
 * - with a `NotDeliveredError`, the message is sent again on a new connection;
 * - with another `PatchbayError`, that one request fails with it;
 * - with anything else, the request fails with `OUTCOME_UNKNOWN` and the connection is replaced.
 */
export interface TransportPlugin<Type extends string = string> {
  readonly type: Type;
  create(config: TransportConfig<Type>, context: TransportContext): PluginTransport | Promise<PluginTransport>;
  /** Called when a server is registered. Returns what is wrong, as in `needs "port" to be a number`. Quote no value. */
  checkConfig?(config: TransportConfig<Type>): string | undefined;
  /** Other values that determine which server a config reaches, such as the working folder. Part of the cache key. */
  identify?(config: TransportConfig<Type>): Record<string, unknown>;
}

/**
 * Pass this to `onmessage` to fail one request after `send` has resolved, as when its response is too large. A server
 * cannot forge it, because JSON cannot carry a class instance.
 */
export function failedResponse(id: RequestId, error: PatchbayError): JSONRPCMessage {
  return { jsonrpc: '2.0', id, error: { code: -32603, message: error.message, data: error } };
}
