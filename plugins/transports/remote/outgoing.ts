import type { RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { HeaderMap } from '../../http/address.js';
import type { HeldSecrets } from '../../http/held-secrets.js';
import type { RequestCanceller } from '../../http/request-canceller.js';

/** The state of a message that is being sent. For a request, it lasts until the response. */
export interface Outgoing {
  /** Only a request has one. */
  readonly id?: RequestId;
  /** The JSON-RPC method. A response has none. */
  readonly method?: string;
  /** Stopped when the message or its answer is no longer wanted. */
  readonly canceller: RequestCanceller;
  readonly held: HeldSecrets;
  /** The `headers` function's result for it, if that was called already. Cleared once used. */
  callerHeaders?: HeaderMap;
  /** Its JSON. Cleared when the send settles, so that a pending login does not keep a large message in memory. */
  body?: string;
  /** Whether the server may be acting on it. */
  isWritten?: boolean;
}

/** A request that awaits its answer. */
export interface PendingCall extends Outgoing {
  readonly id: RequestId;
  /** Settles the promise that `send` returned. Cleared once used. */
  sending?: { resolve(): void; reject(reason: Error): void };
}

export const isPendingCall = (outgoing: Outgoing): outgoing is PendingCall => outgoing.id !== undefined;
