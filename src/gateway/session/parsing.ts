import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import { INVALID_PARAMS, LOG_LEVELS, METHOD_NOT_FOUND } from '../../contracts/protocol.js';
import { type Fields, idOf, type RequestId } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { countValues } from '../../support/json/count-values.js';
import { hasMoreValuesThan, isDeeplyNested } from '../../support/json/deep-json.js';
import { parsedOrText, parseExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';

export const PARSE_ERROR = -32700;
export const INVALID_REQUEST = -32600;
/** The gateway's error code for a request that it refuses, as when a limit is reached. */
export const REFUSED = -32000;
/** Each value is parsed, checked and written again in one turn of the event loop. A long string counts as one. */
const MAX_MESSAGE_VALUES = 250_000;
export const DEFAULT_MAX_BODY_BYTES = 16 * 1024 * 1024;
/** A shorter text cannot reach that count. */
const ALWAYS_CHEAP_LENGTH = 10_000;
/** `JSON.stringify` overflows the stack at a few thousand levels. */
const MAX_MESSAGE_DEPTH = 1000;

/** An application that allows larger bodies allows more values too. */
export const maxValuesFor = (maxBodyBytes: number): number =>
  Math.ceil(MAX_MESSAGE_VALUES * Math.max(1, maxBodyBytes / DEFAULT_MAX_BODY_BYTES));

export const invalidParams = (message: string, data?: unknown): RpcError => new RpcError(INVALID_PARAMS, message, data);

export const notJsonRpc = (): RpcError => new RpcError(INVALID_REQUEST, 'That is not a JSON-RPC 2.0 message.');

export const methodNotFound = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, `Method not found: ${quoted(method)}.`);

/** A text that was not parsed. It has the request's id, if that could be read. */
export class UnreadableMessage extends RpcError {
  constructor(
    code: number,
    message: string,
    readonly id: RequestId | null,
  ) {
    super(code, message);
  }
}

/** Parses a client's text with its integers exact. Returns an `UnreadableMessage` if it is not JSON, or too costly. */
export function readMessage(text: string, maxValues = MAX_MESSAGE_VALUES): unknown {
  if (text.length > ALWAYS_CHEAP_LENGTH && countValues(text, maxValues) > maxValues)
    return tooManyValues(maxValues, idAtEitherEnd(text));
  let value: unknown;
  try {
    value = parseExactly(text);
  } catch {
    return new UnreadableMessage(PARSE_ERROR, 'The message is not JSON.', null);
  }
  return text.length <= 2 * MAX_MESSAGE_DEPTH ? value : unlessTooDeep(value);
}

/** Like `readMessage`, for a body that a framework has parsed. */
export function checkMessage(value: unknown, maxValues: number): unknown {
  return hasMoreValuesThan(value, maxValues) ? tooManyValues(maxValues, requestIdOf(value)) : unlessTooDeep(value);
}

function tooManyValues(maxValues: number, id: RequestId | null): UnreadableMessage {
  const message = `A message may have at most ${maxValues} JSON values and keys. Long integers and keys that do not repeat count as several.`;
  return new UnreadableMessage(REFUSED, message, id);
}

function unlessTooDeep(value: unknown): unknown {
  if (!isDeeplyNested(value, MAX_MESSAGE_DEPTH)) return value;
  const message = `The message is nested too deeply. It may have at most ${MAX_MESSAGE_DEPTH} levels.`;
  return new UnreadableMessage(REFUSED, message, requestIdOf(value));
}

/** The id of a response is the gateway's own, and an error with it would fail one of the client's requests. */
const requestIdOf = (message: unknown): RequestId | null =>
  isRecord(message) && 'method' in message ? idOf(message) : null;

const SCALAR = String.raw`(?:"(?:[^"\\]|\\.)*"|[\w.+-]+)`;
const MEMBER = String.raw`\s*"\w+"\s*:\s*${SCALAR}\s*`;
const FIRST_MEMBERS = new RegExp(String.raw`^\s*\{((?:${MEMBER},)+)`);
const LAST_MEMBERS = new RegExp(String.raw`(?:,${MEMBER})+\}\s*$`);
const SEARCHED_LENGTH = 500;

/** Reads a request's id without parsing its params. Clients write it among the plain members before or after those. */
function idAtEitherEnd(text: string): RequestId | null {
  const first = FIRST_MEMBERS.exec(text.slice(0, SEARCHED_LENGTH))?.[1] ?? '';
  const last = LAST_MEMBERS.exec(text.slice(-SEARCHED_LENGTH))?.[0] ?? '}';
  return requestIdOf(parsedOrText(`{${first}"params":{}${last}`));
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
