import { jsonTypeOf, requiredOf, type Schema, typesOf } from '../../schema/reading.js';
import { withDigits } from '../../support/json/exact-json.js';
import { canonicalJson, isString } from '../../support/json/json.js';
import { isPortablePattern } from './patterns.js';
import { branchesOf, holdsSchemas, mapSubschemas, merged, propertiesOf, withNote } from './transforms.js';

const isCount = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 0;
const each = (keywords: string, isValid: (value: unknown) => boolean) =>
  keywords.split(' ').map((keyword) => [keyword, isValid] as const);

/** The keywords that are useful to a model, each with a test for the values that JSON Schema 2020-12 allows. */
const VALID_VALUES = new Map([
  ...each('title description format pattern contentEncoding contentMediaType', isString),
  ...each('minimum maximum exclusiveMinimum exclusiveMaximum', Number.isFinite),
  ...each('minLength maxLength minItems maxItems minProperties maxProperties', isCount),
  ...each('multipleOf', (value) => typeof value === 'number' && value > 0),
  ...each('uniqueItems deprecated', (value) => typeof value === 'boolean'),
  ...each('enum examples', (value) => Array.isArray(value) && value.length > 0),
  ...each('const default', (value) => value !== undefined),
]);

const NUMERIC_KEYWORDS = 'minimum maximum exclusiveMinimum exclusiveMaximum multipleOf default examples'.split(' ');

/** Valid JSON Schema 2020-12 from any draft, in which each object has `properties` and each array `items`. */
export function standardised(given: Schema): Schema {
  const schema = mapSubschemas(withoutBigIntegers(upgraded(given)), standardised);
  const isKept = ([keyword, value]: [string, unknown]): boolean =>
    holdsSchemas(keyword) || VALID_VALUES.get(keyword)?.(value) === true;
  const types = typesOf(schema);
  const required = [...new Set(requiredOf(schema))];
  const result: Schema = {
    ...(types.length > 0 && { type: types.length === 1 ? types[0] : types }),
    ...Object.fromEntries(Object.entries(schema).filter(isKept)),
    ...(required.length > 0 && { required }),
  };
  if (types.includes('array')) result.items ??= {};
  if (types.includes('object')) {
    // Given only empty `properties`, a model would send a free-form object empty.
    if (!schema.properties) result.additionalProperties ??= true;
    const undescribed = required.filter((name) => !Object.hasOwn(propertiesOf(schema), name));
    result.properties = { ...propertiesOf(schema), ...Object.fromEntries(undescribed.map((name) => [name, {}])) };
  }
  // Zod 3 writes an optional value as a union with a branch that allows nothing.
  const possible = branchesOf(result.anyOf).filter((branch) => canonicalJson(branch) !== '{"not":{}}');
  return possible.length > 0 ? { ...result, anyOf: possible } : result;
}

/** Draft 7's tuples and draft 4's exclusive bounds, as 2020-12 writes them. */
function upgraded({ additionalItems, ...schema }: Schema): Schema {
  if (Array.isArray(schema.items)) Object.assign(schema, { prefixItems: schema.items, items: additionalItems ?? {} });
  if (schema.exclusiveMinimum === true) schema.exclusiveMinimum = schema.minimum;
  if (schema.exclusiveMaximum === true) schema.exclusiveMaximum = schema.maximum;
  return schema;
}

/**
 * Provider SDKs round large integers, in the schema and in the model's call. So one in `enum` or `const` is offered as
 * a string, which is converted back on the call, and one in any other keyword moves to the description.
 */
function withoutBigIntegers(given: Schema): Schema {
  const hasBigInteger = (keyword: string): boolean => withDigits(given[keyword]) !== given[keyword];
  const schema = inProse(given, NUMERIC_KEYWORDS.filter(hasBigInteger));
  for (const keyword of ['const', 'enum'].filter(hasBigInteger)) {
    const choices = [schema[keyword]].flat();
    schema[keyword] = withDigits(schema[keyword]);
    if (typesOf(schema).length === 0 || !choices.some((choice) => typeof choice === 'bigint')) continue;
    const hasNumber = choices.some((choice) => typeof choice === 'number');
    const others = typesOf(schema).filter((type) => hasNumber || (type !== 'integer' && type !== 'number'));
    schema.type = [...new Set([...others, 'string'])];
  }
  return schema;
}

/** Moves each pattern that a provider could not compile to the description. */
export function withPortablePatterns(given: Schema, takesLookaround?: boolean): Schema {
  const patterns = {
    pattern: [given.pattern].filter(isString),
    patternProperties: Object.keys(given.patternProperties ?? {}),
  };
  const refused = Object.entries(patterns).flatMap(([keyword, list]) =>
    list.every((pattern) => isPortablePattern(pattern, takesLookaround)) ? [] : keyword,
  );
  const schema = inProse(given, refused);
  // It would forbid the members that the patterns allowed.
  if (refused.includes('patternProperties')) schema.additionalProperties = true;
  return mapSubschemas(schema, (part) => withPortablePatterns(part, takesLookaround));
}

/** Reduces a standardised schema to some keywords. Other constraints move to the description. */
export function withKeywords(given: Schema, keywords: ReadonlySet<string>, maxChoices = Infinity): Schema {
  const reduce = (part: Schema): Schema => withKeywords(part, keywords, maxChoices);
  const whole = withoutAllOf(given);
  const isTupleRefused = whole.prefixItems !== undefined && !keywords.has('prefixItems');
  const described = isTupleRefused ? { ...inProse(whole, ['prefixItems']), items: {} } : whole;
  const { oneOf, const: fixed, ...schema } = mapSubschemas(described, reduce);
  if (oneOf) schema.anyOf ??= oneOf;
  if (fixed !== undefined) schema.enum = [fixed];
  const choices = (schema.enum ?? []) as unknown[];
  const types = new Set(choices.map(jsonTypeOf));
  const isPlainEnum =
    choices.length <= maxChoices && [...types].every((type) => type === 'string' || type === 'number');
  if (types.size === 1 && (types.has('string') || types.has('number'))) schema.type ??= [...types][0];
  if (schema.patternProperties) schema.additionalProperties = true;
  const unsupported = Object.keys(schema).filter((keyword) => !keywords.has(keyword));
  if (!isPlainEnum) unsupported.push('enum');
  for (const keyword of unsupported.filter(holdsSchemas)) delete schema[keyword];
  return inProse(schema, unsupported);
}

function withoutAllOf({ allOf, ...schema }: Schema): Schema {
  return merged([...branchesOf(allOf).map(withoutAllOf), schema]);
}

/** Moves keywords to the description. Call it before subschemas are converted, or their notes are escaped again at each level. */
export function inProse(schema: Schema, keywords: readonly string[]): Schema {
  const entries = Object.entries(schema);
  const notes = entries
    .filter(([keyword]) => keywords.includes(keyword))
    .map(([keyword, value]) => `${keyword}: ${canonicalJson(value)}`);
  const rest = Object.fromEntries(entries.filter(([keyword]) => !keywords.includes(keyword)));
  return notes.length > 0 ? withNote(rest, `(${notes.join(', ')})`) : rest;
}
