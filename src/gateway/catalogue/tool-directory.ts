import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { merge, type Subscription } from 'rxjs';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { ClientManager } from '../../index.js';
import { isRecord } from '../../support/json/json.js';
import { quoted } from '../../support/text/text.js';
import { isVisibleTo } from '../../support/mcp/visibility.js';
import { shownTool } from './definitions.js';
import type { Listings } from './listings.js';
import { metaOf } from '../session/meta.js';
import { mapViewUris } from './uri-fields.js';
import type { Uris } from './uris.js';

/** A tool of one server, under that server's own name for it. */
export type Target = Pick<RegisteredTool, 'server' | 'originalName'> & Partial<Tool>;

/** What the manager's registry leaves out: the names by which the views of MCP Apps call their own servers. */
interface ViewIndex {
  /** By own name, the tools that some view may mean by it. */
  readonly callable: Map<string, RegisteredTool[]>;
  readonly appOnly: RegisteredTool[];
  readonly serversByUri: Map<string, string>;
}

const qualifiedName = ({ server, originalName }: Target): string => `${server}__${originalName}`;

function viewOf(tool: Tool): unknown {
  const { ui, 'ui/resourceUri': underOldKey } = metaOf(tool);
  return (isRecord(ui) ? ui.resourceUri : undefined) ?? underOldKey;
}

/**
 * Finds the tool that a client means by a name. A view calls its server's tools by their own names, and nothing in its
 * call says which server that is. So for a client that renders views, a name that could mean two tools means neither.
 */
export class ToolDirectory {
  readonly #manager: ClientManager;
  readonly #listings: Listings;
  readonly #uris: Uris;
  readonly #changes: Subscription;
  #exposed: Map<string, RegisteredTool> | undefined;
  #views: Promise<ViewIndex> | undefined;

  constructor(manager: ClientManager, listings: Listings, uris: Uris) {
    this.#manager = manager;
    this.#listings = listings;
    this.#uris = uris;
    this.#changes = merge(manager.toolChanges$, manager.servers$).subscribe(() => {
      this.#exposed = undefined;
      this.#views = undefined;
    });
  }

  async list(rendersViews: boolean): Promise<Tool[]> {
    const tools = await this.#listings.tools();
    // A caller's own tools are announced by no event.
    this.#exposed = undefined;
    if (!rendersViews) return tools.map((tool) => this.shown(tool));
    this.#views = undefined;
    const views = await this.#viewIndex();
    const shown = (tool: RegisteredTool): Tool =>
      this.#candidates(tool.name, views).length > 1
        ? { ...this.shown(tool), name: qualifiedName(tool) }
        : this.shown(tool);
    return [...tools, ...views.appOnly].map(shown);
  }

  shown(tool: RegisteredTool): Tool {
    return mapViewUris(shownTool(tool), this.#uris.shownBy(tool.server));
  }

  /** By its exposed or qualified name, as far as is known now. */
  known(name: string): RegisteredTool | undefined {
    if (this.#exposed) return this.#exposed.get(name);
    const tools = Object.values(this.#manager.toolsManager.getTools());
    const named = (nameOf: (tool: RegisteredTool) => string): [string, RegisteredTool][] =>
      tools.map((tool) => [nameOf(tool), tool]);
    const exposed = new Map([...named(qualifiedName), ...named((tool) => tool.name)]);
    if (!this.#listings.hasPerCallerTools) this.#exposed = exposed;
    return exposed.get(name);
  }

  /** `undefined` leaves the name to the manager, which waits for lists that may yet bring it. */
  async find(name: string): Promise<Target | undefined> {
    const views = await this.#viewIndex();
    const candidates = this.#candidates(name, views);
    if (candidates.length > 1) {
      const names = candidates.map((tool) => quoted(qualifiedName(tool))).join(' or ');
      const message = `The name ${quoted(name)} may mean a tool of more than one server. Call ${names}.`;
      throw new PatchbayError('TOOL_NOT_FOUND', message);
    }
    return candidates[0] ?? views.appOnly.find((tool) => qualifiedName(tool) === name) ?? this.#byPrefix(name);
  }

  /** A view need not be among its server's listed resources. */
  async serverOfView(uri: string): Promise<string | undefined> {
    return (await this.#viewIndex()).serversByUri.get(uri);
  }

  close(): void {
    this.#changes.unsubscribe();
  }

  #candidates(name: string, { callable }: ViewIndex): Target[] {
    const ofViews = callable.get(name) ?? [];
    const holder = this.known(name) ?? (ofViews.length > 0 ? this.#absentHolder(name) : undefined);
    const isOther = (tool: Target): boolean =>
      tool.server !== holder?.server || tool.originalName !== holder.originalName;
    return [...(holder ? [holder] : []), ...ofViews.filter(isOther)];
  }

  /** A name stays with its server while that is down, and the manager's error names that server. */
  #absentHolder(name: string): Target | undefined {
    try {
      return { server: this.#manager.getClientByToolName(name).name, originalName: name };
    } catch (error) {
      const server = error instanceof PatchbayError ? error.server : undefined;
      return server === undefined ? undefined : { server, originalName: name };
    }
  }

  /** For a qualified name whose server has not listed its tools yet. */
  #byPrefix(name: string): Target | undefined {
    const server = this.#listings.unlistedServers().find((unlisted) => name.startsWith(`${unlisted}__`));
    return server === undefined ? undefined : { server, originalName: name.slice(server.length + '__'.length) };
  }

  async #viewIndex(): Promise<ViewIndex> {
    const listings = this.#listings;
    const index = (): Promise<ViewIndex> => listings.toolsByServer().then(indexViews);
    const shared = listings.hasPerCallerTools ? undefined : await (this.#views ??= index());
    // That very listing may have shown that the tools are one caller's own.
    if (shared && !listings.hasPerCallerTools) return shared;
    this.#views = undefined;
    return index();
  }
}

function indexViews(toolsByServer: Map<string, Tool[]>): ViewIndex {
  const index: ViewIndex = { callable: new Map(), appOnly: [], serversByUri: new Map() };
  for (const [server, tools] of toolsByServer) {
    const hasViews = tools.some((tool) => viewOf(tool) !== undefined || !isVisibleTo('model', tool));
    if (!hasViews) continue;
    for (const tool of tools) {
      const view = viewOf(tool);
      if (typeof view === 'string' && !index.serversByUri.has(view)) index.serversByUri.set(view, server);
      if (!isVisibleTo('app', tool)) continue;
      const registered = { ...tool, server, originalName: tool.name };
      index.callable.set(tool.name, [...(index.callable.get(tool.name) ?? []), registered]);
      if (!isVisibleTo('model', tool)) index.appOnly.push(registered);
    }
  }
  return index;
}
