import type { Fields } from '../../rpc/messages.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { complete, getPrompt, readResource } from '../relay/requests.js';
import type { RelayedCall } from '../relay/relayed-call.js';
import type { EraRules, Exchange } from '../session/exchange.js';

/** Returns the request's result, or `undefined` if it has answered by itself or leaves the request open. */
export type MethodHandler = (
  exchange: Exchange,
  state: GatewayState,
) => Fields | undefined | Promise<Fields | undefined>;

/** Serves a request by a call to a server, which may ask the client for input before it answers. */
type RelayHandler = (call: RelayedCall, state: GatewayState) => Promise<Fields>;

/** All that differs between protocol 2025-11-25 and earlier (the handshake era) and 2026-07-28 (the stateless era). */
export interface ClientEra extends EraRules {
  readonly methods: ReadonlyMap<string, MethodHandler>;
  /** Handles every method that is not the protocol's own. */
  readonly extensionHandler: MethodHandler;
  /** Runs before each request's handler. It may throw, or return a promise that the request waits for. */
  prepare(exchange: Exchange, state: GatewayState): Promise<unknown> | undefined;
}

export const COMMON_CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { listChanged: true, subscribe: true },
  completions: {},
  logging: {},
};

const list =
  (field: 'prompts' | 'resources' | 'resourceTemplates'): MethodHandler =>
  async ({ era }, { listings }) => ({ [field]: await listings[field](), ...era.cacheFields() });

/** An era's table of methods: its `own`, and those that differ only in how the era relays a call. */
export function methodTable(
  relayed: (handler: RelayHandler) => MethodHandler,
  own: Record<string, MethodHandler>,
): ReadonlyMap<string, MethodHandler> {
  const common = {
    'prompts/list': list('prompts'),
    'resources/list': list('resources'),
    'resources/templates/list': list('resourceTemplates'),
    'prompts/get': relayed(getPrompt),
    'resources/read': relayed(readResource),
    'completion/complete': relayed(complete),
  };
  return new Map(Object.entries({ ...common, ...own }));
}
