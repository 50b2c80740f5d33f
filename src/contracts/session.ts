import type { Progress, ServerCapabilities, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { TransportConfig } from './config.js';
import type { PatchbayError } from './errors.js';
import type { ServerLog } from './events.js';
import type { ElicitationHandler, ServerRequestHandlers } from './handlers.js';
import type { TransportContext } from './transport.js';

// The internal port between a connection and a protocol era. Nothing here is exported from the package.

export type ListKind = 'tools' | 'prompts' | 'resources';

/** What a server says of itself. */
export interface ServerProfile {
  readonly capabilities: ServerCapabilities;
  readonly protocolVersion?: string;
  readonly instructions?: string;
  readonly description?: string;
  /** The way of negotiating that worked, which is tried first next time. */
  readonly verdict?: string;
}

export interface SessionRequest {
  readonly method: string;
  readonly params?: Record<string, unknown>;
  /** The definition of the tool that is being called. */
  readonly tool?: Tool;
  readonly onProgress?: (progress: Progress) => void;
  readonly onElicitation?: ElicitationHandler;
}

export interface Reply {
  /** The raw result. It rejects with a `PatchbayError`. */
  readonly result: Promise<unknown>;
  /** Rejects `result` at once and tells the server. */
  cancel(reason: PatchbayError): void;
}

/** An open conversation with a server. It has no timeouts of its own, and takes the handshake era's method names. */
export interface Session {
  readonly profile: ServerProfile;
  request(request: SessionRequest): Reply;
  close(): Promise<void>;
}

export interface SessionEvents {
  listChanged(kind: ListKind): void;
  resourceUpdated(uri: string): void;
  log(entry: Omit<ServerLog, 'server'>): void;
  /** The session takes no new requests. Those under way settle by themselves. */
  lost(reason: PatchbayError): void;
}

export interface SessionContext {
  readonly transport: TransportContext;
  readonly handlers: ServerRequestHandlers;
  readonly events: SessionEvents;
  readonly lastVerdict: string | undefined;
  /** A timer that stands still during `withoutTimeouts`. The returned function stops it. */
  startTimer(ms: number, onExpired: () => void): () => void;
}

export interface Connector {
  readonly transportTypes: readonly string[];
  /** When it rejects, as it does on an abort, it has closed all that it opened. */
  open(config: TransportConfig, context: SessionContext): Promise<Session>;
}
