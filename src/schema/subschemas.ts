import { isRecord } from '../support/json/json.js';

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
