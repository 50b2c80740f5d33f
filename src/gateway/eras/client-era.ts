import type { Fields } from '../../rpc/messages.js';
import type { GatewayState } from '../relay/gateway-state.js';
import type { RelayedCall } from '../relay/relayed-call.js';
import type { EraRules } from '../session/era-rules.js';
import type { Exchange } from '../session/exchange.js';

/** Returns the request's result, or `undefined` if it has answered by itself or leaves the request open. */
export type MethodHandler = (
  exchange: Exchange,
  state: GatewayState,
) => Fields | undefined | Promise<Fields | undefined>;

/** Serves a request by a call to a server, which may ask the client for input before it answers. */
export type RelayHandler = (call: RelayedCall, state: GatewayState) => Promise<Fields>;

/** All that differs between protocol 2025-11-25 and earlier (the handshake era) and 2026-07-28 (the stateless era). */
export interface ClientEra extends EraRules {
  readonly methods: ReadonlyMap<string, MethodHandler>;
  /** Handles every method that is not the protocol's own. */
  readonly extensionHandler: MethodHandler;
  /** Runs before each request's handler. It may throw, or return a promise that the request waits for. */
  prepare(exchange: Exchange, state: GatewayState): Promise<unknown> | undefined;
}
