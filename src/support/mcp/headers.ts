/** Printable ASCII with no space at either end. */
const HEADER_SAFE = /^[!-~](?:[ -~]*[!-~])?$/;

/** Any text as the value of an `Mcp-*` header, by the rule of 2026-07-28. */
export function encodeHeaderValue(value: string): string {
  const looksEncoded = value.startsWith('=?base64?') && value.endsWith('?=');
  return HEADER_SAFE.test(value) && !looksEncoded ? value : `=?base64?${Buffer.from(value).toString('base64')}?=`;
}
