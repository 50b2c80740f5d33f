import { Ajv } from 'ajv';
import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { anthropicTools } from 'mcp-patchbay/agents';
import { expect, it } from 'vitest';
import { SchemaView } from '../../src/cli/arguments/schema-view.js';
import { typeText } from '../../src/schema/printing/print-type.js';
import { RefResolver } from '../../src/schema/references.js';
import { checking, OK, taking } from './support.js';

const DRAFT_07 = 'http://json-schema.org/draft-07/schema#';
const DRAFT_04 = 'http://json-schema.org/draft-04/schema#';
const right = { type: 'boolean', default: true };
const wrong = { type: 'string' };

// Each has the schema of the required property `v`, which must lead to `right`, and the rest of the document.
it.each([
  ['tilde escapes', { $ref: '#/$defs/a~1b~01' }, { $defs: { 'a/b~1': right, 'a/b/': wrong } }],
  ['percent escapes', { $ref: '#/%24defs/a%20%C3%A9%2520' }, { $defs: { 'a é%20': right, 'a é ': wrong } }],
  ['a percent-encoded tilde', { $ref: '#/$defs/a%7E1b' }, { $defs: { 'a/b': right, 'a~1b': wrong } }],
  ['a percent-encoded slash', { $ref: '#/$defs/a%2Fb' }, { $defs: { 'a/b': right, a: { b: wrong } } }],
  ['an index', { $ref: '#/$defs/a/anyOf/1' }, { $defs: { a: { anyOf: [wrong, right] } } }],
  ['$anchor', { $ref: '#a' }, { $defs: { a: wrong, b: { $anchor: 'a', ...right } } }],
  ['$dynamicAnchor', { $ref: '#a' }, { $defs: { b: { $dynamicAnchor: 'a', ...right } } }],
  ["draft-07's #name", { $ref: '#a' }, { $schema: DRAFT_07, definitions: { b: { $id: '#a', ...right } } }],
  ["draft-04's id", { $ref: '#a' }, { $schema: DRAFT_04, definitions: { b: { id: '#a', ...right } } }],
  ["the root's $id", { $ref: 'urn:test:root#/$defs/a' }, { $id: 'urn:test:root', $defs: { a: right } }],
  [
    'a relative $id',
    { $ref: 'https://example.test/a/c.json' },
    { $id: 'https://example.test/a/b/root.json', $defs: { c: { $id: '../c.json', ...right } } },
  ],
  [
    'a pointer under an inner $id',
    { $ref: 'inner' },
    { $defs: { a: wrong, inner: { $id: 'inner', allOf: [{ $ref: '#/$defs/a' }], $defs: { a: right } } } },
  ],
  [
    'an anchor that an inner $id has too',
    { $ref: '#a' },
    { $defs: { a: { $anchor: 'a', ...right }, inner: { $id: 'inner', $defs: { a: { $anchor: 'a', ...wrong } } } } },
  ],
  [
    'an anchor that data has too',
    { $ref: '#a' },
    { $defs: { default: { $anchor: 'a', ...right }, b: { const: { $anchor: 'a', ...wrong } } } },
  ],
  [
    'an anchor under an unknown keyword',
    { $ref: '#a' },
    { components: { schemas: { b: { $anchor: 'a', ...right } } } },
  ],
])('follows %s alike in validation, defaults, adapters, repair, types and the command', async (_, v, more) => {
  const schema = taking({ v }, { required: ['v'], ...more });
  const { call, manager, puppet, warnings } = await checking(schema);
  expect([await call({ v: 'text' }), await call({}), warnings()]).toEqual([
    expect.stringContaining('"v" must be boolean'),
    OK,
    [],
  ]);

  const tools = anthropicTools(manager);
  const definition = (await tools.definitions()).find(({ name }) => name === 't');
  expect(JSON.stringify(definition.input_schema.properties.v)).toContain(JSON.stringify(right));
  await tools.run([{ type: 'tool_use', id: '1', name: 't', input: { v: 'false' } }]);
  expect(puppet.paramsOf('tools/call').at(-1).arguments).toEqual({ v: false });

  expect(typeText(schema, { layout: 'line', comments: false })).toBe('{ v: boolean }');
  expect(new SchemaView(schema).property('v').types).toEqual(new Set(['boolean']));
});

