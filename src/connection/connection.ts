import { Subject } from 'rxjs';
import type { RequestOptions } from '../contracts/calls.js';
import { NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { ServerLog } from '../contracts/events.js';
import { LIST_KINDS } from '../contracts/protocol.js';
import type { Connector, ListKind } from '../contracts/session.js';
import { ignore, LONGEST_TIMER_MS, settledWithin, untilAborted } from '../support/waiting.js';
import { Catalogue } from './catalogue.js';
import type { CatalogueCache } from './catalogue-cache.js';
import type { ListName } from './definitions.js';
import type { Launch } from './launch.js';
import { Lifecycle } from './lifecycle.js';
import { isDeeperThan } from './repair.js';
import { ResourceWatches } from './resource-watches.js';
import type { ServerContext } from './server-context.js';
import { Validators } from './validators.js';

/** A slow or absent store delays a start or a close by no more than this. */
const STORE_WAIT_MS = 2000;
const RESTORE_WAIT_MS = 1000;
/** Some servers announce changes for ever, so an idle stop waits no longer than this for their lists. */
const LAST_LISTS_WAIT_MS = 5000;
const MOST_UNDELIVERED = 3;

/** Whether work whose outcome is unknown may be done again. */
export type Repeat = 'if-undelivered' | 'freely';

/** One server for as long as it is registered: it connects on demand, keeps its catalogue, and stops when idle. */
export class Connection {
  /** Emits after the state or the catalogue has changed. */
  readonly changed$ = new Subject<void>();
  readonly logs$ = new Subject<ServerLog>();
  readonly server: ServerContext;
  readonly lifecycle: Lifecycle;
  readonly catalogue: Catalogue;
  readonly watches: ResourceWatches;
  readonly validators: Validators;
  readonly #connector: Connector;
  readonly #cache: CatalogueCache | undefined;
  readonly #closing = new AbortController();
  #cacheRead: Promise<void> | undefined;
  #verdict: string | undefined;
  #users = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(server: ServerContext, connector: Connector, cache?: CatalogueCache) {
    this.server = server;
    this.#connector = connector;
    this.#cache = cache;
    this.validators = new Validators(server.logger);
    this.watches = new ResourceWatches(server, () => this.#schedule());
    this.catalogue = new Catalogue(server, cache, () => {
      this.validators.retain(this.catalogue.list('tools').items);
      this.changed$.next();
    });
    this.lifecycle = new Lifecycle(server, {
      prepare: (launch, lost) => this.#prepare(launch, lost),
      release: () => {
        this.catalogue.release();
        this.watches.release();
      },
      stateChanged: () => {
        this.#schedule();
        this.changed$.next();
      },
    });
    cache?.watch(() => void this.#followCache(), this.#closing.signal).catch(ignore);
  }

  get isLazy(): boolean {
    return this.server.settings.config.lazy === true;
  }

  /** Whether the server's lists are known, live or from the cache. */
  get isListed(): boolean {
    return this.catalogue.profile !== undefined;
  }

  /** Whether a request is under way or a resource is watched. */
  get isInUse(): boolean {
    return this.#users > 0 || !this.watches.isEmpty;
  }

  has(list: ListName, id: string): boolean {
    return this.isListed && this.catalogue.list(list).items.has(id);
  }

  /** Connects now, whatever the backoff. */
  async connect(): Promise<void> {
    this.#closing.signal.throwIfAborted();
    await this.lifecycle.connect('now');
    await this.#cacheWritten();
  }

  /** Takes the catalogue from the cache, if it is there and none is known. */
  readCache(): Promise<void> {
    this.#cacheRead ??= settledWithin(this.#followCache(), STORE_WAIT_MS);
    return this.#cacheRead;
  }

  /** Makes sure that the lists are known, starting the server only if they are not. */
  async ensureListed(): Promise<void> {
    if (this.isListed) return;
    this.#users++;
    try {
      if (this.isLazy) await this.readCache();
      if (this.isListed) return;
      await this.#launch();
      await this.#cacheWritten();
    } finally {
      this.#dropUser();
    }
  }

  /** The work that will bring a list up to date, if it is not. It never rejects. */
  freshening(kind: ListKind): Promise<unknown> | undefined {
    const pending = this.catalogue.pending(kind);
    return pending ?? (this.catalogue.hasExpired(kind) ? this.relist([kind]).catch(ignore) : undefined);
  }

  /** Lists again now. Only a failure of the first kind rejects. */
  async relist(kinds: readonly ListKind[] = LIST_KINDS): Promise<void> {
    const { current } = this.lifecycle;
    await this.use('freely', {}, async (launch) => {
      // A launch that began after this request has just listed everything.
      if (launch !== current) return;
      const refreshes = kinds.map((kind) => this.catalogue.refresh(launch, kind));
      await Promise.allSettled(refreshes);
      await refreshes[0];
    });
    await this.#cacheWritten();
  }

  /** Runs `work` on a live launch, and again on a new one if the first is lost and `repeat` allows it. */
  async use<T>(repeat: Repeat, { signal }: RequestOptions, work: (launch: Launch) => Promise<T>): Promise<T> {
    this.#users++;
    try {
      for (let attempt = 1, mayRepeat = repeat === 'freely'; ; attempt++) {
        const launch = this.lifecycle.ready ?? (await this.#launch(signal));
        try {
          const result = await work(launch);
          this.lifecycle.noteAnswer();
          return result;
        } catch (error) {
          const isUnknown = error instanceof PatchbayError && error.code === 'OUTCOME_UNKNOWN';
          if (isUnknown && mayRepeat) mayRepeat = false;
          else if (!(error instanceof NotDeliveredError) || attempt >= MOST_UNDELIVERED)
            throw this.server.expose(error, 'SERVER_ERROR');
        }
      }
    } finally {
      this.#dropUser();
    }
  }

  /** Ends the session. The catalogue stays, and the next request connects again. */
  disconnect(): Promise<void> {
    return this.lifecycle.stop(this.server.error('CLOSED', 'It was disconnected.'));
  }

  /** For when the catalogue belonged to a login that has ended. */
  async forgetCache(): Promise<void> {
    await this.#cache?.forget();
  }

  async close(): Promise<void> {
    const reason = this.server.error('CLOSED', 'It was removed, or its manager was closed.');
    this.#closing.abort(reason);
    const stopped = this.lifecycle.stop(reason);
    clearTimeout(this.#timer);
    this.watches.close();
    this.validators.retain(new Map());
    this.changed$.complete();
    this.logs$.complete();
    await Promise.all([stopped, this.#cacheWritten()]);
  }

  #dropUser(): void {
    if (--this.#users === 0 && this.server.settings.idleTimeout !== Infinity) this.#schedule();
  }

  async #launch(signal?: AbortSignal): Promise<Launch> {
    this.#closing.signal.throwIfAborted();
    if (signal?.aborted) throw this.server.aborted(signal.reason);
    return untilAborted(this.lifecycle.connect('after-backoff'), signal, (reason) => this.server.aborted(reason));
  }

  async #prepare(launch: Launch, lost: (reason: PatchbayError) => void): Promise<void> {
    const lastVerdict = this.#verdict;
    this.#verdict = undefined;
    await launch.open(
      this.#connector,
      {
        lost,
        listChanged: (kind) => this.catalogue.announce(kind),
        resourceUpdated: (uri) => this.watches.notify(uri),
        log: (entry) => this.#log(entry),
      },
      lastVerdict,
    );
    launch.signal.throwIfAborted();
    await this.catalogue.load(launch);
    this.#verdict = launch.profile.verdict;
    await settledWithin(this.watches.restore(launch), RESTORE_WAIT_MS);
  }

  #log(entry: Omit<ServerLog, 'server'>): void {
    const { name, secrets, environment } = this.server;
    if (!this.logs$.observed || isDeeperThan(entry, environment.limits.maxSchemaDepth)) return;
    const { level, data, logger } = entry;
    const source = logger === undefined ? {} : { logger: secrets.redact(logger) };
    this.logs$.next({ server: name, level: secrets.redactWithin(level), data: secrets.redactWithin(data), ...source });
  }

  /** A live launch knows better than the store, so it is asked; without one, the store's word is taken. */
  async #followCache(): Promise<void> {
    const stored = await this.#cache?.load();
    if (!stored || this.#closing.signal.aborted) return;
    const { state } = this.lifecycle;
    if (state === 'ready') {
      for (const kind of this.catalogue.differencesFrom(stored)) this.catalogue.announce(kind);
    } else if (state !== 'connecting' && (this.isListed || this.isLazy)) {
      this.#verdict ??= stored.profile.verdict;
      this.catalogue.adopt(stored);
    }
  }

  #cacheWritten(): Promise<void> | undefined {
    return this.#cache && settledWithin(this.#cache.written, STORE_WAIT_MS);
  }

  /** Sets the one timer: to stop an idle server, or to reconnect for watchers, who make no call that would. */
  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#closing.signal.aborted) return;
    const { state, pauseMs } = this.lifecycle;
    const { idleTimeout } = this.server.settings;
    if (!this.watches.isEmpty) {
      if (state === 'idle' || state === 'failed')
        this.#timer = setTimeout(() => void this.#launch().catch(ignore), pauseMs);
    } else if (state === 'ready' && idleTimeout <= LONGEST_TIMER_MS) {
      this.#timer = setTimeout(() => void this.#stopIfIdle(), idleTimeout).unref();
    }
  }

  async #stopIfIdle(): Promise<void> {
    const timer = this.#timer;
    const lists = LIST_KINDS.flatMap((kind) => this.catalogue.pending(kind) ?? []);
    if (lists.length > 0) await settledWithin(Promise.all(lists), LAST_LISTS_WAIT_MS);
    if (this.#timer === timer && this.#users === 0) await this.disconnect();
  }
}
