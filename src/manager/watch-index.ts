import { AsyncResource } from 'node:async_hooks';
import { Observable, type Observer } from 'rxjs';
import type { ServerEntry } from './server-entry.js';
import type { ServerTable } from './server-table.js';

type WatchesByKey = Map<string, Set<Omit<Observer<void>, 'error'>>>;

/** The lists that determine which URIs route to a server. They keep their object identity until they change. */
interface ResourceOffer {
  readonly entry: ServerEntry;
  readonly resources: ReadonlyMap<string, unknown>;
  readonly templates: ReadonlyMap<string, unknown>;
}

/** Tells a resource watch when it must find its server again. A change reaches only the watches that it can affect. */
export class WatchIndex {
  readonly #offers = new Map<string, ResourceOffer>();
  /** The watches that name their server. */
  readonly #byServer: WatchesByKey = new Map();
  /** The watches that name no server. */
  readonly #byUri: WatchesByKey = new Map();

  constructor(
    private readonly servers: ServerTable,
    linkedUris$: Observable<string>,
  ) {
    linkedUris$.subscribe((uri) => notify(this.#byUri, [uri]));
    servers.changed$.subscribe({
      next: (name) => this.#onServerChange(name),
      complete: () => {
        for (const watches of [...this.#byServer.values(), ...this.#byUri.values()])
          for (const watch of watches) watch.complete();
      },
    });
  }

  /** Emits at once, and whenever the URI may route to another server. It completes when the manager closes. */
  routeChanges(uri: string, server: string | undefined): Observable<void> {
    const [index, key] = server === undefined ? [this.#byUri, uri] : [this.#byServer, server];
    return new Observable((subscriber) => {
      if (this.servers.isClosed) return subscriber.complete();
      // In the subscriber's own async context, since another caller's tool result may cause the change.
      const watch = { next: AsyncResource.bind(() => subscriber.next()), complete: () => subscriber.complete() };
      const watches = index.get(key) ?? new Set();
      index.set(key, watches.add(watch));
      subscriber.next();
      return () => watches.delete(watch) && watches.size === 0 && index.delete(key);
    });
  }

  #onServerChange(name: string): void {
    const before = this.#offers.get(name);
    const after = offerOf(this.servers.find(name));
    if (after) this.#offers.set(name, after);
    else this.#offers.delete(name);
    if (before?.entry !== after?.entry) notify(this.#byServer, [name]);
    if (this.#byUri.size === 0) return;
    if (!before || !after || before.entry !== after.entry || changedKeys(before.templates, after.templates).length > 0)
      notify(this.#byUri, [...this.#byUri.keys()]);
    else notify(this.#byUri, changedKeys(before.resources, after.resources));
  }
}

function offerOf(entry: ServerEntry | undefined): ResourceOffer | undefined {
  if (!entry) return undefined;
  const { catalogue } = entry.connection;
  const resources = entry.isListed ? catalogue.list('resources').items : new Map();
  return { entry, resources, templates: catalogue.list('resourceTemplates').items };
}

function changedKeys(before: ReadonlyMap<string, unknown>, after: ReadonlyMap<string, unknown>): string[] {
  return before === after
    ? []
    : [...before.keys(), ...after.keys()].filter((key) => before.has(key) !== after.has(key));
}

function notify(index: WatchesByKey, keys: readonly string[]): void {
  for (const watch of keys.flatMap((key) => [...(index.get(key) ?? [])])) watch.next();
}