it.each([
  ['an anchor on the root', { $anchor: 'a' }, { $ref: '#a' }],
  ['an anchor inside prefixItems', { $defs: { a: { prefixItems: [{ $anchor: 'a', ...right }] } } }, { $ref: '#a' }],
  [
    'a definition of the root from under an $id',
    { $defs: { a: right } },
    { $id: 'inner', items: { $ref: '#/$defs/a' } },
  ],
])('types %s, which Ajv cannot resolve, and validates the rest with a warning', async (_, more, v) => {
  const schema = taking({ v, n: { type: 'number' } }, more);
  const { call, warnings } = await checking(schema);
  expect(await call({ n: 'one' })).toContain('"n" must be number');
  expect(warnings()).toEqual([expect.stringContaining('is skipped')]);
  expect(typeText(schema)).not.toContain('unknown');
});

it('offers a tool whose subschema has an $id but refers to the definitions of the root', async () => {
  const { manager } = await checking(
    taking({ v: { $id: 'inner', items: { $ref: '#/$defs/a' } } }, { $defs: { a: right } }),
  );
  const definition = (await anthropicTools(manager).definitions()).find(({ name }) => name === 't');
  expect(definition.input_schema.properties.v).toEqual({ items: right });
});

it.each([
  ['2020-12', Ajv2020, undefined, (name) => ({ $anchor: name })],
  ['draft-07', Ajv, DRAFT_07, (name) => ({ $id: `#${name}` })],
])('finds the target that Ajv finds, in generated documents of %s', (_, AjvClass, $schema, anchor) => {
  const keys = ['a', 'a/b', '~1', 'é %', 'default'];
  const ids = ['one.json', 'in/two.json', '../three.json', 'https://example.test/in/four.json'];
  const labels = fc.constantFrom({}, {}, {}, anchor('x'), anchor('y'), ...ids.map(($id) => ({ $id })));
  const { part } = fc.letrec((tie) => ({
    part: fc.tuple(labels, fc.oneof({ maxDepth: 2 }, fc.constant([]), fc.tuple(tie('entry'), tie('entry')))),
    entry: fc.tuple(fc.constantFrom(...keys), tie('part')),
  }));
  const rootIds = fc.constantFrom(undefined, 'https://example.test/in/deep/root.json');
  const step = (key) => `/definitions/${encodeURIComponent(key.replaceAll('~', '~0').replaceAll('/', '~1'))}`;
  const references = ['', ...ids, 'two.json'].flatMap((id) =>
    ['', '#x', '#y', ...keys.map((key) => `#${step(key)}`)].map((fragment) => id + fragment),
  );

  let compared = 0;
  const samples = fc.sample(
    fc.tuple(rootIds, part, part, fc.nat(), fc.shuffledSubarray(references, { minLength: 12, maxLength: 12 })),
    { seed: 3, numRuns: 150 },
  );
  for (const [$id, first, second, choice, tried] of samples) {
    // With no base URI, the spec leaves it open what is above the root.
    if (!$id && JSON.stringify([first, second]).includes('../')) continue;
    // Each subschema allows only its own number, which tells where Ajv has arrived.
    const places = [];
    const build = ([label, entries], pointer) => {
      const schema = { ...label, const: places.length, definitions: {} };
      places.push({ schema, pointer });
      for (const [key, inner] of new Map(entries)) schema.definitions[key] = build(inner, pointer + step(key));
      return schema;
    };
    const definitions = { a: build(first, step('a')), 'a/b': build(second, step('a/b')) };
    const { schema: place, pointer } = places[choice % places.length];
    const root = { $schema, $id, definitions, allOf: [{ $ref: `#${pointer}/definitions/holder` }] };
    for (const $ref of tried.filter((one) => one && ($id || !one.startsWith('../')))) {
      const holder = { $ref };
      place.definitions.holder = { allOf: [holder] };
      let isValid;
      try {
        isValid = new AjvClass({ strict: false, meta: false, validateSchema: false, inlineRefs: false }).compile(root);
      } catch (error) {
        if (/can't resolve|more than one schema/.test(error.message)) continue;
        throw error;
      }
      const allowed = [...places.keys()].filter((n) => isValid(n));
      expect([new RefResolver(root).targetOf(holder)?.const], `${$ref} in ${JSON.stringify(root)}`).toEqual(allowed);
      compared++;
    }
  }
  expect(compared).toBeGreaterThan(50);
});
