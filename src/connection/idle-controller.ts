import { LIST_KINDS } from '../contracts/protocol.js';
import { ignore, MAX_TIMER_MS, settledWithin } from '../support/async/waiting.js';
import type { Catalogue } from './catalogue.js';
import type { Lifecycle } from './lifecycle.js';
import type { ResourceWatches } from './resource-watches.js';

/** How long an idle stop waits for pending re-lists. Some servers never stop sending `list_changed`. */
const LAST_LISTS_WAIT_MS = 5000;

interface ControlledConnection {
  readonly lifecycle: Lifecycle;
  readonly catalogue: Catalogue;
  readonly watches: ResourceWatches;
  disconnect(): Promise<void>;
}

/** Stops a server after its `idleTimeout`, and reconnects one whose resources are watched. */
export class IdleController {
  #users = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly connection: ControlledConnection,
    private readonly idleTimeout: number,
    private readonly closing: AbortSignal,
  ) {}

  get isInUse(): boolean {
    return this.#users > 0 || !this.connection.watches.isEmpty;
  }

  addUser(): void {
    this.#users++;
  }

  dropUser(): void {
    if (--this.#users === 0 && this.idleTimeout !== Infinity) this.review();
  }

  /** Resets the timer. Call it after the state or the watches have changed, and on closing. */
  review(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.closing.aborted) return;
    const { lifecycle, watches } = this.connection;
    const { state, pauseMs } = lifecycle;
    if (!watches.isEmpty) {
      const reconnect = (): void => void lifecycle.connect('after-backoff').catch(ignore);
      if (state === 'idle' || state === 'failed') this.#timer = setTimeout(reconnect, pauseMs);
    } else if (state === 'ready' && this.idleTimeout <= MAX_TIMER_MS) {
      this.#timer = setTimeout(() => void this.#stopIfIdle(), this.idleTimeout).unref();
    }
  }

  async #stopIfIdle(): Promise<void> {
    const timer = this.#timer;
    const lists = LIST_KINDS.flatMap((kind) => this.connection.catalogue.pending(kind) ?? []);
    if (lists.length > 0) await settledWithin(Promise.all(lists), LAST_LISTS_WAIT_MS);
    if (this.#timer === timer && this.#users === 0) await this.connection.disconnect();
  }
}
