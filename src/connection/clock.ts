import { LONGEST_TIMER_MS } from '../support/waiting.js';

/** How often a paused timer looks whether the clock runs again. */
const PAUSED_POLL_MS = 50;

/** One server's time. It stands still while a person or a model is being waited for. */
export class Clock {
  #pauses = 0;
  #pausedAt = 0;
  #pausedTotal = 0;

  get isPaused(): boolean {
    return this.#pauses > 0;
  }

  now(): number {
    return (this.isPaused ? this.#pausedAt : performance.now()) - this.#pausedTotal;
  }

  async pauseDuring<T>(work: () => Promise<T>): Promise<T> {
    if (this.#pauses++ === 0) this.#pausedAt = performance.now();
    try {
      return await work();
    } finally {
      if (--this.#pauses === 0) this.#pausedTotal += performance.now() - this.#pausedAt;
    }
  }
}

/** Expires after `silenceMs` on a server's clock with no `extend`, or after `totalMs` of real time. */
export class Deadline {
  readonly #clock: Clock;
  readonly #silenceMs: number;
  readonly #endsAt: number;
  readonly #onExpired: (bound: 'silence' | 'total') => void;
  #heardAt: number;
  #timer: NodeJS.Timeout;

  constructor(clock: Clock, silenceMs: number, totalMs: number, onExpired: (bound: 'silence' | 'total') => void) {
    this.#clock = clock;
    this.#silenceMs = silenceMs;
    this.#endsAt = performance.now() + totalMs;
    this.#onExpired = onExpired;
    this.#heardAt = clock.now();
    this.#timer = this.#checkIn(Math.min(silenceMs, totalMs));
  }

  extend(): void {
    this.#heardAt = this.#clock.now();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #checkIn(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.#check(), Math.min(Math.ceil(ms), LONGEST_TIMER_MS));
  }

  #check(): void {
    const total = this.#endsAt - performance.now();
    const quiet = this.#heardAt + this.#silenceMs - this.#clock.now();
    const silence = this.#clock.isPaused ? Math.max(quiet, PAUSED_POLL_MS) : quiet;
    if (total <= 0 || silence <= 0) this.#onExpired(silence <= 0 ? 'silence' : 'total');
    else this.#timer = this.#checkIn(Math.min(total, silence));
  }
}
