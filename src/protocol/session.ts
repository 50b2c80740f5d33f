import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import type { TransportConfig } from '../contracts/config.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { ServerLog } from '../contracts/events.js';
import type { ClientFeatures } from '../contracts/handlers.js';
import type { ListKind } from '../contracts/protocol.js';
import type { PluginTransport, TransportContext, TransportTraits } from '../contracts/transport.js';
import { isRecord, textOrNothing } from '../support/json/json.js';
import type { Caller, Params, Request } from './request.js';
import type { ConnectSteps } from './connect-steps.js';
import type { Clock } from './deadline.js';
import type { PendingRequests } from './pending-requests.js';

// The interface between a connection and a protocol era. The handshake era is MCP 2025-11-25 and earlier, which opens
// with `initialize`. The stateless era is MCP 2026-07-28.

/** From the result of `initialize` or `server/discover`. It is stored, so do not rename its fields. */
export interface ServerInfo {
  readonly capabilities: ServerCapabilities;
  readonly protocolVersion?: string;
  readonly instructions?: string;
  readonly description?: string;
  /** The era and transport that were negotiated, which are tried first next time. */
  readonly verdict?: string;
}

/** An open connection in one era. It sets no timeouts, and accepts the handshake era's method names in both. */
export interface Session {
  readonly serverInfo: ServerInfo;
  /** Absent for a user's own client object. */
  readonly wire?: { readonly transport: PluginTransport; readonly pending: PendingRequests };
  /** Only in the stateless era, where a client must subscribe to notifications. */
  readonly subscriptions?: { announces(kind: ListKind): boolean; listenToTask(taskId: string): () => void };
  readonly readCache?: { forget(uri?: string): void };
  /** The unchecked result. It rejects with a `PatchbayError`, and at once if the request is cancelled. */
  request(request: Request): Promise<unknown>;
  rootsChanged?(): void;
  close(): Promise<void>;
}

export interface SessionEvents {
  listChanged(kind: ListKind): void;
  resourceUpdated(uri: string): void;
  log(entry: Omit<ServerLog, 'server'>, owner: Caller | undefined): void;
  /** The server made a task of a call that had already been cancelled. */
  taskAbandoned(taskId: string): void;
  /** The session takes no new requests. The open ones settle by themselves. */
  lost(reason: PatchbayError): void;
}

export interface SessionContext {
  readonly config: TransportConfig;
  readonly transport: TransportContext;
  readonly features: ClientFeatures;
  readonly events: SessionEvents;
  readonly clock: Clock;
  readonly steps: ConnectSteps;
  /** The config's `timeout` and `maxTotalTimeout`, with their defaults. */
  readonly timeout: number;
  readonly maxTotalTimeout: number;
  readonly negotiatedEra: string | undefined;
}

export interface Connector {
  /** Whether it runs the application's own tools, whose `outputSchema` also says what a caller may see. */
  readonly isApp?: boolean;
  /** If it fails or is aborted, it closes everything that it opened before it rejects. */
  open(context: SessionContext): Promise<Session>;
  /** The traits of the config's transport. It does not connect. */
  traitsOf?(config: TransportConfig, context: TransportContext): Promise<TransportTraits | undefined>;
  /** Checks a call's arguments in place of its tool's `inputSchema`, if it returns a promise. */
  checkArguments?(request: Request): Promise<string | undefined> | undefined;
}

/** Reads the result of `initialize` or `server/discover`. A member of the wrong type counts as absent. */
export function readServerInfo(protocolVersion: string, result: Params, implementation: unknown): ServerInfo {
  const declared = Object.entries(isRecord(result.capabilities) ? result.capabilities : {})
    .filter(([, value]) => value)
    .map(([name, value]) => [name, isRecord(value) ? value : {}]);
  return {
    protocolVersion,
    capabilities: Object.fromEntries(declared) as ServerCapabilities,
    instructions: textOrNothing(result.instructions),
    description: textOrNothing(isRecord(implementation) && implementation.description),
  };
}
