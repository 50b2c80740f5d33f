import { _, type KeywordDefinition, str } from 'ajv/dist/core.js';
import { isRecord } from '../support/json.js';
import { unrounded } from './big-integers.js';
import type { Schema } from './subschemas.js';

/** A keyword that takes the place of Ajv's own. */
export type Keyword = KeywordDefinition & { readonly keyword: string };

/** Ajv compares every pair of items. This takes linear time. */
export const UNIQUE_ITEMS: Keyword = {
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

/** Takes a number, or a boolean that makes the plain bound exclusive, as draft-04 and OpenAPI 3.0 write it. */
function exclusiveBound(keyword: string, plainKeyword: string, comparison: '>' | '<'): Keyword {
  return {
    keyword,
    type: 'number',
    schemaType: ['number', 'boolean'],
    error: { message: ({ params }) => str`must be ${comparison} ${params.limit}` },
    code(context) {
      const limit: unknown = context.schema === true ? context.parentSchema[plainKeyword] : context.schema;
      if (typeof limit !== 'number') return;
      context.setParams({ limit });
      context.fail(comparison === '>' ? _`${context.data} <= ${limit}` : _`${context.data} >= ${limit}`);
    },
  };
}

export const EXCLUSIVE_BOUNDS = [
  exclusiveBound('exclusiveMinimum', 'minimum', '>'),
  exclusiveBound('exclusiveMaximum', 'maximum', '<'),
];

/** The `params` of an error of `requiredUnless`. */
export interface Omission {
  readonly object: object;
  readonly name: string;
  /** The schema that has the `required`. */
  readonly schema: Schema;
}

/** `required`, except for the omissions that `isAllowed` accepts. */
export function requiredUnless(isAllowed: (omission: Omission) => boolean): Keyword {
  return {
    keyword: 'required',
    type: 'object',
    schemaType: 'array',
    error: {
      message: ({ params }) => str`must have required property '${params.name}'`,
      params: ({ params }) => _`${params.omission}`,
    },
    code(context) {
      const { gen, data, parentSchema: schema } = context;
      const find = (object: object, name: string): Omission | undefined =>
        Object.hasOwn(object, name) || isAllowed({ object, name, schema }) ? undefined : { object, name, schema };
      const findName = gen.scopeValue('func', { ref: find });
      for (const name of context.schema as string[]) {
        const omission = gen.const('omission', _`${findName}(${data}, ${name})`);
        context.setParams({ name, omission });
        context.fail(omission);
      }
    },
  };
}
