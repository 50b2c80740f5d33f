import { ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { describe, expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { textOf } from '../support/index.js';

const [TEXT, INTEGER, NULL] = ['string', 'integer', 'null'].map((type) => ({ type }));
const object = (properties, required = []) => ({ type: 'object', properties, required });
const list = (items) => ({ type: 'array', items });
const $defs = { count: INTEGER, node: object({ size: INTEGER, next: { $ref: '#/$defs/node' } }) };
const shapes = {
  oneOf: [
    object({ kind: { const: 'circle' }, size: { type: 'number' } }, ['kind']),
    object({ kind: { const: 'label' }, size: TEXT }, ['kind']),
  ],
};

const WAYS = {
  directly: [(manager) => manager, (input) => ({ name: 'tool', input })],
  'through use_tool_from_server': [
    (manager) => new ServerManager(manager),
    (tool_input) => ({ name: 'use_tool_from_server', input: { server_name: 's', tool_name: 'tool', tool_input } }),
  ],
};

describe.each(Object.entries(WAYS))("a model's arguments, sent %s", (_, [sourceOf, callOf]) => {
  async function call(inputSchema, input) {
    const server = localServer('s', [{ name: 'tool', inputSchema }]);
    const confirmed = [];
    const confirmation = { requestConfirmation: async ({ args }) => confirmed.push(args) > 0 };
    const manager = await managerOf([server], { confirmation });
    const [answer] = await anthropicTools(sourceOf(manager)).run([{ type: 'tool_use', id: 'a', ...callOf(input) }]);
    return { manager, text: textOf(answer), confirmed, received: server.calls.map(({ args }) => args) };
  }
  const withPart = (part, required) => ({ ...object({ part }, required), $defs });

  test.each([
    [TEXT, null, undefined],
    [{ enum: ['a'] }, null, undefined],
    [{ anyOf: [TEXT, INTEGER] }, null, undefined],
    [INTEGER, '10', 10],
    [{ type: 'number' }, ' -2.5', -2.5],
    [{ type: 'boolean' }, 'False', false],
    [{ enum: [1, 2] }, '2', 2],
    [{ anyOf: [INTEGER, NULL] }, '10', 10],
    [{ allOf: [{ $ref: '#/$defs/count' }] }, '10', 10],
    [list(TEXT), '["a"]', ['a']],
    [list(INTEGER), '["1", 2]', [1, 2]],
    [list(object({ a: INTEGER, b: TEXT })), ['{"a":"1","b":null}'], [{ a: 1 }]],
    [{ type: 'object', additionalProperties: INTEGER }, { a: '1' }, { a: 1 }],
    [
      { $ref: '#/$defs/node' },
      { next: { next: { next: { size: '1', next: null } } } },
      { next: { next: { next: { size: 1 } } } },
    ],
    [shapes, { kind: 'circle', size: '3' }, { kind: 'circle', size: 3 }],
  ])('for %j, %j is repaired before confirmation, and executeTool stays strict', async (schema, given, part) => {
    const { manager, confirmed, received } = await call(withPart(schema), { part: given });
    expect(received).toStrictEqual([part === undefined ? {} : { part }]);
    expect(confirmed).toEqual(received);
    await expect(manager.executeTool('tool', { part: given })).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
  });

  test.each([
    [{ type: ['string', 'null'] }, null],
    [{ type: 'string', nullable: true }, null],
    [{}, null],
    [{}, '10'],
    [TEXT, '["a"]'],
    [{ anyOf: [INTEGER, TEXT] }, '10'],
    [shapes, { kind: 'label', size: '3' }],
    [{ type: 'number' }, 6.02e23],
  ])('for %j, %j is valid and stays as it is', async (schema, part) => {
    expect((await call(withPart(schema), { part })).received).toStrictEqual([{ part }]);
  });

  test.each([
    [TEXT, null, ['part']],
    [TEXT, 1.1, []],
    [INTEGER, '1.5', []],
    [INTEGER, '010', []],
    [INTEGER, '', []],
    [{ type: 'number' }, '1e999', []],
    [{ type: 'number' }, '9007199254740993.0', []],
    [{ type: 'boolean' }, '1', []],
    [list(TEXT), 'a, b', []],
    [list(TEXT), [null], []],
    [{ type: 'object', additionalProperties: TEXT }, { a: null }, []],
  ])('for %j, %j is not guessed at', async (schema, part, required) => {
    const { text, received } = await call(withPart(schema, required), { part });
    expect(text).toMatch(/^INVALID_ARGUMENTS/);
    expect(received).toEqual([]);
  });

  test('a null for the other of two alternatives is dropped', async () => {
    const schema = { ...object({ id: INTEGER, name: TEXT }), anyOf: [{ required: ['id'] }, { required: ['name'] }] };
    expect((await call(schema, { id: null, name: 'a' })).received).toEqual([{ name: 'a' }]);
  });

  test.each([
    [INTEGER, '9007199254740993'],
    [INTEGER, '1000000000000000000001'],
    [{ type: 'number' }, '-1234567890123456789'],
    [{}, '{"ids":[1234567890123456789012345]}'],
  ])('for %j, %s is refused once an SDK has rounded it', async (schema, json) => {
    const { text, received } = await call(withPart(schema), { part: JSON.parse(json) });
    expect(text).toMatch(/^INVALID_ARGUMENTS: The number at ".*\/part.*" is too large.*in a string/);
    expect(received).toEqual([]);
  });
});
