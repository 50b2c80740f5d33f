import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { RoutedServer } from '../calls/pipeline.js';
import { type FindRoute, orNotFound, type Requests, type Send } from '../calls/requests.js';
import { definitionOf, type ToolRoute } from '../calls/tool-route.js';
import type { RequestOptions } from '../contracts/calls.js';
import type { ToolView } from '../contracts/views.js';
import { isRecord } from '../support/json/json.js';
import { ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { quoted } from '../support/text/text.js';
import { isVisibleTo, viewUriOf } from '../support/mcp/visibility.js';

// MCP Apps: what a host needs to render a tool's view. Nothing is rendered here.

const DOMAIN_LISTS = ['connectDomains', 'resourceDomains', 'frameDomains', 'baseUriDomains'] as const;
type DomainList = (typeof DOMAIN_LISTS)[number];
/** One source of a Content-Security-Policy. A space, quote or semicolon would let a server inject directives. */
const CSP_SOURCE = /^([a-z][a-z0-9+.-]*:\/\/)?(\*\.)?[\w.[\]:-]+(:\*)?(\/[\w./%~@-]*)?$/i;

const uiOf = (holder: { _meta?: Record<string, unknown> } | undefined): Record<string, unknown> | undefined =>
  isRecord(holder?._meta?.ui) ? holder._meta.ui : undefined;

/** Routes a tool's name, and reads that tool's view. `undefined` if it has none. */
export function getToolView(
  requests: Requests,
  options: RequestOptions,
  findRoute: FindRoute<ToolRoute>,
): Promise<ToolView | undefined> {
  const read = { method: 'resources/read', options, rules: ROUTED_REQUEST_RULES };
  return requests.run(read, findRoute, (route, _params, send) => readView(route, send));
}

async function readView(route: ToolRoute, send: Send): Promise<ToolView | undefined> {
  const { target, originalName } = route;
  const { connection } = target;
  const { server, catalogue } = connection;
  const tool = definitionOf(route, await connection.awaitItem('tools', originalName));
  const uri = viewUriOf(tool);
  if (typeof uri !== 'string') return undefined;
  const invalid = (problem: string): Error =>
    server.error('INVALID_RESULT', `The view of ${quoted(originalName)} ${problem}.`);
  if (!uri.startsWith('ui://')) throw invalid('has a URI that does not start with ui://');

  const { contents } = await orNotFound(target, send({ uri }));
  const content = contents.find((candidate) => candidate.uri === uri) ?? contents[0];
  const { text, blob } = (content ?? {}) as { text?: unknown; blob?: unknown };
  const html = typeof blob === 'string' ? Buffer.from(blob, 'base64').toString() : text;
  if (typeof html !== 'string') throw invalid('has no text');

  const { csp, permissions, domain, prefersBorder } =
    uiOf(content) ?? uiOf(catalogue.list('resources').items.get(uri)) ?? {};
  const sourcesOf = (list: string): string[] => {
    const given: unknown[] = isRecord(csp) && Array.isArray(csp[list]) ? csp[list] : [];
    return given.filter((source): source is string => typeof source === 'string' && CSP_SOURCE.test(source));
  };
  return {
    server: server.name,
    uri,
    mimeType: content?.mimeType,
    html,
    csp: Object.fromEntries(DOMAIN_LISTS.map((list) => [list, sourcesOf(list)])) as Record<DomainList, string[]>,
    permissions: isRecord(permissions) ? structuredClone(permissions) : {},
    ...(typeof domain === 'string' && { domain }),
    ...(typeof prefersBorder === 'boolean' && { prefersBorder }),
  };
}

/** A view may call only its own server, and there only the tools that are visible to apps. */
export function routeFromView(target: RoutedServer, originalName: string): ToolRoute {
  const assertCallable = (tool: Tool): void => {
    if (isVisibleTo('app', tool)) return;
    const message = `A view may not call ${quoted(originalName)}, which is not visible to apps.`;
    throw target.connection.server.error('DENIED', message);
  };
  return { target, originalName, assertCallable };
}
