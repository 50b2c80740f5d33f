import type { BudgetHold, BudgetLimits } from '../../contracts/budget.js';
import { ignore } from '../async/waiting.js';

export type Resource = keyof BudgetLimits;
export type Amounts = Record<Resource, number>;

export const noAmounts = (): Amounts => ({ requests: 0, bytes: 0, sockets: 0, clientSockets: 0, tasks: 0 });

const RESOURCES = Object.keys(noAmounts()) as Resource[];

/** What an open request or a session takes by itself. It covers a small message too, which so needs no hold of its own. */
export const OVERHEAD_BYTES = 8 * 1024;

interface Account {
  assertRoom(resource: Resource, more: number): void;
  add(resource: Resource, change: number): void;
}

/** The part of a budget that one piece of work has taken. It is given back when the last of its owners lets go. */
export class Hold implements BudgetHold {
  readonly #amounts = noAmounts();
  readonly #leaveMessage: (() => void) | undefined;
  #owners = 1;
  #isReleased = false;
  #isLent = false;

  /** `message` is the hold of the message that asks for this work, which stays in memory for as long. */
  constructor(
    private readonly account: Account,
    private readonly message?: Hold,
  ) {
    this.#leaveMessage = message?.retain();
  }

  /** With those of its message. */
  get bytes(): number {
    return this.#amounts.bytes + (this.message?.bytes ?? 0);
  }

  set(resource: Resource, amount: number): this {
    const more = amount - this.#amounts[resource];
    if (more > 0 && this.#owners > 0) this.account.assertRoom(resource, more);
    return this.force(resource, amount);
  }

  /** Like `set`, for what is in memory already and cannot be refused. It keeps further work out instead. */
  force(resource: Resource, amount: number): this {
    const change = amount - this.#amounts[resource];
    if (change === 0 || this.#owners === 0) return this;
    this.#amounts[resource] = amount;
    this.account.add(resource, change);
    return this;
  }

  /** Counts a message, unless the overhead of its request or socket covers it. */
  setMessage(bytes: number): this {
    return this.set('bytes', bytes > OVERHEAD_BYTES ? bytes : 0);
  }

  /** Takes one open request, or releases the hold and throws. */
  openRequest(): this {
    try {
      return this.set('requests', 1).set('bytes', OVERHEAD_BYTES);
    } catch (error) {
      this.release();
      throw error;
    }
  }

  /** Like `force`, for more bytes. */
  addBytes(more: number): this {
    return this.force('bytes', this.#amounts.bytes + more);
  }

  /** Grows until `bytes` is at least this. */
  coverBytes(bytes: number): void {
    if (bytes > this.bytes) this.set('bytes', this.#amounts.bytes + bytes - this.bytes);
  }

  /** Adds an owner, which lets go by calling the returned function once. */
  retain(): () => void {
    if (this.#owners === 0) return ignore;
    this.#owners++;
    return () => this.#letGo();
  }

  /** Like `retain`, so that a client's request and the first request that it causes count as one. It works once. */
  lend(): (() => void) | undefined {
    if (this.#isLent || this.#owners === 0) return undefined;
    this.#isLent = true;
    return this.retain();
  }

  release(): void {
    if (this.#isReleased) return;
    this.#isReleased = true;
    this.#letGo();
  }

  #letGo(): void {
    if (--this.#owners > 0) return;
    for (const resource of RESOURCES) {
      if (this.#amounts[resource] !== 0) this.account.add(resource, -this.#amounts[resource]);
    }
    this.#leaveMessage?.();
  }
}
