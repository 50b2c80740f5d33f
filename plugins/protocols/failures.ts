import { inspect } from 'node:util';
import { messageOf, PatchbayError } from '../../src/contracts/errors.js';
import { isRecord } from '../../src/support/json.js';
import { truncate } from '../../src/support/text.js';

/** How much is shown of an error that has no text. */
const SHOWN = { depth: 4, breakLength: Infinity, compact: true };

/** A JSON-RPC error response. It is the `cause` of a `SERVER_ERROR`. */
class RpcError extends Error {
  override readonly name = 'RpcError';

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** Takes the `error` of a response, or an SDK's exception for one. */
export function fromErrorResponse(error: unknown): PatchbayError {
  const { code, message = error, data } = isRecord(error) ? error : {};
  if (data instanceof PatchbayError) return data;
  const text = (typeof message === 'string' ? message : inspect(message, SHOWN)).replace(/^(MCP error -?\d+: )+/, '');
  const cause = new RpcError(typeof code === 'number' ? code : -32603, text, data);
  return new PatchbayError('SERVER_ERROR', `The server answered with error ${cause.code}: ${truncate(text, 4000)}`, {
    cause,
  });
}

export function outcomeUnknown(cause: unknown): PatchbayError {
  return new PatchbayError(
    'OUTCOME_UNKNOWN',
    `The connection ended before the answer came, so the request may have run: check before you repeat it. ${messageOf(cause)}`,
    { cause },
  );
}

export function rpcCodeOf(error: unknown): number | undefined {
  return error instanceof PatchbayError && error.cause instanceof RpcError ? error.cause.code : undefined;
}
