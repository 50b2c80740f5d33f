import { inject, injectable } from 'inversify';
import type { Observable } from 'rxjs';
import type { Logger } from 'winston';
import { compose } from '../container/create.js';
import type { ServerConfig, ServerConfigs } from '../contracts/config.js';
import type { ServerStatus } from '../contracts/events.js';
import type { ClientManagerOptions, StartOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { ClientManager } from '../manager/client-manager.js';
import { Logins } from '../manager/logins.js';
import { ServerTable } from '../manager/server-table.js';
import { Startup } from '../manager/startup.js';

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

  has(name: string): boolean {
    return this.servers.find(name) !== undefined;
  }

  isListed(name: string): boolean {
    return this.servers.find(name)?.isListed ?? false;
  }

  /** Makes the servers equal to `configs`, and starts them. It does not wait for one that needs a login. */
  apply(configs: ServerConfigs, options: StartOptions): Promise<void> {
    return this.startup.apply(configs, options, { skipsLogins: true });
  }

  /** Registers a server without starting it, so that borrowers' listings still wait for it. */
  register(name: string, config: ServerConfig, options: StartOptions): void {
    this.servers.put(this.startup.entryFor(name, 'config', config, options));
  }

  /** Makes a registered server's lists known: from the cache, by connecting, or by listing again if it is running. */
  load(name: string, source: 'cache' | 'connection' | 'new-listing'): Promise<void> {
    const { connection } = this.servers.get(name);
    // A server with an invalid config is never lazy. Connecting reports its error.
    if (source === 'cache' && connection.isLazy) return connection.readCache();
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
}
