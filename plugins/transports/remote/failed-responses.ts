import type { IncomingMessage } from 'node:http';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import { NotDeliveredError, type PatchbayError, parseMessage, type Secrets } from '../../../src/plugin/index.js';
import { readText } from '../../http/bodies.js';
import { HttpError, httpFailure } from '../../http/failures.js';

const MAX_BODY_BYTES = 256 * 1024;
const GONE = 'unknown|invalid|expired|terminated|no valid|no such|no transport|not found|not exist';
/** The specification requires 404 for an unknown session, but many servers answer 400 or 401 with such words. */
const UNKNOWN_SESSION = new RegExp(`(${GONE}).{0,30}session|session.{0,60}(${GONE})|server not initialized`, 'i');
/** With a 404, such a message refers to the MCP session and not to a tool's own, whatever the error code. */
const PLAINLY_THE_SESSION = new RegExp(`^((${GONE}) session|session (id )?(${GONE}))`, 'i');
/** The error codes of a server's transport layer, which mean that no handler ran. */
const TRANSPORT_CODES: unknown[] = [-32000, -32001, -32600];

interface ErrorResponse {
  readonly jsonrpc: unknown;
  readonly id?: unknown;
  readonly error: { readonly code: unknown; readonly message: unknown; readonly data?: unknown };
}

/** Reads a response with a failing status. It resolves to the JSON-RPC error that answers the request `id`, or rejects. */
export async function readFailure(
  response: IncomingMessage,
  hasSession: boolean,
  secrets: Secrets,
  id?: RequestId,
): Promise<JSONRPCMessage> {
  const { statusCode: status = 0 } = response;
  const body = await readText(response, MAX_BODY_BYTES).catch(() => '');
  const answer = errorResponseIn(body);
  const isFromHandler =
    id !== undefined &&
    answer?.id === id &&
    !TRANSPORT_CODES.includes(answer.error.code) &&
    !(status === 404 && PLAINLY_THE_SESSION.test(String(answer.error.message)));
  const isSessionGone = [404, 410].includes(status) || ([400, 401].includes(status) && UNKNOWN_SESSION.test(body));
  if (hasSession && isSessionGone && !isFromHandler) {
    const cause = new HttpError(response);
    throw new NotDeliveredError(`The server no longer knows the session (${cause.message}).`, { cause });
  }
  if (!answer || id === undefined || status === 401 || status >= 500) throw httpFailure(response, secrets.redact(body));
  if (status === 429) throw rateLimited(response, answer, secrets);
  return Object.assign(answer, { id }) as JSONRPCMessage;
}

/** Its `cause` has both the status, which says that the request may be worth repeating, and the JSON-RPC error. */
function rateLimited(response: IncomingMessage, { error }: ErrorResponse, secrets: Secrets): PatchbayError {
  const message = String(error.message);
  const failure = httpFailure(response, secrets.redact(`error ${String(error.code)}: ${message}`));
  Object.assign(failure.cause as HttpError, { code: error.code, message, data: error.data });
  return failure;
}

function errorResponseIn(body: string): ErrorResponse | undefined {
  try {
    const response = parseMessage(body) as ErrorResponse;
    return response.jsonrpc === '2.0' && typeof response.error.code === 'number' ? response : undefined;
  } catch {
    return undefined;
  }
}
