import type { RequestId } from '@modelcontextprotocol/sdk/types.js';
import type { HeaderMap } from '../../http/address.js';
import type { HeldSecrets } from '../../http/held-secrets.js';
import type { RequestCanceller } from '../../http/request-canceller.js';

/** A message on its way to the server. A request lasts until it is answered. */
export interface Outgoing {
  /** Only a request has one. */
  readonly id?: RequestId;
  /** The JSON-RPC method. A response has none. */
  readonly method?: string;
  /** Stopped when the message or its answer is no longer wanted. */
  readonly canceller: RequestCanceller;
  readonly held: HeldSecrets;
  /** What the `headers` function has given for it already, until that is used. */
  given?: HeaderMap;
  /** Its JSON, until that is no longer needed. A wait for headers or a login then keeps nothing large alive. */
  body?: string;
  /** Whether the server may be acting on it. */
  isWritten?: boolean;
}

/** A request that awaits its answer. */
export interface Call extends Outgoing {
  readonly id: RequestId;
  /** Its `send`, until that is settled. */
  sending?: { resolve(): void; reject(reason: Error): void };
}

export const isCall = (outgoing: Outgoing): outgoing is Call => outgoing.id !== undefined;
