import { existsSync, readFileSync } from 'node:fs';

const TICK_MS = 5;
const SCHEDULER_FILE = '/proc/thread-self/schedstat';

/** How long this thread has waited for a core that others were using. Only Linux tells. */
const queuedMs = existsSync(SCHEDULER_FILE)
  ? () => Number(readFileSync(SCHEDULER_FILE, 'latin1').split(' ')[1]) / 1e6
  : () => 0;

/** Measures the gaps between a timer's ticks: `gap` by the clock, and `block` without the wait for a core. */
export class BlockMeter {
  #longest = { gap: 0, block: 0 };
  #last;

  constructor() {
    this.restart();
    setInterval(() => this.#tick(), TICK_MS);
  }

  /** Leaves out the time since the last tick. */
  restart() {
    this.#last = { at: performance.now(), queued: queuedMs() };
  }

  /** The longest since the last call. */
  take() {
    this.#tick();
    const longest = this.#longest;
    this.#longest = { gap: 0, block: 0 };
    return longest;
  }

  #tick() {
    const before = this.#last;
    this.restart();
    const gap = this.#last.at - before.at;
    this.#longest.gap = Math.max(this.#longest.gap, gap);
    this.#longest.block = Math.max(this.#longest.block, gap - (this.#last.queued - before.queued));
  }
}
