import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import { INVALID_PARAMS, LOG_LEVELS, METHOD_NOT_FOUND } from '../../contracts/protocol.js';
import { type Fields, idOf, type RequestId } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { parseExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
/** The gateway's error code for a request that it refuses, as when a limit is reached. */
export const REFUSED = -32000;

export const invalidParams = (message: string, data?: unknown): RpcError => new RpcError(INVALID_PARAMS, message, data);

export const notJsonRpc = (): RpcError => new RpcError(INVALID_REQUEST, 'That is not a JSON-RPC 2.0 message.');

export const methodNotFound = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, `Method not found: ${quoted(method)}.`);

/** A text that could not be parsed. It has the request's id, if that could be read. */
export class UnreadableMessage extends RpcError {
  readonly id: RequestId | null;

  constructor(text: string) {
    // Valid JSON can fail too, because keeping large integers exact is recursive.
    const value = jsonOrNothing(text);
    super(PARSE_ERROR, value === undefined ? 'The message is not JSON.' : 'The message is nested too deeply.');
    this.id = idOf(value);
  }
}

/** Parses a client's text with its integers exact. Returns an `UnreadableMessage` if that fails. */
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

export function asLogLevel(level: unknown): LoggingLevel {
  if (LOG_LEVELS.includes(level as string)) return level as LoggingLevel;
  throw invalidParams(`A log level is one of ${LOG_LEVELS.join(', ')}.`);
}
