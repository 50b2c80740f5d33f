import { deflateSync } from 'node:zlib';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAI } from '@ai-sdk/openai';
import { ChatBedrockConverse } from '@langchain/aws';
import { ChatOllama } from '@langchain/ollama';
import { convertToModelMessages, generateText } from 'ai';
import { createAgent } from 'langchain';
import { anthropicTools, geminiTools, openAIChatTools, openAIResponsesTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainMiddleware } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { fileBlock, firstHalf, gif, imageBlock, jpeg, pdf, png, webp } from '../support/media.js';
import { modelEndpoint } from './model-apis.js';
import { chatAnthropic, chatOpenAI, objectsIn, routes, run } from './routes.js';
import { scriptedModel } from './scripted.js';

const camera = (...content) => [{ name: 'photo', run: () => ({ content }) }];
const giving = (...content) => managerOf([localServer('s', camera(...content))]);
const base64 = (text) => Buffer.from(text, 'latin1').toString('base64');
const occurrences = (value, text) => JSON.stringify(value).split(text).length - 1;

/** Each API: its adapter, a call, and a request that holds the answers of some turns. */
const APIS = {
  anthropic: [
    anthropicTools,
    { type: 'tool_use', id: 'a', name: 'photo' },
    (turns) => ({ messages: turns.map((content) => ({ role: 'user', content })) }),
  ],
  chat: [openAIChatTools, { id: 'a', function: { name: 'photo' } }, (turns) => ({ messages: turns.flat() })],
  responses: [
    openAIResponsesTools,
    { type: 'function_call', call_id: 'a', name: 'photo' },
    (turns) => ({ input: turns.flat() }),
  ],
  gemini: [
    geminiTools,
    { functionCall: { name: 'photo' } },
    (turns) => ({ contents: turns.map((parts) => ({ role: 'user', parts })) }),
  ],
};

async function answerTo(api, block, options?) {
  const [adapter, call] = APIS[api];
  return JSON.stringify(await adapter(await giving(block), options).run([call]));
}
const dataOf = (block) => block.data ?? block.resource.blob;

