import { setImmediate } from 'node:timers/promises';
import {
  forEachInSlices,
  hashOf,
  isRecord,
  messageOf,
  type RecordFormat,
  Records,
  type SearchContext,
} from '../../src/plugin/index.js';

/** Normalized to unit length, so that a dot product is a cosine. */
export type Vector = Float32Array;

export function unitVector(numbers: ArrayLike<number>): Vector {
  const vector = Float32Array.from(numbers);
  const length = Math.sqrt(dot(vector, vector));
  if (vector.length === 0 || !Number.isFinite(length)) throw new Error('A vector must be a list of finite numbers.');
  return vector.map((number) => number / (length || 1));
}

export function dot(a: Vector, b: Vector): number {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += a[index]! * b[index]!;
  return sum;
}

/** How much a tool's centrality in the catalogue adjusts its cosines. docs/search.md describes the tuning. */
const CENTRALITY_WEIGHT = 1.2;

/**
 * The exponent for each tool's cosines. A general tool lies near the catalogue's centre and further from any one query,
 * so its exponent is below 1, which raises its cosines. A specialised tool's is above 1.
 */
export async function cosinePowers(vectors: readonly Vector[]): Promise<Map<Vector, number>> {
  const centre = new Float32Array(vectors[0]?.length ?? 0);
  await forEachInSlices(vectors, (vector) => {
    for (let index = 0; index < centre.length; index++) centre[index]! += vector[index]! / vectors.length;
  });
  const usual = dot(centre, centre);
  const powers = new Map<Vector, number>();
  await forEachInSlices(vectors, (vector) => {
    powers.set(vector, Math.exp(CENTRALITY_WEIGHT * (usual - dot(vector, centre))));
  });
  return powers;
}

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

  /** Writes over the server's records, so that the vectors of tools that are gone do not pile up. */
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
