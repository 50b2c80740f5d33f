import { messageOf } from '../../src/contracts/errors.js';
import type { TransportContext } from '../../src/contracts/transport.js';
import { type RecordFormat, Records } from '../../src/support/records.js';
import { settledWithin } from '../../src/support/waiting.js';

/** A store that takes longer than this counts as down. */
const STORE_WAIT_MS = 3000;
/** Longer than a holder can need for its request, or a dead holder's lock to expire. */
const LOCK_WAIT_MS = 60_000;

/** The records that a store has failed to take, by key. They outlive a connection. */
export type Unsaved = Map<string, { readonly value: unknown; readonly replaces: string | undefined }>;

/** Records of one kind that stay usable while the store is down, and are saved when it is back. */
export class Shelf<Value> {
  readonly #records: Records<Value>;
  readonly #context: TransportContext;
  readonly #unsaved: Unsaved;
  /** What the store last held. */
  readonly #seen = new Map<string, Value | undefined>();
  #isDown = false;

  constructor(context: TransportContext, format: RecordFormat<Value>, unsaved: Unsaved) {
    this.#records = new Records(context, format);
    this.#context = context;
    this.#unsaved = unsaved;
  }

  /** Whether the last use of the store failed. */
  get isDown(): boolean {
    return this.#isDown;
  }

  isUnsaved(id: string): boolean {
    return this.#unsaved.has(this.#records.keyOf(id));
  }

  async read(id: string): Promise<Value | undefined> {
    await this.#attempt(this.#records.read(id).then((value) => this.#seen.set(id, value)));
    const key = this.#records.keyOf(id);
    const held = this.#unsaved.get(key);
    if (!held) return this.#seen.get(id);
    if (!this.#isDown && JSON.stringify(this.#seen.get(id)) !== held.replaces) {
      // Another process has written since, and its word is the later.
      this.#unsaved.delete(key);
      return this.#seen.get(id);
    }
    if (!this.#isDown) await this.write(id, held.value as Value | undefined);
    return held.value as Value | undefined;
  }

  /** `undefined` deletes the record. */
  async write(id: string, value: Value | undefined): Promise<void> {
    const key = this.#records.keyOf(id);
    const replaces = this.#unsaved.get(key)?.replaces ?? JSON.stringify(this.#seen.get(id));
    await this.#attempt(value === undefined ? this.#records.delete(id) : this.#records.write(id, value));
    if (this.#isDown) return void this.#unsaved.set(key, { value, replaces });
    this.#unsaved.delete(key);
    this.#seen.set(id, value);
  }

  /** Runs `work` under the record's lock, or without it if the store cannot give one. */
  async withLock<T>(id: string, work: () => Promise<T>): Promise<T> {
    await this.#attempt(this.#records.read(id));
    if (this.#isDown) return work();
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

  async #attempt(use: Promise<unknown>): Promise<void> {
    let failure: unknown = `no answer within ${STORE_WAIT_MS} ms`;
    const outcome = use.then(
      () => (failure = undefined),
      (error: unknown) => (failure = error ?? 'it failed'),
    );
    await settledWithin(outcome, STORE_WAIT_MS);
    if (failure !== undefined && !this.#isDown) this.#warn(failure);
    this.#isDown = failure !== undefined;
  }

  #warn(failure: unknown): void {
    this.#context.logger.warn(`The store cannot be used for OAuth, so memory serves for now: ${messageOf(failure)}`);
  }
}
