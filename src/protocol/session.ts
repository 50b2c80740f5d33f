import type { ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import type { TransportConfig } from '../contracts/config.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { ServerLog } from '../contracts/events.js';
import type { ClientFeatures } from '../contracts/handlers.js';
import type { ListKind } from '../contracts/protocol.js';
import type { TransportContext, TransportTraits } from '../contracts/transport.js';
import { isRecord, textOrNothing } from '../support/json/json.js';
import type { Caller } from './caller.js';
import type { Clock } from './deadline.js';
import type { Params, Request } from './request.js';
import type { Wire } from './wire.js';

// The port between a connection and a protocol era. Nothing here is exported from the package.

/** What a server says of itself. It is stored with the catalogue, so its fields keep their names. */
export interface ServerInfo {
  readonly capabilities: ServerCapabilities;
  readonly protocolVersion?: string;
  readonly instructions?: string;
  readonly description?: string;
  /** The era and transport that were negotiated, which are tried first next time. */
  readonly verdict?: string;
}

/** An open conversation with a server. It has no timeouts of its own, and takes the handshake era's method names. */
export interface Session {
  readonly serverInfo: ServerInfo;
  /** Absent for a user's own client object. */
  readonly wire?: Wire;
  /** The unchecked result. It rejects with a `PatchbayError`, and at once if the request is cancelled. */
  request(request: Request): Promise<unknown>;
  /** Whether changes to this list are announced, where that takes more than the server's capability. */
  announces?(kind: ListKind): boolean;
  /** Asks for a task's notifications where they must be asked for, until the returned function is called. */
  listenToTask?(taskId: string): () => void;
  /** The server says that this resource, or with no URI any of them, has changed. */
  resourcesChanged?(uri?: string): void;
  rootsChanged?(): void;
  close(): Promise<void>;
}

export interface SessionEvents {
  listChanged(kind: ListKind): void;
  resourceUpdated(uri: string): void;
  log(entry: Omit<ServerLog, 'server'>, owner: Caller | undefined): void;
  /** The server made a task of a call that had already been cancelled. */
  taskAbandoned(taskId: string): void;
  /** The session takes no new requests. Those under way settle by themselves. */
  lost(reason: PatchbayError): void;
}

export interface SessionContext {
  readonly config: TransportConfig;
  readonly transport: TransportContext;
  readonly features: ClientFeatures;
  readonly events: SessionEvents;
  readonly clock: Clock;
  /** The server's longest silence, and its longest request, in milliseconds. */
  readonly timeout: number;
  readonly maxTotalTimeout: number;
  readonly negotiatedEra: string | undefined;
}

export interface Connector {
  /** When it rejects, as it does on an abort, it has closed all that it opened. */
  open(context: SessionContext): Promise<Session>;
  /** What the config's transport says of itself. Nothing is connected. */
  traitsOf?(config: TransportConfig, context: TransportContext): Promise<TransportTraits | undefined>;
}

/** Reads the answer to `initialize` or `server/discover`. A member of the wrong type counts as absent. */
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
