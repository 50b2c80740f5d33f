import { _, type KeywordCxt, type KeywordDefinition, str } from 'ajv/dist/core.js';
import { withNearestNumbers } from '../../support/json/exact-json.js';
import { hiddenField } from '../../support/json/hidden-field.js';
import { isRecord } from '../../support/json/json.js';

/** A keyword that replaces Ajv's own. */
export type Keyword = KeywordDefinition & { readonly keyword: string };

const originals = hiddenField<object>();

/** Ajv does not support `bigint`. It gets a copy with the nearest numbers, and our keywords compare the originals. */
export const roundBigIntegers = <T>(value: T): T =>
  withNearestNumbers(value, (copy, source) => originals.set(copy, source));

const unrounded = <T extends object>(part: T): T => (originals.get(part) as T | undefined) ?? part;

/** The exact value that is sent or received, for a member of a rounded copy. */
function exactMember(value: unknown, parent: Record<string, unknown> | undefined, key: string): unknown {
  if (typeof value === 'object' && value !== null) return unrounded(value);
  if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  const original = parent && unrounded(parent)[key];
  if (typeof original === 'bigint') return original;
  // JSON prints the shortest digits that read back as this number, and those are what the server gets.
  return /^-?\d+$/.test(String(value)) ? BigInt(String(value)) : value;
}

/** Ajv compares every pair of items. This takes linear time. */
const UNIQUE_ITEMS: Keyword = {
  keyword: 'uniqueItems',
  type: 'array',
  schemaType: 'boolean',
  error: { message: ({ params }) => str`must NOT have duplicate items (items ${params.pair} are identical)` },
  code(context) {
    const { gen, data } = context;
    if (!context.schema) return;
    const pair = gen.const('pair', _`${gen.scopeValue('func', { ref: findDuplicates })}(${data})`);
    context.setParams({ pair });
    context.fail(pair);
  },
};

function findDuplicates(items: readonly unknown[]): string | undefined {
  const seen = new Map<string, number>();
  for (const [index, item] of unrounded(items).entries()) {
    const key = equalityKey(item);
    if (seen.has(key)) return `${seen.get(key)} and ${index}`;
    seen.set(key, index);
  }
  return undefined;
}

function equalityKey(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(equalityKey).join()}]`;
  if (!isRecord(value)) return typeof value === 'string' ? JSON.stringify(value) : String(value);
  const names = Object.keys(value).sort();
  return `{${names.map((name) => `${JSON.stringify(name)}:${equalityKey(value[name])}`).join()}}`;
}

/** Generates a failure for when `isBroken` is true of the exact, unrounded value. */
function failWhere(context: KeywordCxt, isBroken: (value: never) => boolean): void {
  const { gen, data, it } = context;
  const [test, exact] = [isBroken, exactMember].map((ref) => gen.scopeValue('func', { ref }));
  context.fail(_`${test}(${exact}(${data}, ${it.parentData}, ${it.parentDataProperty}))`);
}

type Numeric = number | bigint;

const COMPARISONS = {
  '>=': (value: Numeric, limit: Numeric) => value >= limit,
  '<=': (value: Numeric, limit: Numeric) => value <= limit,
  '>': (value: Numeric, limit: Numeric) => value > limit,
  '<': (value: Numeric, limit: Numeric) => value < limit,
};

/** In draft-04 and OpenAPI 3.0, an exclusive bound is a boolean that modifies `minimum` or `maximum`. */
function bound(keyword: string, comparison: keyof typeof COMPARISONS, plainKeyword?: string): Keyword {
  return {
    keyword,
    type: 'number',
    schemaType: plainKeyword ? ['number', 'boolean'] : 'number',
    error: { message: ({ params }) => str`must be ${comparison} ${params.limit}` },
    code(context) {
      const limit: unknown = unrounded(context.parentSchema)[(context.schema === true && plainKeyword) || keyword];
      if (typeof limit !== 'number' && typeof limit !== 'bigint') return;
      context.setParams({ limit: String(limit) });
      const holds = COMPARISONS[comparison];
      // A limit that is a number may have been rounded itself, so the value is rounded alike.
      failWhere(context, (value: Numeric) => !holds(typeof limit === 'number' ? Number(value) : value, limit));
    },
  };
}

/** Makes 0.07 a multiple of 0.01, despite floating-point error. */
const MULTIPLE_TOLERANCE = 1e-8;

const MULTIPLE_OF: Keyword = {
  keyword: 'multipleOf',
  type: 'number',
  schemaType: 'number',
  error: { message: ({ params }) => str`must be multiple of ${params.factor}` },
  code(context) {
    const factor = unrounded(context.parentSchema).multipleOf as Numeric;
    context.setParams({ factor: String(factor) });
    failWhere(context, (value: Numeric) => !isMultiple(value, factor));
  },
};

function isMultiple(value: Numeric, factor: Numeric): boolean {
  if (Number(factor) === 0) return false;
  const isWhole = (number: Numeric): boolean => typeof number === 'bigint' || Number.isSafeInteger(number);
  if (isWhole(value) && isWhole(factor)) return BigInt(value) % BigInt(factor) === 0n;
  const quotient = Number(value) / Number(factor);
  return !(Math.abs(Math.round(quotient) - quotient) > MULTIPLE_TOLERANCE);
}

function choice(keyword: 'enum' | 'const', message: string): Keyword {
  return {
    keyword,
    schemaType: keyword === 'enum' ? 'array' : undefined,
    error: { message, params: ({ params }) => _`{ allowedValues: ${params.allowed} }` },
    code(context) {
      const allowed: unknown = unrounded(context.parentSchema)[keyword];
      const keys = new Set((keyword === 'enum' ? (allowed as unknown[]) : [allowed]).map(equalityKey));
      if (keys.size === 0) throw new Error('enum must have non-empty array');
      context.setParams({ allowed: _`${context.gen.scopeValue('obj', { ref: [allowed] })}[0]` });
      failWhere(context, (value) => !keys.has(equalityKey(value)));
    },
  };
}

export const KEYWORDS = [
  UNIQUE_ITEMS,
  MULTIPLE_OF,
  bound('exclusiveMinimum', '>', 'minimum'),
  bound('exclusiveMaximum', '<', 'maximum'),
];

/** Replacements for a schema that contains a `bigint`. Ajv's own are faster, and correct for any other schema. */
export const EXACT_KEYWORDS = [
  bound('minimum', '>='),
  bound('maximum', '<='),
  choice('enum', 'must be equal to one of the allowed values'),
  choice('const', 'must be equal to constant'),
];
