import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { briefType, typeText } from '../../src/schema/printing/print-type.js';
import { printToolsModule } from '../../src/schema/printing/tools-module.js';
import { compile } from './support.js';

const [string, number] = [{ type: 'string' }, { type: 'number' }];
const object = (properties, required = Object.keys(properties)) => ({ type: 'object', properties, required });
const moduleOf = (schemas) =>
  printToolsModule(schemas.map((inputSchema, index) => ({ name: `t${index}`, inputSchema })));

const CASES = [
  [object({ a: string, 'b-c': number }, ['a']), '{ a: string; "b-c"?: number }'],
  [{ type: 'array', items: { type: ['string', 'null'] } }, '(string | null)[]'],
  [{ enum: ['a', -1, null, { b: [1] }] }, '"a" | -1 | null | {"b":[1]}'],
  [{ ...string, nullable: true }, 'string | null'],
  [{ type: 'object' }, 'Record<string, unknown>'],
  [{ type: 'object', additionalProperties: false }, 'Record<string, never>'],
  [{ additionalProperties: object({ a: string }) }, '{ [key: string]: { a: string } }'],
  [{ ...object({ a: string }), additionalProperties: number }, '{ a: string; [key: string]: unknown }'],
  [{ prefixItems: [string, number], items: false, minItems: 1 }, '[string, number?]'],
  [{ items: [string], additionalItems: number }, '[string?, ...number[]]'],
  [{ type: 'object', oneOf: [object({ a: string }), object({ b: number })] }, '{ a: string } | { b: number }'],
  [
    { ...object({ a: string, b: string }, []), anyOf: [{ required: ['a'] }, { required: ['b'] }] },
    '{ a?: string; b?: string } & ({ a: unknown } | { b: unknown })',
  ],
  [{ ...string, anyOf: [{ format: 'date' }, { format: 'time' }] }, 'string'],
  [{ ...string, allOf: [{ enum: ['a', 1] }] }, 'string & ("a" | 1)'],
  [
    object({ n: { anyOf: [{ type: 'integer', minimum: 1 }, { type: 'null' }], description: 'Count.', default: 5 } }),
    '{ /** Count. @integer @default 5 @minimum 1 */ n: number | null }',
  ],
  [{ oneOf: [{ const: 1, description: 'One' }, { const: 2 }] }, '/** One */ 1 | 2'],
  [{ ...object({ a: { $ref: '#/$defs/a~1b%20c' } }), $defs: { 'a/b c': string } }, '{ a: string }'],
  [{ ...object({ a: { $ref: '#top' } }), $defs: { b: { $anchor: 'top', ...number } } }, '{ a: number }'],
  [object({ next: { $ref: '#' } }, []), 'Type where type Type = { next?: Type };'],
  [
    { $ref: '#/$defs/record', $defs: { record: { additionalProperties: { $ref: '#/$defs/record' } } } },
    'Record_2 where type Record_2 = { [key: string]: Record_2 };',
  ],
  [
    object({ a: { $ref: 'other.json' }, b: { $ref: '#/constructor' }, c: false }),
    '{ a: unknown; b: unknown; c: never }',
  ],
  [{ anyOf: [string, { $ref: '#' }] }, 'unknown'],
  [{ type: 'object', properties: 5, required: true, anyOf: 'x', enum: 1 }, 'Record<string, unknown>'],
];

it.each(CASES)('prints %j', (schema, expected) => {
  expect(typeText(schema, { layout: 'line' })).toBe(expected);
});

it('prints all of these as a module that compiles', () => {
  expect(compile({ 'tools.ts': moduleOf(CASES.map(([schema]) => schema)) }).output).toBe('');
});

it("keeps a server's text inside its comment, name or string", () => {
  const texts = [
    '*/ oops /*',
    '**//',
    'a\n*/ oops',
    '\n@ts-expect-error',
    '@ts-expect-error',
    '/@ts-expect-error',
    'a\u2028b\rc',
  ];
  texts.push('"; oops', '\\', '\u001b[2J\u202e\u0085', '\ud800', '__proto__', '', '`${a}`');
  const tools = texts.map((text) => {
    const part = { description: text, default: text, pattern: text, enum: [text] };
    const shared = { $ref: `#/$defs/${encodeURIComponent(text.toWellFormed().replaceAll('/', '~1'))}` };
    const inputSchema = { ...object({ [text]: part, x: shared, y: { ...shared } }), $defs: { [text]: { ...part } } };
    return { name: text, description: text, inputSchema };
  });
  const printed = printToolsModule(tools);
  const uses = texts
    .map((text) => JSON.stringify(text))
    .map((t, i) => `const v${i}: Tools[${t}]['input'][${t}] = ${t};`);
  expect(compile({ 'tools.ts': `${printed}\n${uses.join('\n')}` }).output).toBe('');
  expect(printed).not.toMatch(/[^\P{Cc}\n]|[\u2028\u202e]/u);
  for (const { inputSchema } of tools) expect(typeText(inputSchema, { layout: 'line' })).not.toContain('\n');
});

