import { expect, it } from 'vitest';
import { checking, OK, taking } from './support.js';

const DIALECTS = {
  '04': 'http://json-schema.org/draft-04/schema#',
  '06': 'http://json-schema.org/draft-06/schema#',
  '07': 'http://json-schema.org/draft-07/schema#',
  2019: 'https://json-schema.org/draft/2019-09/schema',
  2020: 'https://json-schema.org/draft/2020-12/schema',
  none: undefined,
};
const NEW = ['2019', '2020', 'none'];
const ALL = Object.keys(DIALECTS);

// Each case has a value that the keyword refuses, and the dialects in which the keyword applies.
it.each([
  ['dependentRequired', { dependentRequired: { a: ['b'] } }, { a: 1 }, NEW],
  ['dependentSchemas', { dependentSchemas: { a: { required: ['b'] } } }, { a: 1 }, NEW],
  ['dependencies', { dependencies: { a: ['b'] } }, { a: 1 }, ALL],
  ['unevaluatedProperties', { allOf: [taking({ a: {} })], unevaluatedProperties: false }, { a: 1, b: 1 }, NEW],
  ['maxContains', { contains: { type: 'number' }, maxContains: 1 }, [1, 2], NEW],
  ['prefixItems', { prefixItems: [{ type: 'string' }] }, [1], ['2020', 'none']],
  ['a keyword beside $ref', { $ref: '#/definitions/any', maximum: 0 }, 1, NEW],
  ['a type beside $ref', { $ref: '#/definitions/any', type: 'string' }, 1, NEW],
  ['if and else', { if: { type: 'string' }, else: { maximum: 0 } }, 1, ['07', ...NEW]],
  ['const', { const: 0 }, 1, ['06', '07', ...NEW]],
  ['a boolean exclusiveMinimum', { minimum: 1, exclusiveMinimum: true }, 1, ALL],
  ['a boolean exclusiveMaximum', { maximum: 1, exclusiveMaximum: true }, 1, ALL],
  ['exclusiveMaximum: false', { maximum: 1, exclusiveMaximum: false }, 1, []],
  ['a numeric exclusiveMinimum', { exclusiveMinimum: 1 }, 1, ALL],
  ['a numeric exclusiveMaximum that is met', { exclusiveMaximum: 1 }, 0.5, []],
  ['a type beside an id', { id: 'thing', type: 'string' }, 1, ALL],
  ['format', { format: 'email' }, 'a', []],
])('applies %s in the dialects that have it', async (_, schema, v, expected) => {
  const refusing = [];
  for (const [name, $schema] of Object.entries(DIALECTS)) {
    const { call, warnings } = await checking(taking({ v: schema }, { $schema, definitions: { any: {} } }));
    if ((await call({ v })) !== OK) refusing.push(name);
    expect(warnings()).toEqual([]);
  }
  expect(new Set(refusing)).toEqual(new Set(expected));
});

it.each([
  ['2019', { $recursiveAnchor: true }, { $recursiveRef: '#' }],
  ['2020', { $dynamicAnchor: 'node' }, { $dynamicRef: '#node' }],
  ['04', { definitions: { node: { id: '#node', ...taking({ n: { type: 'number' } }) } } }, { $ref: '#node' }],
])('follows the references of %s', async (name, anchor, child) => {
  const { call } = await checking(taking({ child, n: { type: 'number' } }, { $schema: DIALECTS[name], ...anchor }));
  expect(await call({ child: { n: 1 } })).toBe(OK);
  expect(await call({ child: { n: '1' } })).toContain('"child.n" must be number');
});

it.each(['07', '2019', '2020', 'none'])('takes a list of items as a tuple in %s', async (name) => {
  const tuple = { items: [{ type: 'string' }], additionalItems: false };
  const { call } = await checking(taking({ v: tuple }, { $schema: DIALECTS[name] }));
  expect([await call({ v: ['a'] }), await call({ v: ['a', 1] })]).toEqual([OK, expect.stringContaining('more than 1')]);
});

it.each(['06', '07', '2020'])(
  'compares with the whole of a literal that looks like a reference in %s',
  async (name) => {
    const literal = { $ref: '#/definitions/any', type: 'link', id: 'a' };
    const properties = { const: { const: literal }, enum: { enum: [literal] } };
    const { call } = await checking(taking(properties, { $schema: DIALECTS[name] }));
    expect(await call({ const: literal, enum: literal })).toBe(OK);
    expect(await call({ enum: { $ref: literal.$ref } })).toContain('allowed values');
  },
);
