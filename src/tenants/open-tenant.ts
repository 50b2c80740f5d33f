import { inject, injectable } from 'inversify';
import { BehaviorSubject, combineLatest, type Observable } from 'rxjs';
import type { Logger } from 'winston';
import { Pipeline } from '../calls/pipeline.js';
import { SETTINGS } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool, ServerStatus } from '../contracts/events.js';
import type { StartOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { ClientManager } from '../manager/client-manager.js';
import { Publisher } from '../manager/publisher.js';
import type { ServerEntry } from '../manager/server-entry.js';
import { ServerTable } from '../manager/server-table.js';
import { Startup } from '../manager/startup.js';
import type { FencedStore } from '../support/storage/fenced-store.js';
import { fenceTexts } from '../support/storage/kept-texts.js';
import type { AppClient } from '../support/mcp/app-client.js';
import { KeyedQueue } from '../support/async/keyed-queue.js';
import { type PurgeFence, STORE_WAIT_MS } from '../support/storage/purge-fence.js';
import { ignore, onAbort, settledWithin } from '../support/async/waiting.js';
import type { SharedServers } from './shared-servers.js';
import { CLOSE_WAIT_MS, type Membership, type TenantSignals } from './signals.js';

/** How long `get` or `use` waits for a reload, or for the retry of a failed server. A slower server is added later. */
const CATCH_UP_WAIT_MS = 2000;
/** The longest time between checks for a purge. A purge waits longer, so a missed signal is still noticed. */
const MAX_FENCE_AGE_MS = CLOSE_WAIT_MS / 2;
/** Failures that a retry cannot fix, since they need a login or another config. */
const PERMANENT_FAILURES: readonly (ErrorCode | undefined)[] = ['AUTH_REQUIRED', 'INVALID_CONFIG', 'DENIED'];

interface TenantSettings {
  readonly name: string;
  readonly signals: TenantSignals;
  readonly start: StartOptions;
  readonly app: AppClient | undefined;
  readonly shared: SharedServers;
  readonly sharedStart: Promise<void>;
  /** Resolves when the tenant's previous manager has closed. */
  readonly lastClose: Promise<void> | undefined;
  readonly ownServers: () => Promise<ServerConfigs>;
  readonly onPurge: () => void;
}

export function beingPurged(): PatchbayError {
  return new PatchbayError('CLOSED', 'The tenant is being purged.');
}

/** One tenant's manager, for as long as a pool keeps it open. */
@injectable()
export class OpenTenant {
  readonly name: string;
  /** How many callers are opening it or working with it. */
  holders = 0;
  isPurged = false;
  /** The manager's `servers$`, with whether the first load has ended. */
  readonly servers$: Observable<[statuses: readonly ServerStatus[], hasLoaded: boolean]>;
  readonly #hasLoaded = new BehaviorSubject(false);
  readonly #fence: PurgeFence;
  readonly #membership: Membership;
  readonly #opened: Promise<void>;
  readonly #loads = new KeyedQueue();
  /** Servers that failed before they listed anything. They have no tool whose call would reconnect them. */
  readonly #failed = new Map<string, ServerEntry>();
  #catchingUp: Promise<void> | undefined;
  #fenceCheckedAt = performance.now();
  #isCheckingFence = false;
  #hasMissedReload = false;

  constructor(
    @inject(SETTINGS) private readonly settings: TenantSettings,
    @inject(ClientManager) readonly manager: ClientManager,
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Startup) private readonly startup: Startup,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(Pipeline) private readonly pipeline: Pipeline,
    @inject(INTERNAL_TOKENS.Store) store: FencedStore,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
  ) {
    this.name = settings.name;
    this.#fence = store.fence;
    fenceTexts(manager, this.#fence);
    this.servers$ = combineLatest([manager.servers$, this.#hasLoaded]);
    onAbort(servers.closed, () => this.#hasLoaded.complete());
    servers.changed$.subscribe((server) => {
      const entry = servers.find(server);
      const mayRecover =
        entry?.neverConnected && !PERMANENT_FAILURES.includes(entry.connection.lifecycle.status.error?.code);
      if (mayRecover) this.#failed.set(server, entry);
      else this.#failed.delete(server);
    });
    const onPurge = (): void => {
      this.isPurged = true;
      settings.onPurge();
    };
    const onSignal = (isNew: Promise<boolean>): void => {
      const reloading = isNew.then((isReload) => (isReload ? this.#reloadOrWarn() : undefined));
      this.#holdUsesFor(reloading, CATCH_UP_WAIT_MS);
    };
    this.#membership = settings.signals.join({ onSignal, onPurge }, this.#fence);
    this.#opened = this.#load().then(() => this.#hasLoaded.next(true));
  }

  get isClosed(): boolean {
    return this.servers.isClosed;
  }

  /** The tools that `toolChanges$` has reported, which are no caller's private ones. */
  get publishedTools(): readonly RegisteredTool[] {
    return this.publisher.tools.all;
  }

  /** `undefined` while it has a call, a read or a watched resource. */
  get idleSince(): number | undefined {
    const isBusy = this.servers.ownEntries.some(({ connection }) => connection.isInUse);
    return isBusy ? undefined : this.pipeline.idleSince;
  }

  /** What `get` and `use` wait for: the first load, or later any pending reload, purge check or retry of a failed server. */
  ready(): Promise<void> | undefined {
    if (!this.#hasLoaded.value) return this.#opened;
    if (this.#fence.isInDoubt || performance.now() - this.#fenceCheckedAt > MAX_FENCE_AGE_MS) this.#checkFence();
    if (this.#failed.size > 0 || this.#hasMissedReload) this.#retry();
    return this.#catchingUp;
  }

  /** Loads after the signal is stored, since storing it may have overwritten another replica's signal. */
  async reload(): Promise<void> {
    let isSent = false;
    const sending = this.#membership.sendReload().finally(() => (isSent = true));
    await settledWithin(sending, STORE_WAIT_MS);
    // A store that hangs must not keep the change from this replica.
    if (!isSent) await this.#reload().catch(ignore);
    await sending.finally(() => this.#reload());
  }

  async close(): Promise<void> {
    await this.manager.close();
    await this.#membership.leave();
  }

  async #reload(): Promise<void> {
    this.#hasMissedReload = false;
    try {
      await this.#load();
    } catch (error) {
      if (this.isClosed) return;
      this.#hasMissedReload = true;
      throw error;
    }
  }

  #reloadOrWarn(): Promise<void> {
    return this.#reload().catch((error: unknown) => {
      this.logger.warn(
        `A tenant's servers could not be reloaded, and its next use will try again: ${messageOf(error)}`,
      );
    });
  }

  /** Loads are queued, so that older configs never replace newer ones. Waiting for servers to start is not queued. */
  async #load(): Promise<void> {
    const { started } = await this.#loads.run(this.name, async () => {
      // Listen for signals before reading the configs, so that no reload is missed in between.
      await this.#membership.joined;
      if (this.isPurged) throw beingPurged();
      const { ownServers, shared, sharedStart, lastClose } = this.settings;
      // Read before the shared start has ended, so that a server which fails in it is not waited for twice.
      const { neverConnected } = shared;
      const [own] = await Promise.all([ownServers(), sharedStart, lastClose, this.#connectApp()]);
      return { started: this.#apply(own, neverConnected) };
    });
    await started;
  }

  /** It is listed before any other server is registered, so that none gets its name or its tools' names. */
  async #connectApp(): Promise<void> {
    const { app } = this.settings;
    if (app) await this.manager.registerOnly(app).getClient(app.name).connect();
  }

  /** A tenant's own server replaces a shared one of the same name. */
  #apply(own: ServerConfigs, failedShared: readonly ServerEntry[]): Promise<unknown> {
    const { shared, start } = this.settings;
    const { servers } = this;
    const isOwn = (name: string): boolean => Object.hasOwn(own, name);
    const displaced = servers.entries.filter(({ name, isShared }) => shared.has(name) && isShared === isOwn(name));
    const removal = servers.remove(displaced);
    const isWanted = (name: string): boolean => !isOwn(name) && !servers.find(name);
    const attempts = tryAgain(failedShared.filter(({ name }) => isWanted(name)));
    const retried = settledWithin(Promise.all(attempts), this.#retryWaitMs);
    shared.lendTo(this.startup, isWanted);
    return Promise.all([removal, retried, this.startup.apply(own, start, { skipsLogins: true })]);
  }

  #checkFence(): void {
    if (this.#isCheckingFence) return;
    this.#isCheckingFence = true;
    this.#fenceCheckedAt = performance.now();
    const check = this.#fence.check().finally(() => (this.#isCheckingFence = false));
    this.#holdUsesFor(check, STORE_WAIT_MS);
  }

  #retry(): void {
    const attempts = tryAgain([...this.#failed.values()]);
    if (this.#hasMissedReload) attempts.push(this.#reloadOrWarn());
    if (attempts.length === 0) return;
    this.#holdUsesFor(Promise.all(attempts), this.#retryWaitMs);
  }

  get #retryWaitMs(): number {
    return Math.min(this.settings.start.waitMs ?? Infinity, CATCH_UP_WAIT_MS);
  }

  #holdUsesFor(work: Promise<unknown>, maxMs: number): void {
    const wait = Promise.all([this.#catchingUp, settledWithin(work, maxMs)]).then(() => {
      if (this.#catchingUp === wait) this.#catchingUp = undefined;
    });
    this.#catchingUp = wait;
  }
}

/** An attempt to list each server that is not in a backoff. None rejects. */
function tryAgain(entries: readonly ServerEntry[]): Promise<void>[] {
  return entries
    .filter(({ connection }) => connection.lifecycle.pauseMs === 0)
    .map((entry) => entry.unlessWaitingForUser(entry.connection.ensureListed().catch(ignore)));
}
