import { withBigInts, withDigits } from './exact-json.js';
import { mapLeaves } from './map-leaves.js';

/** The keywords whose value must be a number. */
const BOUND = /^((m|exclusiveM)(in|ax)imum|(min|max)(Length|Items|Properties|Contains)|multipleOf)$/;

const originals = new WeakMap<object, object>();

/** Rounds each bound past 2^53 to a number, since validators and model APIs refuse a string there. */
export function withNumericBounds<Schema extends object>(schema: Schema): Schema {
  const exact = withBigInts(schema);
  const shown = withDigits(
    mapLeaves(exact, (leaf, _, key) => (typeof leaf === 'bigint' && BOUND.test(String(key)) ? Number(leaf) : leaf)),
  );
  if (shown !== exact) originals.set(shown, exact);
  return shown;
}

/** The schema with a `bigint` for each large integer, including those that `withNumericBounds` rounded. */
export function exactSchema<Schema extends object>(schema: Schema): Schema {
  return (originals.get(schema) as Schema | undefined) ?? withBigInts(schema);
}