describe('one image or file', () => {
  const PDF_BOMB = base64(
    `%PDF-1.5\n<< /Type /Pages /Count 1 >> << /Type /Page >>\n/ObjStm stream\n${deflateSync(Buffer.alloc(5e6)).toString('latin1')}\nendstream\n%%EOF`,
  );

  test.each([
    ['a long screenshot', 'anthropic', imageBlock(png(1280, 9000)), '1280 x 9000 pixels is too large'],
    ['a wide JPEG', 'anthropic', imageBlock(jpeg(8001, 10), 'image/jpeg'), '8001 x 10 pixels'],
    ['a long WebP that is labelled PNG', 'anthropic', imageBlock(webp(10, 9000)), '10 x 9000 pixels'],
    ['a long GIF in a resource', 'anthropic', fileBlock(gif(10, 9000), 'image/gif'), '10 x 9000 pixels'],
    ['over 30,000 patches', 'responses', imageBlock(png(5100, 6000)), '5100 x 6000 pixels'],
    ['over 30,000 patches', 'chat', imageBlock(png(5100, 6000)), '5100 x 6000 pixels'],
    ['an animation', 'responses', imageBlock(gif(8, 8, 2)), 'which is animated'],
    ['a GIF', 'gemini', imageBlock(gif()), 'which cannot be sent'],
    ['an error page', 'anthropic', imageBlock(base64('<html>Not found</html>')), 'which is damaged'],
    ['half a PNG', 'gemini', imageBlock(firstHalf(png(800, 600))), 'which is damaged'],
    ['half a JPEG', 'chat', imageBlock(firstHalf(jpeg())), 'which is damaged'],
    ['half a GIF', 'anthropic', imageBlock(firstHalf(gif())), 'which is damaged'],
    ['half a WebP', 'anthropic', imageBlock(firstHalf(webp())), 'which is damaged'],
    ['an image with no width', 'anthropic', imageBlock(png(0, 8)), 'which is damaged'],
    ['a long PDF', 'anthropic', fileBlock(pdf(101)), 'which has 101 pages, where at most 100'],
    ['a long, compressed PDF', 'anthropic', fileBlock(pdf(125, { isPacked: true })), 'which has 125 pages'],
    ['an encrypted PDF', 'responses', fileBlock(pdf(1, { trailer: '/Encrypt 9 0 R' })), 'damaged or encrypted'],
    ['half a PDF', 'gemini', fileBlock(firstHalf(pdf(9))), 'damaged or encrypted'],
    ['a PDF that inflates beyond reason', 'anthropic', fileBlock(PDF_BOMB), 'damaged or encrypted'],
  ])('%s is a note for %s', async (_, api, block, note) => {
    const answer = await answerTo(api, block);
    expect([answer.includes(dataOf(block)), answer]).toEqual([false, expect.stringContaining(note)]);
  });

  test.each([
    ['an ordinary screenshot', 'anthropic', imageBlock(png(2880, 1800))],
    ['an image at the limit', 'anthropic', imageBlock(jpeg(8000, 8000))],
    ['a long screenshot', 'responses', imageBlock(png(1280, 9000))],
    ['a long screenshot', 'gemini', imageBlock(webp(1280, 9000))],
    ['an animation', 'anthropic', imageBlock(gif(8, 8, 2))],
    ['a still GIF', 'responses', imageBlock(gif())],
    ['a PDF at the limit', 'anthropic', fileBlock(pdf(100, { isPacked: true }))],
    ['a PDF with padding round it', 'anthropic', fileBlock(base64(`\n${atob(pdf())}${'\0'.repeat(2048)}`))],
    ['a PDF with no label', 'anthropic', fileBlock(pdf(), 'application/octet-stream')],
    ['a long PDF', 'gemini', fileBlock(pdf(125))],
  ])('%s is sent to %s', async (_, api, block) => {
    expect(await answerTo(api, block)).toContain(dataOf(block));
  });

  test("a higher `maxMediaBytes` does not lift the provider's own limit", async () => {
    const [block, options] = [imageBlock(png(8, 8, 4e6)), { maxMediaBytes: 1e7 }];
    expect(await answerTo('anthropic', block, options)).toContain('where an image may have 3750000 bytes');
    expect((await answerTo('responses', block, options)).includes(block.data)).toBe(true);
  });

  test('is a note for a provider that is not known', async () => {
    expect(await answerTo('chat', imageBlock(png()), { provider: 'other' })).toContain('[Left out: image/png');
  });

  test.each(routes(/Anthropic|Claude/))(
    '%s gets a note for a long screenshot, beside an ordinary one',
    async (route) => {
      const [long, ordinary] = [png(1280, 9000), png(1280, 720)];
      const { last } = await run(route, camera(imageBlock(long), imageBlock(ordinary)), ['{}']);
      expect([long, ordinary, '1280 x 9000 pixels'].map((text) => occurrences(last.body, text))).toEqual([0, 1, 1]);
    },
  );
});

test.each([
  ['us.anthropic.claude-sonnet-4-5-20250929-v1:0', undefined, ['image', 'text', 'document']],
  ['arn:aws:bedrock:us-east-1:1:application-inference-profile/a', 'anthropic', ['image', 'text', 'document']],
  ['meta.llama3-1-70b-instruct-v1:0', undefined, ['text']],
])("LangChain's package for Bedrock gives %s, with the provider %s, the blocks %j", async (id, provider, kinds) => {
  const requests = [];
  const send = async ({ input }) => {
    const block =
      requests.push(input) > 1 ? { text: 'Done.' } : { toolUse: { toolUseId: 'a', name: 'photo', input: {} } };
    return { $metadata: {}, output: { message: { role: 'assistant', content: [block] } } };
  };
  const model = new ChatBedrockConverse({
    model: id,
    region: 'us-east-1',
    client: { send, middlewareStack: { add() {} } },
  });
  const middleware = [langChainMiddleware(await giving(imageBlock(png()), fileBlock(pdf())), { provider })];
  await createAgent({ model, middleware }).invoke({ messages: 'Go.' });
  expect(requests[1].messages.at(-1).content[0].toolResult.content.flatMap(Object.keys)).toEqual(kinds);
});

