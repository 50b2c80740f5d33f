import type { Logger } from 'winston';
import type { PluginHost } from './context.js';
import type { RegisteredTool, ToolChange } from './events.js';
import type { StorePlugin } from './store.js';

export interface SearchOptions {
  readonly limit?: number;
  /** Search this server's tools alone. */
  readonly server?: string;
  /** Keeps only the tools for which it returns true, before `limit` applies. */
  readonly filter?: (tool: RegisteredTool) => boolean;
}

export interface SearchResult {
  readonly tool: RegisteredTool;
  /** How well the tool matches the query, from 0 to 1. It does not depend on the other results. */
  readonly score: number;
}

/** One manager's index. `update` is called with the current tools, and then with each change. */
export interface SearchIndex {
  update(change: ToolChange): void;
  /** Awaited before each search, so that `update` may queue its work and do it between turns of the event loop. */
  ready?(): Promise<void>;
  /** The best matches, best first. */
  search(
    query: string,
    options: Omit<SearchOptions, 'filter'> & { readonly limit: number },
  ): SearchResult[] | Promise<SearchResult[]>;
}

export interface SearchContext {
  readonly store: StorePlugin;
  readonly logger: Logger;
  readonly host: PluginHost;
  /** Aborts when the manager closes. */
  readonly signal: AbortSignal;
}

export interface SearchPlugin {
  /** Creates the index together with the manager, so that it can be built before the first search. */
  readonly eager?: boolean;
  /**
   * Called for each manager, so that tenants share no index. Unless `eager`, that is at its first search. It is also
   * called for a toolset with overrides, whose index is dropped without notice.
   */
  createIndex(context: SearchContext): SearchIndex;
}
