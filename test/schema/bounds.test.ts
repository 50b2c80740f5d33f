import { expect, it, onTestFinished } from 'vitest';
import { checking, OK, taking, UNFINISHED } from './support.js';

const nested = (depth) => JSON.parse('['.repeat(depth) + ']'.repeat(depth));
const self = { $ref: '#/properties/v' };
/** Each of forty definitions uses the next twice. */
const doubling = (keyword, refTo = (n) => `#/$defs/d${n}`, own = () => ({})) => ({
  properties: { v: { $ref: refTo(0) } },
  $defs: Object.fromEntries(
    Array.from({ length: 41 }, (_, n) => [
      `d${n}`,
      { ...own(n), ...(n < 40 ? { [keyword]: [{ $ref: refTo(n + 1) }, { $ref: refTo(n + 1) }] } : { type: 'string' }) },
    ]),
  ),
});

it.each([
  ['recursion that doubles', { properties: { v: { allOf: [{ items: self }, { items: self }] } } }, nested(60)],
  ['wide recursion on a shallow value', { properties: { v: { allOf: Array(30).fill({ items: self }) } } }, nested(10)],
  ['a cycle that consumes nothing', { properties: { v: { allOf: [self] } } }, 1],
  ['allOf that doubles', doubling('allOf'), 'a'],
  ['oneOf that doubles', doubling('oneOf'), 'a'],
  [
    'doubling behind anchors',
    doubling(
      'allOf',
      (n) => `#a${n}`,
      (n) => ({ $anchor: `a${n}` }),
    ),
    'a',
  ],
  [
    'doubling behind a pointer that an inner $id redirects',
    { properties: { v: { $id: 'urn:test:inner', ...doubling('allOf') } }, $defs: { d0: {} } },
    { v: 'a' },
  ],
  [
    'many branches on many items',
    {
      properties: { v: { items: { allOf: Array(100).fill({ $ref: '#/$defs/text' }) } } },
      $defs: { text: { allOf: Array(100).fill({ minLength: 1 }) } },
    },
    Array(2000).fill('a'.repeat(2000)),
  ],
])('refuses the one value whose check cannot finish, with %s, and checks the next', async (_, schema, v) => {
  const properties = { ...schema.properties, n: { type: 'number' } };
  const { call } = await checking({ ...schema, properties }, 'outputSchema');
  expect([await call({ v }), await call({ n: 'one' })]).toEqual([
    UNFINISHED,
    expect.stringContaining('"n" must be number'),
  ]);
});

it('lets timers run between slow checks that arrive together', async () => {
  const { call, puppet } = await checking(taking({ v: { pattern: '^(?=(a+)+$)' } }));
  await call({});
  const events = [];
  const timer = setInterval(() => events.push('timer'), 1);
  onTestFinished(() => clearInterval(timer));
  const values = ['a'.repeat(60), 'a'.repeat(61), '', 'a'.repeat(62)].map((start) => `${start}b`);

  const calls = values.map((v) => call({ v }).finally(() => events.push(v)));
  expect(await Promise.all(calls)).toEqual([UNFINISHED, UNFINISHED, expect.stringContaining('must match'), UNFINISHED]);
  // The refusal is the third check, and the first two use up a time limit each.
  expect(events.slice(0, events.indexOf('b')).filter((event) => event === 'timer').length).toBeGreaterThanOrEqual(2);
  expect(puppet.paramsOf('tools/call')).toHaveLength(1);
});

it('checks an honest recursive schema to any depth', async () => {
  const { call, warnings } = await checking(taking({ v: { type: 'array', items: self } }));
  expect([await call({ v: nested(3) }), await call({ v: nested(60) })]).toEqual([OK, OK]);
  expect(await call({ v: JSON.parse(`${'['.repeat(60)}1${']'.repeat(60)}`) })).toContain('must be array');
  expect(warnings()).toEqual([]);
});

it('finds a duplicate among 20,000 items', async () => {
  const { call, warnings } = await checking(taking({ v: { uniqueItems: true } }));
  const v = Array.from({ length: 20_000 }, (_, n) => n);
  expect([await call({ v }), await call({ v: [7, ...v] })]).toEqual([OK, expect.stringContaining('0 and 8')]);
  expect(warnings()).toEqual([]);
});

it('compares unique items as JSON values', async () => {
  const { call } = await checking(taking({ v: { uniqueItems: true } }));
  expect(await call({ v: [1, '1', [1], ['1'], true, 'true', null, {}, [], [[]], ['a,b'], ['a', 'b']] })).toBe(OK);
  const reordered = [
    { a: 1, b: [{ c: 2, d: 3 }] },
    { b: [{ d: 3, c: 2 }], a: 1 },
  ];
  expect(await call({ v: reordered })).toContain('duplicate items');
});
