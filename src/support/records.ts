import type { Logger } from 'winston';
import type { StorePlugin } from '../contracts/store.js';
import { isRecord, jsonOrNothing } from './json.js';

/** One kind of stored record. A change to its shape needs a higher `version` and a tested migration. */
export interface RecordFormat<Value> {
  /** The first part of its keys, such as `catalogue`. */
  readonly kind: string;
  readonly version: number;
  isValid(value: unknown): value is Value;
}

type Reading<Value> =
  { state: 'good'; value: Value } | { state: 'missing' | 'newer' } | { state: 'damaged'; text: string };

/** Versioned records of one kind, on any store. It never destroys what it cannot read. */
export class Records<Value> {
  readonly #store: StorePlugin;
  readonly #logger: Logger;
  readonly #format: RecordFormat<Value>;

  constructor({ store, logger }: { store: StorePlugin; logger: Logger }, format: RecordFormat<Value>) {
    this.#store = store;
    this.#logger = logger;
    this.#format = format;
  }

  keyOf(id: string): string {
    return `${this.#format.kind}/${id}`;
  }

  async read(id: string): Promise<Value | undefined> {
    const reading = await this.#inspect(id);
    return reading.state === 'good' ? reading.value : undefined;
  }

  /** Gives the text that it stored. It leaves a record from a later release as it is. */
  async write(id: string, value: Value): Promise<string | undefined> {
    if ((await this.#inspect(id)).state === 'newer') return undefined;
    const text = JSON.stringify({ version: this.#format.version, value });
    await this.#store.set(this.keyOf(id), text);
    return text;
  }

  delete(id: string): Promise<void> {
    return this.#store.delete(this.keyOf(id));
  }

  withLock<T>(id: string, work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#store.withLock(this.keyOf(id), work, signal);
  }

  async #inspect(id: string): Promise<Reading<Value>> {
    const key = this.keyOf(id);
    const reading = this.#parse(await this.#store.get(key));
    if (reading.state === 'newer') this.#logger.warn(`The record ${key} is from a later release, and is left unused.`);
    if (reading.state === 'damaged') {
      const aside = `damaged/${key}/${Date.now()}`;
      await this.#store.set(aside, reading.text);
      // Another process may have replaced it meanwhile.
      if ((await this.#store.get(key)) === reading.text) await this.#store.delete(key);
      this.#logger.warn(`The record ${key} is damaged. It was set aside as ${aside}.`);
    }
    return reading;
  }

  #parse(text: string | undefined): Reading<Value> {
    if (text === undefined) return { state: 'missing' };
    const record = jsonOrNothing(text);
    if (isRecord(record) && typeof record.version === 'number') {
      const { version, value } = record;
      if (version > this.#format.version) return { state: 'newer' };
      if (version === this.#format.version && this.#format.isValid(value)) return { state: 'good', value };
    }
    return { state: 'damaged', text };
  }
}
