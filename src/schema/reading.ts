import { isRecord } from '../support/json/json.js';

// Lenient readers of a server's schema, which may be of any draft, or malformed.

export type Schema = Record<string, unknown>;

/** Keywords whose subschemas apply to the same value as the schema itself. */
export const IN_PLACE_APPLICATORS = [
  ...['allOf', 'anyOf', 'oneOf', 'not', 'if', 'then', 'else'],
  ...['dependentSchemas', 'dependencies'],
];
/** Keywords whose subschemas apply to the value's properties or items. */
export const CHILD_APPLICATORS = [
  ...['properties', 'patternProperties', 'additionalProperties', 'unevaluatedProperties', 'propertyNames'],
  ...['prefixItems', 'items', 'additionalItems', 'unevaluatedItems', 'contains'],
];
export const APPLICATORS = [...IN_PLACE_APPLICATORS, ...CHILD_APPLICATORS];

const MAPS = new Set(['properties', 'patternProperties', 'dependentSchemas', 'dependencies', '$defs', 'definitions']);

/** Whether a keyword's value maps names to subschemas. Any other applicator holds one subschema or a list of them. */
export const holdsSchemasByName = (keyword: string): boolean => MAPS.has(keyword);

/** The subschemas directly under these keywords. Boolean schemas and malformed values are left out. */
export function subschemasAt(schema: Schema, keywords: readonly string[]): Schema[] {
  // Most keywords are absent, and `flatMap` is slow enough to matter in a schema with thousands of properties.
  const present = keywords.filter((keyword) => typeof schema[keyword] === 'object');
  return present
    .flatMap((keyword) => (MAPS.has(keyword) ? Object.values(schema[keyword] ?? {}) : schema[keyword]))
    .filter(isRecord);
}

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

export function jsonTypeOf(value: unknown): string {
  if (typeof value === 'bigint') return 'number';
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

export function memberOf(container: unknown, key: string): unknown {
  if (typeof container !== 'object' || container === null || !Object.hasOwn(container, key)) return undefined;
  return (container as Schema)[key];
}
