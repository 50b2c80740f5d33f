import { AsyncResource } from 'node:async_hooks';
import {
  concat,
  defer,
  filter,
  map,
  merge,
  mergeAll,
  Observable,
  observeOn,
  of,
  queueScheduler,
  type Subscriber,
  switchMap,
} from 'rxjs';
import type { TenantEvent } from '../contracts/events.js';
import type { OpenTenant } from './open-tenant.js';
import { WatcherState } from './watcher-state.js';

/** What a pool tells a tenant's watchers: that it has a new manager, or has been purged. */
type PoolNotice = OpenTenant | 'purged';

/** The subscribers of `pool.watch`, by tenant. */
export class TenantWatchers {
  readonly #byTenant = new Map<string, Set<Subscriber<PoolNotice>>>();
  #isComplete = false;

  constructor(private readonly openTenants: ReadonlyMap<string, OpenTenant>) {}

  watch(tenant: string): Observable<TenantEvent> {
    return new Observable((subscriber) => {
      const state = new WatcherState();
      const events$ = this.#noticesOf(tenant).pipe(
        switchMap((notice) => (notice === 'purged' ? of(state.purge()) : follow(notice, state))),
        // Keeps the order if a subscriber opens or changes the tenant as it handles an event.
        observeOn(queueScheduler),
        mergeAll(),
      );
      // In the subscriber's own async context, since another tenant's request may be what closes the manager.
      const next = AsyncResource.bind((event: TenantEvent) => subscriber.next(event));
      return events$.subscribe({ next, complete: () => subscriber.complete() });
    });
  }

  notify(tenant: string, notice: PoolNotice): void {
    // A copy, since whoever subscribes meanwhile is told by its subscription.
    for (const subscriber of Array.from(this.#byTenant.get(tenant) ?? [])) subscriber.next(notice);
  }

  complete(): void {
    this.#isComplete = true;
    for (const subscribers of this.#byTenant.values()) subscribers.forEach((subscriber) => subscriber.complete());
  }

  #noticesOf(tenant: string): Observable<PoolNotice> {
    return new Observable((subscriber) => {
      if (this.#isComplete) return subscriber.complete();
      const subscribers = this.#byTenant.get(tenant) ?? new Set();
      this.#byTenant.set(tenant, subscribers.add(subscriber));
      subscriber.add(() => {
        subscribers.delete(subscriber);
        if (subscribers.size === 0) this.#byTenant.delete(tenant);
      });
      const entry = this.openTenants.get(tenant);
      if (entry) subscriber.next(entry);
    });
  }
}

/** It does not use `tools$`, which has the subscriber's private tools, and ends the wait that keeps names in order. */
function follow(entry: OpenTenant, state: WatcherState): Observable<TenantEvent[]> {
  // A manager removes its servers as it closes, but the tenant still has them.
  const whileOpen = <Value>(stream: Observable<Value>, toEvents: (value: Value) => TenantEvent[]) =>
    stream.pipe(
      filter(() => !entry.isClosed),
      map(toEvents),
    );
  return concat(
    merge(
      whileOpen(entry.manager.toolChanges$, (change) => state.changeTools(change)),
      whileOpen(of(entry), ({ publishedTools }) => state.open(publishedTools)),
      whileOpen(entry.servers$, ([statuses, hasLoaded]) => state.setServers(statuses, hasLoaded)),
    ),
    defer(() => of(entry.isPurged ? state.purge() : state.close())),
  );
}
