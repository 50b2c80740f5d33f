import { inject, injectable } from 'inversify';
import type { PluginHost } from '../contracts/context.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { SearchIndex, SearchOptions, SearchPlugin, SearchResult } from '../contracts/search.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { SEARCH_RULES } from '../support/options/tables.js';
import { isSameList } from '../support/json/json.js';
import { changesOf } from '../support/mcp/changes.js';
import { checkOptions } from '../support/options/check.js';
import type { CallerView } from './caller-view.js';
import { ListWaiter } from './list-waiter.js';
import { Publisher } from './publisher.js';
import type { Selection } from './selection.js';
import { ServerTable } from './server-table.js';
import { Streams } from './streams.js';

const DEFAULT_LIMIT = 10;

type Tools = readonly RegisteredTool[];

/** A manager's search index. Unless the plugin is eager, it is built at the first search. It follows each change. */
@injectable()
export class ToolSearch {
  #index: SearchIndex | undefined;
  /** Each with the tools that it holds. In the manager's index, a toolset's scores would depend on hidden tools. */
  readonly #ofToolsets = new WeakMap<Selection, { index: SearchIndex; held: Tools }>();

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
      const all = view.tools();
      const tools = selection.presentAll(all);
      const searchIn = async (index: SearchIndex): Promise<SearchResult[]> => {
        await index.ready?.();
        const ranked = await index.search(query, { limit: filter ? tools.length : Math.floor(limit), server });
        return filter ? ranked.filter(({ tool }) => filter(tool)).slice(0, limit) : ranked;
      };
      const isPublished = (): boolean => this.publisher.tools.isAll(all);
      const keptIndex = (): SearchIndex =>
        isSameList(tools, all) ? (this.#index ??= this.#follow(all)) : this.#indexOf(selection, tools);
      const results = isPublished() && (await searchIn(keptIndex()));
      // With private lists, another caller's listing may have changed the kept index during the search.
      if (results && (view.own.size === 0 || isPublished())) return results;
      return searchIn(this.#build(tools));
    };
    return this.waiter.listed(selection, 'tools', {}, searchView, server);
  }

  /** A toolset subscribes to nothing, so its index is told of the changes since its last search. */
  #indexOf(toolset: Selection, tools: Tools): SearchIndex {
    const { index, held } = this.#ofToolsets.get(toolset) ?? { index: this.#build([]), held: [] };
    if (held === tools) return index;
    // If an update throws, the next search builds a new index.
    this.#ofToolsets.delete(toolset);
    // Removals go first, since a name may have moved to another server.
    for (const change of changesOf('removed', without(held, tools))) index.update(change);
    for (const change of changesOf('added', without(tools, held))) index.update(change);
    this.#ofToolsets.set(toolset, { index, held: tools });
    return index;
  }

  #build(tools: Tools): SearchIndex {
    const { host } = this;
    const { store, logger } = host;
    const index = this.plugin.createIndex({ store, logger, host, signal: this.servers.closed });
    for (const change of changesOf('added', tools)) index.update(change);
    return index;
  }

  /** An index of the published tools, which follows their changes. */
  #follow(tools: Tools): SearchIndex {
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

function without(tools: Tools, others: Tools): Tools {
  const excluded = new Set(others);
  return tools.filter((tool) => !excluded.has(tool));
}
