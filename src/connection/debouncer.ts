import { settledWithin } from '../support/async/waiting.js';

const QUIET_MS = 20;
const FIRST_MAX_DELAY_MS = 250;
const MAX_WAIT_MS = 2000;
/** After this long with no notification, the quiet period goes back to `QUIET_MS`. */
const BACKOFF_RESET_MS = 5000;

/**
 * Coalesces `list_changed` notifications into few re-lists. A re-list starts after a quiet period, or after a maximum
 * delay if they never pause. One always starts after the last notification.
 */
export class Debouncer {
  /** Resolves when no re-list is scheduled or running. */
  pending: Promise<void> | undefined;
  #quietMs = QUIET_MS;
  #maxDelayMs = FIRST_MAX_DELAY_MS;
  #announcedAt = 0;
  #isDirty = false;
  #wake: (() => void) | undefined;

  /** `relist` never rejects, and resolves to whether anything had changed. */
  constructor(private readonly relist: () => Promise<boolean>) {}

  announce(): void {
    const now = performance.now();
    if (now - this.#announcedAt > BACKOFF_RESET_MS) this.#quietMs = QUIET_MS;
    this.#announcedAt = now;
    this.#isDirty = true;
    this.pending ??= this.#relistWhileDirty();
  }

  cancel(): void {
    this.#isDirty = false;
    this.#wake?.();
  }

  async #relistWhileDirty(): Promise<void> {
    for (let since = performance.now(); this.#isDirty; ) {
      await settledWithin(new Promise<void>((resolve) => (this.#wake = resolve)), this.#quietMs);
      const now = performance.now();
      const isQuiet = now - this.#announcedAt >= this.#quietMs - 1;
      if (!this.#isDirty || (!isQuiet && now - since < this.#maxDelayMs)) continue;
      this.#maxDelayMs = isQuiet ? FIRST_MAX_DELAY_MS : Math.min(this.#maxDelayMs * 2, MAX_WAIT_MS);
      this.#isDirty = false;
      // Back off, or a server that notifies after every listing would keep both sides busy for ever.
      this.#quietMs = (await this.relist()) ? QUIET_MS : Math.min(this.#quietMs * 2, MAX_WAIT_MS);
      since = performance.now();
    }
    this.pending = undefined;
  }
}
