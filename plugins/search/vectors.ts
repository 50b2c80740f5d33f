import type { Logger } from 'winston';
import { messageOf } from '../../src/contracts/errors.js';
import type { StorePlugin } from '../../src/contracts/store.js';
import { hashOf, isRecord } from '../../src/support/json.js';
import { type RecordFormat, Records } from '../../src/support/records.js';

/** Of length 1, so that a dot product is a cosine. */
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

/** One server's vectors, as base64 of 32-bit floats, by the hash of the text that was embedded. */
const FORMAT: RecordFormat<Record<string, string>> = {
  kind: 'vectors',
  version: 1,
  isValid: (value): value is Record<string, string> =>
    isRecord(value) &&
    Object.values(value).every((text) => typeof text === 'string' && Buffer.from(text, 'base64').length % 4 === 0),
};

/** One model's vectors in the store. A store that fails costs a warning and some embedding, never a search. */
export class VectorCache {
  readonly #records: Records<Record<string, string>>;
  readonly #logger: Logger;
  readonly #model: string;

  constructor(context: { store: StorePlugin; logger: Logger }, model: string) {
    this.#records = new Records(context, FORMAT);
    this.#logger = context.logger;
    this.#model = model;
  }

  async load(server: string): Promise<Map<string, Vector>> {
    const stored = await this.#records.read(this.#idOf(server)).catch((error: unknown) => this.#warn('read', error));
    const decode = (text: string): Vector => new Float32Array(Uint8Array.from(Buffer.from(text, 'base64')).buffer);
    return new Map(Object.entries(stored ?? {}).map(([hash, text]) => [hash, decode(text)]));
  }

  /** Replaces the server's record, so that the vectors of tools that are gone do not pile up. */
  async save(server: string, vectors: readonly (readonly [hash: string, Vector])[]): Promise<void> {
    const encoded = vectors.map(([hash, vector]) => [hash, Buffer.from(vector.buffer).toString('base64')] as const);
    await this.#records
      .write(this.#idOf(server), Object.fromEntries(encoded))
      .catch((error: unknown) => this.#warn('write', error));
  }

  #idOf(server: string): string {
    return hashOf({ model: this.#model, server });
  }

  #warn(verb: string, error: unknown): undefined {
    this.#logger.warn(`Could not ${verb} the cached vectors: ${messageOf(error)}`);
  }
}
