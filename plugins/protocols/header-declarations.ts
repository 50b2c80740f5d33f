import { isRecord } from '../../src/support/json.js';

const KEYWORD = 'x-mcp-header';
const HEADER_TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_TYPES: unknown[] = ['string', 'integer', 'boolean'];
/** Their values are data, in which the keyword means nothing. */
const DATA_KEYWORDS = new Set(['const', 'default', 'enum', 'examples']);

/** Why a schema's `x-mcp-header` declarations are invalid, if they are. 2026-07-28 has clients drop such a tool. */
export function headerDeclarationFault(inputSchema: unknown): string | undefined {
  const headers = new Set<string>();
  // `isPlain` says that only `properties` lie between the root and the node.
  const nodes = [{ node: inputSchema, isPlain: true }];
  for (const { node, isPlain } of nodes) {
    if (Array.isArray(node)) for (const item of node as unknown[]) nodes.push({ node: item, isPlain: false });
    if (!isRecord(node)) continue;
    if (KEYWORD in node) {
      const header = node[KEYWORD];
      if (!isPlain || node === inputSchema) return `${KEYWORD} is allowed only on a plain property`;
      if (typeof header !== 'string' || !HEADER_TOKEN.test(header)) return `${KEYWORD} is not a header name`;
      if (!HEADER_TYPES.includes(node.type)) return `${KEYWORD} needs a string, integer or boolean`;
      if (headers.has(header.toLowerCase())) return `${KEYWORD} names ${header} twice`;
      headers.add(header.toLowerCase());
    }
    for (const [keyword, value] of Object.entries(node)) {
      if (keyword === 'properties' && isRecord(value)) {
        for (const property of Object.values(value)) nodes.push({ node: property, isPlain });
      } else if (!DATA_KEYWORDS.has(keyword)) nodes.push({ node: value, isPlain: false });
    }
  }
  return undefined;
}
