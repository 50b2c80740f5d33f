import type { Budget, BudgetLimits, BudgetOptions } from '../../contracts/budget.js';
import { PatchbayError } from '../../contracts/errors.js';
import { LinkedList } from '../async/linked-list.js';
import { type Amounts, Hold, noAmounts, type Resource } from './hold.js';
import { type BudgetSettings, budgetSettingsFor } from './limits.js';
import { Pacer } from './pacer.js';

/** A burst of quick requests, such as the polls of many tasks, takes turns at the sockets and is not refused. */
const SOCKET_WAIT_MS = 2000;
const URGENT_SOCKETS = 8;
/** This share of each limit of the process is kept for tenants that each hold at most `SMALL_SHARE` of it. */
const RESERVED_SHARE = 1 / 8;
const SMALL_SHARE = 1 / 1024;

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
  socketQueues?: Record<'urgent' | 'other', LinkedList<() => void>>;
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

  /** Whether over half of the bytes of the process are held, so that what is merely kept should make room. */
  get isMemoryShort(): boolean {
    return heldInProcess.bytes > this.#settings.process.bytes / 2;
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

  async holdSocket(isUrgent = false): Promise<Hold> {
    const hasRoom = (): boolean => this.#hasSocketFor(isUrgent);
    const take = (): Hold => this.hold().force('sockets', 1);
    if (hasRoom()) return take();
    const usage = this.#usage.get(this.#tenant);
    if (!usage?.held.sockets || this.#waitingForSockets >= this.maxOf('requests')) throw this.refusal('sockets', 1);
    const queue = (usage.socketQueues ??= { urgent: new LinkedList(), other: new LinkedList() })[
      isUrgent ? 'urgent' : 'other'
    ];
    return new Promise((resolve, reject) => {
      const stopWaiting = (): void => {
        queue.delete(link);
        clearTimeout(timer);
        this.#waitingForSockets--;
        if (hasRoom()) resolve(take());
        else reject(this.refusal('sockets', 1));
      };
      const link = queue.push(stopWaiting);
      const timer = setTimeout(stopWaiting, SOCKET_WAIT_MS).unref();
      this.#waitingForSockets++;
    });
  }

  /** The most that the tenant can hold, if no other holds any. */
  maxOf(resource: Resource): number {
    const half = Math.ceil((this.#settings.process[resource] * (1 - RESERVED_SHARE)) / 2);
    return Math.min(this.#settings.tenant[resource], half);
  }

  /**
   * A tenant may hold no more than it leaves free in the process, so those that take all they can leave room for one
   * that asks for less. Each of them halves that room, so a part of it is reserved for tenants that hold very little.
   */
  hasRoom(resource: Resource, more: number): boolean {
    const wanted = this.#held(resource) + more;
    if (wanted > this.#settings.tenant[resource]) return false;
    const limit = this.#settings.process[resource];
    const taken = heldInProcess[resource] + more;
    const isSmall = wanted <= Math.max(1, limit * SMALL_SHARE);
    return isSmall ? taken <= limit : wanted + taken <= limit * (1 - RESERVED_SHARE);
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
    const queues = resource === 'sockets' ? usage.socketQueues : undefined;
    if (queues && this.#hasSocketFor(true)) queues.urgent.first?.item();
    if (queues && this.#hasSocketFor(false)) queues.other.first?.item();
    if (usage.total === 0) this.#usage.delete(this.#tenant);
  }

  #hasSocketFor(isUrgent: boolean): boolean {
    return this.hasRoom('sockets', isUrgent ? 1 - URGENT_SOCKETS : 1);
  }

  #held(resource: Resource): number {
    return this.#usage.get(this.#tenant)?.held[resource] ?? 0;
  }
}

export const isOverBudget = (error: unknown): error is PatchbayError =>
  error instanceof PatchbayError && error.code === 'OVER_BUDGET';
