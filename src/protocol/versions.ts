import { FIRST_STATELESS_VERSION, HANDSHAKE_VERSIONS, UNSUPPORTED_VERSION } from '../contracts/protocol.js';
import { isRecord } from '../support/json/json.js';
import { rpcErrorOf, UnknownVersionsError } from './failures.js';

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
