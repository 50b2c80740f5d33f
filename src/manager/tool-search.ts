import { inject, injectable } from 'inversify';
import type { PluginHost } from '../contracts/context.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { SearchIndex, SearchOptions, SearchPlugin, SearchResult } from '../contracts/search.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { SEARCH_RULES } from '../support/options/tables.js';
import { checkOptions } from '../support/options/check.js';
import type { CallerView } from './caller-view.js';
import { ListWaiter } from './list-waiter.js';
import { Publisher } from './publisher.js';
import type { Selection } from './selection.js';
import { ServerTable } from './server-table.js';
import { Streams } from './streams.js';

const DEFAULT_LIMIT = 10;

/** A manager's search index. Unless the plugin is eager, it is built at the first search. It follows each change. */
@injectable()
export class ToolSearch {
  #index: SearchIndex | undefined;
  /** For a toolset's list, or a caller's private one. In the manager's index, scores would depend on hidden tools. */
  readonly #otherIndexes = new WeakMap<readonly RegisteredTool[], SearchIndex>();

  constructor(
    @inject(ListWaiter) private readonly waiter: ListWaiter,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Streams) private readonly streams: Streams,
    @inject(INTERNAL_TOKENS.Search) private readonly plugin: SearchPlugin,
    @inject(TOKENS.Host) private readonly host: PluginHost,
  ) {
    if (plugin.eager) this.#index = this.#follow([]);
  }

  async search(selection: Selection, query: string, options: SearchOptions): Promise<SearchResult[]> {
    checkOptions('A search', options, SEARCH_RULES, 'INVALID_ARGUMENTS');
    if (typeof query !== 'string') throw new PatchbayError('INVALID_ARGUMENTS', 'A search needs text as its query.');
    const { limit = DEFAULT_LIMIT, server, filter } = options;
    const searchView = async (view: CallerView): Promise<SearchResult[]> => {
      const tools = selection.named('tools', view);
      const searchIn = async (index: SearchIndex): Promise<SearchResult[]> => {
        await index.ready?.();
        const ranked = await index.search(query, { limit: filter ? tools.length : Math.floor(limit), server });
        return filter ? ranked.filter(({ tool }) => filter(tool)).slice(0, limit) : ranked;
      };
      const isPublished = (): boolean => this.publisher.tools.isAll(tools);
      const results = isPublished() && (await searchIn((this.#index ??= this.#follow(tools))));
      // With private lists, another caller's listing may have changed the manager's index during the search.
      if (results && (view.own.size === 0 || isPublished())) return results;
      if (!this.#otherIndexes.has(tools)) this.#otherIndexes.set(tools, this.#build(tools));
      return searchIn(this.#otherIndexes.get(tools)!);
    };
    return this.waiter.listed(selection, 'tools', {}, searchView, server);
  }

  #build(tools: readonly RegisteredTool[]): SearchIndex {
    const { host } = this;
    const { store, logger } = host;
    const index = this.plugin.createIndex({ store, logger, host, signal: this.servers.closed });
    const byServer = new Map(tools.map(({ server }): [string, RegisteredTool[]] => [server, []]));
    for (const tool of tools) byServer.get(tool.server)?.push(tool);
    for (const [server, added] of byServer) index.update({ server, added, removed: [], updated: [] });
    return index;
  }

  /** An index of the published tools, which follows their changes. */
  #follow(tools: readonly RegisteredTool[]): SearchIndex {
    const { logger } = this.host;
    const index = this.#build(tools);
    const subscription = this.streams.toolChanges.observe().subscribe((change) => {
      try {
        index.update(change);
      } catch (error) {
        logger.warn(`The search index failed to update, and will be built again: ${messageOf(error)}`);
        subscription.unsubscribe();
        this.#index = undefined;
      }
    });
    return index;
  }
}
