import { encodeHeaderValue, isRecord, NAME_PARAMS, textOrNothing, VERSION_KEY } from '../../../src/plugin/index.js';
import type { HeaderMap } from '../../http/address.js';
import type { AnyMessage } from './remote-transport.js';

/** Only the transport and the config may set these. */
const RESERVED = /^(authorization|dpop|accept|content-type|mcp-(protocol-version|method|name|session-id))$/;

/** The version with which a message of 2026-07-28 or later is stamped. */
export function stampedVersion({ params }: AnyMessage): string | undefined {
  return isRecord(params?._meta) ? textOrNothing(params._meta[VERSION_KEY]) : undefined;
}

/** Repeats a message's method and name in headers, by which 2026-07-28 lets a gateway route it unread. */
export function addRoutingHeaders(headers: HeaderMap, { method, params }: AnyMessage): void {
  if (method === undefined) return;
  headers['mcp-method'] = method;
  const param = NAME_PARAMS.get(method);
  const name = param && params?.[param];
  if (typeof name === 'string') headers['mcp-name'] = encodeHeaderValue(name);
}

export function addCallerHeaders(headers: HeaderMap, given: Readonly<HeaderMap>): void {
  for (const [name, value] of Object.entries(given)) {
    if (!RESERVED.test(name.toLowerCase())) headers[name.toLowerCase()] = value;
  }
}
