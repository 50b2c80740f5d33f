import { Observable, type Observer } from 'rxjs';
import type { ResourceUpdate } from '../contracts/events.js';
import { currentScope } from '../protocol/request.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import type { ServerContext } from './server-context.js';
import { SubscriptionQueue } from './subscription-queue.js';

/** One server's watched resources. All the watchers of a URI share one subscription. */
export class ResourceWatches {
  readonly #watchers = new Map<string, Set<Omit<Observer<ResourceUpdate>, 'error'>>>();
  /** How many watched URIs have each length, so that an update looks up only the prefixes that can match. */
  readonly #urisOfLength = new Map<number, number>();
  #queue: SubscriptionQueue | undefined;
  #isClosed = false;

  constructor(
    private readonly server: ServerContext,
    private readonly onDemandChanged: () => void,
  ) {}

  get isEmpty(): boolean {
    return this.#watchers.size === 0;
  }

  watch(uri: string): Observable<ResourceUpdate> {
    return new Observable((subscriber) => {
      if (this.#isClosed) return subscriber.complete();
      const watchers = this.#watchers.get(uri) ?? new Set();
      // In the subscriber's own async context, since another tenant may have opened the connection.
      const scope = currentScope();
      const next = (update: ResourceUpdate): void => scope.runInAsyncScope(() => subscriber.next(update));
      const watcher = { next, complete: () => subscriber.complete() };
      this.#watchers.set(uri, watchers.add(watcher));
      if (watchers.size === 1) {
        this.#countLength(uri, 1);
        void this.#queue?.set(uri, true);
        this.onDemandChanged();
      }
      return () => {
        watchers.delete(watcher);
        if (watchers.size > 0 || this.#isClosed) return;
        this.#watchers.delete(uri);
        this.#countLength(uri, -1);
        void this.#queue?.set(uri, false);
        this.onDemandChanged();
      };
    });
  }

  /** Subscribes to every watched URI on a new connection attempt. */
  async restore(attempt: ConnectionAttempt): Promise<void> {
    this.release();
    const queue = (this.#queue = new SubscriptionQueue(attempt));
    await Promise.all([...this.#watchers.keys()].map((uri) => queue.set(uri, true)));
  }

  release(): void {
    this.#queue?.stop();
    this.#queue = undefined;
  }

  /** Notifies the watchers of `uri`, and of each parent URI, since an update may name a sub-resource. */
  notify(uri: string): void {
    const update = { server: this.server.name, uri };
    const ends = new Set<number>();
    for (let slash = uri.indexOf('/'); slash >= 0; slash = uri.indexOf('/', slash + 1)) {
      for (const end of [slash, slash + 1]) if (this.#urisOfLength.has(end)) ends.add(end);
    }
    const watchers = [...ends.add(uri.length)].flatMap((end) => [...(this.#watchers.get(uri.slice(0, end)) ?? [])]);
    for (const watcher of watchers) watcher.next(update);
  }

  close(): void {
    this.#isClosed = true;
    for (const watchers of this.#watchers.values()) for (const watcher of watchers) watcher.complete();
    this.#watchers.clear();
  }

  #countLength({ length }: string, change: 1 | -1): void {
    const count = (this.#urisOfLength.get(length) ?? 0) + change;
    if (count > 0) this.#urisOfLength.set(length, count);
    else this.#urisOfLength.delete(length);
  }
}
