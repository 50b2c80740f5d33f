/** The most that may be held at one time. `Infinity` is no limit. */
export interface BudgetLimits {
  /** Open requests: calls and other requests to servers, clients' requests to a gateway, and servers' own requests. */
  readonly requests: number;
  /** An estimate of the memory that messages, lists, sessions, subscriptions and unread results take. */
  readonly bytes: number;
  /** Sockets in use to remote servers. */
  readonly sockets: number;
  /** Open HTTP requests to a gateway, streams included. */
  readonly clientSockets: number;
  /** Tasks that are starting or running. */
  readonly tasks: number;
}

/** The limits of each tenant. Past one of them, work is refused with `OVER_BUDGET`. */
export interface BudgetOptions extends Partial<BudgetLimits> {
  /** The limits of all tenants in this process together. A tenant never gets more than it leaves free of these. */
  readonly process?: Partial<BudgetLimits>;
}

/** One tenant's budget, for a transport that opens sockets or keeps messages in memory. */
export interface Budget {
  /** A new hold, which is empty. */
  hold(): BudgetHold;
  /**
   * A hold on one socket. If none is free, it waits briefly and then rejects with `OVER_BUDGET`. A response or a
   * notification `isUrgent`: it may pass the limit by a few, since the requests that hold the sockets may wait for it.
   */
  holdSocket(isUrgent?: boolean): Promise<BudgetHold>;
  /** Counts a step of work, such as a chunk that is read. It returns a promise to wait for if other tenants should go first. */
  step(): Promise<void> | undefined;
}

/** The part of a budget that one piece of work has taken. */
export interface BudgetHold {
  /** Changes the amount. If there is no room for more, it throws `OVER_BUDGET` and the amount stays. */
  set(resource: keyof BudgetLimits, amount: number): this;
  /** Gives all of it back. Later calls of either method do nothing. */
  release(): void;
}
