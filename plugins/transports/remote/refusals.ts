import type { IncomingMessage } from 'node:http';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { NotDeliveredError } from '../../../src/contracts/errors.js';
import type { Secrets } from '../../../src/contracts/transport.js';
import { isRecord } from '../../../src/support/json.js';
import { readText } from './bodies.js';
import { HttpError, httpFailure } from './failures.js';

const MOST_BODY_BYTES = 256 * 1024;
/** The specification asks for 404, but servers built on the SDKs' examples answer 400 with words like these. */
const UNKNOWN_SESSION =
  /(unknown|invalid|expired|no valid|no transport found for) session|session.{0,60}(not found|expired|terminated)|server not initialized/i;
/** The codes with which a transport layer, and not a handler that has run, turns a request away. */
const TRANSPORT_CODES: unknown[] = [-32000, -32001, -32600];

export interface Refused {
  /** The request's id, unless it was a notification or no message at all. */
  readonly id?: RequestId;
  readonly hasSession: boolean;
}

/** Reads a response with a failing status. It resolves to the JSON-RPC error that answers the request, or rejects. */
export async function readRefusal(
  response: IncomingMessage,
  { id, hasSession }: Refused,
  secrets: Secrets,
): Promise<JSONRPCMessage> {
  const { statusCode: status = 0 } = response;
  const body = await readText(response, MOST_BODY_BYTES).catch(() => '');
  const answer = errorResponseIn(body);
  const isFromHandler = id !== undefined && answer?.id === id && !TRANSPORT_CODES.includes(answer.error.code);
  const isSessionGone = status === 404 || status === 410 || (status === 400 && UNKNOWN_SESSION.test(body));
  if (hasSession && isSessionGone && !isFromHandler) {
    const cause = new HttpError(response);
    throw new NotDeliveredError(`The server no longer knows the session (${cause.message}).`, { cause });
  }
  if (!answer || id === undefined || status === 401 || status >= 500) throw httpFailure(response, secrets.redact(body));
  return { jsonrpc: '2.0', id, error: answer.error } as JSONRPCMessage;
}

function errorResponseIn(body: string): { id: unknown; error: Record<string, unknown> } | undefined {
  try {
    const { jsonrpc, id, error } = JSON.parse(body) as Record<string, unknown>;
    return jsonrpc === '2.0' && isRecord(error) && typeof error.code === 'number' ? { id, error } : undefined;
  } catch {
    return undefined;
  }
}
