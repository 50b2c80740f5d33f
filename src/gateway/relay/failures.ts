import { type ErrorCode, messageOf, PatchbayError } from '../../contracts/errors.js';
import { HEADER_MISMATCH, INTERNAL_ERROR, INVALID_PARAMS, UNSUPPORTED_VERSION } from '../../contracts/protocol.js';
import type { Fields } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { withBigInts } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { errorContent } from '../../support/secrets/error-results.js';
import { publicMessageOf } from '../../support/secrets/public-message.js';
import { oneLine } from '../../support/text/text.js';
import type { Exchange } from '../session/exchange.js';
import { overBudget } from '../session/refusals.js';

const CALLERS_MISTAKES: readonly ErrorCode[] = ['TOOL_NOT_FOUND', 'NOT_FOUND', 'INVALID_ARGUMENTS'];

/** These codes describe the gateway's connection to the server. A client would mistake them for its own. */
const HOP_BY_HOP_CODES: readonly unknown[] = [HEADER_MISMATCH, UNSUPPORTED_VERSION];

const isGeneric = (code: unknown): code is number => code === INTERNAL_ERROR || code === INVALID_PARAMS;

/** A server's JSON-RPC error keeps its code and data. Any other error has its `PatchbayError` code in `data`. */
export function toRpcError(error: unknown, { era, session, signal }: Exchange): RpcError {
  if (error instanceof RpcError) return error;
  // The text of an error from the application's own code goes to the log, and not to the client.
  const message = publicMessageOf(error);
  if (message !== messageOf(error) && !signal.aborted)
    session.logger.warn(`A request failed: ${oneLine(messageOf(error))}`);
  if (!(error instanceof PatchbayError)) return new RpcError(INTERNAL_ERROR, message);
  const { code, server, cause } = error;
  if (code === 'OVER_BUDGET') return overBudget({ message });
  const sent: Fields =
    code === 'SERVER_ERROR' && isRecord(cause) ? withBigInts({ code: cause.code, data: cause.data }) : {};
  if (isGeneric(sent.code)) return new RpcError(sent.code, message, sent.data ?? { code, server });
  const genericCode = CALLERS_MISTAKES.includes(code) ? INVALID_PARAMS : INTERNAL_ERROR;
  const generic = new RpcError(genericCode, message, { code, server });
  if (!Number.isSafeInteger(sent.code) || HOP_BY_HOP_CODES.includes(sent.code)) return generic;
  return era.formatServerError(new RpcError(sent.code as number, messageOf(cause), sent.data), generic);
}

/** The JSON-RPC code of a failure that is a server's error response, or the gateway's own refusal. */
export function rpcCodeOf(error: unknown): unknown {
  const sent = error instanceof PatchbayError && error.code === 'SERVER_ERROR' ? error.cause : error;
  return isRecord(sent) ? sent.code : undefined;
}

/** Turns a failed call into a result that a model can read. An error with a specific code is thrown, for the host. */
export function toToolResult(error: unknown, exchange: Exchange): Fields {
  const failure = toRpcError(error, exchange);
  if (!(error instanceof PatchbayError) || error.code === 'TOOL_NOT_FOUND' || !isGeneric(failure.code)) throw failure;
  return { isError: true, content: errorContent(failure.message, error) };
}
