import { requiredOf, type Schema, typesOf } from '../../schema/reading.js';
import { withDigits } from '../../support/json/exact-json.js';
import { canonicalJson, isString } from '../../support/json/json.js';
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

const GEMINI_KEYWORDS = new Set([
  ...['type', 'format', 'title', 'description', 'enum', 'minimum', 'maximum', 'anyOf'],
  ...['items', 'prefixItems', 'minItems', 'maxItems', 'properties', 'additionalProperties', 'required'],
]);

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
  // Providers compile a pattern with engines that lack JavaScript's Unicode classes and named groups.
  const isExotic = typeof result.pattern === 'string' && /\\[pPu]\{|\(\?<[^=!]|\[\^\]/.test(result.pattern);
  return isExotic ? inProse(result, ['pattern']) : result;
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

/** Reduces a standardised schema to the keywords that Gemini supports. Other constraints move to the description. */
export function forGemini(given: Schema): Schema {
  const { oneOf, const: fixed, ...schema } = mapSubschemas(withoutAllOf(given), forGemini);
  if (oneOf) schema.anyOf ??= oneOf;
  if (fixed !== undefined) schema.enum = [fixed];
  if (Array.isArray(schema.enum) && schema.enum.every(isString)) schema.type ??= 'string';
  const isPlainEnum = [schema.enum ?? ''].flat().every((value) => ['string', 'number'].includes(typeof value));
  const unsupported = Object.keys(schema).filter((keyword) => !GEMINI_KEYWORDS.has(keyword));
  if (!isPlainEnum) unsupported.push('enum');
  for (const keyword of unsupported.filter(holdsSchemas)) delete schema[keyword];
  return inProse(schema, unsupported);
}

function withoutAllOf({ allOf, ...schema }: Schema): Schema {
  return merged([...branchesOf(allOf).map(withoutAllOf), schema]);
}

export function inProse(schema: Schema, keywords: readonly string[]): Schema {
  const entries = Object.entries(schema);
  const notes = entries
    .filter(([keyword]) => keywords.includes(keyword))
    .map(([keyword, value]) => `${keyword}: ${canonicalJson(value)}`);
  const rest = Object.fromEntries(entries.filter(([keyword]) => !keywords.includes(keyword)));
  return notes.length > 0 ? withNote(rest, `(${notes.join(', ')})`) : rest;
}
