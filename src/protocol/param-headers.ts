import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { encodeHeaderValue } from '../support/mcp/headers.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';

// In 2026-07-28 a schema may ask for an argument to be repeated in an HTTP header, where a proxy can route by it.

const KEYWORD = 'x-mcp-header';
const HEADER_TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const HEADER_TYPES: unknown[] = ['string', 'integer', 'boolean'];
/** These keywords hold data and not schemas, so they are not searched. */
const DATA_KEYWORDS = new Set(['const', 'default', 'enum', 'examples']);

/** The path of each argument by its header's name, or what is wrong with the declarations. */
type HeaderDeclarations = Map<string, string[]> | string;

const declarationsByTool = new WeakMap<Tool, HeaderDeclarations>();

function declarationsIn(inputSchema: unknown): HeaderDeclarations {
  const paths = new Map<string, string[]>();
  const usedNames = new Set<string>();
  // A node has a path if only `properties` lie between it and the root.
  const nodes: { node: unknown; path?: string[] }[] = [{ node: inputSchema, path: [] }];
  for (const { node, path } of nodes) {
    if (Array.isArray(node)) for (const item of node as unknown[]) nodes.push({ node: item });
    if (!isRecord(node)) continue;
    if (KEYWORD in node) {
      const header = node[KEYWORD];
      if (!path?.length) return `${KEYWORD} is allowed only on a plain property`;
      if (typeof header !== 'string' || !HEADER_TOKEN.test(header)) return `${KEYWORD} is not a header name`;
      if (!HEADER_TYPES.includes(node.type)) return `${KEYWORD} needs a string, integer or boolean`;
      if (usedNames.has(header.toLowerCase())) return `${KEYWORD} names ${header} twice`;
      usedNames.add(header.toLowerCase());
      paths.set(header, path);
    }
    for (const [keyword, value] of Object.entries(node)) {
      if (keyword === 'properties' && isRecord(value)) {
        for (const [name, property] of Object.entries(value))
          nodes.push({ node: property, path: path && [...path, name] });
      } else if (typeof value === 'object' && !DATA_KEYWORDS.has(keyword)) nodes.push({ node: value });
    }
  }
  return paths;
}

/** The `Mcp-Param-*` headers of one call, if it has any. */
export function paramHeaders(tool: Tool, args: unknown): Record<string, string> | undefined {
  const declarations = declarationsByTool.get(tool) ?? declarationsIn(tool.inputSchema);
  declarationsByTool.set(tool, declarations);
  if (typeof declarations === 'string' || declarations.size === 0) return undefined;
  const headers: Record<string, string> = {};
  for (const [header, path] of declarations) {
    const value = path.reduce((node, name) => (isRecord(node) ? node[name] : undefined), args);
    if (typeof value === 'string' || typeof value === 'boolean' || Number.isSafeInteger(value)) {
      headers[`Mcp-Param-${header}`] = encodeHeaderValue(String(value));
    }
  }
  return headers;
}

/** A page of `tools/list` without the tools whose declarations are invalid, as the protocol requires. */
export function withoutBadHeaders(page: unknown, logger: Logger): unknown {
  if (!isRecord(page) || !Array.isArray(page.tools)) return page;
  const tools = page.tools.filter((tool: unknown) => {
    const fault = isRecord(tool) && declarationsIn(tool.inputSchema);
    if (typeof fault === 'string')
      logger.warn(`The tool ${quoted(String((tool as Tool).name))} is left out: ${fault}.`);
    return typeof fault !== 'string';
  });
  return { ...page, tools };
}
