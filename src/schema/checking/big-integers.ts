import { _, type KeywordCxt } from 'ajv/dist/core.js';
import type { Code } from 'ajv/dist/compile/codegen/index.js';
import { withNearestNumbers } from '../../support/json/exact-json.js';
import { hiddenField } from '../../support/json/hidden-field.js';

// Ajv does not support `bigint`. It gets a copy with the nearest numbers, and our keywords compare the originals.

const originals = hiddenField<object>();

export function roundBigIntegers<T>(value: T): T {
  return withNearestNumbers(value, (copy, source) => originals.set(copy, source));
}

/** The original of an object or array in a rounded copy. */
export function unrounded<T extends object>(part: T): T {
  return (originals.get(part) as T | undefined) ?? part;
}

/** Generates the code that gives a keyword the exact value that is sent or received. */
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
