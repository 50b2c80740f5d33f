import { createHash } from 'node:crypto';
import { stringifyExactly, withDigits } from './exact-json.js';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function textOrNothing(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** The value of a JSON text, or `undefined` if it is not JSON. */
export function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** One UTF-16 unit, as JSON escapes it. */
export function jsonEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** JSON that is the same for equal values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  return stringifyExactly(value, undefined, (_, part) =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );
}

/** The SHA-256 of a value's canonical JSON, in hex. */
export function hashOf(value: unknown): string {
  return createHash('sha256').update(canonicalJson(value)).digest('hex');
}

/**
 * A JSON value with each string replaced. Parts in which nothing changes are not copied.
 * `key` is the nearest object key above the string.
 */
export function mapStrings<T>(value: T, replace: (text: string, key: string) => string, key = ''): T {
  if (typeof value === 'string') return replace(value, key) as T;
  if (typeof value !== 'object' || value === null) return value;
  const isList = Array.isArray(value);
  let copy: T | undefined;
  for (const name in value) {
    const part = mapStrings(value[name], replace, isList ? key : name);
    if (part === value[name]) continue;
    copy ??= (isList ? [...value] : { ...value }) as T;
    copy[name] = part;
  }
  return copy ?? value;
}

/** A deep copy of a JSON value. `structuredClone` takes several times as long. */
export function copyJson<T>(value: T): T {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(copyJson) as T;
  const copy = { ...value };
  for (const key in copy) if (typeof copy[key] === 'object') copy[key] = copyJson(copy[key]);
  return copy;
}

/** Hands out one copy of each original, so that whoever changes it changes nothing else. A copy serialises, unless it keeps its bigints. */
export function copier(keepsBigIntegers = false): <T extends object>(original: T) => T {
  const copies = new WeakMap<object, object>();
  return (original) => {
    let copy = copies.get(original);
    if (!copy) copies.set(original, (copy = keepsBigIntegers ? copyJson(original) : withDigits(copyJson(original))));
    return copy as typeof original;
  };
}
