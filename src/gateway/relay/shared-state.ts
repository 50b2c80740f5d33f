import { merge } from 'rxjs';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { Semaphore } from '../../support/async/semaphore.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import { internalsOf } from '../../support/mcp/internals.js';
import { CatalogueCache } from '../catalogue/catalogue-cache.js';
import type { ToolboxFactory } from '../catalogue/toolbox.js';
import type { UriOwners } from '../catalogue/uri-owners.js';
import { LogLevels } from './log-levels.js';
import { SuspendedCalls } from './suspended-calls.js';
import { TaskTable } from './task-table.js';

const MAX_CACHED_TOOLSETS = 64;
const MAX_LISTS_AT_ONCE = 32;

/** What outlives a request. Each tenant has its own, so nothing here can reach another tenant. */
export class SharedState {
  readonly logLevels: LogLevels;
  readonly suspendedCalls: SuspendedCalls;
  readonly tasks: TaskTable;
  /** Many requests for a long list would otherwise all build it in the turn in which their wait ends. */
  readonly listSlots = new Semaphore(MAX_LISTS_AT_ONCE);
  readonly programSlots = new Map<number, Semaphore>();
  readonly #sourceCache = new CatalogueCache(performance.now());
  /** By key, the least recently used first. */
  readonly #toolsetCaches = new Map<string, CatalogueCache>();
  readonly #closing = new AbortController();
  /** Aborts when the manager or the gateway closes. */
  readonly closed: AbortSignal = this.#closing.signal;

  /**
   * `source` is the gateway's provider or a tenant's manager, of which a request may see only a part. `lease` keeps a
   * tenant's manager open until `work`, which outlives its HTTP request, has settled.
   */
  constructor(
    readonly source: McpProvider,
    readonly createToolbox: ToolboxFactory,
    readonly uriOwners: UriOwners,
    readonly budget: TenantBudget,
    lease?: (work: Promise<unknown>) => Promise<unknown>,
  ) {
    const keepOpenDuring = (work: Promise<unknown>): void => {
      if (!this.closed.aborted) lease?.(work).catch(ignore);
    };
    this.logLevels = new LogLevels(source);
    this.suspendedCalls = new SuspendedCalls(keepOpenDuring);
    this.tasks = new TaskTable(budget, keepOpenDuring);
    const subscription = merge(source.toolChanges$, source.servers$).subscribe(() => {
      for (const cache of [this.#sourceCache, ...this.#toolsetCaches.values()]) cache.forgetTools();
    });
    subscription.add(source.toolChanges$.subscribe({ complete: () => this.close() }));
    onAbort(this.closed, () => subscription.unsubscribe());
  }

  cacheFor(provider: McpProvider): CatalogueCache {
    if (provider === this.source) return this.#sourceCache;
    const key = internalsOf(provider)?.key;
    const caches = this.#toolsetCaches;
    const cache = (key !== undefined && caches.get(key)) || new CatalogueCache(this.#sourceCache.createdAt);
    // Nothing says what a provider of the application's own lists, or when that changes.
    if (key === undefined) return cache;
    caches.delete(key);
    caches.set(key, cache);
    if (caches.size > MAX_CACHED_TOOLSETS) caches.delete(caches.keys().next().value!);
    return cache;
  }

  close(): void {
    this.#closing.abort();
    for (const part of [this.suspendedCalls, this.tasks, this.logLevels]) part.close();
  }
}
