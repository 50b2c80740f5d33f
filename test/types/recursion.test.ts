import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { printToolsModule } from '../../src/schema/printing/tools-module.js';
import { compile } from './support.js';

const string = { type: 'string' };
const ref = (name) => ({ $ref: `#/$defs/${name}` });
const tuple = (prefixItems, items, minItems = prefixItems.length) => ({ type: 'array', prefixItems, items, minItems });
const taking = (v, $defs) => ({ type: 'object', properties: { v }, required: ['v'], $defs });
// Through JSON, so that no two places share an object.
const moduleOf = (schemas) =>
  printToolsModule(schemas.map((schema, n) => ({ name: `t${n}`, inputSchema: JSON.parse(JSON.stringify(schema)) })));
const use = (n, v) => `(${JSON.stringify({ v })}) satisfies Tools['t${n}']['input'];`;

it('types a tree of tuples exactly, at any depth', () => {
  const node = { anyOf: [string, tuple([string], tuple([string, ref('node')], false))] };
  const { linesOf } = compile({
    'tools.ts': moduleOf([taking(ref('node'), { node })]),
    'use.ts': [
      "import type { Tools } from './tools.js';",
      use(0, ['root', ['left', 'leaf'], ['right', ['inner', ['down', 'leaf']]]]),
      use(0, ['root', ['right', ['inner', ['down', 7]]]]),
      use(0, ['root', ['edge with no node']]),
    ].join('\n'),
  });
  expect([linesOf('tools.ts'), linesOf('use.ts')]).toEqual([[], [3, 4]]);
});

it('prints a module that compiles for schemas that recurse in every way, and admits what Ajv admits', () => {
  const names = ['a', 'b', 'c'];
  const keys = fc.constantFrom('x', 'y');
  const { schema, value } = fc.letrec((tie) => {
    const some = (minLength) => fc.array(tie('schema'), { minLength, maxLength: 2 });
    const rest = fc.oneof(tie('schema'), fc.constant(false));
    return {
      schema: fc.oneof(
        { maxDepth: 3, depthIdentifier: 'schema' },
        { weight: 3, arbitrary: fc.constantFrom(...names.map(ref), ...names.map(ref), string, { const: 1 }, true) },
        { weight: 3, arbitrary: fc.tuple(some(1), rest, fc.nat(2)).map((parts) => tuple(...parts)) },
        fc.record({ type: fc.constantFrom('array', ['array', 'null']), items: tie('schema') }),
        fc.record({ type: fc.constant('object'), additionalProperties: tie('schema') }),
        fc.record({
          type: fc.constant('object'),
          properties: fc.record({ x: tie('schema'), y: tie('schema') }),
          required: fc.uniqueArray(keys),
        }),
        fc.record({ anyOf: some(2) }),
        fc.record({ allOf: some(2) }),
      ),
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom('text', 1, null),
        fc.array(tie('value'), { maxLength: 3 }),
        fc.dictionary(keys, tie('value')),
      ),
    };
  });
  const definitions = fc.record(Object.fromEntries(names.map((name) => [name, schema])));
  const schemas = fc.sample(definitions, { seed: 21, numRuns: 1500 }).map(($defs) => taking(ref('a'), $defs));
  const values = fc.sample(value, { seed: 21, numRuns: 12 });
  const uses = schemas.slice(0, 200).flatMap((one, n) => {
    try {
      const isValid = new Ajv2020({ strict: false, meta: false, validateSchema: false }).compile(one);
      return values.filter((v) => isValid({ v })).map((v) => use(n, v));
    } catch (error) {
      // A cycle that consumes nothing has no verdict.
      if (error instanceof RangeError) return [];
      throw error;
    }
  });
  expect(uses.length).toBeGreaterThan(200);
  const text = `${moduleOf(schemas)}\n${uses.join('\n')}`;
  expect(compile({ 'tools.ts': text }).output).toBe('');
}, 120_000);

it('keeps a schema that is past the limits of TypeScript from breaking the module', () => {
  const choice = (name, count) => ({
    anyOf: Array.from({ length: count }, (_, n) => ({ properties: { [`${name}${n}`]: string } })),
  });
  const many = (count, make) => Array.from({ length: count }, (_, n) => make(n));
  const chain = (wrap) => Object.fromEntries(many(2000, (n) => [`d${n}`, wrap(ref(`d${(n + 1) % 2000}`))]));
  const schemas = [
    taking({ allOf: many(20, (n) => choice(`p${n}_`, 2)) }),
    taking({ allOf: [choice('p', 400), choice('q', 400)] }),
    taking(
      { allOf: [ref('a'), ref('b'), ref('a')] },
      {
        a: { allOf: [choice('p', 30), choice('q', 30)] },
        b: { allOf: [choice('r', 30), choice('s', 30)] },
      },
    ),
    taking({ allOf: many(20, (n) => ({ properties: { same: choice(`p${n}_`, 2) }, required: ['same'] })) }),
    taking({ allOf: many(20, (n) => ({ items: choice(`p${n}_`, 2) })) }),
    taking(
      tuple(
        many(12_000, () => string),
        string,
      ),
    ),
    taking(
      ref('d0'),
      chain((next) => tuple([string], tuple([next, next], false))),
    ),
    taking(
      ref('d0'),
      chain((next) => ({ anyOf: [string, { items: next }, next] })),
    ),
    taking({ properties: { '\ud800': string, '\ud801': { const: 1 }, '\ufffd': true, 1: string, '1.0': string } }),
    taking(string),
  ];
  const { linesOf } = compile({
    'tools.ts': moduleOf(schemas),
    'use.ts': ["import type { Tools } from './tools.js';", use(schemas.length - 1, 1), use(0, { p0_0: 'a' })].join(
      '\n',
    ),
  });
  expect([linesOf('tools.ts'), linesOf('use.ts')]).toEqual([[], [2]]);
}, 120_000);
