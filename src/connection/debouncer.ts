const QUIET_MS = 20;
const FIRST_PATIENCE_MS = 250;
const MAX_WAIT_MS = 2000;
/** After this long with no announcement, a server's past noise is forgotten. */
const CALM_MS = 5000;

/**
 * Turns a server's announcements of change into few re-lists. A re-list starts when they pause, or when patience with
 * an unbroken stream runs out, and one always starts after the last of them.
 */
export class Debouncer {
  readonly #relist: () => Promise<boolean>;
  #quietMs = QUIET_MS;
  #patienceMs = FIRST_PATIENCE_MS;
  #announcedAt = 0;
  #isDirty = false;
  #timer: NodeJS.Timeout | undefined;
  #pending: Promise<void> | undefined;
  #finish: (() => void) | undefined;

  /** `relist` never rejects, and says whether anything had changed. */
  constructor(relist: () => Promise<boolean>) {
    this.#relist = relist;
  }

  /** Resolves when all that has been announced is dealt with. */
  get pending(): Promise<void> | undefined {
    return this.#pending;
  }

  announce(): void {
    const now = performance.now();
    if (now - this.#announcedAt > CALM_MS) this.#quietMs = QUIET_MS;
    this.#announcedAt = now;
    this.#isDirty = true;
    if (this.#pending) return;
    this.#pending = new Promise((resolve) => (this.#finish = resolve));
    this.#wait(now);
  }

  /** Forgets what was announced. */
  cancel(): void {
    this.#isDirty = false;
    if (!this.#timer) return;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#continue();
  }

  #wait(since: number): void {
    this.#timer = setTimeout(() => {
      const now = performance.now();
      const isQuiet = now - this.#announcedAt >= this.#quietMs - 1;
      if (!isQuiet && now - since < this.#patienceMs) return this.#wait(since);
      this.#patienceMs = isQuiet ? FIRST_PATIENCE_MS : Math.min(this.#patienceMs * 2, MAX_WAIT_MS);
      void this.#run();
    }, this.#quietMs);
  }

  async #run(): Promise<void> {
    this.#timer = undefined;
    this.#isDirty = false;
    // A server that announces after every listing would otherwise keep both sides busy for ever.
    this.#quietMs = (await this.#relist()) ? QUIET_MS : Math.min(this.#quietMs * 2, MAX_WAIT_MS);
    this.#continue();
  }

  #continue(): void {
    if (this.#isDirty) return this.#wait(performance.now());
    this.#pending = undefined;
    this.#finish?.();
  }
}
