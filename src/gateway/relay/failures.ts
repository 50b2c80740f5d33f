import { type ErrorCode, messageOf, PatchbayError } from '../../contracts/errors.js';
import {
  HEADER_MISMATCH,
  INTERNAL_ERROR,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  UNSUPPORTED_VERSION,
  URL_ELICITATION_REQUIRED,
} from '../../contracts/protocol.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { publicMessageOf } from '../../support/secrets/public-message.js';
import { oneLine, quoted } from '../../support/text/text.js';
import type { Exchange } from '../session/exchange.js';
import { type Fields, RpcError } from '../session/json-rpc.js';

const CALLERS_MISTAKES: readonly ErrorCode[] = ['TOOL_NOT_FOUND', 'NOT_FOUND', 'INVALID_ARGUMENTS'];

/** These are about the gateway's own connection to the server. A client would take them to be about its own. */
const HOP_BY_HOP_CODES: readonly unknown[] = [HEADER_MISMATCH, UNSUPPORTED_VERSION];

const isGeneric = (code: unknown): boolean => code === INTERNAL_ERROR || code === INVALID_PARAMS;

export const methodNotFound = (method: string): RpcError =>
  new RpcError(METHOD_NOT_FOUND, `Method not found: ${quoted(method)}.`);

/** A server's own error keeps its code and data. Any other has our code in its `data`. */
export function toRpcError(error: unknown, { isStateless, state, signal }: Exchange): RpcError {
  if (error instanceof RpcError) return error;
  // The text of an error from the application's own code is for its operator, not for the client.
  const message = publicMessageOf(error);
  if (message !== messageOf(error) && !signal.aborted)
    state.logger.warn(`A request failed: ${oneLine(messageOf(error))}`);
  if (!(error instanceof PatchbayError)) return new RpcError(INTERNAL_ERROR, message);
  const { code, server, cause } = error;
  const answer: Fields =
    code === 'SERVER_ERROR' && isRecord(cause) ? withBigInts({ code: cause.code, data: cause.data }) : {};
  if (answer.code === URL_ELICITATION_REQUIRED && isStateless) {
    // The stateless era has no such error, so the pages to visit go into the text.
    const pages = isRecord(answer.data) && Array.isArray(answer.data.elicitations) ? answer.data.elicitations : [];
    const visits = pages.filter(isRecord).map(({ url }) => ` Open ${String(url)} and try again.`);
    return new RpcError(INTERNAL_ERROR, message + visits.join(''), { code, server });
  }
  if (isGeneric(answer.code)) return new RpcError(answer.code as number, message, answer.data ?? { code, server });
  if (Number.isSafeInteger(answer.code) && !HOP_BY_HOP_CODES.includes(answer.code))
    return new RpcError(answer.code as number, messageOf(cause), answer.data);
  return new RpcError(CALLERS_MISTAKES.includes(code) ? INVALID_PARAMS : INTERNAL_ERROR, message, { code, server });
}

/** A failed call becomes a result that a model can read. An error with a code of its own is thrown, for the host. */
export function toToolResult(error: unknown, exchange: Exchange): Fields {
  const failure = toRpcError(error, exchange);
  if (!(error instanceof PatchbayError) || error.code === 'TOOL_NOT_FOUND' || !isGeneric(failure.code)) throw failure;
  return { isError: true, content: [{ type: 'text', text: failure.message }] };
}
