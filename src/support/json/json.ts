import { hash } from 'node:crypto';
import { tryOrNothing } from '../../contracts/errors.js';
import { parseExactly, stringifyExactly, withDigits } from './exact-json.js';
import { isContainer, mapLeaves } from './map-leaves.js';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return isContainer(value) && !Array.isArray(value);
}

export const isString = (value: unknown): value is string => typeof value === 'string';

/** Whether two lists hold the very same items, in the same order. */
export const isSameList = <List extends readonly unknown[]>(a: List, b: List): boolean =>
  a === b || (a.length === b.length && a.every((item, index) => item === b[index]));

export function textOrNothing(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** The value of a JSON text, or `undefined` if it is not JSON. */
export function jsonOrNothing(text: string): unknown {
  return tryOrNothing(() => JSON.parse(text));
}

export function jsonEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** JSON that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value);
  return stringifyExactly(value, undefined, (_, part) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}

/** A value as it reads back from its canonical JSON: with sorted keys, and without `undefined` members. */
export const canonicalCopy = (value: unknown): unknown => parseExactly(canonicalJson(value));

/** The SHA-256 of a value's canonical JSON, in hex. */
export function hashOf(value: unknown): string {
  return hash('sha256', canonicalJson(value));
}

/** `mapLeaves` for strings alone. `field` is the nearest object key above the string. */
export function mapStrings<T>(value: T, replace: (text: string, field: string) => string): T {
  return mapLeaves(value, (leaf, _holder, _key, field) => (typeof leaf === 'string' ? replace(leaf, field) : leaf));
}

/** A deep copy of a JSON value. `structuredClone` takes several times as long. */
export function copyJson<T>(value: T): T {
  if (!isContainer(value)) return value;
  if (Array.isArray(value)) return value.map(copyJson) as T;
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyJson(copy[key]);
  return copy as T;
}

/**
 * Makes a function that returns one cached copy of each original, so that users cannot change the original. Unless
 * `keepsBigIntegers`, each `bigint` becomes a string of digits.
 */
export function copier(keepsBigIntegers = false): <T extends object>(original: T) => T {
  const copies = new WeakMap<object, object>();
  return (original) => {
    let copy = copies.get(original);
    if (!copy) copies.set(original, (copy = keepsBigIntegers ? copyJson(original) : withDigits(copyJson(original))));
    return copy as typeof original;
  };
}
