import type { Budget, BudgetLimits, BudgetOptions } from '../../contracts/budget.js';
import { PatchbayError } from '../../contracts/errors.js';
import { LinkedList } from '../async/linked-list.js';
import { type Amounts, Hold, noAmounts, type Resource } from './hold.js';
import { type BudgetSettings, budgetSettingsFor } from './limits.js';
import { Pacer } from './pacer.js';

/** A burst of quick requests, such as the polls of many tasks, takes turns at the sockets and is not refused. */
const SOCKET_WAIT_MS = 2000;

const UNITS: Record<Resource, string> = {
  requests: 'open requests',
  bytes: 'bytes',
  sockets: 'sockets to servers',
  clientSockets: 'open HTTP requests',
  tasks: 'running tasks',
};

/** What the tenants of every pool and gateway hold, since they share one heap and one table of sockets. */
const heldInProcess = noAmounts();
const pacer = new Pacer();

interface Usage {
  readonly held: Amounts;
  /** The sum of `held`, so that a tenant which holds nothing can be forgotten. */
  total: number;
  socketWaiters?: LinkedList<() => void>;
}

/** The budgets of a pool's tenants. Each outlasts the tenant's manager, as its sessions do. */
export class Budgets {
  readonly #settings: BudgetSettings;
  readonly #usage = new Map<string | undefined, Usage>();

  constructor(options?: BudgetOptions, defaults?: BudgetLimits) {
    this.#settings = budgetSettingsFor(options, defaults);
  }

  of(tenant: string | undefined): TenantBudget {
    return new TenantBudget(tenant, this.#settings, this.#usage);
  }

  /** The most that one tenant can hold, if no other holds any. */
  maxOf(resource: Resource): number {
    return this.of(undefined).maxOf(resource);
  }
}

export class TenantBudget implements Budget {
  readonly #tenant: string | undefined;
  readonly #settings: BudgetSettings;
  readonly #usage: Map<string | undefined, Usage>;
  #waitingForSockets = 0;

  constructor(tenant: string | undefined, settings: BudgetSettings, usage: Map<string | undefined, Usage>) {
    this.#tenant = tenant;
    this.#settings = settings;
    this.#usage = usage;
  }

  hold(message?: Hold): Hold {
    return new Hold(this, message);
  }

  step(): Promise<void> | undefined {
    return pacer.step(this.#tenant);
  }

  async holdSocket(): Promise<Hold> {
    const usage = this.#usage.get(this.#tenant);
    const mayWait = usage && usage.held.sockets > 0 && this.#waitingForSockets < this.maxOf('requests');
    if (!mayWait || this.hasRoom('sockets', 1)) return this.hold().set('sockets', 1);
    const waiters = (usage.socketWaiters ??= new LinkedList());
    return new Promise((resolve, reject) => {
      const stopWaiting = (): void => {
        waiters.delete(link);
        clearTimeout(timer);
        this.#waitingForSockets--;
        if (this.hasRoom('sockets', 1)) resolve(this.hold().force('sockets', 1));
        else reject(this.refusal('sockets', 1));
      };
      const link = waiters.push(stopWaiting);
      const timer = setTimeout(stopWaiting, SOCKET_WAIT_MS).unref();
      this.#waitingForSockets++;
    });
  }

  maxOf(resource: Resource): number {
    return Math.min(this.#settings.tenant[resource], Math.floor(this.#settings.process[resource] / 2));
  }

  /**
   * A tenant may hold no more than it leaves free in the process. So however many tenants take all that they can,
   * there is room for one that asks for less.
   */
  hasRoom(resource: Resource, more: number): boolean {
    const wanted = this.#held(resource) + more;
    const free = this.#settings.process[resource] - heldInProcess[resource] - more;
    return wanted <= this.#settings.tenant[resource] && wanted <= free;
  }

  assertRoom(resource: Resource, more: number): void {
    if (!this.hasRoom(resource, more)) throw this.refusal(resource, more);
  }

  /** The error for an amount that there is no room for. It tells nothing of what other tenants hold. */
  refusal(resource: Resource, more: number): PatchbayError {
    const limit = this.#settings.tenant[resource];
    const problem =
      this.#held(resource) + more > limit
        ? `the limit of ${limit} ${UNITS[resource]} (budget.${resource})`
        : `this tenant's share of the ${UNITS[resource]} of the process (budget.process.${resource})`;
    const remedy = more > this.maxOf(resource) ? 'It is too large by itself' : 'Try again later';
    return new PatchbayError('OVER_BUDGET', `This would pass ${problem}. ${remedy}.`);
  }

  /** For `Hold`, which gives back all that it adds. */
  add(resource: Resource, change: number): void {
    let usage = this.#usage.get(this.#tenant);
    if (!usage) this.#usage.set(this.#tenant, (usage = { held: noAmounts(), total: 0 }));
    usage.held[resource] += change;
    usage.total += change;
    heldInProcess[resource] += change;
    if (change > 0) return;
    if (resource === 'sockets' && this.hasRoom('sockets', 1)) usage.socketWaiters?.first?.item();
    if (usage.total === 0) this.#usage.delete(this.#tenant);
  }

  #held(resource: Resource): number {
    return this.#usage.get(this.#tenant)?.held[resource] ?? 0;
  }
}

export const isOverBudget = (error: unknown): error is PatchbayError =>
  error instanceof PatchbayError && error.code === 'OVER_BUDGET';
