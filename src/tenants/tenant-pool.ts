import { type Observable, ReplaySubject, Subject, skip } from 'rxjs';
import { compose } from '../container/create.js';
import { invalidOption, lockFor, storeFor } from '../container/options.js';
import type { ExactConfigs, ServerConfigs } from '../contracts/config.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { CallEvent, ServerStatus, TenantEvent } from '../contracts/events.js';
import { DEFAULT_LIMITS, type Limits } from '../contracts/limits.js';
import type { ClientManagerOptions, GuardOptions, TenantOptions } from '../contracts/options.js';
import type { ClientManager } from '../manager/client-manager.js';
import { Budgets } from '../support/budget/budget.js';
import { BUDGET_RULE } from '../support/budget/limits.js';
import { isRecord } from '../support/json/json.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { APP_CLIENT, type AppClient } from '../support/mcp/app-client.js';
import { poolBudgets } from '../support/mcp/internals.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { MANAGER_RULES, START_RULES } from '../support/options/tables.js';
import { forgetTexts } from '../support/storage/kept-texts.js';
import { assertAtomic } from '../support/storage/records.js';
import { assertErasable } from '../support/storage/tenant-store.js';
import { TenantGuard } from './guard.js';
import { IdleQueue } from './idle-queue.js';
import { beingPurged, OpenTenant } from './open-tenant.js';
import { purgeRecords } from './purge.js';
import { SharedServers } from './shared-servers.js';
import { TenantSignals } from './signals.js';
import { TenantWatchers } from './tenant-watch.js';

const DEFAULT_MAX_TENANTS = 500;
const DEFAULT_IDLE_TIMEOUT_MS = 10 * 60_000;
const DEFAULT_MAX_MESSAGE_VALUES = 500_000;
const MAX_SWEEP_PERIOD_MS = 1000;

const GUARD_RULES: Rules<GuardOptions> = { types: rules.textList, exempt: rules.object, allowRequest: rules.function };
const { tenant: _tenant, ...COMMON_RULES } = MANAGER_RULES;
const TENANT_RULES: Rules<TenantOptions> = {
  ...COMMON_RULES,
  servers: rules.function,
  sharedServers: rules.object,
  guard: rules.nested(GUARD_RULES),
  budget: BUDGET_RULE,
  start: rules.nested(START_RULES),
  maxTenants: rules.count,
  idleTimeout: rules.duration,
};

/** One manager for each user of a backend, opened on demand and closed when idle. */
export class TenantPool<
  const Own extends ExactConfigs<Own> = ServerConfigs,
  const Shared extends ExactConfigs<Shared> = ServerConfigs,
  const Exempt extends ExactConfigs<Exempt> = ServerConfigs,
