import { type Composed, compose } from '../container/create.js';
import { invalidOption, storeFor } from '../container/options.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ClientManagerOptions, TenantOptions } from '../contracts/options.js';
import type { ClientManager } from '../manager/client-manager.js';
import { Member } from '../manager/member.js';
import { createDefaultLogger } from '../support/logger.js';
import { ignore } from '../support/waiting.js';

const DEFAULT_MAX_TENANTS = 500;
const DEFAULT_IDLE_TIMEOUT_MS = 10 * 60_000;
const LONGEST_SWEEP_PERIOD_MS = 1000;

interface Tenant extends Composed {
  readonly ready: Promise<void>;
  /** How many callers are opening it or working with it. */
  holders: number;
  usedAt: number;
}

/** One manager for each user of a backend, opened on demand and closed when idle. */
export class TenantPool implements AsyncDisposable {
  readonly #options: Pick<TenantOptions, 'servers' | 'sharedServers' | 'start'>;
  readonly #common: ClientManagerOptions;
  readonly #maxTenants: number;
  readonly #idleTimeout: number;
  readonly #tenants = new Map<string, Tenant>();
  /** The managers that are still closing, by tenant. */
  readonly #leaving = new Map<string, Promise<void>>();
  readonly #sweeper: NodeJS.Timeout;
  #shared: (Composed & { readonly ready: Promise<void> }) | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: TenantOptions = {}) {
    const { servers, sharedServers, start, ...rest } = options;
    const { maxTenants = DEFAULT_MAX_TENANTS, idleTimeout = DEFAULT_IDLE_TIMEOUT_MS, ...common } = rest;
    if (!(maxTenants >= 1 && idleTimeout > 0))
      throw invalidOption('"maxTenants" and "idleTimeout" must be positive numbers.');
    this.#options = { servers, sharedServers, start };
    this.#maxTenants = maxTenants;
    this.#idleTimeout = idleTimeout;
    // One store for all, so that a tenant's tokens and approvals outlast its manager.
    this.#common = {
      ...common,
      stateDir: undefined,
      store: storeFor(options),
      logger: options.logger ?? createDefaultLogger(),
    };
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(idleTimeout, LONGEST_SWEEP_PERIOD_MS)).unref();
  }

  /** How many tenants are open. It exceeds `maxTenants` only while that many are busy. */
  get size(): number {
    return this.#tenants.size;
  }

  /** The tenant's manager, for a call that starts at once. Do not keep it: it is closed when idle. */
  async get(tenant: string): Promise<ClientManager> {
    const entry = await this.#hold(tenant);
    setImmediate(() => this.#release(entry));
    return entry.manager;
  }

  /** The tenant's manager stays open until `work` has settled. */
  async use<T>(tenant: string, work: (manager: ClientManager) => T | Promise<T>): Promise<T> {
    const entry = await this.#hold(tenant);
    try {
      return await work(entry.manager);
    } finally {
      this.#release(entry);
    }
  }

  /** Closes a tenant's manager now, busy or not, as after a change to its account. What it stored stays. */
  async evict(tenant: string): Promise<void> {
    const entry = this.#tenants.get(tenant);
    if (entry) {
      this.#tenants.delete(tenant);
      const gone: Promise<void> = Promise.all([this.#leaving.get(tenant), entry.manager.close()]).then(() => {
        if (this.#leaving.get(tenant) === gone) this.#leaving.delete(tenant);
      });
      this.#leaving.set(tenant, gone);
    }
    await this.#leaving.get(tenant);
  }

  /** Closes every tenant, and then the shared servers. */
  close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#closing ??= Promise.all(
      [...this.#tenants.keys(), ...this.#leaving.keys()].map((tenant) => this.evict(tenant)),
    ).then(() => this.#shared?.manager.close());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #hold(tenant: string): Promise<Tenant> {
    if (this.#closing) throw new PatchbayError('CLOSED', 'The tenant pool is closed.');
    // A missing user id must not become a tenant that all such requests share.
    if (typeof tenant !== 'string' || tenant === '')
      throw invalidOption('A tenant is named by a string that is not empty.');
    const known = this.#tenants.get(tenant);
    const entry = known && !known.services.roster.isClosed ? known : this.#open(tenant);
    entry.holders++;
    this.#trim();
    try {
      await entry.ready;
      return entry;
    } catch (error) {
      if (this.#tenants.get(tenant) === entry) await this.evict(tenant);
      throw error;
    }
  }

  #release(entry: Tenant): void {
    entry.holders--;
    entry.usedAt = performance.now();
    this.#trim();
  }

  #open(tenant: string): Tenant {
    const composed = compose({ ...this.#common, tenant });
    const entry = { ...composed, ready: this.#start(tenant, composed), holders: 0, usedAt: performance.now() };
    this.#tenants.set(tenant, entry);
    return entry;
  }

  async #start(tenant: string, { manager, services: { roster } }: Composed): Promise<void> {
    const shared = this.#sharedManager();
    const [own = {}] = await Promise.all([this.#options.servers?.(tenant), shared.ready, this.#leaving.get(tenant)]);
    for (const { name, connection, startOptions, isLate } of shared.services.roster.members) {
      // A tenant's own server takes the place of a shared one of the same name.
      if (Object.hasOwn(own, name)) continue;
      roster.put(Object.assign(new Member(connection, { kind: 'shared' }, startOptions), { isLate }));
      if (!connection.isListed && connection.lifecycle.state === 'failed') connection.ensureListed().catch(ignore);
    }
    await manager.applyConfig(own, this.#options.start);
  }

  #sharedManager(): Composed & { readonly ready: Promise<void> } {
    if (this.#shared) return this.#shared;
    const composed = compose(this.#common);
    this.#shared = {
      ...composed,
      ready: composed.manager.applyConfig(this.#options.sharedServers ?? {}, this.#options.start),
    };
    return this.#shared;
  }

  #sweep(): void {
    const now = performance.now();
    for (const [tenant, since] of this.#idleTenants()) if (now - since >= this.#idleTimeout) void this.evict(tenant);
    this.#trim();
  }

  #trim(): void {
    const excess = this.#tenants.size - this.#maxTenants;
    if (excess <= 0) return;
    const idlest = this.#idleTenants().sort(([, a], [, b]) => a - b);
    for (const [tenant] of idlest.slice(0, excess)) void this.evict(tenant);
  }

  /** Those with no holder, call, read or watched resource, each with the time of its last use. */
  #idleTenants(): [tenant: string, since: number][] {
    return [...this.#tenants].flatMap(([tenant, entry]): [string, number][] => {
      const { pipeline, roster } = entry.services;
      const lastCallAt = pipeline.idleSince;
      const isInUse = roster.members.some((member) => !member.isShared && member.connection.isInUse);
      if (entry.holders === 0 && lastCallAt !== undefined && !isInUse)
        return [[tenant, Math.max(entry.usedAt, lastCallAt)]];
      entry.usedAt = performance.now();
      return [];
    });
  }
}
