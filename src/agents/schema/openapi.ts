import { jsonTypeOf, requiredOf, type Schema, typesOf } from '../../schema/reading.js';
import { parsedOrText } from '../../support/json/exact-json.js';
import { canonicalJson, isRecord } from '../../support/json/json.js';
import { inProse } from './keywords.js';
import { branchesOf, propertiesOf, withNote } from './transforms.js';

// The frameworks send Gemini a schema in `parameters`, which is a subset of OpenAPI 3.0 and not JSON Schema.

/** How to mark a value as nullable. The AI SDK drops the `nullable` keyword, but derives it from a list of types. */
export type NullForm = 'nullable' | 'type';

const FORMATS: Partial<Record<string, readonly unknown[]>> = {
  string: ['date-time'],
  number: ['float', 'double'],
  integer: ['int32', 'int64'],
};
const KEYWORDS_BY_TYPE: Partial<Record<string, readonly string[]>> = {
  string: ['format', 'enum'],
  number: ['format', 'enum', 'minimum', 'maximum'],
  integer: ['format', 'enum', 'minimum', 'maximum'],
  array: ['minItems', 'maxItems'],
};
const ANY_VALUE: Schema[] = [
  { type: 'string', description: 'Text, or an object or array as JSON text.' },
  { type: 'number' },
  { type: 'boolean' },
];
/** LangChain deletes these keys wherever they stand, even as the names of properties. */
export const DELETED_NAMES = ['strict', 'additionalProperties', '$schema'];

/** Converts a schema of Gemini's keywords to a schema in which each part has one type, or is a union of such parts. */
export function forOpenApi(root: Schema, nullForm: NullForm): Schema {
  const convert = (schema: Schema): Schema => {
    const all = branchesIn(schema);
    const typed = all.filter(({ type }) => type !== 'null').map((branch) => ofOneType(branch, convert));
    const branches = [...new Map(typed.map((branch) => [canonicalJson(branch), branch])).values()];
    const [first = { type: 'string' }, ...others] = branches;
    if (typed.length < all.length) {
      Object.assign(first, nullForm === 'nullable' ? { nullable: true } : { type: [first.type, 'null'] });
    }
    // Gemini takes no keyword beside `anyOf`, so the first branch has the description.
    const { description } = schema;
    const notes = [...new Set([description, first.description])].filter(Boolean).join(' ');
    const described = { ...first, ...(notes && { description: notes }) };
    return others.length > 0 ? { anyOf: [described, ...others] } : described;
  };
  const properties = Object.entries(propertiesOf(root)).map(([name, part]) => [name, convert(part)] as const);
  const { description, required } = root;
  const kept = Object.entries({ description, required }).filter(([, value]) => value !== undefined);
  return { type: 'object', ...Object.fromEntries(kept), properties: Object.fromEntries(properties) };
}

/** A schema's alternatives, each with one type. The schema's own description is not copied to them. */
function branchesIn(given: Schema): Schema[] {
  const { anyOf, description: _, ...schema } = given;
  const branches = branchesOf(anyOf);
  // A union beside `properties` only constrains them further. It is dropped here, and validation enforces it.
  if (branches.length > 0 && Object.keys(propertiesOf(schema)).length === 0) {
    return branches.flatMap((branch) =>
      branchesIn({ ...schema, ...branch }).map((each) => ({ description: branch.description, ...each })),
    );
  }
  const types = typesOf(schema);
  if (types.length === 0 && schema.properties) types.push('object');
  if (types.length === 0 && schema.items) types.push('array');
  if (types.length > 0) return types.map((type) => ({ ...schema, type }));
  return ANY_VALUE.map((branch) => ({ ...schema, ...branch }));
}

function ofOneType(schema: Schema, convert: (part: Schema) => Schema): Schema {
  const { type, description } = schema;
  const kept = ['description', ...(KEYWORDS_BY_TYPE[String(type)] ?? [])].filter((key) => schema[key] !== undefined);
  const own: Schema = { type, ...Object.fromEntries(kept.map((keyword) => [keyword, schema[keyword]])) };
  if (type === 'array') {
    const tuple = branchesOf(schema.prefixItems);
    return { ...own, items: convert(tuple.length > 0 ? { anyOf: tuple } : ((schema.items ?? {}) as Schema)) };
  }
  if (type === 'object') {
    const described = new Map(Object.entries(propertiesOf(schema)));
    const required = requiredOf(schema);
    const names = [...new Set([...described.keys(), ...required])];
    // An object with no named properties cannot be described, and a model would send it empty.
    if (described.size === 0 || names.some((name) => DELETED_NAMES.includes(name))) {
      const shape = described.size > 0 || isRecord(schema.additionalProperties);
      const { description: _, ...rest } = schema;
      const note = `(An object, as JSON text${shape ? `, with the schema ${JSON.stringify(rest)}` : ''}.)`;
      return withNote({ type: 'string', description }, note);
    }
    const properties = Object.fromEntries(names.map((name) => [name, convert(described.get(name) ?? {})]));
    return { ...own, properties, ...(required.length > 0 && { required }) };
  }
  const isEnumKept = type === 'string' && branchesOf(own.enum).every((value) => typeof value === 'string' && value);
  return inProse(own, [
    ...(isEnumKept ? [] : ['enum']),
    ...(FORMATS[String(type)]?.includes(own.format) ? [] : ['format']),
  ]);
}

/** Parses the JSON text that a model is told to write where any value is allowed. `schema` is the input of `forOpenApi`. */
export function withAnyValuesParsed(value: unknown, schema: Schema): unknown {
  if (typeof value === 'string') {
    const isAny = branchesIn(schema).some(({ description }) => description === ANY_VALUE[0]!.description);
    return isAny && /^\s*[{[]/.test(value) ? parsedOrText(value) : value;
  }
  const { items, properties } = branchesIn(schema).find(({ type }) => type === jsonTypeOf(value)) ?? {};
  if (Array.isArray(value) && isRecord(items)) return value.map((item) => withAnyValuesParsed(item, items));
  if (!isRecord(value) || !isRecord(properties)) return value;
  const entries = Object.entries(value).map(([name, part]) => {
    const described = Object.hasOwn(properties, name) && (properties[name] as Schema);
    return [name, described ? withAnyValuesParsed(part, described) : part] as const;
  });
  return Object.fromEntries(entries);
}
