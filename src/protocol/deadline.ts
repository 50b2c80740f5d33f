import { type Link, LinkedList } from '../support/async/linked-list.js';
import { MAX_TIMER_MS } from '../support/async/waiting.js';

/** Most requests end sooner, and so never need a timer of their own. */
const FIRST_CHECK_MS = 10;

/** Counts the waits for a user or a model, during which a timeout does not run. */
class Pause {
  /** When the latest wait ended, by `performance.now()`. */
  endedAt = 0;
  #waits = 0;

  get isPaused(): boolean {
    return this.#waits > 0;
  }

  async pauseDuring<T>(work: () => Promise<T>): Promise<T> {
    this.#waits++;
    try {
      return await work();
    } finally {
      this.#waits--;
      this.endedAt = performance.now();
    }
  }
}

/** What one server's deadlines share: its pause, and one timer for their first check. */
export class Clock extends Pause {
  readonly #unchecked = new LinkedList<Deadline>();
  #isArmed = false;

  add(deadline: Deadline): Link<Deadline> {
    if (!this.#isArmed) setTimeout(() => this.#checkAll(), FIRST_CHECK_MS);
    this.#isArmed = true;
    return this.#unchecked.push(deadline);
  }

  delete(link: Link<Deadline>): void {
    this.#unchecked.delete(link);
  }

  #checkAll(): void {
    this.#isArmed = false;
    for (const deadline of this.#unchecked.items) deadline.check();
  }
}

/** Expires after `silenceMs` with no `extend` and no pause, or after `totalMs` whatever happens. */
export class Deadline {
  readonly #link: Link<Deadline>;
  readonly #endsAt: number;
  #pause: Pause | undefined;
  #otherPauses: (() => number)[] | undefined;
  #activeAt = performance.now();
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly silenceMs: number,
    totalMs: number,
    private readonly onExpired: (bound: 'silence' | 'total') => void,
  ) {
    this.#endsAt = this.#activeAt + totalMs;
    this.#link = clock.add(this);
  }

  /** Pauses only this deadline. The clock's pause applies to all of the server's. */
  pauseDuring<T>(work: () => Promise<T>): Promise<T> {
    return (this.#pause ??= new Pause()).pauseDuring(work);
  }

  /** Adds a pause that is kept elsewhere. `pausedUntil` gives the last time at which it was in effect. */
  addPause(pausedUntil: () => number): void {
    (this.#otherPauses ??= []).push(pausedUntil);
  }

  extend(): void {
    this.#activeAt = performance.now();
  }

  stop(): void {
    this.#isStopped = true;
    this.clock.delete(this.#link);
    clearTimeout(this.#timer);
  }

  check(): void {
    if (this.#isStopped) return;
    this.clock.delete(this.#link);
    const now = performance.now();
    const resumedAt = (pause: Pause | undefined): number => (pause?.isPaused ? now : (pause?.endedAt ?? 0));
    const others = this.#otherPauses?.map((pausedUntil) => pausedUntil()) ?? [];
    const since = Math.max(this.#activeAt, resumedAt(this.clock), resumedAt(this.#pause), ...others);
    const [silence, total] = [since + this.silenceMs - now, this.#endsAt - now];
    if (total <= 0 || silence <= 0) this.onExpired(silence <= 0 ? 'silence' : 'total');
    else this.#timer = setTimeout(() => this.check(), Math.min(Math.ceil(Math.min(total, silence)), MAX_TIMER_MS));
  }
}
