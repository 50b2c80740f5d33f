import { tool } from 'langchain';
import { langChainMiddleware, langChainTools } from 'mcp-patchbay/langchain';
import { expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { textOf } from '../support/index.js';
import { LONG_TEXT, scenario } from './scenario.js';
import { runAgent } from './scripted.js';
import { png } from '../support/media.js';

test('createAgent goes from search to connect to call on real servers', async () => {
  const { servers, calls, confirmed } = await scenario();
  const isOffered = [];
  const observer = {
    name: 'observer',
    wrapModelCall(request, handler) {
      isOffered.push(request.tools.some(({ name }) => name === 'read_text_file'));
      return handler(request);
    },
  };
  const tools = [tool(() => 'noon', { name: 'clock', schema: { type: 'object' } })];
  const results = await runAgent(calls, {
    tools,
    middleware: [langChainMiddleware(servers, { provider: 'anthropic' }), observer],
  });

  expect(isOffered).toEqual([false, false, true, true, false, false, false, false, false]);
  const [found, , read, , image, invalid, withdrawn, own] = results;
  expect(found.content).toContain('read_text_file (server: files');
  expect(read.content).toMatch(/^A line of the notes.*Showing characters 0 to 39800 of 105000/s);
  expect(textOf(read.artifact)).toBe(LONG_TEXT);
  expect(image.content).toContainEqual(expect.objectContaining({ type: 'image', mimeType: 'image/png' }));
  expect(invalid).toMatchObject({ status: 'error', content: expect.stringMatching(/^INVALID_ARGUMENTS/) });
  expect(withdrawn).toMatchObject({ status: 'error', content: expect.stringMatching(/^TOOL_NOT_FOUND/) });
  expect(own.content).toBe('noon');
  expect(confirmed).toEqual(['read_text_file', 'get-tiny-image']);
});

test("a ClientManager's tools work as a plain list, each call confirmed", async () => {
  const server = localServer('s', [{ name: 'look' }, { name: 'wipe' }]);
  const confirmation = { requestConfirmation: async ({ toolName }) => toolName === 'look' };
  const tools = await langChainTools(await managerOf([server], { confirmation }));
  const results = await runAgent(
    [
      ['look', {}],
      ['wipe', {}],
    ],
    { tools },
  );
  expect(results).toMatchObject([
    { status: 'success', content: 's ran look' },
    { status: 'error', content: expect.stringMatching(/^DENIED/) },
  ]);
  expect(await tools.find(({ name }) => name === 'look').invoke({})).toBe('s ran look');
  expect(server.calls.map((call) => call.tool)).toEqual(['look', 'look']);
});

test("the agent's own tool keeps its name, and counts towards the limit", async () => {
  const manager = await managerOf([localServer('s', [{ name: 'clock' }, { name: 'fits' }, { name: 'extra' }])]);
  const omitted = [];
  const middleware = [langChainMiddleware(manager, { maxTools: 3, onOmitted: ({ name }) => omitted.push(name) })];
  const tools = [tool(() => 'noon', { name: 'clock', schema: { type: 'object' } })];
  const [result] = await runAgent([['clock', {}]], { tools, middleware });
  expect(result.content).toBe('noon');
  expect(omitted).toEqual(['clock', 'extra']);
});

test('a tool that a later middleware offers is left to it', async () => {
  const clock = tool(() => 'noon', { name: 'clock', schema: { type: 'object' } });
  const other = {
    name: 'other',
    wrapModelCall: (request, handler) => handler({ ...request, tools: [...request.tools, clock] }),
    wrapToolCall: (request, handler) => handler({ ...request, tool: request.tool ?? clock }),
  };
  const [result] = await runAgent([['clock', {}]], { middleware: [langChainMiddleware(await managerOf([])), other] });
  expect(result.content).toBe('noon');
});

test('for OpenAI, an image is left out unless asked for, and then takes the form of the Responses API', async () => {
  const run = () => ({ content: [{ type: 'image', mimeType: 'image/png', data: png() }] });
  const manager = await managerOf([localServer('s', [{ name: 'photo', run }])]);
  const content = async (options) =>
    (await langChainTools(manager, { provider: 'openai', ...options })).at(-1).invoke({});
  expect(await content()).toMatch(/^\[Left out: image\/png/);
  expect(await content({ maxMediaBytes: 999 })).toMatchObject([
    { type: 'input_image', image_url: `data:image/png;base64,${png()}` },
  ]);
});
