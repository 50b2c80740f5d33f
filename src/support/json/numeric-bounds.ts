import { withBigInts, withDigits } from './exact-json.js';
import { mapLeaves } from './map-leaves.js';

/** The keywords whose value must be a number. */
const BOUND = /^((m|exclusiveM)(in|ax)imum|(min|max)(Length|Items|Properties|Contains)|multipleOf)$/;

const originals = new WeakMap<object, object>();

/** A schema that any validator or model API takes: a bound past 2^53 is the nearest number, and not its digits. */
export function withNumericBounds<Schema extends object>(schema: Schema): Schema {
  const exact = withBigInts(schema);
  const shown = withDigits(
    mapLeaves(exact, (leaf, _, key) => (typeof leaf === 'bigint' && BOUND.test(String(key)) ? Number(leaf) : leaf)),
  );
  if (shown !== exact) originals.set(shown, exact);
  return shown;
}

/** A schema with a `bigint` for each large integer, also one that `withNumericBounds` has rounded. */
export function exactSchema<Schema extends object>(schema: Schema): Schema {
  return (originals.get(schema) as Schema | undefined) ?? withBigInts(schema);
}
