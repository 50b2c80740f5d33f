import { Subject } from 'rxjs';
import { NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { ServerLog } from '../contracts/events.js';
import { LIST_KINDS, type ListKind } from '../contracts/protocol.js';
import type { TransportTraits } from '../contracts/transport.js';
import { outcomeUnknown } from '../protocol/failures.js';
import { Request } from '../protocol/request.js';
import type { Connector } from '../protocol/session.js';
import { Semaphore } from '../support/async/semaphore.js';
import { ignore, settledWithin, untilAborted } from '../support/async/waiting.js';
import { CachedLists } from './cached-lists.js';
import { CallerLists } from './caller-lists.js';
import { Catalogue } from './catalogue.js';
import type { CatalogueCache } from './catalogue-cache.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import { LISTS, type ListName } from './definitions.js';
import { IdleController } from './idle-controller.js';
import { Lifecycle } from './lifecycle.js';
import { LockCheck } from './lock-check.js';
import { OpenCalls } from './open-calls.js';
import { Renewals } from './renewals.js';
import { ResourceWatches } from './resource-watches.js';
import type { ServerContext } from './server-context.js';
import type { Lists } from './server-list.js';
import { deliverLog } from './server-logs.js';
import type { ServerSettings } from './settings.js';
import type { SettingsChange } from './settings-change.js';

/** How long a look-up waits for a pending re-list. */
const RELIST_WAIT_MS = 2000;
const RESUBSCRIBE_WAIT_MS = 1000;
const MAX_DELIVERY_TRIES = 3;

/** When a request may be sent again after a lost connection. `freely` also allows it once if its outcome is unknown. */
export type Repeat = 'if-undelivered' | 'freely';

/** One server for as long as it is registered: it connects on demand, keeps its catalogue, and stops when idle. */
export class Connection {
  /** Emits after the state or the catalogue has changed. */
  readonly changed$ = new Subject<void>();
  readonly logs$ = new Subject<ServerLog>();
  readonly lifecycle: Lifecycle;
  readonly catalogue: Catalogue;
  readonly callerLists = new CallerLists(this);
  readonly openCalls = new OpenCalls();
  readonly watches: ResourceWatches;
  readonly cachedLists: CachedLists;
  readonly #idle: IdleController;
  readonly #lockCheck: LockCheck | undefined;
  readonly #slots: Semaphore | undefined;
  readonly #closing = new AbortController();
  readonly #renewals = new Renewals(this, this.#closing.signal);
  readonly #tasks = new Set<Request>();
  #negotiatedEra: string | undefined;
  #traits: TransportTraits | undefined;

  constructor(
    readonly server: ServerContext,
    readonly connector: Connector,
    readonly cache?: CatalogueCache,
  ) {
    this.#idle = new IdleController(this, server.settings.idleTimeout, this.#closing.signal);
    const { maxConcurrent } = server.settings.config;
    this.#slots = maxConcurrent === undefined ? undefined : new Semaphore(maxConcurrent);
    this.watches = new ResourceWatches(server, () => this.#idle.review());
    this.catalogue = new Catalogue(server, cache, () => this.changed$.next());
    this.#lockCheck = server.lock && new LockCheck(this.catalogue, this.callerLists);
    this.lifecycle = new Lifecycle(server, {
      prepare: (attempt, lost) => this.#prepare(attempt, lost),
      release: () => {
        this.catalogue.release();
        this.watches.release();
      },
      stateChanged: () => {
        this.#idle.review();
        this.changed$.next();
      },
    });
    this.cachedLists = new CachedLists(this, this.#closing.signal, ({ profile }) => {
      this.#negotiatedEra ??= profile.verdict;
    });
  }

  get isLazy(): boolean {
    return this.server.settings.config.lazy === true;
  }

  /** Whether the server's lists are known, live or from the cache. */
  get isListed(): boolean {
    return this.catalogue.serverInfo !== undefined;
  }

  /** Whether a request is open or a resource is watched. */
  get isInUse(): boolean {
    return this.#idle.isInUse;
  }

  has(list: ListName, id: string): boolean {
    return this.isListed && this.catalogue.list(list).items.has(id);
  }

  /** Connects now, ignoring any backoff. */
  async connect(): Promise<void> {
    this.#closing.signal.throwIfAborted();
    await this.lifecycle.connect('now');
    await this.cachedLists.flush();
  }

  /** Takes new settings for the same server. It rejects if a new session is needed and fails. */
  async renew(settings: ServerSettings, change: SettingsChange): Promise<void> {
    this.#traits = undefined;
    await this.#renewals.renew(settings, change);
    this.changed$.next();
    await this.cachedLists.flush();
  }

  /** Makes sure that this client's lists are known, and starts the server only if they are not. */
  async ensureListed(kind: ListKind = 'tools'): Promise<void> {
    if (this.isListed && !this.cachedLists.lack(kind)) return;
    this.#idle.addUser();
    try {
      if (this.isLazy) await this.cachedLists.read();
      if (this.isListed && !this.cachedLists.lack(kind)) return;
      await this.#readyAttempt();
      await this.cachedLists.flush();
    } finally {
      this.#idle.dropUser();
    }
  }

  /** Resolves to the caller's lists once `list` is up to date, or as soon as it has the item `id`. */
  async awaitItem(list: ListName, id?: string): Promise<Lists> {
    const { kind } = LISTS[list];
    await this.ensureListed(kind);
    if (id !== undefined && this.has(list, id)) return this.catalogue;
    const freshening = this.freshening(kind);
    if (freshening) await settledWithin(freshening, RELIST_WAIT_MS);
    return this.callerLists.get(kind, id);
  }

  /** The re-list that refreshes an outdated kind of list, started here if necessary. It never rejects. */
  freshening(kind: ListKind): Promise<unknown> | undefined {
    // Each caller then has lists of its own, which `callerLists` renews.
    if (this.callerLists.isWithheld(kind)) return undefined;
    const pending = this.catalogue.pending(kind);
    return pending ?? (this.catalogue.isStale(kind) ? this.relist([kind]).catch(ignore) : undefined);
  }

  /** Lists again now. Only a failure of the first kind rejects. */
  async relist(kinds: readonly ListKind[] = LIST_KINDS): Promise<void> {
    const { current } = this.lifecycle;
    await this.use('freely', async (attempt) => {
      // An attempt that began after this request has just listed everything.
      if (attempt !== current) return;
      const refreshes = kinds.map((kind) => this.catalogue.refresh(attempt, kind));
      await Promise.allSettled(refreshes);
      await refreshes[0];
    });
    await this.cachedLists.flush();
  }

  /** The connector's own check of a call's arguments, if it has one. It is the user's code, so the timeout applies. */
  checkArguments(request: Request): Promise<string | undefined> | undefined {
    const checking = this.connector.checkArguments?.(request);
    if (!checking) return undefined;
    const deadline = this.server.deadlineFor(request);
    return untilAborted(checking, request.signal).finally(() => deadline.stop());
  }

  /**
   * Sends a caller's request once `maxConcurrent` allows it. `prepare` runs just before each send. If it returns
   * `false`, nothing is sent and the result is `undefined`. `first` is as for `use`.
   */
  send(
    request: Request,
    repeat: Repeat,
    prepare?: (attempt: ConnectionAttempt) => boolean,
    first?: () => ConnectionAttempt | undefined,
  ): Promise<unknown> {
    request.throwIfCancelled();
    const sendOn = (attempt: ConnectionAttempt, hasRelisted = false): Promise<unknown> => {
      const { tool } = request;
      // A private list is refreshed only by its own caller, so after a change it is fetched here.
      if (tool && !hasRelisted && this.callerLists.isWithheld('tools') && !this.catalogue.isInForce(tool)) {
        return this.callerLists.get('tools', tool.name).then(() => sendOn(attempt, true));
      }
      if (request.continuation && !this.#canContinue(request, attempt)) {
        if (repeat !== 'freely') throw outcomeUnknown('The server has changed since it asked for input.');
        request.continuation = undefined;
      }
      return prepare?.(attempt) === false ? Promise.resolve(undefined) : attempt.request(request);
    };
    const checkAndSend = (attempt: ConnectionAttempt): Promise<unknown> =>
      this.#lockCheck?.before(request, attempt)?.then(() => sendOn(attempt)) ?? sendOn(attempt);
    const work = (attempt: ConnectionAttempt): Promise<unknown> =>
      attempt.whenAdmitted(request, () => checkAndSend(attempt));
    if (!this.#slots || request.isStream) return this.use(repeat, work, request, first);
    return this.#slots.run(() => this.use(repeat, work, request, first), request);
  }

  /**
   * Runs `work` on a connected attempt, and again on a new one if the first is lost and `repeat` allows it. `first`
   * chooses the attempt for the first try.
   */
  async use<T>(
    repeat: Repeat,
    work: (attempt: ConnectionAttempt) => Promise<T>,
    request?: Request,
    first?: () => ConnectionAttempt | undefined,
  ): Promise<T> {
    this.#idle.addUser();
    try {
      for (let tries = 1, mayRepeat = repeat === 'freely'; ; tries++) {
        while (this.#renewals.pending) await this.#renewals.pending;
        const attempt = (tries === 1 && first?.()) || (this.lifecycle.ready ?? (await this.#readyAttempt()));
        try {
          const result = await work(attempt);
          this.lifecycle.noteAnswer();
          return result;
        } catch (error) {
          const isUnknown = error instanceof PatchbayError && error.code === 'OUTCOME_UNKNOWN';
          if (isUnknown && mayRepeat) mayRepeat = false;
          else if (!(error instanceof NotDeliveredError) || tries >= MAX_DELIVERY_TRIES)
            throw this.server.expose(error, 'SERVER_ERROR');
        }
      }
    } catch (error) {
      // After an `input_required` result the server has begun the work, even if the follow-up was not sent.
      const isUnsent = ['CONNECT_FAILED', 'OVER_BUDGET'].includes((error as PatchbayError).code);
      const hasBegun = request?.continuation && repeat !== 'freely' && isUnsent;
      throw hasBegun ? this.server.expose(outcomeUnknown(error), 'OUTCOME_UNKNOWN') : error;
    } finally {
      this.#idle.dropUser();
    }
  }

  /** Until the returned function is called, the server is not stopped as idle, and a disconnect cancels `request`. */
  holdTask(request: Request): () => void {
    this.#idle.addUser();
    this.#tasks.add(request);
    return () => {
      this.#tasks.delete(request);
      this.#idle.dropUser();
    };
  }

  async traits(): Promise<TransportTraits | undefined> {
    const context = this.server.transportContext(this.#closing.signal);
    return (this.#traits ??= await this.connector.traitsOf?.(this.server.settings.config, context));
  }

  /** Ends the session. The catalogue stays, and the next request connects again. */
  disconnect(): Promise<void> {
    const reason = this.server.error('CLOSED', 'It was disconnected.');
    // A queued request or a task's next poll would connect again.
    this.#slots?.rejectWaiting(reason);
    for (const request of this.#tasks) request.cancel(reason);
    return this.lifecycle.stop(reason);
  }

  async close(): Promise<void> {
    const reason = this.server.error('CLOSED', 'It was removed, or its manager was closed.');
    this.#closing.abort(reason);
    this.#idle.review();
    const stopped = this.lifecycle.stop(reason);
    this.watches.close();
    this.catalogue.close();
    this.changed$.complete();
    this.logs$.complete();
    await Promise.all([stopped, this.cachedLists.flush()]);
  }

  #canContinue({ tool }: Request, attempt: ConnectionAttempt): boolean {
    return attempt.isStateless && (!tool || this.catalogue.isInForce(tool));
  }

  async #readyAttempt(): Promise<ConnectionAttempt> {
    this.#closing.signal.throwIfAborted();
    return this.lifecycle.connect('after-backoff');
  }

  async #prepare(attempt: ConnectionAttempt, lost: (reason: PatchbayError) => void): Promise<void> {
    const negotiatedEra = this.#negotiatedEra;
    this.#negotiatedEra = undefined;
    await attempt.open(
      this.connector,
      this.#renewals.configForNewSession(),
      {
        lost,
        listChanged: (kind) => {
          if (kind === 'resources') attempt.session?.readCache?.forget();
          this.catalogue.announce(kind, 'server');
        },
        resourceUpdated: (uri) => {
          attempt.session?.readCache?.forget(uri);
          if (attempt === this.lifecycle.current) this.watches.notify(uri);
        },
        log: (entry, owner) => deliverLog(this.server, entry, owner, this.logs$),
        taskAbandoned: (taskId) => void attempt.request(new Request('tasks/cancel', { taskId })).catch(ignore),
      },
      negotiatedEra,
    );
    attempt.signal.throwIfAborted();
    this.#traits ??= attempt.session?.wire && (attempt.session.wire.transport.traits ?? {});
    await this.catalogue.load(attempt);
    this.cachedLists.noteLiveListing();
    this.#negotiatedEra = attempt.serverInfo.verdict;
    await settledWithin(this.watches.restore(attempt), RESUBSCRIBE_WAIT_MS);
  }
}
