import type { RegisteredTool } from '../../contracts/events.js';
import type { ToolReference } from '../../contracts/tool-provider.js';
import { hashOf } from '../../support/json/json.js';
import { isVisibleTo, viewUriOf } from '../../support/mcp/visibility.js';

export type ToolsByAudience = Record<'model' | 'app', readonly RegisteredTool[]>;

/** The tools of the servers that have MCP Apps views. */
export interface ViewIndex {
  /** The tools that views may call, by original name. */
  readonly callable: Map<string, RegisteredTool[]>;
  /** The tools that only views may call. */
  readonly appOnly: readonly RegisteredTool[];
  /** By the names that the provider does not resolve: an app-only tool's qualified name, and each hashed name. */
  readonly byAlias: Map<string, RegisteredTool[]>;
  readonly serversByUri: Map<string, string>;
}

export const qualifiedName = ({ server, originalName }: ToolReference): string => `${server}__${originalName}`;

export const hashedName = (tool: ToolReference): string =>
  `${qualifiedName(tool)}_${hashOf([tool.server, tool.originalName]).slice(0, 8)}`;

export function indexViews({ model: forModels, app: forApps }: ToolsByAudience): ViewIndex {
  const appOnly = forApps.filter((tool) => !isVisibleTo('model', tool));
  const serversWithViews = new Set(appOnly.map(({ server }) => server));
  const serversByUri = new Map<string, string>();
  const all = [...forModels, ...appOnly];
  for (const tool of all) {
    const uri = viewUriOf(tool);
    if (uri !== undefined) serversWithViews.add(tool.server);
    if (typeof uri === 'string' && !serversByUri.has(uri)) serversByUri.set(uri, tool.server);
  }
  const callable = new Map<string, RegisteredTool[]>();
  for (const tool of forApps) if (serversWithViews.has(tool.server)) add(callable, tool.originalName, tool);
  const byAlias = new Map<string, RegisteredTool[]>();
  for (const tool of appOnly) add(byAlias, qualifiedName(tool), tool);
  for (const tool of all)
    if (callable.has(tool.name) || callable.has(tool.originalName)) add(byAlias, hashedName(tool), tool);
  return { callable, appOnly, byAlias, serversByUri };
}

function add(byName: Map<string, RegisteredTool[]>, name: string, tool: RegisteredTool): void {
  byName.set(name, [...(byName.get(name) ?? []), tool]);
}
