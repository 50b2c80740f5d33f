import { ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { describe, expect, test } from 'vitest';
import { user } from '../cli/support.js';
import { connectHost, startGateway } from '../gateway/support.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

const outputSchema = { type: 'object', properties: { order: { type: 'integer' } }, required: ['order'] };
const NOTE = expect.stringMatching(/"buy" ran, but its result .*Do not repeat the call/);
const textsOf = ({ content }) => content.map((block) => block.text);
const answering = (result) =>
  startPuppet({ tools: [tool('buy', { outputSchema })], answers: { 'tools/call': () => result } });

async function managerFor(result) {
  const manager = testManager();
  await manager.connectServer('shop', (await answering(result)).config());
  return manager;
}

test.each([undefined, null])('fitting JSON in the text stands in for a structuredContent of %s', async (absent) => {
  const content = [...text('Bought.').content, ...text('{ "order": 9007199254740993 }').content];
  const manager = await managerFor({ content, structuredContent: absent });
  expect(await manager.executeTool('buy', {}, { bigIntegers: true })).toEqual({
    content,
    structuredContent: { order: 9007199254740993n },
  });
  expect((await manager.executeTool('buy')).structuredContent).toEqual({ order: '9007199254740993' });
});

test.each([
  ['prose', text('Bought.'), ['Bought.']],
  ['JSON that does not fit', text('{"order":"A7"}'), ['{"order":"A7"}']],
  ['two objects', { content: [1, 2].flatMap((n) => text(`{"order":${n}}`).content) }, ['{"order":1}', '{"order":2}']],
  ['wrong data', { ...text('Bought.'), structuredContent: { order: 'A7' } }, ['Bought.', '{"order":"A7"}']],
  ['wrong data twice', { ...text('{ "order": "A7" }'), structuredContent: { order: 'A7' } }, ['{ "order": "A7" }']],
  ['nothing', { content: [] }, []],
])('a result with %s keeps its text and gets a note, but no structuredContent', async (_, answer, texts) => {
  const result = await (await managerFor(answer)).executeTool('buy');
  expect(textsOf(result)).toEqual([...texts, NOTE]);
  expect(result).toEqual({
    content: expect.anything(),
    _meta: { 'mcp-patchbay/outputMismatch': expect.stringContaining('ran, but') },
  });
});

describe('a result that does not fit', () => {
  const ANSWER = { ...text('Bought.'), structuredContent: { order: 'A7' } };
  const TEXTS = ['Bought.', '{"order":"A7"}', NOTE];
  const WHOLE = /Bought\..*A7.*ran, but/s;

  test('is an error with its text for a typed caller', async () => {
    const result = await (await managerFor(ANSWER)).typed<{ buy: { input: object } }>().call('buy');
    expect([result.isError, result.structuredContent, textsOf(result)]).toEqual([true, undefined, TEXTS]);
  });

  test('is no error for a model, through an adapter or the Server Manager', async () => {
    const manager = await managerFor(ANSWER);
    const adapter = anthropicTools(manager);
    const reply = await adapter.run([{ type: 'tool_use', id: 'a', name: 'buy', input: {} }]);
    const use = new ServerManager(manager).getAllTools().find(({ name }) => name === 'use_tool_from_server');
    const used = await use.execute({ server_name: 'shop', tool_name: 'buy', tool_input: {} });
    for (const shown of [reply, used].map((each) => JSON.stringify(each))) {
      expect(shown).toMatch(WHOLE);
      expect(shown).not.toMatch(/"is_?error":true/i);
    }
  });

  test('is text for a program', async () => {
    const { value } = await new CodeMode(await managerFor(ANSWER)).run('return await tools.shop.buy({})');
    expect(value).toMatch(WHOLE);
  });

  test.each(['handshake', 'stateless'])("reaches a gateway's %s client, which checks the schema too", async (era) => {
    const gateway = await startGateway({ shop: (await answering(ANSWER)).config() });
    await gateway.started;
    const host = await connectHost(era, gateway);
    const [name] = await host.toolNames();
    expect(textsOf(await host.call(name))).toEqual(TEXTS);
  });

  test('is printed by the command, which succeeds', async () => {
    const { code, stdout } = await user({ shop: (await answering(ANSWER)).config() }).run(['call', 'buy']);
    expect([code, stdout]).toEqual([0, expect.stringMatching(WHOLE)]);
  });
});
