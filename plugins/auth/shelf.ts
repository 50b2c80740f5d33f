import { messageOf } from '../../src/contracts/errors.js';
import type { TransportContext } from '../../src/contracts/transport.js';
import { type RecordFormat, Records } from '../../src/support/records.js';
import { settledWithin } from '../../src/support/waiting.js';

/** A store that takes longer than this counts as down. */
const STORE_WAIT_MS = 3000;
/** The wait while an earlier use is still unanswered. */
const HUNG_WAIT_MS = 250;
/** Longer than a holder can need for its request, or a dead holder's lock to expire. */
const LOCK_WAIT_MS = 60_000;

interface Remembered<Value> {
  /** What the store last held. */
  stored?: Value;
  /** What it has failed to take since. */
  unsaved?: { readonly value: Value | undefined };
}

/** What is known of one store's records, by key. It outlives a connection. */
export type Memory = Map<string, Remembered<unknown>>;

/** Records of one kind that stay usable while the store is down, and are saved when it is back. */
export class Shelf<Value> {
  readonly #records: Records<Value>;
  readonly #context: TransportContext;
  readonly #memory: Memory;
  #state: 'up' | 'down' | 'hung' = 'up';

  constructor(context: TransportContext, format: RecordFormat<Value>, memory: Memory) {
    this.#records = new Records(context, format);
    this.#context = context;
    this.#memory = memory;
  }

  /** Whether the last use of the store failed. */
  get isDown(): boolean {
    return this.#state !== 'up';
  }

  isUnsaved(id: string): boolean {
    return this.#recall(id).unsaved !== undefined;
  }

  async read(id: string): Promise<Value | undefined> {
    const known = this.#recall(id);
    const reading = await this.#attempt(this.#records.read(id));
    if (!reading) return known.unsaved ? known.unsaved.value : known.stored;
    // If another process has written since, its word is the later.
    if (JSON.stringify(reading.result) !== JSON.stringify(known.stored)) known.unsaved = undefined;
    known.stored = reading.result;
    const { unsaved } = known;
    if (unsaved) await this.write(id, unsaved.value);
    return unsaved ? unsaved.value : reading.result;
  }

  /** `undefined` deletes the record. */
  async write(id: string, value: Value | undefined): Promise<void> {
    const known = this.#recall(id);
    const isSaved = await this.#attempt<unknown>(
      value === undefined ? this.#records.delete(id) : this.#records.write(id, value),
    );
    known.unsaved = isSaved ? undefined : { value };
    if (isSaved) known.stored = value;
  }

  /** Runs `work` under the record's lock, or without it if the store cannot give one. */
  async withLock<T>(id: string, work: () => Promise<T>): Promise<T> {
    // A store that hangs would not refuse the lock, but leave it awaited.
    if (!(await this.#attempt(this.#records.read(id)))) return work();
    let working: Promise<T> | undefined;
    const signal = AbortSignal.any([this.#context.signal, AbortSignal.timeout(LOCK_WAIT_MS)]);
    await this.#records
      .withLock(id, () => (working = work()), signal)
      .catch((error: unknown) => {
        if (working) return;
        this.#context.signal.throwIfAborted();
        this.#warn(error);
      });
    return working ?? work();
  }

  #recall(id: string): Remembered<Value> {
    const key = this.#records.keyOf(id);
    if (!this.#memory.has(key)) this.#memory.set(key, {});
    return this.#memory.get(key) as Remembered<Value>;
  }

  async #attempt<T>(use: Promise<T>): Promise<{ result: T } | undefined> {
    let outcome: { result: T } | { error: unknown } | undefined;
    const settled = use
      .then(
        (result) => (outcome = { result }),
        (error: unknown) => (outcome = { error }),
      )
      .finally(() => this.#state === 'hung' && (this.#state = 'down'));
    await settledWithin(settled, this.#state === 'hung' ? HUNG_WAIT_MS : STORE_WAIT_MS);
    if (outcome && 'result' in outcome) {
      this.#state = 'up';
      return outcome;
    }
    if (this.#state === 'up') this.#warn(outcome ? outcome.error : `no answer within ${STORE_WAIT_MS} ms`);
    this.#state = outcome ? 'down' : 'hung';
    return undefined;
  }

  #warn(failure: unknown): void {
    this.#context.logger.warn(`The store cannot be used for OAuth, so memory serves for now: ${messageOf(failure)}`);
  }
}
