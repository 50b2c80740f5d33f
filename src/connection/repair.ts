import type { Fields } from '../rpc/messages.js';
import { isDeeplyNested } from '../support/json/deep-json.js';
import { isRecord, isString } from '../support/json/json.js';

/** Keywords whose value is a map of schemas, which is not itself a level of the schema. */
const SCHEMA_MAPS = new Set(['properties', 'patternProperties', '$defs', 'definitions', 'dependentSchemas']);

const isFlag = (value: unknown): boolean => typeof value === 'boolean';

/** The optional members of tools, prompts and resources whose type a consumer relies on. */
const OPTIONAL_FIELDS = new Map<string, (value: unknown) => boolean>([
  ['title', isString],
  ['description', isString],
  ['mimeType', isString],
  ['size', Number.isFinite],
  ['annotations', isRecord],
  ['execution', isRecord],
  ['outputSchema', isRecord],
  ['_meta', isRecord],
  ['icons', Array.isArray],
  ['arguments', Array.isArray],
  ['required', isFlag],
  ['readOnlyHint', isFlag],
  ['destructiveHint', isFlag],
  ['idempotentHint', isFlag],
  ['openWorldHint', isFlag],
]);

/** Drops optional members that are null or of the wrong type, and `__proto__`, which would set a copy's prototype. */
export function withoutBadFields(definition: Fields): Fields {
  const isGood = (field: string): boolean =>
    field !== '__proto__' && definition[field] !== null && (OPTIONAL_FIELDS.get(field)?.(definition[field]) ?? true);
  const fields = Object.keys(definition);
  const clean = fields.every(isGood)
    ? { ...definition }
    : Object.fromEntries(fields.filter(isGood).map((field) => [field, definition[field]]));
  if (isRecord(clean.annotations)) clean.annotations = withoutBadFields(clean.annotations);
  if (Array.isArray(clean.arguments)) {
    clean.arguments = clean.arguments
      .filter((argument) => isRecord(argument) && isString(argument.name))
      .map(withoutBadFields);
  }
  return clean;
}

/** Repairs the mistakes that serialisers make in an `inputSchema`. It gives `undefined` if that describes no object. */
export function repairInputSchema(schema: unknown): Fields | undefined {
  // PHP writes an empty map as [].
  const isEmpty = schema === undefined || schema === true || (Array.isArray(schema) && schema.length === 0);
  if (isEmpty) return { type: 'object', properties: {} };
  if (!isRecord(schema) || ![schema.type ?? 'object'].flat().includes('object')) return undefined;
  const repaired: Fields = { ...schema, type: 'object' };
  if ('properties' in schema && !isRecord(schema.properties)) repaired.properties = {};
  if ('required' in schema && !Array.isArray(schema.required)) delete repaired.required;
  return repaired;
}

/** Whether a value nests schemas more than `levels` deep. A list or a map of schemas is not a level itself. */
export function isDeeperThan(value: unknown, levels: number): boolean {
  return isDeeplyNested(value, levels, (key, member) => Array.isArray(member) || SCHEMA_MAPS.has(key));
}
