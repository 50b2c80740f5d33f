import { Ajv2020 } from 'ajv/dist/2020.js';
import fc from 'fast-check';
import { anthropicTools, geminiTools, openAIChatTools } from 'mcp-patchbay/agents';
import { describe, expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';

const ajv = new Ajv2020({ strict: false, validateFormats: false });
const TEXT = { type: 'string' };
const object = (properties, more) => ({ type: 'object', properties, ...more });
const ref = (name) => ({ $ref: `#/$defs/${name}` });

async function offer(inputSchema, adapter = anthropicTools) {
  const server = localServer('s', [{ name: 'subject', inputSchema }, { name: 'healthy' }]);
  const omitted = [];
  const tools = adapter(await managerOf([server]), { onOmitted: (tool) => omitted.push(tool) });
  const definitions = await tools.definitions();
  const definition = definitions.find(({ name }) => name === 'subject');
  const call = async (input) => (await tools.run([{ type: 'tool_use', id: '1', name: 'subject', input }]))[0];
  const schema = definition?.input_schema ?? definition?.parametersJsonSchema;
  return { schema, definitions, omitted, tools, call, server };
}

describe('references', () => {
  test('are inlined by pointer, anchor and id, with what stands beside them', async () => {
    const { schema } = await offer(
      object(
        {
          escaped: { $ref: '#/definitions/a~1b%20c', description: 'Mine.' },
          sibling: { $ref: '#/properties/anchored' },
          anchored: { $ref: '#count' },
          byId: { $ref: 'Flag' },
          data: { const: { $ref: 'just data' } },
        },
        {
          definitions: { 'a/b c': { ...TEXT, description: 'Theirs.' } },
          $defs: { n: { $anchor: 'count', type: 'integer' }, f: { $id: 'Flag', type: 'boolean' } },
        },
      ),
    );
    expect(schema).toEqual(
      object({
        escaped: { ...TEXT, description: 'Mine.' },
        sibling: { type: 'integer' },
        anchored: { type: 'integer' },
        byId: { type: 'boolean' },
        data: { const: { $ref: 'just data' } },
      }),
    );
  });

  test('a cycle is cut, and the call is still validated against the original', async () => {
    const $defs = { node: object({ label: TEXT, next: ref('node') }) };
    const { schema, call } = await offer(object({ head: ref('node') }, { $defs }));
    expect(schema.properties.head.properties.next.properties.next).toMatchObject(
      object({}, { additionalProperties: true }),
    );
    const chain = (label) => ({ head: { next: { next: { next: { label } } } } });
    expect((await call(chain('deep'))).is_error).toBe(false);
    expect((await call(chain(7))).content[0].text).toMatch(/^INVALID_ARGUMENTS/);
  });

  test('definitions that multiply stay small', async () => {
    const level = (n) => object(Object.fromEntries('abcdefgh'.split('').map((key) => [key, ref(`d${n + 1}`)])));
    const $defs = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`d${n}`, n < 39 ? level(n) : TEXT]));
    const { schema } = await offer(object({ root: ref('d0') }, { $defs }));
    expect(Object.keys(schema.properties.root.properties.a.properties)).toHaveLength(8);
    expect(JSON.stringify(schema).length).toBeLessThan(100_000);
  });

  const wide = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`p${n}`, ref('long')]));
  test.each([
    [object({ a: { $ref: 'other.json#/a' } }), /refers to "other.json#\/a"/],
    [object({ a: ref('constructor') }, { $defs: {} }), /refers to/],
    [object({}, { anyOf: [TEXT, { type: 'null' }] }), /allows no object/],
    [object(wide, { $defs: { long: { description: 'x'.repeat(5000) } } }), /grows by more than/],
  ])('an impossible tool is left out by name, once (%#)', async (inputSchema, reason) => {
    const { tools, omitted } = await offer(inputSchema);
    expect((await tools.definitions()).map(({ name }) => name)).toEqual(['read_mcp_result', 'healthy']);
    expect(omitted).toEqual([{ name: 'subject', reason: expect.stringMatching(reason) }]);
  });
});

