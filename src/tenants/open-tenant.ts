import type { Composed } from '../container/create.js';
import type { ServerConfigs } from '../contracts/config.js';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { StartOptions } from '../contracts/options.js';
import type { ClientManager } from '../manager/client-manager.js';
import type { ServerEntry } from '../manager/server-entry.js';
import { KeyedQueue } from '../support/keyed.js';
import { flushWriters } from '../support/tenant-store.js';
import { ignore, settledWithin } from '../support/waiting.js';
import type { Membership, TenantSignals } from './signals.js';

/** How long a use waits for a failed server that it tries again. A slower one joins later. */
const RETRY_WAIT_MS = 2000;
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
  readonly #membership: Membership;
  readonly #opened: Promise<void>;
  readonly #loads = new KeyedQueue();
  /** The servers that failed before they offered anything. No call can reach them, so none would try them again. */
  readonly #failed = new Map<string, ServerEntry>();
  #retrying: Promise<void> | undefined;
  #ownReloadId: string | undefined;
  #isOpen = false;
  #isPurged = false;
  #hasMissedReload = false;

  constructor(
    readonly name: string,
    settings: TenantSettings,
  ) {
    const { manager, servers } = settings.composed;
    this.manager = manager;
    this.#settings = settings;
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
    const onReload = (): void => void this.#reloadOrWarn();
    this.#membership = settings.signals.join({ onReload, onPurge }, (id) => id === this.#ownReloadId);
    this.#opened = this.#load().then(() => void (this.#isOpen = true));
  }

  get isClosed(): boolean {
    return this.#settings.composed.servers.isClosed;
  }

  /** `undefined` while it has a call, a read or a watched resource. */
  get idleSince(): number | undefined {
    const { pipeline, servers } = this.#settings.composed;
    return servers.entries.some(({ isShared, connection }) => !isShared && connection.isInUse)
      ? undefined
      : pipeline.idleSince;
  }

  /** What a use waits for: the opening, or else another try at what has failed since. */
  ready(): Promise<void> | undefined {
    if (!this.#isOpen) return this.#opened;
    if (this.#failed.size > 0 || this.#hasMissedReload) this.#retry();
    return this.#retrying;
  }

  /** `id` is that of the signal which tells the other replicas. */
  reload(id: string): Promise<void> {
    this.#ownReloadId = id;
    return this.#reload();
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
      const { logger } = this.#settings.composed.environment;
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

  #retry(): void {
    const attempts = [...this.#failed.values()]
      .filter(({ connection }) => connection.lifecycle.pauseMs === 0)
      .map((entry) => entry.unlessPersonIsAwaited(entry.connection.ensureListed().catch(ignore)));
    if (this.#hasMissedReload) attempts.push(this.#reloadOrWarn());
    if (attempts.length === 0) return;
    const waitMs = Math.min(this.#settings.start.waitMs ?? Infinity, RETRY_WAIT_MS);
    this.#retrying = settledWithin(Promise.all(attempts), waitMs);
  }
}
