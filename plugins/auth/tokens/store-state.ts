import type { Grant } from '../formats.js';
import type { HttpConfig } from '../setup.js';
import type { RecordCache } from './token-store.js';

export class StoreState {
  readonly cache: RecordCache = new Map();
  /** The registered servers that have a URL, including disabled ones. */
  readonly entries = new Set<{ readonly name: string; readonly config: HttpConfig }>();
  /** The grant that each server's latest connection read from the store. A watcher uses it as its baseline. */
  readonly loadedGrants = new Map<string, Grant | undefined>();
  /** By server, the `loggedInAt` of the last login made here, or `null` for a logout. Watchers skip that change. */
  readonly ownChanges = new Map<string, number | null>();
  readonly #exchanges = new Set<Promise<unknown>>();

  /** Makes `flush` wait for a token exchange. Its code or refresh token is single-use, so the result must be saved. */
  track<T>(exchange: Promise<T>): Promise<T> {
    this.#exchanges.add(exchange);
    return exchange.finally(() => this.#exchanges.delete(exchange));
  }

  /** Waits for the token exchanges, and then tries once more to save each unsaved record. */
  async flush(): Promise<void> {
    while (this.#exchanges.size > 0) await Promise.allSettled(this.#exchanges);
    await Promise.all([...this.cache.values()].flatMap((record) => record.retry?.() ?? []));
  }
}
