import type { StorePlugin } from '../../contracts/store.js';
import { ignore, settledWithin } from '../async/waiting.js';
import { hashOf } from '../json/json.js';
import type { PluginLogger } from '../logging/loggers.js';
import { type RecordFormat, Records } from './records.js';

export interface StoreContext {
  readonly store: StorePlugin;
  readonly logger: PluginLogger;
}

/** A slow or absent store delays an open or a close by no more than this. */
export const STORE_WAIT_MS = 1000;
const PURGE_MEMORY_MS = 30 * 24 * 60 * 60_000;

/** When a tenant was last purged, in epoch milliseconds. Kept outside the tenant's keys, under a hash of its name. */
const PURGE_TIMES: RecordFormat<number> = {
  kind: 'tenant-purged',
  version: 1,
  isValid: (value) => typeof value === 'number',
};

/** Records a purge, so that each existing `PurgeFence` of the tenant, in any process, reports it. */
export async function recordPurge(context: StoreContext, tenant: string): Promise<void> {
  const [records, id] = [new Records(context, PURGE_TIMES), hashOf([tenant])];
  // Later than the last one, even where the clocks of two machines disagree.
  const time = Math.max(Date.now(), ((await records.read(id)) ?? 0) + 1);
  await records.write(id, time, { ttlMs: PURGE_MEMORY_MS });
}

/** Detects whether a tenant has been purged since this object was created. If so, its owner must keep no data. */
export class PurgeFence {
  readonly #store: StorePlugin;
  readonly #records: Records<number>;
  readonly #id: string;
  readonly #listeners = new Set<() => void>();
  readonly #firstRead: Promise<void>;
  /** Only a purge after this time counts. It is the local time until the store has answered. */
  #lastPurge = Date.now();
  #failedAt: number | undefined;
  #isPurged = false;
  #unwatch: (() => void) | undefined;

  constructor(context: StoreContext, tenant: string) {
    this.#store = context.store;
    this.#records = new Records(context, PURGE_TIMES);
    this.#id = hashOf([tenant]);
    this.#firstRead = this.#readLastPurge();
  }

  /** The result of the last check. */
  get isPurged(): boolean {
    return this.#isPurged;
  }

  /** Whether the store has failed since the last check, so that a purge may have been missed. */
  get isInDoubt(): boolean {
    return this.#failedAt !== undefined;
  }

  noteFailure(): void {
    this.#failedAt ??= Date.now();
  }

  /** Asks the store whether the tenant was purged, and rejects if the store cannot say. */
  async check(): Promise<boolean> {
    const { isPurged, time } = await this.#read();
    this.#failedAt = undefined;
    if (!isPurged) this.#lastPurge = time;
    else if (!this.#isPurged) {
      this.#isPurged = true;
      for (const listener of this.#listeners) listener();
    }
    return this.#isPurged;
  }

  /** Like `check`, but it changes nothing and calls no listener. */
  async peek(): Promise<boolean> {
    return (await this.#read()).isPurged;
  }

  /** Calls `listener` when a purge is found, and watches the store for one, until the returned function is called. */
  onPurge(listener: () => void): () => void {
    this.#listeners.add(listener);
    this.#unwatch ??= this.#store.watch?.(this.#records.keyOf(this.#id), this.#recheck);
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size > 0) return;
      this.#unwatch?.();
      this.#unwatch = undefined;
    };
  }

  /** Not a closure of `onPurge`, which would keep the first listener, and so its manager, for as long as any other. */
  readonly #recheck = (): void => void this.check().catch(ignore);

  async #read(): Promise<{ isPurged: boolean; time: number }> {
    await this.#firstRead;
    if (this.#isPurged) return { isPurged: true, time: this.#lastPurge };
    const time = await this.#records.read(this.#id).catch((error: unknown) => {
      this.noteFailure();
      throw error;
    });
    const mayHaveExpired = Date.now() - (this.#failedAt ?? Infinity) >= PURGE_MEMORY_MS;
    return { isPurged: mayHaveExpired || (time ?? 0) > this.#lastPurge, time: time ?? 0 };
  }

  async #readLastPurge(): Promise<void> {
    let answer: number | undefined;
    const reading = this.#records.read(this.#id).then((time) => (answer = time ?? 0));
    await settledWithin(reading, STORE_WAIT_MS);
    // A late answer is not used, since it may already show a purge that came after this fence was made.
    if (answer === undefined) this.noteFailure();
    else this.#lastPurge = answer;
  }
}
