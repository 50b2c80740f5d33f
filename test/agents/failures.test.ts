import { generateText, stepCountIs, streamText } from 'ai';
import { PatchbayError, ServerManager } from 'mcp-patchbay';
import { anthropicTools, geminiTools, openAIChatTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test, vi } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { nodeServer, projectRoot, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { runAgent, scriptedModel } from './scripted.js';

const PRIVATE = 'password authentication failed for user "billing"';
const fail = () => Promise.reject(new Error(PRIVATE));
const shop = (options) => managerOf([localServer('shop', [{ name: 'pay' }])], options);
const use = (name, input = {}) => [{ type: 'tool_use', id: 'c', name, input }];

async function uiStreamOf(mcp, call) {
  const { model, requests } = scriptedModel([call]);
  const result = streamText({ model, prompt: 'Go.', stopWhen: stepCountIs(2), ...mcp });
  let stream = '';
  for await (const chunk of result.toUIMessageStream({ onError: () => 'masked' })) stream += JSON.stringify(chunk);
  return { stream, output: requests[1].prompt.at(-1).content[0].output };
}

describe.each([
  ['a confirmation plugin', { confirmation: { requestConfirmation: fail } }],
  ['a middleware', { middleware: fail }],
  ['an interceptor', { interceptors: fail }],
])('a plain Error from %s', (_, options) => {
  const PROGRAM = 'try { await tools.shop.pay(); } catch (error) { console.log(error); throw error; }';

  test.each([
    ['a manager', (manager) => manager, ['pay', {}]],
    [
      'a ServerManager',
      (manager) => new ServerManager(manager),
      ['use_tool_from_server', { server_name: 'shop', tool_name: 'pay' }],
    ],
    ['a CodeMode', (manager) => new CodeMode(manager), ['run_code', { code: PROGRAM }]],
  ])('reaches onError, and neither the browser nor the model, through %s', async (_name, sourceOf, call) => {
    const onError = vi.fn();
    const { stream, output } = await uiStreamOf(await aiSdkTools(sourceOf(await shop(options)), { onError }), call);
    expect(output).toEqual({ type: 'error-text', value: expect.stringContaining('The details are not shown') });
    expect(stream).toContain('The details are not shown');
    expect(stream + output.value).not.toContain('billing');
    expect(onError.mock.calls).toEqual([
      [expect.objectContaining({ message: expect.stringContaining(PRIVATE) }), { toolCallId: 'c1', toolName: call[0] }],
    ]);
  });

  test("stays out of LangChain's messages", async () => {
    const middleware = [langChainMiddleware(await shop(options), { onError() {} })];
    const [{ status, content, artifact }] = await runAgent([['pay', {}]], { middleware });
    expect(status).toBe('error');
    expect(JSON.stringify([content, artifact])).not.toContain('billing');
  });
});

test('a model reads what onError returns, a PatchbayError, and the error of a server', async () => {
  const read = async (manager, options?) => (await anthropicTools(manager, options).run(use('pay')))[0].content[0].text;
  expect(await read(await shop({ middleware: fail }), { onError: (error) => error.message })).toContain(PRIVATE);
  const refuse = () => Promise.reject(new PatchbayError('DENIED', 'Over the limit.'));
  expect(await read(await shop({ confirmation: { requestConfirmation: refuse } }))).toContain('Over the limit.');

  const puppet = await startPuppet({ tools: ['pay'] });
  puppet.answers['tools/call'] = () => Promise.reject({ code: -32000, message: 'No such account.' });
  const manager = testManager();
  await manager.connectServer('shop', puppet.config());
  expect(await read(manager)).toContain('No such account.');
});

test("a failed server is listed without the text of its plugin's error", async () => {
  const manager = testManager();
  const { url } = await startPuppet();
  await expect(manager.connectServer('shop', { type: 'websocket', url, headers: fail })).rejects.toThrow('billing');
  for (const source of [new ServerManager(manager), new CodeMode(manager)]) {
    const list = textOf(await source.getAllTools()[0].execute({}));
    expect(list).toMatch(/failed.*The details are not shown/s);
    expect(list).not.toContain('billing');
  }
});

describe('a result that is nested 10,000 deep', () => {
  async function deepServer() {
    const manager = testManager();
    await manager.connectServer('deep', nodeServer(`${projectRoot}/test/agents/deep-server.mjs`));
    return manager;
  }
  const PAID = /^Paid\.\n\{"a":\{"a":/;

  test('reaches a model as the result of a call that ran', async () => {
    const manager = await deepServer();
    const call = use('use_tool_from_server', { server_name: 'deep', tool_name: 'pay' });
    const [[direct], [found]] = [
      await anthropicTools(manager).run(use('pay')),
      await anthropicTools(new ServerManager(manager)).run(call),
    ];
    for (const answer of [direct, found]) {
      expect(answer).toMatchObject({ is_error: false, content: [{ text: expect.stringMatching(PAID) }] });
    }
    const [message] = await runAgent([['pay', {}]], { tools: await langChainTools(manager) });
    expect(message).toMatchObject({ status: 'success', content: expect.stringMatching(PAID) });
    expect(JSON.stringify(message.artifact)).toContain('bottom');
  });

  test("passes through the AI SDK's loop and its UI stream", async () => {
    const mcp = await aiSdkTools(await deepServer());
    const { stream, output } = await uiStreamOf(mcp, ['pay', {}]);
    expect(output).toEqual({ type: 'text', value: expect.stringMatching(PAID) });
    expect(stream).toContain('bottom');
    const { toolResults } = await generateText({ model: scriptedModel([['pay', {}]]).model, prompt: 'Go.', ...mcp });
    expect(toolResults[0].output.isError).toBeUndefined();
  });
});

test('an unknown option is refused with the nearest name', async () => {
  const manager = await shop();
  const servers = new ServerManager(manager);
  const attempts = [
    ['maxTools', () => geminiTools(manager, { maxTool: 5 })],
    ['callOptions', () => aiSdkTools(manager, { callOption: {} })],
    ['provider', () => langChainTools(manager, { provder: 'openai' })],
    ['context', () => langChainMiddleware(manager, { callOptions: { contxt: 1 } })],
    ['timeout', () => openAIChatTools(manager).run([], { timout: 5 })],
    ['signal', () => servers.connectToServer('shop', { singal: AbortSignal.abort() })],
    ['signal', () => servers.useToolFromServer('shop', 'pay', {}, { singal: AbortSignal.abort() })],
    ['limit', () => servers.searchTools('pay', { limt: 1 })],
    ['maxCalls', () => new CodeMode(manager, { maxCall: 1 })],
    ['signal', () => new CodeMode(manager).run('', { singal: AbortSignal.abort() })],
  ];
  for (const [nearest, attempt] of attempts) {
    const message = expect.stringContaining(`Did you mean "${String(nearest)}"`);
    await expect((async () => attempt())()).rejects.toMatchObject({ code: 'INVALID_CONFIG', message });
  }
  const [answer] = await anthropicTools(manager, { callOptions: () => ({ contxt: 1 }) }).run(use('pay'));
  expect(answer.content[0].text).toMatch(/^INVALID_CONFIG.*Did you mean "context"/);
});
