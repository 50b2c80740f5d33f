import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { ToolProvider, ToolReference } from '../../contracts/tool-provider.js';
import { mapInSlices, slicer } from '../../support/async/slices.js';
import { quoted } from '../../support/text/text.js';
import type { CatalogueCache } from './catalogue-cache.js';
import { shownTool } from './definitions.js';
import type { Listings } from './listings.js';
import { mapViewUris } from './uri-fields.js';
import type { Uris } from './uris.js';
import { hashedName, indexViews, qualifiedName, type ViewIndex } from './view-index.js';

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
    if (!rendersViews) return mapInSlices(tools, (tool) => this.shown(tool));
    // No event announces a change to an app-only tool.
    this.cache.views = undefined;
    const index = await this.#viewIndex();
    const all = [...tools, ...index.appOnly];
    const shown = await mapInSlices(all, (tool) => this.shown(tool));
    const pause = slicer();
    for (const [place, tool] of all.entries()) {
      const ofViews = index.callable.get(tool.name);
      if (!ofViews) continue;
      await pause();
      const holder = place < tools.length ? tool : await this.#holderOf(tool.name);
      if (meaningsOf(holder, ofViews).length > 1)
        shown[place] = { ...shown[place]!, name: await this.#aliasOf(tool, index) };
    }
    return shown;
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
    const index = await this.#viewIndex();
    const ofViews = index.callable.get(name);
    const known = ofViews ? undefined : await this.known(name);
    if (known) return known;
    const candidates = ofViews ?? index.byAlias.get(name);
    const meanings = meaningsOf(ofViews && (await this.#holderOf(name)), candidates);
    if (meanings.length > 1) {
      const aliases = await Promise.all(meanings.map((tool) => this.#aliasOf(tool, index)));
      const names = aliases.map((alias) => quoted(alias)).join(' or ');
      const message = `The name ${quoted(name)} may mean a tool of more than one server. Call ${names}.`;
      throw new PatchbayError('TOOL_NOT_FOUND', message);
    }
    if (candidates) return candidates[0]!;
    return this.provider.resolveTool(name, { signal }).catch((error: unknown) =>
      // The wait may have brought the list of a server that has an app-only tool of this qualified name.
      this.provider.resolveTool(name, { audience: 'app', wait: false }).catch(() => Promise.reject(error)),
    );
  }

  /** `<server>__<tool>`, with a hash if that could mean another tool too. */
  async #aliasOf(tool: ToolReference, { callable, byAlias }: ViewIndex): Promise<string> {
    const name = qualifiedName(tool);
    const meanings = [await this.known(name), ...(callable.get(name) ?? []), ...(byAlias.get(name) ?? [])];
    return meanings.some((other) => other && !isSameTool(other, tool)) ? hashedName(tool) : name;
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

/** The distinct tools among one that is exposed under a name and others that it may mean. */
function meaningsOf(holder: ToolReference | undefined, others: readonly ToolReference[] = []): ToolReference[] {
  return holder ? [holder, ...others.filter((tool) => !isSameTool(tool, holder))] : [...others];
}

const isSameTool = (one: ToolReference, other: ToolReference): boolean =>
  one.server === other.server && one.originalName === other.originalName;
