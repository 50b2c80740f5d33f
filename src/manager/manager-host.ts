import type { Logger } from 'winston';
import type { ServerConfig } from '../contracts/config.js';
import type { MiddlewareHost } from '../contracts/context.js';
import { messageOf } from '../contracts/errors.js';
import type { ServerStatus } from '../contracts/events.js';
import type { Limits } from '../contracts/limits.js';
import type { StorePlugin } from '../contracts/store.js';
import { WorkInProgress } from '../support/async/work-in-progress.js';
import type { TenantBudget } from '../support/budget/budget.js';
import type { LocalSource } from '../support/lock-file/local-values.js';
import { SecretSet } from '../support/secrets/secrets.js';
import { FencedStore } from '../support/storage/fenced-store.js';
import type { ServerTable } from './server-table.js';

const CLOSE_WAIT_MS = 10_000;

/** The logger and the store are behind getters, so that a plugin can print or serialize a request that has a host. */
export class ManagerHost implements MiddlewareHost {
  readonly #logger: Logger;
  readonly #store: StorePlugin;
  readonly #servers: ServerTable;
  readonly #budget: TenantBudget | undefined;
  readonly #work = new WorkInProgress();

  constructor(
    readonly tenant: string | undefined,
    readonly limits: Limits,
    logger: Logger,
    store: StorePlugin,
    servers: ServerTable,
    budget: TenantBudget | undefined,
  ) {
    this.#logger = logger;
    this.#store = store;
    this.#servers = servers;
    this.#budget = budget;
  }

  get logger(): Logger {
    return this.#logger;
  }

  get store(): StorePlugin {
    return this.#store;
  }

  get budget(): TenantBudget | undefined {
    return this.#budget;
  }

  get closed(): AbortSignal {
    return this.#servers.closed;
  }

  ownServers(): ServerStatus[] {
    // Every manager of a Nest application has the same `app`, which runs nothing and cannot fail.
    return this.#servers.ownEntries.filter(({ isApp }) => !isApp).map(({ connection }) => connection.lifecycle.status);
  }

  /** Of every other server, running or not, in the order of their names, which is the same in every run. */
  localSourcesBesides(server: string): LocalSource[] {
    const ofConfig = (config: ServerConfig): LocalSource => ({
      config: { ...config },
      secrets: new SecretSet({ ...config }),
    });
    const sources = new Map([...this.#servers.disabled].map(([name, config]) => [name, ofConfig(config)]));
    for (const { name, origin, connection } of this.#servers.entries) {
      sources.set(
        name,
        'config' in origin && origin.isInvalid ? ofConfig(origin.config) : connection.server.localSource,
      );
    }
    sources.delete(server);
    return [...sources.keys()].sort().map((name) => ({ ...sources.get(name)!, prefix: `${name} ` }));
  }

  waitUntil(work: Promise<unknown>): void {
    this.#work.track(Promise.resolve(work)).catch((error: unknown) => {
      this.#logger.warn(`A plugin's background work failed: ${messageOf(error)}`);
    });
  }

  async isPurged(): Promise<boolean> {
    return this.#store instanceof FencedStore && this.#store.fence.peek();
  }

  async finish(): Promise<void> {
    if (!this.#work.isEmpty) await this.#work.wait(CLOSE_WAIT_MS);
  }
}
