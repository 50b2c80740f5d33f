import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { INTERNAL_ERROR, INVALID_PARAMS, ProtocolError, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json.js';

const CALLERS_MISTAKES: readonly ErrorCode[] = ['TOOL_NOT_FOUND', 'NOT_FOUND', 'INVALID_ARGUMENTS'];

/** The JSON-RPC error for a failure, with our own code in its `data`. */
export function toProtocolError(error: unknown, isStateless: boolean): ProtocolError {
  if (error instanceof ProtocolError) return error;
  if (!(error instanceof PatchbayError)) return new ProtocolError(INTERNAL_ERROR, messageOf(error));
  const { code, message, server, cause } = error;
  const answer = isRecord(cause) ? cause : {};
  if (answer.code === ProtocolErrorCode.UrlElicitationRequired) {
    if (!isStateless) return new ProtocolError(answer.code, message, answer.data);
    // The stateless era has no such error, so the pages to visit go into the text.
    const pages = isRecord(answer.data) && Array.isArray(answer.data.elicitations) ? answer.data.elicitations : [];
    const visits = pages.filter(isRecord).map(({ url }) => ` Open ${String(url)} and try again.`);
    return new ProtocolError(INTERNAL_ERROR, message + visits.join(''), { code, server });
  }
  const isMistake = CALLERS_MISTAKES.includes(code) || answer.code === INVALID_PARAMS;
  return new ProtocolError(isMistake ? INVALID_PARAMS : INTERNAL_ERROR, message, { code, server });
}

/** A failed call becomes a result that a model can read. What is for the host to handle is thrown. */
export function toToolResult(error: unknown, isStateless: boolean): CallToolResult {
  const failure = toProtocolError(error, isStateless);
  const isForHost =
    !(error instanceof PatchbayError) ||
    error.code === 'TOOL_NOT_FOUND' ||
    failure.code === ProtocolErrorCode.UrlElicitationRequired;
  if (isForHost) throw failure;
  return { isError: true, content: [{ type: 'text', text: failure.message }] };
}