it('grows no faster than a schema whose references double, and survives any depth', () => {
  const link = (index) => ({ $ref: `#/$defs/d${index}` });
  const $defs = Object.fromEntries(
    Array.from({ length: 30 }, (_, i) => [`d${i}`, object({ a: link(i + 1), b: link(i + 1) })]),
  );
  expect(typeText({ ...link(0), $defs }).length).toBeLessThan(2000);
  for (const wrap of [
    (items) => ({ items }),
    (part) => ({ allOf: [part] }),
    (a) => ({ anyOf: [object({ a }), string] }),
  ]) {
    let schema = string;
    for (let depth = 0; depth < 20_000; depth++) schema = wrap(schema);
    expect(typeText(schema).length).toBeLessThan(5000);
  }
});

it('shortens descriptions first, then nesting', () => {
  const schema = object({ a: { ...object({ inner: string }), description: 'word '.repeat(50), default: {} } });
  expect([500, 90, 50, 30, 15, 8].map((most) => briefType(schema, most).text)).toEqual([
    expect.stringContaining('word '.repeat(50)),
    `{ /** ${'word '.repeat(8).trim()}… @default {} */ a: { inner: string } }`,
    '{ /** @default {} */ a: { inner: string } }',
    '{ a: { inner: string } }',
    '{ a: object }',
    '{ a: ob…',
  ]);
});

it('gives types that admit every value that Ajv admits', () => {
  const names = fc.constantFrom('a', 'b');
  const { schema, value } = fc.letrec((tie) => ({
    schema: fc.oneof(
      { maxDepth: 3 },
      fc
        .constantFrom(string, number, { type: 'null' }, { enum: ['x', 1] }, { type: ['integer', 'string'] })
        .map((part) => ({ ...part })),
      fc.record({ type: fc.constant('array'), items: fc.oneof(tie('schema'), fc.constant({ $ref: '#' })) }),
      fc.record({ type: fc.constant('array'), prefixItems: fc.tuple(tie('schema')), minItems: fc.nat(1) }),
      fc.record({
        type: fc.constant('object'),
        properties: fc.record({ a: tie('schema'), b: tie('schema') }),
        required: fc.uniqueArray(names),
      }),
      fc.record({ type: fc.constant('object'), additionalProperties: tie('schema') }),
      fc.record({ anyOf: fc.tuple(tie('schema'), tie('schema')) }),
      fc.record({ allOf: fc.tuple(tie('schema'), tie('schema')) }),
    ),
    value: fc.oneof(
      { maxDepth: 2 },
      fc.constantFrom('x', 'y', 1, null),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(names, tie('value')),
    ),
  }));
  const [schemas, values] = [fc.sample(schema, { seed: 1, numRuns: 150 }), fc.sample(value, { seed: 2, numRuns: 40 })];
  const uses = schemas.flatMap((one, index) => {
    const isValid = new Ajv2020({ strict: false, meta: false, validateSchema: false }).compile(one);
    return values
      .filter((data) => isValid(data))
      .map((data) => `(${JSON.stringify(data)}) satisfies Tools['t${index}']['input'];`);
  });
  expect(uses.length).toBeGreaterThan(500);
  expect(compile({ 'tools.ts': `${moduleOf(schemas)}\n${uses.join('\n')}` }).output).toBe('');
});

it.each([
  [false, `"1234567890123456789"`],
  [true, '1234567890123456789n'],
])('types large integers as they come, with bigIntegers %s', (bigIntegers, id) => {
  const large = 1234567890123456789n;
  const inputSchema = object({
    kind: { const: large },
    id: { type: 'integer', format: 'int64' },
    n: { type: 'integer' },
  });
  const call = (kind, n) => `({ kind: ${kind}, id: ${id}, n: ${n} }) satisfies Tools['t']['input'];`;
  const { linesOf } = compile({
    'tools.ts': printToolsModule([{ name: 't', inputSchema }], { bigIntegers }),
    'use.ts': ["import type { Tools } from './tools.js';", call(id, 1), call(large, 1), call(id, '"1"')].join('\n'),
  });
  expect([linesOf('tools.ts'), linesOf('use.ts')]).toEqual([[], [3, 4]]);
});
