import { INVALID_PARAMS, isResponse } from '../../contracts/protocol.js';
import { parseExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';

export type Fields = Record<string, unknown>;
export type RequestId = string | number | bigint;

export interface RpcNotification {
  readonly method: string;
  readonly params?: Fields;
}

export interface RpcRequest extends RpcNotification {
  readonly id: RequestId;
}

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
export const REFUSED = -32000;

export class RpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

export const invalidParams = (message: string, data?: unknown): RpcError => new RpcError(INVALID_PARAMS, message, data);

export function errorResponse(id: RequestId | null, { code, message, data }: RpcError): Fields {
  return { jsonrpc: '2.0', id, error: { code, message, data } };
}

const isId = (id: unknown): id is RequestId =>
  typeof id === 'number' || typeof id === 'string' || typeof id === 'bigint';

export function idOf(message: unknown): RequestId | null {
  return isRecord(message) && isId(message.id) ? message.id : null;
}

export function kindOf(message: unknown): 'request' | 'notification' | 'response' | 'invalid' {
  if (!isRecord(message) || message.jsonrpc !== '2.0') return 'invalid';
  if (isResponse(message)) return 'result' in message || 'error' in message ? 'response' : 'invalid';
  if (!isRecord(message.params ?? {})) return 'invalid';
  if (message.id === undefined) return 'notification';
  return isId(message.id) ? 'request' : 'invalid';
}

/** A text that could not be read as a message, with the id to answer if that much was readable. */
export class UnreadableMessage extends RpcError {
  readonly id: RequestId | null;

  constructor(text: string) {
    // Only the parser for long integers is recursive, so it alone can fail on valid JSON.
    const value = jsonOrNothing(text);
    super(PARSE_ERROR, value === undefined ? 'The message is not JSON.' : 'The message is nested too deeply.');
    this.id = idOf(value);
  }
}

/** The value of a client's text with its integers exact, or an `UnreadableMessage`. */
export function readMessage(text: string): unknown {
  try {
    return parseExactly(text);
  } catch {
    return new UnreadableMessage(text);
  }
}

export function textParam(params: Fields, name: string): string {
  const value = params[name];
  if (typeof value === 'string') return value;
  throw invalidParams(`The parameter "${name}" must be a string.`);
}

export function objectParam(params: Fields, name: string): Fields {
  const value = params[name] ?? {};
  if (isRecord(value)) return value;
  throw invalidParams(`The parameter "${name}" must be an object.`);
}
