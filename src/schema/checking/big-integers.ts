import { _, type KeywordCxt } from 'ajv/dist/core.js';
import type { Code } from 'ajv/dist/compile/codegen/index.js';
import { withNearestNumbers } from '../../support/json/exact-json.js';
import { hiddenField } from '../../support/json/hidden-field.js';

// Ajv does not know `bigint`, so it is given the nearest numbers, and the keywords that compare look up the originals.

/** The value that each rounded copy was made from. */
const originals = hiddenField<object>();

export function roundBigIntegers<T>(value: T): T {
  return withNearestNumbers(value, (copy, source) => originals.set(copy, source));
}

/** A part of a rounded value, as it was before. */
export function unrounded<T extends object>(part: T): T {
  return (originals.get(part) as T | undefined) ?? part;
}

/** The code that gives a keyword its value as it is on the wire. */
export function exactData({ gen, data, it }: KeywordCxt): Code {
  return _`${gen.scopeValue('func', { ref: exactMember })}(${data}, ${it.parentData}, ${it.parentDataProperty})`;
}

function exactMember(value: unknown, parent: Record<string, unknown> | undefined, key: string): unknown {
  if (typeof value === 'object' && value !== null) return unrounded(value);
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  const original = parent && unrounded(parent)[key];
  if (typeof original === 'bigint') return original;
  // JSON prints the shortest digits that read back as this number, and those are what the server gets.
  return /^-?\d+$/.test(String(value)) ? BigInt(String(value)) : value;
}
