import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { ToolProvider, ToolReference } from '../../contracts/tool-provider.js';
import { isVisibleTo, viewUriOf } from '../../support/mcp/visibility.js';
import { quoted } from '../../support/text/text.js';
import type { CatalogueCache, ViewIndex } from './catalogue-cache.js';
import { shownTool } from './definitions.js';
import type { Listings, ToolsByAudience } from './listings.js';
import { mapViewUris } from './uri-fields.js';
import type { Uris } from './uris.js';

const qualifiedName = ({ server, originalName }: ToolReference): string => `${server}__${originalName}`;

/**
 * Adds MCP Apps to the provider's tool look-up. A view calls its server's tools by their original names, and its call
 * does not say which server that is. So for a client that renders views, a name that could mean two tools is refused.
 */
export class ToolDirectory {
  constructor(
    private readonly provider: ToolProvider,
    private readonly listings: Listings,
    private readonly uris: Uris,
    private readonly cache: CatalogueCache,
  ) {}

  /** A client that renders views also gets the app-only tools, and each ambiguous name as `<server>__<tool>`. */
  async list(rendersViews: boolean): Promise<Tool[]> {
    const tools = await this.listings.tools();
    if (!rendersViews) return tools.map((tool) => this.shown(tool));
    // No event announces a change to an app-only tool.
    this.cache.views = undefined;
    const { callable, appOnly } = await this.#viewIndex();
    const shown = (tool: RegisteredTool, holder: ToolReference | undefined): Tool =>
      meaningsOf(holder, callable.get(tool.name)).length > 1
        ? { ...this.shown(tool), name: qualifiedName(tool) }
        : this.shown(tool);
    const forViews = [...appOnly.values()].map(async (tool) => shown(tool, await this.#holderOf(tool.name)));
    return [...tools.map((tool) => shown(tool, tool)), ...(await Promise.all(forViews))];
  }

  shown(tool: RegisteredTool): Tool {
    return mapViewUris(shownTool(tool), this.uris.shownBy(tool.server));
  }

  /** Finds a tool by its exposed or qualified name, without waiting for any server. */
  async known(name: string): Promise<RegisteredTool | undefined> {
    const { resolved } = this.cache;
    if (resolved.has(name)) return resolved.get(name);
    const tool = await this.provider.resolveTool(name, { wait: false }).catch(() => undefined);
    if (tool && !this.#hasPerCallerTools(tool.server)) resolved.set(name, tool);
    return tool;
  }

  /** The tool that a client or a view means by `name`. If none is known yet, this waits for the pending lists. */
  resolve(name: string, rendersViews: boolean, signal?: AbortSignal): RegisteredTool | Promise<RegisteredTool> {
    if (rendersViews) return this.#resolveWithViews(name, signal);
    return (
      this.cache.resolved.get(name) ?? this.known(name).then((tool) => tool ?? this.#resolveWithViews(name, signal))
    );
  }

  /** The server that has this view. The view does not have to be among its listed resources. */
  async serverOfView(uri: string): Promise<string | undefined> {
    return (await this.#viewIndex()).serversByUri.get(uri);
  }

  async #resolveWithViews(name: string, signal: AbortSignal | undefined): Promise<RegisteredTool> {
    const { callable, appOnly } = await this.#viewIndex();
    const ofViews = callable.get(name);
    const meanings = ofViews ? meaningsOf(await this.#holderOf(name), ofViews) : [];
    if (meanings.length > 1) {
      const names = meanings.map((tool) => quoted(qualifiedName(tool))).join(' or ');
      const message = `The name ${quoted(name)} may mean a tool of more than one server. Call ${names}.`;
      throw new PatchbayError('TOOL_NOT_FOUND', message);
    }
    const found = ofViews?.[0] ?? (await this.known(name)) ?? appOnly.get(name);
    if (found) return found;
    return this.provider.resolveTool(name, { signal }).catch((error: unknown) =>
      // The wait may have brought the list of a server that has an app-only tool of this qualified name.
      this.provider.resolveTool(name, { audience: 'app', wait: false }).catch(() => Promise.reject(error)),
    );
  }

  /** The tool that is exposed as `name`. A server keeps its names while it is down, and the error then names it. */
  #holderOf(name: string): Promise<ToolReference | undefined> {
    return this.provider.resolveTool(name, { wait: false }).catch((error: unknown) => {
      const server = error instanceof PatchbayError ? error.server : undefined;
      return server === undefined ? undefined : { name, server, originalName: name };
    });
  }

  /** Checks `server`, or all servers if it is omitted. */
  #hasPerCallerTools(server?: string): boolean {
    return this.provider.servers({ server }).some(({ perCallerLists }) => perCallerLists.includes('tools'));
  }

  /** All clients share one index, unless some server's tools differ from caller to caller. */
  async #viewIndex(): Promise<ViewIndex> {
    const build = (): Promise<ViewIndex> => this.listings.toolsByAudience().then(indexViews);
    const shared = this.#hasPerCallerTools() ? undefined : await (this.cache.views ??= build());
    // Checked again, since the listing itself may have shown that the tools are per caller.
    if (shared && !this.#hasPerCallerTools()) return shared;
    this.cache.views = undefined;
    return build();
  }
}

/** The distinct tools that a name may mean: the one that is exposed under it, and those that views call by it. */
function meaningsOf(holder: ToolReference | undefined, ofViews: ToolReference[] = []): ToolReference[] {
  const others = ofViews.filter((tool) => tool.server !== holder?.server || tool.originalName !== holder.originalName);
  return holder ? [holder, ...others] : others;
}

function indexViews({ model: forModels, app: forApps }: ToolsByAudience): ViewIndex {
  const appOnly = forApps.filter((tool) => !isVisibleTo('model', tool));
  const serversWithViews = new Set(appOnly.map(({ server }) => server));
  const serversByUri = new Map<string, string>();
  for (const tool of [...forModels, ...appOnly]) {
    const uri = viewUriOf(tool);
    if (uri !== undefined) serversWithViews.add(tool.server);
    if (typeof uri === 'string' && !serversByUri.has(uri)) serversByUri.set(uri, tool.server);
  }
  const callable = new Map<string, RegisteredTool[]>();
  for (const tool of forApps.filter(({ server }) => serversWithViews.has(server)))
    callable.set(tool.originalName, [...(callable.get(tool.originalName) ?? []), tool]);
  return { callable, appOnly: new Map(appOnly.map((tool) => [qualifiedName(tool), tool])), serversByUri };
}
