import { inspect } from 'node:util';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json/json.js';
import { truncate } from '../support/text/text.js';

/** How much is shown of an error that has no text. */
const SHOWN = { depth: 4, breakLength: Infinity, compact: true };

/** A JSON-RPC error response. It is the `cause` of a `SERVER_ERROR`. */
export class RpcError extends Error {
  override readonly name = 'RpcError';

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
  }
}

/** Turns the `error` of a response into a `SERVER_ERROR`. A transport passes its own failure as `data`. */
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

/** The JSON-RPC error behind a failure, if there is one. A cause that was stripped of secrets is a plain `Error`. */
export function rpcErrorOf(error: unknown): { code: number; data?: unknown } | undefined {
  const cause = error instanceof PatchbayError && error.code === 'SERVER_ERROR' ? error.cause : undefined;
  return isRecord(cause) && typeof cause.code === 'number' ? { code: cause.code, data: cause.data } : undefined;
}

/** For a server that names only protocol versions which this release does not know. No other era is tried then. */
export class UnknownVersionsError extends PatchbayError {
  constructor(versions: readonly unknown[], cause?: unknown) {
    const named = truncate(versions.map(String).join(', '), 200);
    const message = `It speaks only the protocol version ${named}, which this release does not know. Upgrade mcp-patchbay.`;
    super('CONNECT_FAILED', message, { cause });
  }
}
