import type { Schema } from './subschemas.js';

// Lenient readers of single keywords. A server's schema may be of any draft, or malformed.

export const JSON_TYPES = new Set<unknown>(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);

/** The items of a keyword that takes one value or a list. */
export const listOf = (value: unknown): unknown[] =>
  Array.isArray(value) ? value : value === undefined ? [] : [value];

export const requiredOf = ({ required }: Schema): string[] =>
  Array.isArray(required) ? required.filter((name) => typeof name === 'string') : [];

/** The stated types, with `null` for OpenAPI's `nullable`. Empty if there are none, or if one is not a JSON Schema type. */
export function typesOf({ type, nullable }: Schema): string[] {
  const names = listOf(type).map((name) => (typeof name === 'string' ? name.toLowerCase() : ''));
  if (!names.every((name) => JSON_TYPES.has(name))) return [];
  return [...new Set(nullable === true && names.length > 0 ? [...names, 'null'] : names)];
}

/** The values that `const` or `enum` allows, or `undefined` if the schema has neither. */
export function choicesOf(schema: Schema): unknown[] | undefined {
  if ('const' in schema) return [schema.const];
  return Array.isArray(schema.enum) ? schema.enum : undefined;
}

/** The schemas of an array's first items and of all later ones, whether written as in 2020-12 or as in draft-07. */
export function itemsOf({ prefixItems, items, additionalItems }: Schema): { prefix: unknown[]; rest: unknown } {
  return Array.isArray(items) ? { prefix: items, rest: additionalItems } : { prefix: listOf(prefixItems), rest: items };
}

/** The JSON Schema type of a value. An integer is a `'number'`. */
export function jsonTypeOf(value: unknown): string {
  if (typeof value === 'bigint') return 'number';
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

/** An own property or an item, or `undefined` if there is none. */
export function memberOf(container: unknown, key: string): unknown {
  if (typeof container !== 'object' || container === null || !Object.hasOwn(container, key)) return undefined;
  return (container as Schema)[key];
}
