import { messageOf, PatchbayError } from '../../contracts/errors.js';
import type { StorePlugin } from '../../contracts/store.js';
import type { PluginLogger } from '../logging/loggers.js';
import { isRecord, jsonOrNothing } from '../json/json.js';
import { ignore } from '../async/waiting.js';

/** How long a cache is kept after its last use. */
export const CACHE_TTL_MS = 30 * 24 * 60 * 60_000;

/** One kind of stored record. A record of a lower `version` is set aside as damaged, so migrate it first. */
export interface RecordFormat<Value> {
  /** The first part of its keys, such as `catalogue`. */
  readonly kind: string;
  readonly version: number;
  /** For a cache: a record expires when it has been neither read nor written for this long, if the store can do that. */
  readonly ttlMs?: number;
  isValid(value: unknown): value is Value;
}

export function assertAtomic(
  store: StorePlugin,
): asserts store is StorePlugin & Required<Pick<StorePlugin, 'setIfAbsent'>> {
  if (typeof store.setIfAbsent === 'function') return;
  const message = 'Deferred calls need a store with an atomic setIfAbsent(key, value), so that none runs twice.';
  throw new PatchbayError('INVALID_CONFIG', `${message} Add it, or use a built-in store.`);
}

/** Rethrows the error of a store of the user's own as a `PatchbayError`, whose cause no model is shown. */
export function storeFailure(cause: unknown): never {
  if (cause instanceof PatchbayError) throw cause;
  throw new PatchbayError('CONNECT_FAILED', `The store failed: ${messageOf(cause)}`, { cause });
}

/** Versioned JSON records of one kind, on any store. A damaged record is set aside, and a newer one is left alone. */
export class Records<Value> {
  readonly #store: StorePlugin;
  readonly #logger: PluginLogger;
  readonly #format: RecordFormat<Value>;

  constructor({ store, logger }: { store: StorePlugin; logger: PluginLogger }, format: RecordFormat<Value>) {
    this.#store = store;
    this.#logger = logger;
    this.#format = format;
  }

  keyOf(id: string): string {
    return `${this.#format.kind}/${id}`;
  }

  async read(id: string): Promise<Value | undefined> {
    const found = await this.#inspect(id);
    if (!found || found === 'newer') return undefined;
    const { ttlMs } = this.#format;
    // A store that is full or read-only still serves what it has.
    if (ttlMs !== undefined) await this.#store.expireAfter?.(this.keyOf(id), ttlMs).catch(ignore);
    return found.value;
  }

  /** `undefined` if the store cannot list its keys. It may scan the whole store, so keep it off the path of a call. */
  async ids(): Promise<string[] | undefined> {
    const prefix = this.keyOf('');
    return (await this.#store.listKeys?.(prefix))?.map((key) => key.slice(prefix.length));
  }

  /**
   * Resolves to the stored text, or to `undefined` if a record from a later release is in the way. `ttlMs` is for a
   * format without one: the record then reads as missing after that time, on any store.
   */
  async write(id: string, value: Value, { ttlMs }: { ttlMs?: number } = {}): Promise<string | undefined> {
    if ((await this.#inspect(id)) === 'newer') return undefined;
    const text = this.#textOf(value, ttlMs);
    await this.#set(this.keyOf(id), text, ttlMs ?? this.#format.ttlMs);
    return text;
  }

  /** Writes a record unless its id has one, and resolves to whether it did. Use an id once, even after `ttlMs`. */
  async create(id: string, value: Value, { ttlMs }: { ttlMs: number }): Promise<boolean> {
    const store = this.#store;
    assertAtomic(store);
    const [key, text] = [this.keyOf(id), this.#textOf(value, ttlMs)];
    return store.expireAfter ? store.setIfAbsent(key, text, { ttlMs }) : store.setIfAbsent(key, text);
  }

  delete(id: string): Promise<void> {
    return this.#store.delete(this.keyOf(id));
  }

  withLock<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#store.withLock(this.keyOf(id), work, signal);
  }

  #textOf(value: Value, ttlMs: number | undefined): string {
    const expiresAt = ttlMs === undefined || this.#store.expireAfter ? undefined : Date.now() + ttlMs;
    return JSON.stringify({ version: this.#format.version, value, expiresAt });
  }

  #set(key: string, text: string, ttlMs: number | undefined): Promise<void> {
    const store = this.#store;
    return ttlMs !== undefined && store.expireAfter ? store.set(key, text, { ttlMs }) : store.set(key, text);
  }

  async #inspect(id: string): Promise<{ value: Value } | 'newer' | undefined> {
    const key = this.keyOf(id);
    const text = await this.#store.get(key);
    // Many database clients give `null` for a missing key, which must not be set aside as a damaged record.
    if (text === undefined || text === null) return undefined;
    const record = jsonOrNothing(text);
    if (isRecord(record) && typeof record.version === 'number') {
      const { version, value, expiresAt } = record;
      if (version > this.#format.version) {
        this.#logger.warn(`The record ${key} is from a later release or is encrypted, and is left unused.`);
        return 'newer';
      }
      if (typeof expiresAt === 'number' && expiresAt <= Date.now()) return undefined;
      if (version === this.#format.version && this.#format.isValid(value)) return { value };
    }
    const aside = `damaged/${key}/${Date.now()}`;
    await this.#set(aside, text, this.#format.ttlMs);
    // Another process may have replaced it meanwhile.
    if ((await this.#store.get(key)) === text) await this.#store.delete(key);
    this.#logger.warn(`The record ${key} is damaged. It was set aside as ${aside}.`);
    return undefined;
  }
}
