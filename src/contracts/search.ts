import type { Logger } from 'winston';
import type { RegisteredTool, ToolChange } from './events.js';
import type { StorePlugin } from './store.js';

export interface SearchOptions {
  readonly limit?: number;
  /** Search this server's tools alone. */
  readonly server?: string;
}

export interface SearchResult {
  readonly tool: RegisteredTool;
  /** From 0 to 1: how well the query is matched, whatever the other results are. */
  readonly score: number;
}

/** One manager's index. It learns of the present tools, and then of each change, through `update`. */
export interface SearchIndex {
  update(change: ToolChange): void;
  /** The best matches, best first. */
  search(query: string, options: SearchOptions & { readonly limit: number }): SearchResult[] | Promise<SearchResult[]>;
}

export interface SearchPlugin {
  /** Called once for each manager, at its first search, so that tenants share no index. */
  createIndex(context: { readonly store: StorePlugin; readonly logger: Logger }): SearchIndex;
}
