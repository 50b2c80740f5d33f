import { expect, it } from 'vitest';
import { z } from 'zod';
import { longestBlockOf } from '../support/blocks.js';
import { checking, OK, taking, UNFINISHED } from './support.js';

const amount = { type: 'number', minimum: 0 };
const TOO_LOW = expect.stringContaining('"amount" must be >= 0');
const remote = { $ref: 'https://schemas.invalid/a.json' };

it('does not send a wrong amount beside a text on which a pattern is too slow', async () => {
  const { call, puppet } = await checking(taking({ amount, memo: { pattern: '^(?=(a+)+$)' } }));
  expect(await call({ amount: -5, memo: `${'a'.repeat(60)}b` })).toEqual(UNFINISHED);
  expect(puppet.paramsOf('tools/call')).toEqual([]);
});

it.each([
  ['a remote reference', remote, 1],
  ['a reference to nothing', { $ref: '#/$defs/gone' }, 1],
  ['a ring of references', { $ref: '#/properties/v' }, 1],
  ["Python's pattern", { pattern: '(?P<year>\\d+)' }, 'a'],
  ['an unknown type', { type: 'int' }, 1],
  ["draft-03's required", { type: 'string', required: true }, 'a'],
  ['a bound as text', { minimum: '5' }, 1],
  ['an empty enum', { enum: [] }, 1],
  ['nullable with no type', { nullable: true, allOf: [{ type: 'string' }] }, null],
  ['two schemas with one $id', { allOf: [{ $id: 'urn:a', minimum: 0 }, { $id: 'urn:a' }] }, 1],
  ['a pattern for names', { patternProperties: { '(': {} }, additionalProperties: false }, { a: 1 }],
  ['a remote reference under not', { not: { allOf: [remote] } }, 1],
  ['remote references in oneOf', { oneOf: [remote, { $ref: 'b.json' }] }, 1],
  ['a remote condition', { if: remote, else: false, not: { $ref: '#/properties/v/if' } }, 1],
  ['a remote base', { allOf: [remote], unevaluatedProperties: false }, { a: 1 }],
  ['a remote item to count', { contains: remote, maxContains: 1 }, [1, 2]],
])('skips %s with one warning, and checks the rest', async (_, schema, v) => {
  const { call, warnings } = await checking(taking({ amount, v: schema }));
  expect([await call({ amount: 5, v }), await call({ amount: -5, v })]).toEqual([OK, TOO_LOW]);
  expect(warnings()).toEqual([expect.stringContaining('is skipped')]);
});

it('keeps the keywords beside an unusable one, and the references that work', async () => {
  const v = { pattern: '(', maxLength: 2 };
  const { call } = await checking(taking({ v, amount: { $ref: '#/$defs/amount' } }, { $defs: { amount } }));
  expect([await call({ v: 'abc' }), await call({ amount: -5 })]).toEqual([
    expect.stringContaining('2 characters'),
    TOO_LOW,
  ]);
});

it('checks a value against a schema that is too large to compile whole', async () => {
  // Few properties with many keywords are slow to compile and quick to drop, so a busy machine gives the same result.
  const field = { minLength: 1, maxLength: 9, minimum: 1, maximum: 9, minItems: 1, maxItems: 9, maxProperties: 9 };
  const fields = Array.from({ length: 3000 }, (_, n) => [`p${n}`, field]);
  const properties = {
    ...Object.fromEntries(fields),
    amount,
    unit: { default: 'EUR' },
    tip: { $ref: '#/properties/amount' },
  };
  const { call } = await checking(taking(properties, { required: ['unit'], additionalProperties: false }));
  expect([await call({ p7: 'a', amount: 5 }), await call({ amount: -5 })]).toEqual([OK, TOO_LOW]);
  expect([await call({ tip: -5 }), await call({ other: 1 })]).toEqual([
    expect.stringContaining('"tip" must be >= 0'),
    expect.stringContaining('additional properties'),
  ]);
}, 60_000);

it('checks a choice among a thousand titled values', async () => {
  const oneOf = Array.from({ length: 1000 }, (_, n) => ({ const: `c${n}`, title: `City ${n}` }));
  const { call } = await checking(taking({ city: { oneOf } }));
  expect([await call({ city: 'c900' }), await call({ city: 'x' })]).toEqual([
    OK,
    expect.stringContaining('must be equal'),
  ]);
}, 60_000);

it('takes large values under ordinary schemas', async () => {
  const row = z.object({ id: z.number().min(0), mail: z.email(), tags: z.array(z.string().max(9)) });
  const schema = z.object({
    rows: z.array(row).optional(),
    file: z.base64().optional(),
    slug: z
      .string()
      .regex(/^(\w+-?)+$/)
      .optional(),
  });
  const { call } = await checking(z.toJSONSchema(schema));
  const rows = Array.from({ length: 100_000 }, (_, id) => ({ id, mail: `u${id}@example.com`, tags: ['a'] }));
  expect(await call({ rows })).toBe(OK);
  expect(await call({ file: Buffer.alloc(12_000_000, 'abc').toString('base64') })).toBe(OK);
  expect(await call({ slug: 'word-'.repeat(200_000) })).toBe(OK);
  expect(await call({ rows: [...rows, { ...rows[0], id: -1 }] })).toContain('"rows.100000.id" must be >= 0');
}, 60_000);

it('gives a padded value its extra time off the event loop', async () => {
  const { call } = await checking(taking({ memo: { pattern: '^(?=(a+)+$)' } }));
  await call({});
  let outcome = '';
  const block = await longestBlockOf(async () => {
    outcome = await call({ memo: `${'a'.repeat(60)}b`, padding: 'x'.repeat(1_000_000) });
  });
  expect(outcome).toContain('timed out after 600 ms');
  expect(block).toBeLessThan(250);
});

it('takes the verdict of a check that needed the extra time', async () => {
  const { call } = await checking(taking({ amount, memos: { items: { not: { pattern: '^(?=(a+)+$)' } } } }));
  const slow = { memos: Array(40).fill(`${'a'.repeat(20)}b`), padding: 'x'.repeat(25_000_000) };
  expect([await call({ ...slow, amount: 5 }), await call({ ...slow, amount: -5 })]).toEqual([OK, TOO_LOW]);
});
