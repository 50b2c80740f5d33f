import type { Composed } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { StartOptions } from '../contracts/options.js';
import type { ClientManager } from '../manager/client-manager.js';
import type { ServerEntry } from '../manager/server-entry.js';
import type { FencedStore } from '../support/storage/fenced-store.js';
import { fenceTexts } from '../support/storage/kept-texts.js';
import { KeyedQueue } from '../support/async/keyed-queue.js';
import { STORE_WAIT_MS } from '../support/storage/purge-fence.js';
import { flushWriters } from '../support/storage/tenant-store.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import { CLOSE_WAIT_MS, type Membership, type TenantSignals } from './signals.js';

/** How long a use waits for a reload, or for a failed server that it tries again. A slower server joins later. */
const CATCH_UP_WAIT_MS = 2000;
/** A purge waits longer than this for a manager that has not heard of it, so no use after the purge is served. */
const MAX_FENCE_AGE_MS = CLOSE_WAIT_MS / 2;
/** Failures that only a login or another config can mend. */
const LASTING_FAILURES: readonly (ErrorCode | undefined)[] = ['AUTH_REQUIRED', 'INVALID_CONFIG', 'DENIED'];

export interface TenantSettings {
  readonly composed: Composed;
  readonly signals: TenantSignals;
  readonly start: StartOptions;
  /** The manager of the shared servers. */
  readonly shared: Composed;
  readonly sharedStart: Promise<void>;
  /** The close of the tenant's last manager. */
  readonly lastClose: Promise<void> | undefined;
  readonly ownServers: () => Promise<ServerConfigs>;
  readonly onPurge: () => void;
}

export function beingPurged(): PatchbayError {
  return new PatchbayError('CLOSED', 'The tenant is being purged.');
}

/** One tenant's manager, for as long as a pool keeps it open. */
export class OpenTenant {
  readonly manager: ClientManager;
  /** How many callers are opening it or working with it. */
  holders = 0;
  readonly #settings: TenantSettings;
  readonly #store: FencedStore;
  readonly #membership: Membership;
  readonly #opened: Promise<void>;
  readonly #loads = new KeyedQueue();
  /** The servers that failed before they offered anything. No call can reach them, so none would try them again. */
  readonly #failed = new Map<string, ServerEntry>();
  #catchingUp: Promise<void> | undefined;
  #fenceCheckedAt = performance.now();
  #isCheckingFence = false;
  #isOpen = false;
  #isPurged = false;
  #hasMissedReload = false;

  constructor(
    readonly name: string,
    settings: TenantSettings,
  ) {
    const { manager, servers, store } = settings.composed;
    this.manager = manager;
    this.#settings = settings;
    this.#store = store as FencedStore;
    fenceTexts(manager, this.#store.fence);
    servers.changed$.subscribe((server) => {
      const entry = servers.find(server);
      const mayRecover =
        entry?.neverConnected && !LASTING_FAILURES.includes(entry.connection.lifecycle.status.error?.code);
      if (mayRecover) this.#failed.set(server, entry);
      else this.#failed.delete(server);
    });
    const onPurge = (): void => {
      this.#isPurged = true;
      settings.onPurge();
    };
    const onSignal = (isNew: Promise<boolean>): void =>
      this.#holdUsesFor(
        isNew.then((isReload) => (isReload ? this.#reloadOrWarn() : undefined)),
        CATCH_UP_WAIT_MS,
      );
    this.#membership = settings.signals.join({ onSignal, onPurge }, this.#store.fence);
    this.#opened = this.#load().then(() => void (this.#isOpen = true));
  }

  get isClosed(): boolean {
    return this.#settings.composed.servers.isClosed;
  }

  get isPurged(): boolean {
    return this.#isPurged;
  }

  /** `undefined` while it has a call, a read or a watched resource. */
  get idleSince(): number | undefined {
    const { pipeline, servers } = this.#settings.composed;
    return servers.entries.some(({ isShared, connection }) => !isShared && connection.isInUse)
      ? undefined
      : pipeline.idleSince;
  }

  /** What a use waits for: the opening, or else the other replicas' news and another try at what has failed since. */
  ready(): Promise<void> | undefined {
    if (!this.#isOpen) return this.#opened;
    if (this.#store.fence.isInDoubt || performance.now() - this.#fenceCheckedAt > MAX_FENCE_AGE_MS) this.#checkFence();
    if (this.#failed.size > 0 || this.#hasMissedReload) this.#retry();
    return this.#catchingUp;
  }

  /** The servers are asked for after the signal is stored, since that may have overwritten another replica's. */
  async reload(): Promise<void> {
    let isAnswered = false;
    const sending = this.#membership.sendReload().finally(() => (isAnswered = true));
    await settledWithin(sending, STORE_WAIT_MS);
    // A store that hangs must not keep the change from this replica.
    if (!isAnswered) await this.#reload().catch(ignore);
    await sending.finally(() => this.#reload());
  }

  async close(): Promise<void> {
    await this.manager.close();
    await flushWriters(this.name);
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
      const { logger } = this.#settings.composed;
      logger.warn(`A tenant's servers could not be reloaded, and its next use will try again: ${messageOf(error)}`);
    });
  }

  /** Loads take turns, so that an older answer never replaces a newer one. The wait for servers is outside the turn. */
  async #load(): Promise<void> {
    const { started } = await this.#loads.run(this.name, async () => {
      // A reload that is sent from here on is heard, so none falls between the question and the listening.
      await this.#membership.joined;
      if (this.#isPurged) throw beingPurged();
      const { ownServers, sharedStart, lastClose } = this.#settings;
      const [own] = await Promise.all([ownServers(), sharedStart, lastClose]);
      return { started: this.#apply(own) };
    });
    await started;
  }

  /** A tenant's own server takes the place of a shared one of the same name. */
  #apply(own: ServerConfigs): Promise<unknown> {
    const { composed, shared, start } = this.#settings;
    const { servers, startup } = composed;
    const isOwn = (name: string): boolean => Object.hasOwn(own, name);
    const removal = servers.remove(
      servers.entries.filter(({ name, isShared }) => shared.servers.find(name) && isShared === isOwn(name)),
    );
    startup.share(shared.startup, (name) => !isOwn(name) && !servers.find(name));
    return Promise.all([removal, startup.apply(own, start, { skipsLogins: true })]);
  }

  #checkFence(): void {
    if (this.#isCheckingFence) return;
    this.#isCheckingFence = true;
    this.#fenceCheckedAt = performance.now();
    this.#holdUsesFor(
      this.#store.fence.check().finally(() => (this.#isCheckingFence = false)),
      STORE_WAIT_MS,
    );
  }

  #retry(): void {
    const attempts = [...this.#failed.values()]
      .filter(({ connection }) => connection.lifecycle.pauseMs === 0)
      .map((entry) => entry.unlessPersonIsAwaited(entry.connection.ensureListed().catch(ignore)));
    if (this.#hasMissedReload) attempts.push(this.#reloadOrWarn());
    if (attempts.length === 0) return;
    this.#holdUsesFor(Promise.all(attempts), Math.min(this.#settings.start.waitMs ?? Infinity, CATCH_UP_WAIT_MS));
  }

  #holdUsesFor(work: Promise<unknown>, maxMs: number): void {
    const wait = Promise.all([this.#catchingUp, settledWithin(work, maxMs)]).then(() => {
      if (this.#catchingUp === wait) this.#catchingUp = undefined;
    });
    this.#catchingUp = wait;
  }
}
