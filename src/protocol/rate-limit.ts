import { messageOf, PatchbayError } from '../contracts/errors.js';
import { delay, MAX_TIMER_MS } from '../support/async/waiting.js';
import type { Clock } from './deadline.js';
import { causeOf, rpcErrorOf } from './failures.js';

/** Some limiters count refused requests too, so only one long pause gets through. It comes within the default 30 s. */
const PAUSES_MS = [1000, 2000, 4000, 16_000, 32_000, 64_000];
const MIN_PAUSE_MS = 100;
/** So that clients behind one address do not return in step. */
const MAX_JITTER = 0.1;
/** How often a request looks whether those ahead of it have got through. */
const POLL_MS = 100;
/** From its first refusal on, a connect may take this many times as long as one step may wait. */
const MAX_STEP_WAITS = 4;
/** JSON-RPC has no code for a rate limit, and stdio and WebSocket have no status. */
const RATE_LIMIT_WORDS = /rate.?limit|too many requests|throttl/i;

/** Refused requests are repeated in this order. A `step` is one that the connect waits for. */
const PRIORITIES = ['call', 'step', 'list', 'stream'] as const;

interface Waiter {
  readonly priority: (typeof PRIORITIES)[number];
}

/** A rate limit that outlasted the wait for it. */
export class RateLimitError extends PatchbayError {
  constructor(refusal: unknown, waitedMs: number) {
    const waited = waitedMs > 0 ? `still held after ${Math.round(waitedMs / 1000)} s` : 'lasts too long to wait for';
    const message = `Its rate limit ${waited}: try again later, or raise "connectTimeout". ${messageOf(refusal)}`;
    super('CONNECT_FAILED', message, { cause: (refusal as Error).cause });
  }
}

function isRateLimit(error: unknown): boolean {
  if (!(error instanceof PatchbayError) || error.code !== 'SERVER_ERROR') return false;
  const code = rpcErrorOf(error)?.code;
  return causeOf(error).status === 429 || code === 429 || (code !== undefined && RATE_LIMIT_WORDS.test(error.message));
}

/** Repeats the requests that a server's rate limit has refused, one at a time, so that they do not crowd each other out. */
export class RateLimitQueue {
  readonly #waiters = new Set<Waiter>();
  /** When the limiter last refused a request, or admitted one that had waited. */
  #lastSeenAt = 0;
  #lastAdmittedAt = performance.now();
  #gaveUpAt = -Infinity;
  #firstStepRefusedAt: number | undefined;
  /** A limit on the stream alone, or one that a list passes on from another service, says nothing about calls. */
  #appliesToCalls = false;
  /** The pause after which a request last got through, and the limiter's window to judge by that request. */
  #lastSuccess: { readonly pauseMs: number; readonly windowMs: number; readonly isRepeat: boolean } | undefined;
  /** How many requests were admitted with no pause between them: lately, and before the last refusal. */
  #admitted = 0;
  #allowance = 0;

  constructor(
    private readonly clock: Clock,
    private readonly maxWaitMs: number,
    private readonly signal: AbortSignal,
    private readonly onPause: (message: string) => void,
  ) {}

  get isEmpty(): boolean {
    return this.#waiters.size === 0;
  }