describe('shapes that providers refuse', () => {
  test('a union at the root becomes one object that explains the choice', async () => {
    const oneOf = [
      object({ action: { const: 'get' }, id: TEXT }, { required: ['action', 'id'] }),
      object({ action: { const: 'list' }, id: { type: 'null' } }, { required: ['action'] }),
    ];
    const { schema, call } = await offer({ type: 'object', oneOf, allOf: [object({ trace: TEXT })], not: TEXT });
    expect(schema).toEqual(
      object(
        { trace: TEXT, action: { ...TEXT, enum: ['get', 'list'] }, id: { anyOf: [TEXT, { type: 'null' }] } },
        { required: ['action'], description: 'Give action="get" and id; or action="list".' },
      ),
    );
    expect((await call({ action: 'get' })).is_error).toBe(true);
    expect((await call({ action: 'list' })).is_error).toBe(false);
  });

  test('objects get properties, arrays items, and old drafts are brought up to date', async () => {
    const { schema } = await offer(
      object({
        free: { type: 'object' },
        grid: { type: 'array', items: { type: ['array', 'null'] } },
        pair: { type: 'array', items: [TEXT, TEXT] },
        positive: { type: 'number', minimum: 0, exclusiveMinimum: true, nullable: true, required: true },
        word: { ...TEXT, pattern: '^\\p{L}+$', 'x-order': 1 },
      }),
    );
    expect(schema.properties).toEqual({
      free: object({}, { additionalProperties: true }),
      grid: { type: 'array', items: { type: ['array', 'null'], items: {} } },
      pair: { type: 'array', prefixItems: [TEXT, TEXT], items: {} },
      positive: { type: ['number', 'null'], minimum: 0, exclusiveMinimum: 0 },
      word: { ...TEXT, description: '(pattern: "^\\\\p{L}+$")' },
    });
  });

  test('parameter names that would be refused get aliases, and the server gets the real ones', async () => {
    const names = ['filter[id]', '$top', 'top', '城市', 'n'.repeat(80)];
    const inputSchema = object(Object.fromEntries(names.map((name) => [name, TEXT])), { required: names });
    const { schema, call, server } = await offer(inputSchema);
    expect(schema.required).toEqual(Object.keys(schema.properties));
    for (const name of schema.required) expect(name).toMatch(/^[\w.-]{1,64}$/);
    await call(Object.fromEntries(schema.required.map((alias, index) => [alias, names[index]])));
    expect(server.calls[0].args).toEqual(Object.fromEntries(names.map((name) => [name, name])));
  });

  test('Gemini gets its own keywords, and the rest as prose', async () => {
    const properties = {
      kind: { const: 'a' },
      code: { allOf: [TEXT, { minLength: 2, description: 'A code.' }] },
      either: { oneOf: [TEXT, { enum: [true] }], not: TEXT },
    };
    expect((await offer(object(properties), geminiTools)).schema.properties).toEqual({
      kind: { ...TEXT, enum: ['a'] },
      code: { ...TEXT, description: 'A code. (minLength: 2)' },
      either: { anyOf: [TEXT, { description: '(enum: [true])' }] },
    });
  });

  test("tools past OpenAI's limit are left out by name", async () => {
    const many = Array.from({ length: 129 }, (_, n) => ({ name: `tool${n}` }));
    const omitted = [];
    const tools = openAIChatTools(await managerOf([localServer('s', many)]), {
      onOmitted: ({ name }) => omitted.push(name),
    });
    expect(await tools.definitions()).toHaveLength(128);
    expect(omitted).toEqual(['tool127', 'tool128']);
  });

  test('any schema, however malformed, comes out valid and leaves the original as it was', async () => {
    const junk = fc.constantFrom(null, true, false, 'text', -1, [], {}, [1, 1]);
    const { schema: anySchema } = fc.letrec((tie) => {
      const part = fc.oneof({ maxDepth: 3 }, junk, fc.constant(ref('a')), tie('schema'), tie('schema'));
      const list = fc.oneof(junk, fc.array(part, { maxLength: 2 }));
      const map = fc.oneof(junk, fc.dictionary(fc.constantFrom('a', 'type', '$b', 'items'), part, { maxKeys: 2 }));
      const keywords = {
        type: fc.constantFrom('object', 'array', ['array', 'object', 'array'], 'any', 'STRING', []),
        required: fc.oneof(junk, fc.constant(['a', 'a', 'z'])),
        ...{ enum: junk, minimum: junk, exclusiveMinimum: junk, description: junk, maxItems: junk },
        ...{ properties: map, items: fc.oneof(part, list), additionalProperties: part, anyOf: list, allOf: list },
      };
      return { schema: fc.record(keywords, { requiredKeys: [], noNullPrototype: true }) };
    });
    const samples = fc.sample(fc.tuple(anySchema, anySchema), { seed: 5, numRuns: 120 });
    const originals = samples.map(([root, a], n) => ({
      name: `t${n}`,
      inputSchema: { ...root, type: 'object', $defs: { a } },
    }));
    const manager = await managerOf([localServer('s', originals)]);
    const before = JSON.stringify(await manager.getAllTools());
    const omitted = [];
    const options = { onOmitted: ({ reason }) => omitted.push(reason) };
    const schemas = [
      ...(await anthropicTools(manager, options).definitions()).map((tool) => tool.input_schema),
      ...(await geminiTools(manager, options).definitions()).map((tool) => tool.parametersJsonSchema),
    ];
    expect(schemas.length).toBeGreaterThan(200);
    expect(omitted.filter((reason) => !reason.startsWith('its schema'))).toEqual([]);
    for (const schema of schemas) {
      expect(ajv.validateSchema(schema) || ajv.errors).toBe(true);
      expect(Object.keys(schema).filter((keyword) => /Of$|^enum$|^not$/.test(keyword))).toEqual([]);
      expect(JSON.stringify(schema)).not.toContain('"$ref"');
    }
    expect(JSON.stringify(await manager.getAllTools())).toBe(before);
  });
});

test('for Gemini, each name that a nested allOf requires is among the properties', async () => {
  const filter = { allOf: [{ type: 'object', properties: { a: {} } }, { required: ['b'] }] };
  const server = localServer('s', [{ name: 'find', inputSchema: { type: 'object', properties: { filter } } }]);
  const definitions = await geminiTools(await managerOf([server])).definitions();
  expect(definitions.at(-1).parametersJsonSchema.properties.filter).toEqual({
    type: 'object',
    properties: { a: {}, b: {} },
    required: ['b'],
  });
});
