import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { generateText, jsonSchema, stepCountIs, streamText, ToolLoopAgent, tool } from 'ai';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { projectRoot, textOf } from '../support/index.js';
import { LONG_TEXT, scenario } from './scenario.js';
import { scriptedModel } from './scripted.js';

const LOOPS = {
  generateText: (settings) => generateText({ ...settings, prompt: 'Go.' }),
  streamText: (settings) => streamText({ ...settings, prompt: 'Go.' }),
  ToolLoopAgent: (settings) => new ToolLoopAgent(settings).generate({ prompt: 'Go.' }),
};

test.each(Object.keys(LOOPS))('%s goes from search to connect to call on real servers', async (loop) => {
  const { servers, calls, confirmed } = await scenario();
  const { model, requests } = scriptedModel(calls, 'anthropic.messages');
  const clock = tool({ inputSchema: jsonSchema({ type: 'object' }), execute: async () => 'noon' });
  const mcp = await aiSdkTools(servers, { tools: { clock } });
  const steps = await (await LOOPS[loop]({ model, stopWhen: stepCountIs(20), ...mcp })).steps;

  const isOffered = requests.map(({ tools }) => tools.some(({ name }) => name === 'read_text_file'));
  expect(isOffered).toEqual([false, false, true, true, false, false, false, false, false]);
  const outputs = requests.at(-1).prompt.flatMap(({ role, content }) => (role === 'tool' ? content[0].output : []));
  const [found, , read, , image, invalid, withdrawn, own] = outputs;
  expect(found.value).toContain('read_text_file (server: files');
  expect(read.value).toMatch(/^A line of the notes.*Showing characters 0 to 39800 of 105000/s);
  expect(textOf(steps[2].toolResults[0].output)).toBe(LONG_TEXT);
  expect(image.value).toContainEqual(expect.objectContaining({ type: 'image-data', mediaType: 'image/png' }));
  expect(invalid).toEqual({ type: 'error-text', value: expect.stringMatching(/^INVALID_ARGUMENTS/) });
  expect(withdrawn).toEqual({ type: 'error-text', value: expect.stringMatching(/^TOOL_NOT_FOUND/) });
  expect(own.value).toBe('noon');
  expect(confirmed).toEqual(['read_text_file', 'get-tiny-image']);
});

test("a ClientManager's tools need no prepareStep, and a denial reaches the model", async () => {
  const server = localServer('s', [{ name: 'wipe' }]);
  const { tools } = await aiSdkTools(await managerOf([server], { confirmation: 'deny' }));
  const { model, requests } = scriptedModel([['wipe', {}]]);
  await LOOPS.generateText({ model, tools, stopWhen: stepCountIs(2) });
  expect(requests[1].prompt.at(-1).content[0].output.value).toMatch(/^DENIED/);
  expect(server.calls).toEqual([]);
});

test('the example runs with no key', async () => {
  const args = ['--import', 'tsx', 'examples/agent.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot });
  expect(stdout).toMatch(/> search_mcp_tools.*> connect_to_mcp_server.*> get-sum.*Answer: .*42/s);
});
