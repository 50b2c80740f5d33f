import { NAME_PARAMS, VERSION_KEY } from '../../contracts/protocol.js';
import { isRecord } from '../json/json.js';

/** Printable ASCII with no space at either end. */
const HEADER_SAFE = /^[!-~](?:[ -~]*[!-~])?$/;

/** Encodes any text as the value of an `Mcp-*` header, as protocol 2026-07-28 specifies. */
export function encodeHeaderValue(value: string): string {
  const looksEncoded = value.startsWith('=?base64?') && value.endsWith('?=');
  return HEADER_SAFE.test(value) && !looksEncoded ? value : `=?base64?${Buffer.from(value).toString('base64')}?=`;
}

/**
 * The HTTP headers in which protocol 2026-07-28 repeats a message's version, method and name, so that a gateway can
 * route it unread. The names are in lower case. A header is left out if the message has no value for it.
 */
export function routingHeaders(message: { method?: string; params?: Record<string, unknown> }): Record<string, string> {
  const { method, params } = message;
  const headers: Record<string, string> = {};
  const version = isRecord(params?._meta) ? params._meta[VERSION_KEY] : undefined;
  const nameParam = NAME_PARAMS.get(method ?? '');
  const name = nameParam && params?.[nameParam];
  if (typeof version === 'string') headers['mcp-protocol-version'] = version;
  if (method !== undefined) headers['mcp-method'] = method;
  if (typeof name === 'string') headers['mcp-name'] = encodeHeaderValue(name);
  return headers;
}