> implements AsyncDisposable
{
  /** One event as each routed call of any tenant ends on this replica. It completes on `close()`. */
  readonly calls$: Observable<CallEvent>;
  /** The shared servers' `servers$`. It is empty until they are started, starts nothing, and completes on `close()`. */
  readonly sharedServers$: Observable<readonly ServerStatus[]>;
  readonly #calls = new Subject<CallEvent>();
  readonly #sharedStatuses = new ReplaySubject<readonly ServerStatus[]>(1);
  readonly #options: Pick<TenantOptions, 'servers'> & Required<Pick<TenantOptions, 'sharedServers' | 'start'>>;
  readonly #common: ClientManagerOptions & { readonly [APP_CLIENT]?: AppClient };
  readonly #guard: TenantGuard | undefined;
  readonly #budgets: Budgets;
  readonly #maxTenants: number;
  readonly #idleTimeout: number;
  readonly #tenants = new Map<string, OpenTenant>();
  readonly #watchers = new TenantWatchers(this.#tenants);
  readonly #idle = new IdleQueue<OpenTenant>();
  /** The managers that are still closing, by tenant. */
  readonly #leaving = new Map<string, Promise<void>>();
  readonly #purges = new Map<string, Promise<void>>();
  readonly #sweeper: NodeJS.Timeout;
  #sharedServers: SharedServers | undefined;
  #closing: Promise<void> | undefined;

  constructor(options: TenantOptions<Own, Shared, Exempt> = {}) {
    checkOptions('TenantPool', options, TENANT_RULES);
    const { servers, sharedServers, start, guard, budget, ...rest } = options;
    const { maxTenants = DEFAULT_MAX_TENANTS, idleTimeout = DEFAULT_IDLE_TIMEOUT_MS, ...common } = rest;
    this.calls$ = this.#calls.asObservable();
    this.sharedServers$ = this.#sharedStatuses.asObservable();
    this.#sharedStatuses.next([]);
    this.#options = { servers, sharedServers: sharedServers ?? {}, start: start ?? {} };
    this.#guard = guard === undefined ? undefined : new TenantGuard(guard, this.#options.sharedServers);
    this.#maxTenants = maxTenants;
    this.#idleTimeout = idleTimeout;
    // One store for all, so that a tenant's tokens and approvals outlast its manager.
    const store = storeFor(options);
    if ([options.confirmation].flat().includes('defer')) assertAtomic(store);
    this.#budgets = new Budgets(budget);
    poolBudgets.set(this, this.#budgets);
    const limits = limitsOfTenants(common.limits, this.#budgets);
    // Read once, so that a damaged file is refused now and every tenant has the same one.
    const lock = lockFor(options) as ClientManagerOptions['lock'];
    this.#common = {
      ...common,
      limits,
      lock,
      stateDir: undefined,
      store,
      logger: options.logger ?? createDefaultLogger(),
    };
    this.#sweeper = setInterval(() => this.#sweep(), Math.min(idleTimeout, MAX_SWEEP_PERIOD_MS)).unref();
  }

  /** How many tenants are open. It exceeds `maxTenants` only while that many are busy. */
  get size(): number {
    return this.#tenants.size;
  }

  /**
   * Connects the shared servers, which otherwise start with the first tenant. A later call tries the failed ones again.
   * `'strict'` rejects unless all connect. `'lenient'` rejects only if all fail.
   */
  async start(mode: 'strict' | 'lenient' = 'lenient'): Promise<void> {
    checkOptions('start', { mode }, { mode: rules.oneOf(['strict', 'lenient']) });
    this.#assertOpen();
    const { sharedServers, start } = this.#options;
    if (Object.keys(sharedServers).length === 0) return;
    await this.#shared.start(sharedServers, mode, start).finally(() => this.#assertOpen());
  }

  /**
   * A tenant's tool changes and server states on this replica, across all its managers. It opens none and keeps none
   * open. If one is open, a subscriber first gets its tools and servers. It never errors, and completes on `close()`.
   */
  watch(tenant: string): Observable<TenantEvent> {
    checkTenant(tenant);
    return this.#watchers.watch(tenant);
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

  /**
   * Calls `servers(tenant)` again on every replica that has the tenant open. Unchanged servers stay connected.
   * It resolves when this replica has applied the result and has signalled the others.
   */
  async reload(tenant: string): Promise<void> {
    this.#assertUsable(tenant);
    await (this.#tenants.get(tenant)?.reload() ?? this.#signalsOf(tenant).sendReload());
  }

  /** Closes a tenant's manager on this replica now, busy or not. What it stored stays. */
  async evict(tenant: string): Promise<void> {
    const entry = this.#tenants.get(tenant);
    if (entry) this.#close(entry);
    await this.#leaving.get(tenant);
  }

  /** Closes a tenant on every replica, revokes its tokens where that is offered, and deletes all its records. */
  async purge(tenant: string): Promise<void> {
    const purge = this.#purges.get(tenant) ?? this.#purge(tenant).finally(() => this.#purges.delete(tenant));
    this.#purges.set(tenant, purge);
    await purge;
  }

  /** Closes every tenant, and then the shared servers. It waits for a purge that is under way. */
  close(): Promise<void> {
    clearInterval(this.#sweeper);
    for (const entry of this.#tenants.values()) this.#close(entry);
    this.#closing ??= Promise.allSettled([...this.#leaving.values(), ...this.#purges.values()])
      .then(() => this.#sharedServers?.close())
      .finally(() => [this.#calls, this.#sharedStatuses, this.#watchers].forEach((stream) => stream.complete()));
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Made on first use. */
  get #shared(): SharedServers {
    if (!this.#sharedServers) {
      this.#sharedServers = SharedServers.create(this.#common, { acrossTenants: true });
      this.#sharedServers.servers$.pipe(skip(1)).subscribe(this.#sharedStatuses);
    }
    return this.#sharedServers;
  }

  #assertOpen(): void {
    if (this.#closing) throw new PatchbayError('CLOSED', 'The tenant pool is closed.');
  }

  #assertUsable(tenant: string): void {
    this.#assertOpen();
    checkTenant(tenant);
    if (this.#purges.has(tenant)) throw beingPurged();
  }

  async #hold(tenant: string): Promise<OpenTenant> {
    this.#assertUsable(tenant);
    const known = this.#tenants.get(tenant);
    if (known?.isClosed) this.#close(known);
    const entry = this.#tenants.get(tenant) ?? this.#open(tenant);
    entry.holders++;
    this.#idle.delete(entry);
    this.#trim();
    try {
      await entry.ready();
    } catch (error) {
      if (this.#tenants.get(tenant) === entry) await this.evict(tenant);
      throw error;
    }
    // If this replica has only just noticed a purge, the tenant is opened afresh.
    return entry.isPurged ? this.#hold(tenant) : entry;
  }

  #release(entry: OpenTenant): void {
    if (--entry.holders === 0 && this.#tenants.get(entry.name) === entry) this.#idle.add(entry);
    this.#trim();
  }

  #open(tenant: string): OpenTenant {
    const { sharedServers, start } = this.#options;
    // Each open manager keeps its servers' lists.
    const idlest = this.#budgets.isMemoryShort && this.#idle.shift();
    if (idlest) this.#close(idlest);
    const role = { ...this.#guard?.roleFor(tenant), isTenant: true, budget: this.#budgets.of(tenant) };
    const entry: OpenTenant = compose(OpenTenant, { ...this.#common, tenant }, role, {
      name: tenant,
      start,
      app: this.#common[APP_CLIENT],
      shared: this.#shared,
      signals: this.#signalsOf(tenant),
      sharedStart: this.#shared.startOnce(sharedServers, start),
      lastClose: this.#leaving.get(tenant),
      ownServers: () => this.#serversOf(tenant),
      onPurge: () => this.#close(entry),
    });
    entry.manager.calls$.subscribe((event) => {
      this.#idle.touch(entry);
      this.#calls.next(event);
    });
    this.#tenants.set(tenant, entry);
    this.#watchers.notify(tenant, entry);
    return entry;
  }

  #close(entry: OpenTenant): void {
    const { name } = entry;
    if (this.#tenants.get(name) !== entry) return;
    this.#tenants.delete(name);
    this.#idle.delete(entry);
    const gone: Promise<void> = Promise.all([this.#leaving.get(name), entry.close()]).then(() => {
      if (this.#leaving.get(name) === gone) this.#leaving.delete(name);
    });
    this.#leaving.set(name, gone);
  }

  async #purge(tenant: string): Promise<void> {
    this.#assertUsable(tenant);
    const shared = this.#shared;
    assertErasable(shared.store);
    await this.evict(tenant);
    this.#watchers.notify(tenant, 'purged');
    forgetTexts(tenant);
    await this.#signalsOf(tenant).whileClosed(async () => {
      // The application may have deleted the user already. Then only pre-registered clients' secrets are unavailable.
      const own = await this.#serversOf(tenant).catch((error: unknown) => {
        shared.logger.debug(`A purge goes on without the tenant's configs: ${messageOf(error)}`);
        return {};
      });
      await purgeRecords(tenant, {
        // Its managers make no calls, and middleware must not take them for an open tenant.
        options: { ...this.#common, tenant, middleware: undefined, lock: undefined },
        role: this.#guard?.roleFor(tenant),
        shared,
        sharedConfigs: this.#options.sharedServers,
        ownConfigs: own,
      });
    });
  }

  #signalsOf(tenant: string): TenantSignals {
    return new TenantSignals(this.#shared, tenant);
  }

  async #serversOf(tenant: string): Promise<ServerConfigs> {
    const own = (await this.#options.servers?.(tenant)) ?? {};
    if (!isRecord(own)) throw invalidOption('"servers" must give an object of names and configs.');
    return this.#guard?.renameConflicts(own) ?? own;
  }

  #sweep(): void {
    for (const entry of this.#idle.takeUnusedSince(performance.now() - this.#idleTimeout)) this.#close(entry);
    this.#trim();
  }

  #trim(): void {
    while (this.#tenants.size > this.#maxTenants) {
      const idlest = this.#idle.shift();
      if (!idlest) return;
      this.#close(idlest);
    }
  }
}

/** A pool has lower defaults than a single manager, since one tenant's message is parsed on the event loop of all. */
function limitsOfTenants(given: Partial<Limits> = {}, budgets: Budgets): Partial<Limits> {
  // A message's text and its parsed value are in memory together, so a larger one could never fit.
  const fitting = Math.min(DEFAULT_LIMITS.maxMessageBytes, Math.ceil(budgets.of(undefined).maxOf('bytes') / 2));
  const { maxMessageBytes = fitting, maxMessageValues = DEFAULT_MAX_MESSAGE_VALUES } = given;
  return { ...given, maxMessageBytes, maxMessageValues };
}

/** A missing user id must not become a tenant that all such requests share. */
function checkTenant(tenant: string): void {
  if (typeof tenant !== 'string' || tenant === '')
    throw invalidOption('A tenant is named by a string that is not empty.');
}
