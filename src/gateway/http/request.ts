import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Budget } from '../../contracts/budget.js';
import { HEADER_MISMATCH, NAME_PARAMS, VERSION_KEY } from '../../contracts/protocol.js';
import type { RpcNotification } from '../../rpc/messages.js';
import { isScientific, isUnsafeInteger } from '../../schema/repair.js';
import { nextFreeTurn } from '../../support/async/slices.js';
import type { Hold } from '../../support/budget/hold.js';
import { paceReading } from '../../support/budget/paced-reading.js';
import { weigh } from '../../support/budget/weigh.js';
import { isRecord } from '../../support/json/json.js';
import { markAsParsed } from '../relay/arguments.js';
import { metaOf } from '../session/meta.js';
import { checkMessage, INVALID_REQUEST, maxValuesFor, PARSE_ERROR, readMessage } from '../session/parsing.js';
import { Refusal } from './access.js';

/** What a framework's body parser has made of a request. */
export interface ParsedBody {
  readonly body?: unknown;
  readonly rawBody?: unknown;
}

const MIN_SLOW_BYTES = 1024 * 1024;
const utf8 = new TextDecoder();

/** Resolves to the parsed body, which may be an `UnreadableMessage`. Its bytes are counted in `hold` before they are read. */
export async function readBody(
  { request, parsed, budget }: { request: IncomingMessage; parsed: ParsedBody; budget: Budget },
  maxBytes: number,
  hold: Hold,
): Promise<unknown> {
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? ''))
    throw new Refusal(415, 'The Content-Type must be application/json.');
  const declared = Number(request.headers['content-length'] ?? 0);
  if (declared > maxBytes) throw tooLarge(maxBytes);
  hold.setMessage(declared);
  const maxValues = maxValuesFor(maxBytes);
  const given = request.readableEnded
    ? (parsed.rawBody ?? parsed.body)
    : await readBytes(request, budget, maxBytes, declared === 0 ? hold : undefined);
  if (given === undefined) throw new Refusal(400, 'The body was read before it reached the gateway.', PARSE_ERROR);
  if (typeof given === 'string' || given instanceof Uint8Array) {
    if (given.length > maxBytes) throw tooLarge(maxBytes);
    // Several large bodies may end in one turn of the event loop.
    if (given.length > MIN_SLOW_BYTES) await nextFreeTurn();
    const value = readMessage(typeof given === 'string' ? given : utf8.decode(given), maxValues);
    hold.setMessage(weigh(value));
    return value;
  }
  hold.setMessage(weigh(given));
  const checked = checkMessage(given, maxValues);
  const large = checked === given ? unsafeIntegersIn(given) : [];
  if (large.length === 0) return checked;
  if (large.every(isScientific)) {
    for (const message of [given].flat()) if (isRecord(message)) markAsParsed(message.params);
    return given;
  }
  const remedy = 'Mount the gateway before the parser, or keep the bytes in request.rawBody.';
  throw new Refusal(400, `A body parser may have rounded a large integer in this request. ${remedy}`, INVALID_REQUEST);
}

const tooLarge = (maxBytes: number): Refusal => new Refusal(413, `The body is larger than ${maxBytes} bytes.`);

/** `hold` is for a body whose length is not declared. */
function readBytes(
  request: IncomingMessage,
  budget: Budget,
  maxBytes: number,
  hold: Hold | undefined,
): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const read = (chunk: Buffer): void => {
      try {
        size += chunk.length;
        if (size > maxBytes) throw tooLarge(maxBytes);
        hold?.setMessage(size);
        chunks.push(chunk);
        paceReading(request, budget);
      } catch (refusal) {
        stop();
        reject(refusal);
      }
    };
    const onEnd = (): void => {
      resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks));
      stop();
    };
    const onCut = (): void => {
      stop();
      reject(new Refusal(400, 'The body was cut short.'));
    };
    // A session keeps the request that opened it, which must not keep the body.
    const stop = (): unknown => request.off('data', read).off('end', onEnd).off('close', onCut);
    if (request.destroyed) onCut();
    else request.on('data', read).on('end', onEnd).on('close', onCut);
  });
}

/** Most clients read no refusal until they have sent their body. Node would drop it as fast as it comes. */
export function discardBody(request: IncomingMessage, budget: Budget): void {
  request.on('data', () => paceReading(request, budget));
}

function unsafeIntegersIn(body: unknown): number[] {
  const values = [body];
  for (const value of values) {
    if (typeof value === 'object' && value !== null) for (const part of Object.values(value)) values.push(part);
  }
  return values.filter(isUnsafeInteger);
}

export function checkAccept({ accept = '' }: IncomingHttpHeaders, types: readonly string[]): void {
  if (!accept.includes('*/*') && !types.every((type) => accept.includes(type)))
    throw new Refusal(406, `The client must accept ${types.join(' and ')}.`);
}

/** Proxies route and authorize a stateless request by its headers, so these must match its body. */
export function checkRoutingHeaders(headers: IncomingHttpHeaders, { method, params = {} }: RpcNotification): void {
  const version = metaOf(params)[VERSION_KEY];
  // The check of `_meta` reports a missing version.
  if (version === undefined) return;
  checkHeader(headers, 'mcp-protocol-version', version);
  checkHeader(headers, 'mcp-method', method);
  const nameParam = NAME_PARAMS.get(method);
  if (nameParam && typeof params?.[nameParam] === 'string') checkHeader(headers, 'mcp-name', params[nameParam]);
}

/** Checks the headers of the arguments that a tool's schema marks with `x-mcp-header`. */
export function checkParamHeaders(headers: IncomingHttpHeaders, schema: unknown, value: unknown): void {
  if (!isRecord(schema) || value === undefined || value === null) return;
  const name = schema['x-mcp-header'];
  // The official clients send no header for an integer that a number cannot hold.
  const isOptional = typeof name === 'string' && typeof value === 'bigint' && !(paramHeader(name) in headers);
  if (typeof name === 'string' && !isOptional) checkHeader(headers, paramHeader(name), value);
  if (!isRecord(schema.properties) || !isRecord(value)) return;
  for (const [key, property] of Object.entries(schema.properties)) {
    if (Object.hasOwn(value, key)) checkParamHeaders(headers, property, value[key]);
  }
}

const paramHeader = (name: string): string => `mcp-param-${name.toLowerCase()}`;

function checkHeader(headers: IncomingHttpHeaders, name: string, expected: unknown): void {
  const given = headers[name];
  if (typeof given !== 'string') throw new Refusal(400, `The header ${name} is missing.`, HEADER_MISMATCH);
  const [, base64] = /^=\?base64\?(.*)\?=$/.exec(given) ?? [];
  const decoded = base64 === undefined ? Buffer.from(given) : Buffer.from(base64, 'base64');
  const isWellFormed = base64 === undefined || decoded.toString('base64') === base64;
  const text = decoded.toString();
  const isSame = typeof expected === 'number' ? text !== '' && Number(text) === expected : text === String(expected);
  if (!isWellFormed || !isSame) throw new Refusal(400, `The header ${name} does not match the body.`, HEADER_MISMATCH);
}
