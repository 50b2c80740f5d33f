import { PatchbayError } from '../contracts/errors.js';
import { FIRST_STATELESS_VERSION, HANDSHAKE_VERSIONS, UNSUPPORTED_VERSION } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { truncate } from '../support/text/text.js';
import { rpcErrorOf } from './failures.js';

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
