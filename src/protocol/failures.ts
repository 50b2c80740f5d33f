import { messageOf, PatchbayError } from '../contracts/errors.js';
import { readRpcError } from '../rpc/rpc-error.js';
import { isRecord } from '../support/json/json.js';
import { truncate } from '../support/text/text.js';
import { FIRST_STATELESS_VERSION, HANDSHAKE_VERSIONS, UNSUPPORTED_VERSION } from '../contracts/protocol.js';

/** Turns the `error` of a response into a `SERVER_ERROR`. `failedResponse` passes its own error as `data`. */
export function fromErrorResponse(error: unknown): PatchbayError {
  const cause = readRpcError(error);
  if (cause.data instanceof PatchbayError) return cause.data;
  const message = `The server answered with error ${cause.code}: ${truncate(cause.message, 4000)}`;
  return new PatchbayError('SERVER_ERROR', message, { cause });
}

export function outcomeUnknown(cause: unknown): PatchbayError {
  return new PatchbayError(
    'OUTCOME_UNKNOWN',
    `The connection ended before the answer came, so the request may have run: check before you repeat it. ${messageOf(cause)}`,
    { cause },
  );
}

/** The JSON-RPC error behind a failure, if any. It is a plain `Error` if secrets were removed from it. */
export function rpcErrorOf(error: unknown): { code: number; data?: unknown } | undefined {
  const cause = error instanceof PatchbayError && error.code === 'SERVER_ERROR' ? error.cause : undefined;
  return isRecord(cause) && typeof cause.code === 'number' ? { code: cause.code, data: cause.data } : undefined;
}

/** What the HTTP response behind a failure said, if there was one. */
export function causeOf(error: unknown): { status?: number; retryAfterMs?: number } {
  return error instanceof Error && isRecord(error.cause) ? error.cause : {};
}

/** For a server that names only protocol versions which this release does not know. It ends the negotiation. */
export class UnknownVersionsError extends PatchbayError {
  constructor(versions: readonly unknown[], cause?: unknown) {
    const named = truncate(versions.map(String).join(', '), 200);
    const message = `It speaks only the protocol version ${named}, which this release does not know. Upgrade mcp-patchbay.`;
    super('CONNECT_FAILED', message, { cause });
  }
}

/** The supported versions that an "unsupported protocol version" error lists. Empty for any other error. */
export function versionsIn(error: unknown): unknown[] {
  const { code, data } = rpcErrorOf(error) ?? {};
  return code === UNSUPPORTED_VERSION && isRecord(data) && Array.isArray(data.supported) ? data.supported : [];
}

export function assertSomeVersionIsKnown(versions: readonly unknown[], cause?: unknown): void {
  const known: unknown[] = [FIRST_STATELESS_VERSION, ...HANDSHAKE_VERSIONS];
  if (versions.length > 0 && !versions.some((version) => known.includes(version))) {
    throw new UnknownVersionsError(versions, cause);
  }
}
