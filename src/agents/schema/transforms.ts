import { APPLICATORS, holdsSchemasByName, requiredOf, type Schema } from '../../schema/reading.js';
import { isRecord } from '../../support/json/json.js';

/** Providers are not sent these applicators. Validation still enforces them. */
const UNSENT = ['dependencies', 'unevaluatedProperties', 'unevaluatedItems'];
const SENT = new Set(APPLICATORS.filter((keyword) => !UNSENT.includes(keyword)));
const LISTS = ['prefixItems', 'allOf', 'anyOf', 'oneOf'];

export const CUT_NOTE = '(Nested fields are not shown.)';

export const holdsSchemas = (keyword: string): boolean => SENT.has(keyword);

/**
 * A copy with `replace` applied to each direct subschema. A malformed subschema becomes `{}`, and a malformed list or
 * map of them is dropped.
 */
export function mapSubschemas(schema: Schema, replace: (part: Schema) => Schema): Schema {
  const visit = (part: unknown): Schema => replace(isRecord(part) ? part : part === false ? { not: {} } : {});
  const entries = Object.entries(schema).flatMap(([keyword, value]): [string, unknown][] => {
    if (!holdsSchemas(keyword)) return [[keyword, value]];
    if (keyword === 'additionalProperties' && typeof value === 'boolean') return [[keyword, value]];
    if (LISTS.includes(keyword) || (keyword === 'items' && Array.isArray(value))) {
      return Array.isArray(value) && value.length > 0 ? [[keyword, value.map(visit)]] : [];
    }
    if (!holdsSchemasByName(keyword)) return [[keyword, visit(value)]];
    if (!isRecord(value)) return [];
    return [[keyword, Object.fromEntries(Object.entries(value).map(([name, part]) => [name, visit(part)]))]];
  });
  return Object.fromEntries(entries);
}

// These two assume a well-formed schema, as `mapSubschemas` returns.
export const propertiesOf = (schema: Schema): Record<string, Schema> =>
  (schema.properties ?? {}) as Record<string, Schema>;
export const branchesOf = (list: unknown): Schema[] => (list ?? []) as Schema[];

export function propertyVariants(schemas: readonly Schema[]): [name: string, Schema[]][] {
  const variants = new Map<string, Schema[]>();
  for (const [name, part] of schemas.flatMap((schema) => Object.entries(propertiesOf(schema)))) {
    if (!variants.get(name)?.push(part)) variants.set(name, [part]);
  }
  return [...variants];
}

/** Approximates `allOf`: `properties` and `required` are combined, and for any other keyword the last value wins. */
export function merged(schemas: readonly Schema[]): Schema {
  if (schemas.length === 1) return schemas[0]!;
  const properties = propertyVariants(schemas).map(([name, parts]) => [name, merged(parts)] as const);
  const required = [...new Set(schemas.flatMap(requiredOf))];
  return {
    ...Object.fromEntries(schemas.flatMap((schema) => Object.entries(schema))),
    ...(properties.length > 0 && { properties: Object.fromEntries(properties) }),
    ...(required.length > 0 && { required }),
  };
}

/** A schema with at most so many levels of subschemas. Of one that had more, only the type and description are kept. */
export function withLevels(schema: Schema, levels: number): Schema {
  if (levels > 0) return mapSubschemas(schema, (part) => withLevels(part, levels - 1));
  const { type, nullable, description } = schema;
  const isNested = Object.entries(schema).some(
    ([keyword, value]) => holdsSchemas(keyword) && typeof value === 'object',
  );
  return isNested ? withNote({ type, nullable, description }, CUT_NOTE) : schema;
}

export function withNote(schema: Schema, note: string): Schema {
  const { description } = schema;
  return { ...schema, description: typeof description === 'string' && description ? `${description} ${note}` : note };
}