test("LangChain's format follows the package, whatever `provider` says", async () => {
  const { last } = await run('LangChain, Anthropic', camera(imageBlock(png())), ['{}'], { provider: 'bedrock' });
  expect(occurrences(last.body, png())).toBe(1);
  const redirected = await run('LangChain, OpenAI Responses', camera(), [], { provider: 'other' });
  expect(redirected.last.body.tools.at(-1).strict).toBe(false);
});

test('LangChain gives Anthropic a PDF as a document', async () => {
  const { last } = await run('LangChain, Anthropic', camera(fileBlock(pdf())), ['{}']);
  const source = { type: 'base64', media_type: 'application/pdf', data: pdf() };
  expect(objectsIn(last.body)).toContainEqual({ type: 'document', source });
});

describe("a conversation's media", () => {
  const [RETINA, SMALL] = [png(2880, 1800), png(1280, 720)];
  const NOTE = 'to keep the request within its limits';

  async function conversation(api, block, turns) {
    const [adapter, call, requestOf] = APIS[api];
    const tools = adapter(await giving(block));
    const answers = await tools.run([call]);
    const request = { model: 'm', ...requestOf(Array(turns).fill(answers)) };
    return { request, fitted: tools.fit(request), tools };
  }

  test.each([
    ['20 large images', imageBlock(RETINA), 20, 20],
    ['21 large images', imageBlock(RETINA), 21, 20],
    ['21 small images', imageBlock(SMALL), 21, 21],
    ['103 small images', imageBlock(SMALL), 103, 100],
    ['three PDFs of 40 pages', fileBlock(pdf(40)), 3, 2],
  ])('of %s, Anthropic gets the newest that it takes', async (_, block, turns, kept) => {
    const { request, fitted } = await conversation('anthropic', block, turns);
    const hasMedia = (body) => body.messages.map((message) => occurrences(message, dataOf(block)));
    expect(hasMedia(fitted)).toEqual([...Array(turns - kept).fill(0), ...Array(kept).fill(1)]);
    expect([fitted.model, occurrences(fitted, NOTE)]).toEqual(['m', turns - kept]);
    expect(hasMedia(request)).toEqual(Array(turns).fill(1));
  });

  test.each([
    ['anthropic', 30, { type: 'text' }],
    ['chat', 50, { type: 'text' }],
    ['responses', 50, { type: 'input_text' }],
    ['gemini', 20, { mimeType: 'text/plain' }],
  ])('a request to %s stays under %i MB', async (api, megabytes, note) => {
    const { fitted } = await conversation(api, imageBlock(png(8, 8, 3e6)), 14);
    const { length } = JSON.stringify(fitted);
    expect([length < megabytes * 1e6, length > (megabytes - 9) * 1e6]).toEqual([true, true]);
    const says = ({ text, data = '' }) => (text ?? (data.length < 999 ? atob(data) : '')).includes(NOTE);
    expect(objectsIn(fitted).find(says)).toMatchObject(note);
  });

  test("a user's own images count, and are never replaced", async () => {
    const { request, tools } = await conversation('anthropic', imageBlock(SMALL), 20);
    const content = [
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data: RETINA } },
      { type: 'image', source: { type: 'url', url: 'https://example.com/a.png' } },
    ];
    const fitted = tools.fit({ messages: [{ role: 'user', content }, ...request.messages] });
    expect([fitted.messages[0].content, occurrences(fitted, SMALL)]).toEqual([content, 18]);
  });

  test("a user's file in the turn of Gemini's responses is not replaced", async () => {
    const { request, tools } = await conversation('gemini', imageBlock(SMALL), 1);
    request.contents[0].parts.push({ inlineData: { mimeType: 'image/gif', data: gif() } });
    expect(tools.fit(request)).toEqual(request);
  });

  test('the results of one turn share the limits', async () => {
    const answers = await anthropicTools(await giving(imageBlock(RETINA))).run(Array(23).fill(APIS.anthropic[1]));
    expect([occurrences(answers, RETINA), occurrences(answers, NOTE)]).toEqual([20, 3]);
  });

  test('`fit` refuses what is not a request', async () => {
    const tools = openAIResponsesTools(await giving());
    expect(() => tools.fit([])).toThrow('"input"');
    expect(tools.fit({ input: 'Hello.' })).toEqual({ input: 'Hello.' });
  });

  test.each(routes(/Anthropic/))('%s gets the newest 20 large images, and the history keeps all', async (route) => {
    const { last, history } = await run(route, camera(imageBlock(RETINA)), Array(22).fill('{}'));
    const results = objectsIn(last.body).filter(({ type }) => type === 'tool_result');
    expect(results.map((result) => occurrences(result, RETINA))).toEqual([0, 0, ...Array(20).fill(1)]);
    const kept = history.map((entry) => entry.response?.messages ?? entry);
    expect([occurrences(last.body, NOTE), occurrences(kept, NOTE)]).toEqual([2, 0]);
  });

  test('Bedrock gets five PDFs', async () => {
    const { last } = await run('AI SDK, Claude on Bedrock', camera(fileBlock(pdf())), Array(6).fill('{}'));
    expect(occurrences(last.body, pdf())).toBe(5);
  });
});

