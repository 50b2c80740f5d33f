import { isResponse } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';

/** The members of a JSON object, such as a message or its `params`. */
export type Fields = Record<string, unknown>;

/** An id that a number cannot hold exactly is a `bigint`. */
export type RequestId = string | number | bigint;

export interface RpcNotification {
  readonly method: string;
  readonly params?: Fields;
}

export interface RpcRequest extends RpcNotification {
  readonly id: RequestId;
}

const isId = (id: unknown): id is RequestId =>
  typeof id === 'number' || typeof id === 'string' || typeof id === 'bigint';

/** The id with which to answer a message. JSON-RPC uses `null` when there is no valid one. */
export function idOf(message: unknown): RequestId | null {
  return isRecord(message) && isId(message.id) ? message.id : null;
}

/** Classifies a parsed value. As MCP requires, `params` must be an object and a request's id must not be `null`. */
export function kindOf(message: unknown): 'request' | 'notification' | 'response' | 'invalid' {
  if (!isRecord(message) || message.jsonrpc !== '2.0') return 'invalid';
  if (isResponse(message)) return 'result' in message || 'error' in message ? 'response' : 'invalid';
  if (!isRecord(message.params ?? {})) return 'invalid';
  if (message.id === undefined) return 'notification';
  return isId(message.id) ? 'request' : 'invalid';
}
