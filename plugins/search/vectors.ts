import { forEachInSlices } from '../../src/plugin/index.js';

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

/** A dot product with this is half the cosine with `own`, and half the mean cosine with `examples`. */
export function withExamples(own: Vector, examples: readonly Vector[]): Vector {
  if (examples.length === 0) return own;
  const sumAt = (index: number): number => examples.reduce((sum, example) => sum + example[index]!, 0);
  return own.map((number, index) => (number + sumAt(index) / examples.length) / 2);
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
