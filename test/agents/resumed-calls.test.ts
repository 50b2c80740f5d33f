import { Command, MemorySaver } from '@langchain/langgraph';
import { generateText } from 'ai';
import { createAgent, humanInTheLoopMiddleware } from 'langchain';
import { anthropicTools, geminiTools, openAIChatTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainMiddleware } from 'mcp-patchbay/langchain';
import { expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { scriptedChatModel, scriptedModel } from './scripted.js';

async function setUp(properties) {
  const server = localServer('s', [{ name: 'purge', inputSchema: { type: 'object', properties } }]);
  return { manager: await managerOf([server]), sent: () => server.calls.map(({ args }) => args) };
}

/** Gemini calls `purge`, a person approves, and a second request goes on with a new adapter. It gives the tool's output. */
async function approveAndResume(manager, input, options = {}) {
  const request = async (calls, messages) => {
    const mcp = await aiSdkTools(manager, options);
    mcp.tools.purge.needsApproval = true;
    return generateText({ model: scriptedModel(calls, 'google.generative-ai').model, messages, ...mcp });
  };
  const question = { role: 'user', content: 'Go.' };
  const { content, response } = await request([['purge', input]], [question]);
  const { approvalId } = content.find(({ type }) => type === 'tool-approval-request');
  const approval = { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] };
  return (await request([], [question, ...response.messages, approval])).response.messages[0].content[0].output;
}

test('the AI SDK resumes a call under the real names, and with its objects parsed', async () => {
  const { manager, sent } = await setUp({ 'dry-run': { type: 'boolean' }, filter: { type: 'object' } });
  await approveAndResume(manager, { dry_run: true, filter: '{"old":true}' });
  expect(sent()).toEqual([{ 'dry-run': true, filter: { old: true } }]);
});

test('a resumed call whose meaning depends on the model is sent only if the provider is set', async () => {
  const { manager, sent } = await setUp({ keep: {} });
  expect((await approveAndResume(manager, { keep: '[1]' })).value).toMatch(/not called.*"provider"/);
  expect(sent()).toEqual([]);
  await approveAndResume(manager, { keep: '[1]' }, { provider: 'gemini' });
  await approveAndResume(manager, { keep: 'all' });
  expect(sent()).toEqual([{ keep: [1] }, { keep: 'all' }]);
});

test('LangChain resumes a call from a checkpoint under the real names', async () => {
  const { manager, sent } = await setUp({ 'dry-run': { type: 'boolean' } });
  const checkpointer = new MemorySaver();
  const invoke = (calls, input) => {
    const middleware = [langChainMiddleware(manager), humanInTheLoopMiddleware({ interruptOn: { purge: true } })];
    const agent = createAgent({ model: scriptedChatModel(calls), middleware, checkpointer });
    return agent.invoke(input, { configurable: { thread_id: 'one' } });
  };
  await invoke([['purge', { dry_run: true }]], { messages: 'Go.' });
  expect(sent()).toEqual([]);
  await invoke([], new Command({ resume: { decisions: [{ type: 'approve' }] } }));
  expect(sent()).toEqual([{ 'dry-run': true }]);
});

test("each provider's aliases map back in another's adapter, in whatever order the server lists the names", async () => {
  const names = ['a-b', 'a[b]', 'a.b', '$top', '2fa', 'strict'];
  const propertiesOf = (list) => Object.fromEntries(list.map((name) => [name, { type: 'string', title: name }]));
  const first = await setUp(propertiesOf(names));
  const { manager, sent } = await setUp(propertiesOf(names.toReversed()));
  const schemas = [
    (await geminiTools(first.manager).definitions()).at(-1).parametersJsonSchema,
    (await anthropicTools(first.manager).definitions()).at(-1).input_schema,
  ];
  for (const { properties } of schemas) {
    const input = Object.fromEntries(Object.entries(properties).map(([alias, { title }]) => [alias, title]));
    await anthropicTools(manager).run([{ type: 'tool_use', name: 'purge', input }]);
    await openAIChatTools(manager).run([{ function: { name: 'purge', arguments: JSON.stringify(input) } }]);
  }
  expect(sent()).toEqual(Array(4).fill(Object.fromEntries(names.map((name) => [name, name]))));
});

test('a parameter that is given under both of its names is refused', async () => {
  const { manager, sent } = await setUp({ 'dry-run': { type: 'boolean' } });
  const call = { functionCall: { name: 'purge', args: { 'dry-run': true, dry_run: false } } };
  expect((await geminiTools(manager).run([call]))[0].functionResponse.response.error).toMatch(/only one of them/);
  expect(sent()).toEqual([]);
});
