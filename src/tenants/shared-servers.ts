import { inject, injectable } from 'inversify';
import { filter, firstValueFrom, merge, NEVER, type Observable } from 'rxjs';
import type { Logger } from 'winston';
import { compose } from '../container/create.js';
import type { ServerConfig, ServerConfigs } from '../contracts/config.js';
import type { ServerStatus } from '../contracts/events.js';
import type { ClientManagerOptions, StartOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { ClientManager } from '../manager/client-manager.js';
import { Logins } from '../manager/logins.js';
import type { ServerEntry } from '../manager/server-entry.js';
import { ServerTable } from '../manager/server-table.js';
import { Startup, throwIfAllFailed } from '../manager/startup.js';
import { ignore, settledWithin } from '../support/async/waiting.js';

/** A manager that can use shared servers beside its own. Closing it leaves the shared ones running. */
@injectable()
export class BorrowingManager {
  constructor(
    @inject(ClientManager) readonly manager: ClientManager,
    @inject(ServerTable) readonly servers: ServerTable,
    @inject(Startup) readonly startup: Startup,
    @inject(Logins) readonly logins: Logins,
  ) {}

  borrow(shared: SharedServers): void {
    shared.lendTo(this.startup, () => true);
  }
}

/**
 * Owns the connections that several managers use: those of a pool's tenants, or of the commands under `patchbay up`.
 * Each borrowing manager has its own tool names, confirmation and events.
 */
@injectable()
export class SharedServers {
  /** Replays the state of each server, and emits all of them after each change. It completes on `close()`. */
  readonly servers$: Observable<readonly ServerStatus[]>;
  #applied: Promise<void> | undefined;
  /** Whether a tenant or an earlier start relies on the servers, so that a strict start must not stop them. */
  #isNeeded = false;

  /** With `acrossTenants`, a server's message that names no request is never attributed to a caller. */
  static create(options: ClientManagerOptions, { acrossTenants }: { acrossTenants: boolean }): SharedServers {
    return compose(SharedServers, options, { isShared: acrossTenants });
  }

  static createManager(options: ClientManagerOptions): BorrowingManager {
    return compose(BorrowingManager, options);
  }

  constructor(
    @inject(ClientManager) private readonly manager: ClientManager,
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Startup) private readonly startup: Startup,
    @inject(INTERNAL_TOKENS.Store) readonly store: StorePlugin,
    @inject(INTERNAL_TOKENS.Logger) readonly logger: Logger,
  ) {
    this.servers$ = manager.servers$;
  }

  /** The servers that failed before they listed anything. */
  get neverConnected(): ServerEntry[] {
    return this.servers.entries.filter(({ neverConnected }) => neverConnected);
  }

  has(name: string): boolean {
    return this.servers.find(name) !== undefined;
  }

  isListed(name: string): boolean {
    return this.servers.find(name)?.isListed ?? false;
  }

  /** Registers and starts the servers, unless that has been done. It does not wait for one that needs a login. */
  startOnce(configs: ServerConfigs, options: StartOptions): Promise<void> {
    this.#isNeeded = true;
    return this.#apply(configs, options);
  }

  /** Like `startOnce`, but it also tries the failed servers again, and rejects as `initializeFromConfig` does. */
  async start(configs: ServerConfigs, mode: 'strict' | 'lenient', options: StartOptions): Promise<void> {
    const isStrict = mode === 'strict';
    this.#isNeeded ||= !isStrict;
    const attempts = this.servers.entries
      .filter(({ connection }) => ['failed', 'connecting'].includes(connection.lifecycle.state))
      .map((entry) => entry.unlessWaitingForUser(reconnect(entry).catch(ignore)));
    const retried = settledWithin(Promise.all(attempts), options.waitMs ?? Infinity);
    const started = Promise.all([retried, this.#apply(configs, options)]);
    // A lazy server still shows its last failure while its headers are being asked for.
    const earlier = this.servers.entries.map(({ isLazy, connection }) => isLazy && connection.lifecycle.status.error);
    const isNewFailure = ({ error }: ServerStatus): boolean => error !== undefined && !earlier.includes(error);
    const failure$ = this.servers$.pipe(filter((statuses) => statuses.some(isNewFailure)));
    await firstValueFrom(merge(started, isStrict ? failure$ : NEVER));

    const { entries } = this.servers;
    const failures = entries.flatMap(({ connection }) => connection.lifecycle.status.error ?? []);
    if (!isStrict || failures.length === 0) {
      this.#isNeeded = true;
      return throwIfAllFailed(failures, entries.length);
    }
    if (!this.#isNeeded) {
      this.#applied = undefined;
      await this.servers.remove(entries.filter(({ connection }) => connection.lifecycle.state !== 'failed'));
    }
    throw failures[0];
  }

  /** Registers a server without starting it, so that borrowers' listings still wait for it. */
  register(name: string, config: ServerConfig, options: StartOptions): void {
    this.servers.put(this.startup.entryFor(name, 'config', config, options));
  }

  /** Makes a registered server's lists known: from the cache, by connecting, or by listing again if it is running. */
  load(name: string, source: 'cache' | 'connection' | 'new-listing'): Promise<void> {
    const { connection } = this.servers.get(name);
    // A server with an invalid config is never lazy. Connecting reports its error.
    if (source === 'cache' && connection.isLazy) return connection.cachedLists.read();
    const isRunning = connection.lifecycle.state === 'ready';
    return source === 'new-listing' && isRunning ? connection.relist() : connection.connect();
  }

  /** Registers the wanted servers in another manager, given by its `Startup`. */
  lendTo(borrower: Startup, isWanted: (name: string) => boolean): void {
    borrower.share(this.startup, isWanted);
  }

  close(): Promise<void> {
    return this.manager.close();
  }

  #apply(configs: ServerConfigs, options: StartOptions): Promise<void> {
    return (this.#applied ??= this.startup.apply(configs, options, { skipsLogins: true }));
  }
}

/**
 * A start has no user, so a lazy server whose headers need one is left for its next user to connect. An attempt would
 * fail every time, and its backoff would keep the users out too.
 */
async function reconnect({ connection }: ServerEntry): Promise<void> {
  const { isLazy, catalogue, lifecycle, server } = connection;
  let needsUser = false;
  if (isLazy && catalogue.credentials) {
    const asking = catalogue.credentials.isPerCaller().catch(() => true);
    const answered = asking.then((answer) => (needsUser = answer));
    await settledWithin(answered, server.settings.connectTimeout);
  }
  if (!needsUser) return connection.connect();
  const { error } = lifecycle.status;
  if (error) await lifecycle.stop(error);
}
