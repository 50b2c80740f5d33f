import { createOpenAI } from '@ai-sdk/openai';
import { generateText, stepCountIs } from 'ai';
import { ServerManager } from 'mcp-patchbay';
import { anthropicTools, openAIChatTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { fixture, nodeServer, officialServer, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { modelEndpoint } from './model-apis.js';

const ask = async (tools, name, json, options) =>
  (await tools.run([{ id: 'c1', function: { name, arguments: json } }], options))[0].content;

/** For each source: how to make it, and the model's call that reaches a tool of the server "s". */
const SOURCES = {
  ClientManager: [(manager) => manager, (tool, json) => [tool, json]],
  'an active server': [
    async (manager) => {
      const servers = new ServerManager(manager);
      await servers.connectToServer('s');
      return servers;
    },
    (tool, json) => [tool, json],
  ],
  use_tool_from_server: [
    (manager) => new ServerManager(manager),
    (tool, json) => ['use_tool_from_server', `{"server_name":"s","tool_name":"${tool}","tool_input":${json}}`],
  ],
  CodeMode: [
    (manager) => new CodeMode(manager),
    (tool, json) => ['run_code', JSON.stringify({ code: `return await tools.s["${tool}"](${json})` })],
  ],
};

describe.each(Object.entries(SOURCES))('through %s', (_, [sourceOf, callOf]) => {
  test('callOptions bring context, progress and questions to the call', async () => {
    const contexts = [];
    const middleware = [(call, next) => (contexts.push(call.context), next())];
    const manager = testManager({ middleware, onElicitation: () => ({ action: 'cancel' }) });
    await manager.connectServer('s', nodeServer(officialServer('everything')));
    const progress = [];
    const tools = openAIChatTools(await sourceOf(manager), {
      callOptions: async (call) => ({
        context: call,
        onProgress: (update) => progress.push(update.progress),
        onElicitation: () => ({ action: 'accept', content: { name: 'Quillon' } }),
      }),
    });
    const [toolName, json] = callOf('trigger-long-running-operation', '{"duration":0.1,"steps":2}');
    await ask(tools, toolName, json);
    expect([contexts, progress[0]]).toEqual([[{ toolCallId: 'c1', toolName }], 1]);
    expect(await ask(tools, ...callOf('trigger-elicitation-request', '{}'))).toContain('Quillon');
  });

  test('a tool that is only for apps is not shown, found, suggested or called', async () => {
    const forApps = { _meta: { ui: { visibility: ['app'] } } };
    const server = localServer('s', [{ name: 'refresh_view', ...forApps }, { name: 'look' }]);
    const manager = await managerOf([server]);
    const tools = openAIChatTools(await sourceOf(manager));
    const seen = [
      JSON.stringify(await tools.definitions()),
      await ask(tools, 'list_mcp_servers', '{}'),
      await ask(tools, 'search_mcp_tools', '{"query":"refresh"}'),
      await ask(tools, 'find_tools', '{"query":"refresh"}'),
      await ask(tools, ...callOf('refresh_vie', '{}')),
    ];
    expect(seen.join()).not.toContain('refresh_view');
    expect(await ask(tools, ...callOf('refresh_view', '{}'))).toMatch(/^Error: /);
    expect(await ask(tools, ...callOf('look', '{}'))).toContain('s ran look');
    expect(server.calls.map(({ tool }) => tool)).toEqual(['look']);
  });
});

test('a list of tools that an agent already holds cannot call one that has since become only for apps', async () => {
  const server = localServer('s', [{ name: 'look' }]);
  const manager = await managerOf([server]);
  const fixed = (await langChainTools(manager)).at(-1);
  const [active] = await new ServerManager(manager).connectToServer('s');
  server.tools = [{ name: 'look', _meta: { ui: { visibility: ['app'] } } }];
  await manager.updateTools('s');
  expect(await fixed.invoke({})).toMatch(/^TOOL_NOT_FOUND/);
  expect(textOf(await active.execute({}))).toMatch(/^TOOL_NOT_FOUND/);
  expect(server.calls).toEqual([]);
});

test("a run's options go on top of the adapter's, either signal aborts, and a failing function is an answer", async () => {
  const seen = [];
  const middleware = [({ context, meta }, next) => (seen.push({ context, meta }), next())];
  const server = localServer('s', [{ name: 'look' }]);
  const manager = await managerOf([server], { middleware });
  const look = (callOptions, options) => ask(openAIChatTools(manager, { callOptions }), 'look', '{}', options);
  await look({ context: { user: 'a' }, meta: { a: 1 } }, { context: { user: 'b' }, meta: undefined });
  expect(seen).toEqual([{ context: { user: 'b' }, meta: { a: 1 } }]);
  const [live, dead] = [{ signal: new AbortController().signal }, { signal: AbortSignal.abort() }];
  expect([await look(live, dead), await look(dead, live)]).toEqual(Array(2).fill(expect.stringContaining('ABORTED')));
  expect(await look(() => Promise.reject(new Error('No session.')))).toMatch(/^Error: The application failed/);
  expect(server.calls).toHaveLength(1);
});

describe('an integer beyond 2^53', () => {
  const ID = '9007199254740993';
  async function exactServer() {
    const manager = testManager();
    await manager.connectServer('s', nodeServer(fixture('../agents/exact-server.mjs')));
    return manager;
  }

  test.each(Object.keys(SOURCES).slice(0, 3))('goes both ways exactly through %s', async (name) => {
    const [sourceOf, callOf] = SOURCES[name];
    const tools = openAIChatTools(await sourceOf(await exactServer()));
    for (const json of [`{"id":${ID}}`, `{"id":"${ID}"}`]) {
      expect(await ask(tools, ...callOf('next', json))).toBe(`Got ${ID}.\n{"next":9007199254740995}`);
    }
  });

  test('goes exactly in a tool_input that is JSON text', async () => {
    const input = { server_name: 's', tool_name: 'next', tool_input: `{"id":${ID}}` };
    const tools = anthropicTools(new ServerManager(await exactServer()));
    const [answer] = await tools.run([{ type: 'tool_use', id: 'a', name: 'use_tool_from_server', input }]);
    expect(textOf(answer)).toContain(`Got ${ID}.`);
  });

  test('is refused once the AI SDK has rounded it, goes in a string, and leaves an output that JSON can hold', async () => {
    const { url, requests } = await modelEndpoint([
      ['next', `{"id":${ID}}`],
      ['next', `{"id":"${ID}"}`],
    ]);
    const model = createOpenAI({ baseURL: url, apiKey: 'none' }).chat('gpt-4.1');
    const mcp = await aiSdkTools(await exactServer());
    const { steps } = await generateText({ model, prompt: 'Go.', stopWhen: stepCountIs(3), ...mcp });
    const answers = requests[2].body.messages.filter(({ role }) => role === 'tool').map(({ content }) => content);
    expect(answers).toEqual([expect.stringContaining('too large'), `Got ${ID}.\n{"next":"9007199254740995"}`]);
    expect(JSON.stringify(steps[1].toolResults[0].output)).toContain('"9007199254740995"');
  });

  test('leaves a LangChain artifact that JSON can hold', async () => {
    const tool = (await langChainTools(await exactServer())).at(-1);
    const message = await tool.invoke({ type: 'tool_call', id: 'a', name: 'next', args: { id: ID } });
    expect(message.content).toContain(`Got ${ID}.`);
    expect(JSON.stringify(message.artifact)).toContain('"9007199254740995"');
  });
});
