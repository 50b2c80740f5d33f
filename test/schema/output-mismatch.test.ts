import { inspect } from 'node:util';
import { ServerManager } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { describe, expect, test } from 'vitest';
import { connectHost, startGateway } from '../gateway/support.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';

const outputSchema = { type: 'object', properties: { order: { type: 'integer' } }, required: ['order'] };
const ERROR = expect.stringContaining('"buy" ran, but its result');
const NOTE = [ERROR, expect.stringContaining('Do not repeat the call')];
const replyOf = async (manager) => (await anthropicTools(manager).run([{ type: 'tool_use', id: 'a', name: 'buy' }]))[0];
const textsOf = ({ content }) => content.map((block) => block.text);
const answering = (result) =>
  startPuppet({ tools: [tool('buy', { outputSchema })], answers: { 'tools/call': () => result } });

async function managerFor(result, options?) {
  const manager = testManager(options);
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
])('a result with %s is an error for a program, and a model gets its text too', async (_, answer, texts) => {
  const manager = await managerFor(answer);
  await expect(manager.executeTool('buy')).rejects.toMatchObject({ code: 'INVALID_RESULT' });
  expect(textsOf(await replyOf(manager))).toEqual([...NOTE, ...texts]);
});

describe('the text of a result that does not fit', () => {
  const ANSWER = { ...text('Bought a secret gift.'), structuredContent: { order: 'A7' } };
  const TEXTS = [...NOTE, 'Bought a secret gift.', '{"order":"A7"}'];

  test('reaches a model through the Server Manager', async () => {
    const tools = new ServerManager(await managerFor(ANSWER)).getAllTools();
    const use = tools.find(({ name }) => name === 'use_tool_from_server');
    expect(textsOf(await use.execute({ server_name: 'shop', tool_name: 'buy', tool_input: {} }))).toEqual(TEXTS);
  });

  test.each(['handshake', 'stateless'])("reaches a gateway's %s client", async (era) => {
    const gateway = await startGateway({ shop: (await answering(ANSWER)).config() });
    await gateway.started;
    const host = await connectHost(era, gateway);
    const [name] = await host.toolNames();
    expect(textsOf(await host.call(name))).toEqual(TEXTS);
  });

  test('is not in the error, which may be logged', async () => {
    const error = await (await managerFor(ANSWER)).executeTool('buy').catch((thrown) => thrown);
    expect(inspect(error, { showHidden: true })).not.toContain('secret gift');
  });

  test.each(['middleware', 'interceptors'])('does not get round the %s that may filter results', async (option) => {
    const manager = await managerFor(ANSWER, { [option]: [(_, next) => next()] });
    expect(textsOf(await replyOf(manager))).toEqual([ERROR]);
  });
});