  /** How long the limiter would refuse the next request, to judge by what it has admitted so far. */
  get refusesForMs(): number {
    if (!this.#lastSuccess || !this.#appliesToCalls) return 0;
    // Some limiters do not count notifications, or other methods. One that has refused twice is not tried out on a call.
    const room = this.#admitted === 0 ? 0 : this.#allowance - this.#admitted;
    if (room < 0 || (room > 1 && !this.#lastSuccess.isRepeat)) return 0;
    return Math.max(0, this.#lastSeenAt + this.#lastSuccess.windowMs - performance.now());
  }

  /** For a request that may not be repeated, such as a tool call. It waits out `refusesForMs`, ahead of all others. */
  async awaitRoom(signal: AbortSignal): Promise<void> {
    const waiter: Waiter = { priority: 'call' };
    this.#waiters.add(waiter);
    try {
      await delay(Math.ceil(this.refusesForMs), AbortSignal.any([signal, this.signal]));
      this.#lastSeenAt = this.#lastAdmittedAt = performance.now();
      this.#admitted++;
    } finally {
      this.#waiters.delete(waiter);
    }
  }

  /** Calls `send`, which must be harmless to repeat, until a rate limit no longer refuses it. */
  async run<T>(priority: Exclude<Waiter['priority'], 'call'>, send: () => Promise<T>): Promise<T> {
    const waiter = { priority };
    const startedAt = performance.now();
    const isStep = priority === 'step';
    try {
      for (let pauseMs = 0, waitedMs = 0; ; ) {
        let refusal: unknown;
        try {
          return await send();
        } catch (error) {
          if (!isRateLimit(error)) throw error;
          refusal = error;
        } finally {
          if (refusal) this.#noteRefusal();
          else this.#noteAdmission(pauseMs, waitedMs);
        }
        const { status, retryAfterMs: askedMs } = causeOf(refusal);
        this.#appliesToCalls ||= isStep || (priority === 'list' && status === 429);
        const leftMs = this.#leftMs(isStep, waitedMs);
        // If a request ahead of this one has waited in vain, this one has had its wait too.
        const isInVain = !isStep && waitedMs > 0 && this.#gaveUpAt > startedAt;
        if (leftMs < Math.max(askedMs ?? 0, MIN_PAUSE_MS) || isInVain) throw this.#giveUp(refusal, waitedMs);
        pauseMs = this.#nextPauseMs(pauseMs, askedMs);
        const ms = Math.min(pauseMs * (1 + Math.random() * MAX_JITTER), leftMs);
        waitedMs += ms;
        this.onPause(`Waiting ${Math.round(ms)} ms for its rate limit. ${messageOf(refusal)}`);
        await (isStep ? this.clock.pauseDuring(() => this.#awaitTurn(waiter, ms)) : this.#awaitTurn(waiter, ms));
      }
    } finally {
      this.#waiters.delete(waiter);
    }
  }

  #leftMs(isStep: boolean, waitedMs: number): number {
    // Each pause restarts the connect's timeout, so the time between pauses counts too.
    const now = performance.now();
    const ofSteps = isStep ? (this.#firstStepRefusedAt ??= now) + this.maxWaitMs * MAX_STEP_WAITS - now : Infinity;
    return Math.min(this.maxWaitMs - waitedMs, ofSteps, MAX_TIMER_MS);
  }

  /** A `Retry-After` is believed the first time. After that the pauses grow, whatever it says. */
  #nextPauseMs(previousMs: number, askedMs: number | undefined): number {
    const longer = PAUSES_MS.find((ms) => ms > previousMs) ?? previousMs;
    const first = askedMs ?? this.#lastSuccess?.pauseMs ?? longer;
    return Math.max(previousMs > 0 ? longer : first, askedMs ?? 0, MIN_PAUSE_MS);
  }

  /** Resolves when `waiter` is first in line, and the limiter has been left alone for `quietMs`. */
  async #awaitTurn(waiter: Waiter, quietMs: number): Promise<void> {
    this.#waiters.add(waiter);
    const rank = ({ priority }: Waiter): number => PRIORITIES.indexOf(priority);
    for (;;) {
      const first = [...this.#waiters].reduce((best, other) => (rank(other) < rank(best) ? other : best));
      const leftMs = this.#lastSeenAt + quietMs - performance.now();
      if (first === waiter && leftMs <= 0) return;
      await delay(leftMs > 0 ? Math.ceil(leftMs) : POLL_MS, this.signal);
    }
  }

  #noteRefusal(): void {
    this.#lastSeenAt = performance.now();
    this.#allowance = this.#admitted || this.#allowance;
    this.#admitted = 0;
  }

  #noteAdmission(pauseMs: number, waitedMs: number): void {
    const now = performance.now();
    const sinceLastMs = now - this.#lastAdmittedAt;
    this.#lastAdmittedAt = now;
    this.#admitted = waitedMs === 0 ? this.#admitted + 1 : 1;
    if (waitedMs === 0) return;
    this.#lastSeenAt = now;
    // The limiter's window may have begun before the wait did, but the last admission may be far older than that.
    const windowMs = Math.min(Math.max(sinceLastMs, waitedMs), 2 * waitedMs);
    this.#lastSuccess = { pauseMs, windowMs, isRepeat: this.#lastSuccess !== undefined };
  }

  #giveUp(refusal: unknown, waitedMs: number): RateLimitError {
    this.#gaveUpAt = performance.now();
    this.#lastSuccess = undefined;
    return new RateLimitError(refusal, waitedMs);
  }
}
