import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, Records, settledWithin, type ConnectionContext } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import type { TokenFormat } from '../formats.js';

/** A store that takes longer than this counts as down. */
const STORE_WAIT_MS = 3000;
/** A shorter wait, used while an earlier operation is still hanging. */
const HUNG_WAIT_MS = 250;
/** Longer than a lock holder's token request can take, or a dead holder's lease can last. */
const LOCK_WAIT_MS = 60_000;
/** Short, because other processes hold a used refresh token until the new one is saved. */
export const SAVE_RETRY_MS = 250;
/** Stops retrying on a store that has been closed permanently. */
const SAVE_GIVE_UP_MS = 24 * 60 * 60_000;

interface CachedRecord<Value> {
  /** What the store last held. */
  stored?: Value;
  /** What has been written since, and is not in the store yet. */
  unsaved?: { readonly value: Value | undefined };
  writing?: Promise<unknown>;
  writeCount: number;
  /** Set while a failed write is being retried. It makes one more attempt. */
  retry?: () => Promise<unknown>;
}

/** One store's records as this process knows them, by key. It outlives a connection. */
export type RecordCache = Map<string, CachedRecord<unknown>>;

/** Loads a predicate that is true of invalidated values. Such a value is deleted, and its pending save is dropped. */
type InvalidationCheck<Value> = () => Promise<(value: Value) => boolean>;

/** Records of one kind. They stay usable in memory while the store is down, and are saved when it is back. */
export class TokenStore<Value> {
  readonly #records: Records<Value>;
  #outage: { readonly reason: string; isHung: boolean } | undefined;

  constructor(
    private readonly context: ConnectionContext,
    private readonly format: TokenFormat<Value>,
    private readonly cache: RecordCache,
    private readonly invalidation?: InvalidationCheck<Value>,
  ) {
    this.#records = new Records(context, format);
  }

  get failure(): string | undefined {
    return this.#outage?.reason;
  }

  async read(id: string): Promise<Value | undefined> {
    const cached = this.#cached(id);
    const { writeCount, writing } = cached;
    const [reading, isInvalidated] = await Promise.all([this.#attempt(this.#records.read(id)), this.invalidation?.()]);
    // A read that overlapped one of our writes may have seen the value before it.
    if (reading && !writing && cached.writeCount === writeCount) {
      this.#reconcile(cached, reading.result);
      const latest = latestOf(cached);
      if (latest && isInvalidated?.(latest)) await this.write(id, undefined);
      else if (cached.unsaved) await this.write(id, cached.unsaved.value);
    }
    return latestOf(cached);
  }

  /** `undefined` deletes the record. A write that fails is retried in the background, also after a close. */
  async write(id: string, value: Value | undefined): Promise<void> {
    const cached = this.#cached(id);
    const operation = value === undefined ? this.#records.delete(id) : this.#records.write(id, value);
    const writing = this.#attempt<unknown>(operation);
    Object.assign(cached, { unsaved: { value }, writing, writeCount: cached.writeCount + 1 });
    const isSaved = await writing;
    if (isSaved) cached.stored = value;
    if (cached.writing !== writing) return;
    cached.writing = undefined;
    if (isSaved) cached.unsaved = undefined;
    else if (!cached.retry) void this.#retrySave(id, cached);
  }

  /** Runs `work` under the record's lock, or without it if the store cannot give one. `signal` gives up the wait. */
  async withLock<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    // Probe the store first: one that hangs would block for the whole lock timeout.
    await this.read(id);
    if (this.#outage) return work();
    let working: Promise<T> | undefined;
    const waiting = AbortSignal.any([AbortSignal.timeout(LOCK_WAIT_MS), ...(signal ? [signal] : [])]);
    await this.#records
      .withLock(id, () => (working = work()), waiting)
      .catch((error: unknown) => {
        if (working) return;
        signal?.throwIfAborted();
        this.#warn(messageOf(error));
      });
    return working ?? work();
  }

  take(id: string): Promise<Value | undefined> {
    const take = async (): Promise<Value | undefined> => {
      const value = await this.read(id);
      await this.write(id, undefined);
      return value;
    };
    return this.withLock(id, take, this.context.signal);
  }

  /** Calls `listener` when the record may have changed, until the returned function is called. */
  watch(id: string, listener: () => void): () => void {
    return this.context.store.watch?.(this.#records.keyOf(id), listener) ?? ignore;
  }

  #reconcile(cached: CachedRecord<Value>, theirs: Value | undefined): void {
    if (JSON.stringify(theirs) === JSON.stringify(cached.stored)) return;
    const ours = latestOf(cached);
    const keepsOurs = ours && theirs && this.format.supersedes?.(ours, theirs, cached.stored);
    cached.unsaved = keepsOurs ? { value: ours } : undefined;
    cached.stored = theirs;
  }

  async #retrySave(id: string, cached: CachedRecord<Value>): Promise<void> {
    const giveUpAt = performance.now() + SAVE_GIVE_UP_MS;
    cached.retry = () => this.read(id);
    while (cached.unsaved && performance.now() < giveUpAt) {
      await sleep(SAVE_RETRY_MS, undefined, { ref: false });
      if (cached.unsaved) await this.read(id);
    }
    cached.retry = undefined;
  }

  #cached(id: string): CachedRecord<Value> {
    const key = this.#records.keyOf(id);
    if (!this.cache.has(key)) this.cache.set(key, { writeCount: 0 });
    return this.cache.get(key) as CachedRecord<Value>;
  }

  /** Resolves to `undefined` if the operation fails or times out. */
  async #attempt<T>(operation: Promise<T>): Promise<{ result: T } | undefined> {
    let outcome: { result: T } | { error: unknown } | undefined;
    const settled = operation
      .then(
        (result) => (outcome = { result }),
        (error: unknown) => (outcome = { error }),
      )
      .finally(() => this.#outage && (this.#outage.isHung = false));
    await settledWithin(settled, this.#outage?.isHung ? HUNG_WAIT_MS : STORE_WAIT_MS);
    if (outcome && 'result' in outcome) {
      this.#outage = undefined;
      return outcome;
    }
    const reason = outcome ? messageOf(outcome.error) : `no answer within ${STORE_WAIT_MS} ms`;
    if (!this.#outage) this.#warn(reason);
    this.#outage = { reason, isHung: !outcome };
    return undefined;
  }

  #warn(reason: string): void {
    this.context.logger.warn(`The store cannot be used for OAuth, so tokens are kept in memory for now: ${reason}`);
  }
}

const latestOf = <Value>({ unsaved, stored }: CachedRecord<Value>): Value | undefined =>
  unsaved ? unsaved.value : stored;
