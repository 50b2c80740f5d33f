import { setImmediate } from 'node:timers/promises';
import { hashOf, isRecord, messageOf, type RecordFormat, Records, type SearchContext } from '../../src/plugin/index.js';
import type { Vector } from './vectors.js';

/** Reading or writing one record blocks the event loop, so a large server's vectors are kept in several. */
const VECTORS_PER_RECORD = 256;

/** Vectors of one server, as base64 of 32-bit floats, by the hash of the text that was embedded. */
const FORMAT: RecordFormat<Record<string, string>> = {
  kind: 'vectors',
  version: 1,
  ttlMs: 30 * 24 * 60 * 60_000,
  isValid: (value): value is Record<string, string> =>
    isRecord(value) &&
    Object.values(value).every((text) => typeof text === 'string' && Buffer.byteLength(text, 'base64') % 4 === 0),
};

/** Caches one model's vectors in the store. If the store fails, it logs a warning and the texts are embedded again. */
export class VectorCache {
  readonly #records: Records<Record<string, string>>;

  constructor(
    private readonly context: SearchContext,
    private readonly model: string,
  ) {
    this.#records = new Records(context, FORMAT);
  }

  async load(server: string): Promise<Map<string, Vector>> {
    const vectors = new Map<string, Vector>();
    try {
      for (let part = 0; ; part++) {
        const stored = Object.entries((await this.#records.read(this.#idOf(server, part))) ?? {});
        for (const [hash, text] of stored) {
          vectors.set(hash, new Float32Array(new Uint8Array(Buffer.from(text, 'base64')).buffer));
        }
        if (stored.length < VECTORS_PER_RECORD) break;
        await setImmediate();
      }
    } catch (error) {
      this.context.logger.warn(`Could not read the cached vectors: ${messageOf(error)}`);
    }
    return vectors;
  }

  /** Writes over the server's records. */
  async save(server: string, vectors: ReadonlyMap<string, Vector>): Promise<void> {
    const all = [...vectors];
    try {
      // The last record is never full, which tells `load` where to stop.
      for (let part = 0; part * VECTORS_PER_RECORD <= all.length; part++) {
        const encoded = all
          .slice(part * VECTORS_PER_RECORD, (part + 1) * VECTORS_PER_RECORD)
          .map(([hash, vector]) => [hash, Buffer.from(vector.buffer).toString('base64')] as const);
        await this.#records.write(this.#idOf(server, part), Object.fromEntries(encoded));
        await setImmediate();
      }
    } catch (error) {
      this.context.logger.warn(`Could not write the cached vectors: ${messageOf(error)}`);
    }
  }

  #idOf(server: string, part: number): string {
    return hashOf({ model: this.model, server, ...(part > 0 && { part }) });
  }
}