describe("an earlier turn's image", () => {
  const DATA = png();

  test.each([
    ['Anthropic', (baseURL) => createAnthropic({ baseURL, apiKey: 'none' })('claude-sonnet-4-5'), 1],
    ['Responses', (baseURL) => createOpenAI({ baseURL, apiKey: 'none' }).responses('gpt-4.1'), 1],
    ['Chat Completions', (baseURL) => createOpenAI({ baseURL, apiKey: 'none' }).chat('gpt-4.1'), 0],
  ])('which the AI SDK renders before it shows the model, suits %s', async (_, modelAt, images) => {
    const { url, requests } = await modelEndpoint([]);
    const mcp = await aiSdkTools(await giving());
    const output = { content: [imageBlock(DATA)] };
    const part = {
      type: 'dynamic-tool',
      toolName: 'photo',
      toolCallId: 'a',
      state: 'output-available',
      input: {},
      output,
    };
    const chat = [
      { role: 'assistant', parts: [part] },
      { role: 'user', parts: [{ type: 'text', text: 'And?' }] },
    ];
    await generateText({ model: modelAt(url), messages: await convertToModelMessages(chat, mcp), ...mcp });
    expect([occurrences(requests[0].body, DATA), occurrences(requests[0].body, 'Left out')]).toEqual([
      images,
      1 - images,
    ]);
  });

  test('which an approved call gave before the AI SDK showed the model, is in the messages to store', async () => {
    const mcp = await aiSdkTools(await giving(imageBlock(DATA)));
    mcp.tools.photo.needsApproval = true;
    const call = { type: 'tool-call', toolCallId: 'c', toolName: 'photo', input: {} };
    const messages = [
      { role: 'assistant', content: [call, { type: 'tool-approval-request', approvalId: 'p', toolCallId: 'c' }] },
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: 'p', approved: true }] },
    ];
    const { response } = await generateText({ model: scriptedModel([], 'anthropic.messages').model, messages, ...mcp });
    expect(occurrences(response.messages, DATA)).toBe(1);
  });

  const MODELS = {
    Anthropic: chatAnthropic,
    Responses: (url) => chatOpenAI(url, { useResponsesApi: true }),
    Ollama: (baseUrl) => new ChatOllama({ model: 'qwen3', baseUrl }),
  };

  test.each([
    ['Anthropic', 'Ollama', { role: 'tool', content: expect.stringMatching(/^\[Left out: image\/png/) }],
    ['Anthropic', 'Responses', { type: 'input_image', image_url: `data:image/png;base64,${DATA}` }],
    ['Responses', 'Anthropic', { type: 'base64', media_type: 'image/png', data: DATA }],
  ])('which LangChain made for %s, suits %s', async (first, second, expected) => {
    const { url, requests } = await modelEndpoint([['photo', '{}']]);
    const manager = await giving(imageBlock(DATA));
    const agent = (name) => createAgent({ model: MODELS[name](url), middleware: [langChainMiddleware(manager)] });
    const { messages } = await agent(first).invoke({ messages: 'Go.' });
    await agent(second).invoke({ messages: [...messages, { role: 'user', content: 'And?' }] });
    expect(objectsIn(requests.at(-1).body)).toContainEqual(expect.objectContaining(expected));
  });
});
