import { EmbeddingSearch } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { localServer, managerOf, namesOf, recordingEndpoint } from './support.js';

const toolsOf = (count, word = 'forecast') =>
  Array.from({ length: count }, (_, index) => ({ name: `t${index}`, description: `The ${word} ${index}.` }));
const vectorOf = (text) => (/umbrella|forecast/.test(text) ? [1, 0] : [0, 1]);

/** `refusalOf` gives the status and body with which the endpoint refuses some texts, or nothing. */
async function setUp(tools, refusalOf, options = {}) {
  const { url, requests } = await recordingEndpoint(({ body: { input } }, response) => {
    const [status, refusal] = refusalOf(input) || [200];
    response.statusCode = status;
    return refusal ?? { data: input.map((text, index) => ({ index, embedding: vectorOf(text) })) };
  });
  const { logger, warnings } = recordingLogger();
  const server = localServer('town', tools);
  const manager = await managerOf([server], { logger, search: new EmbeddingSearch({ url, model: 'm', ...options }) });
  const found = async (query = 'umbrella') => namesOf(await manager.searchTools(query, { limit: 200 }));
  return { manager, server, requests, warnings, found };
}

test.each([
  ['Hugging Face', 32, 413, { message: 'batch size 40 > maximum allowed batch size 32', type: 'Validation' }],
  ['Hugging Face, with 422', 32, 422, { message: 'batch size 40 > maximum allowed batch size 32' }],
  ['DashScope', 10, 400, { error: { message: 'batch size is invalid, it should not be larger than 10.' } }],
  ['Gemini', 20, 400, { error: { message: 'at most 20 requests can be in one batch' } }],
  ['OpenAI', 20, 400, { error: { message: 'Requested 400000 tokens, max 300000 tokens per request' } }],
  ['Voyage', 20, 400, { detail: 'The max allowed tokens per submitted batch is 120000.' }],
  ['a proxy', 5, 413, '<html><title>413</title></html>'],
  ['an endpoint that gives no reason', 1, 400, {}],
])('a batch that is too large for %s is split, and the size is remembered', async (_, max, status, body) => {
  const { manager, server, requests, warnings, found } = await setUp(
    toolsOf(40),
    (texts) => texts.length > max && [status, body],
  );
  expect([(await found()).length, warnings()]).toEqual([40, []]);
  requests.length = 0;
  server.tools = toolsOf(100, 'new forecast');
  await manager.updateTools('town');
  expect(await found()).toHaveLength(100);
  expect(requests.filter(({ body }) => body.input.length > max)).toEqual([]);
});

test.each([
  ['Hugging Face', 413, { message: '`inputs` must have less than 256 tokens. Given: 400' }],
  ['Ollama', 400, { error: { message: 'the input length exceeds the context length' } }],
  ['llama.cpp', 500, { error: { message: 'input is too large to process' } }],
])('a text that is too long for %s is shortened, and batches stay large', async (_, status, body) => {
  const tools = toolsOf(128);
  tools[3].description += ' More.'.repeat(300);
  const { requests, found } = await setUp(tools, (texts) => texts.some(({ length }) => length > 600) && [status, body]);
  expect(await found()).toHaveLength(128);
  expect(requests.at(-2).body.input).toHaveLength(64);
});

test.each([false, true])('a text that is refused costs no other, with background: %s', async (background) => {
  const tools = [{ name: 'odd', description: 'A forbidden word.' }, ...toolsOf(39)];
  const refusalOf = (texts) => texts.some((text) => text.includes('A forbidden')) && [400, { error: 'Not allowed.' }];
  const { requests, warnings, found } = await setUp(tools, refusalOf, { background });
  await expect.poll(found).toHaveLength(39);
  expect(warnings()).toEqual([expect.stringMatching(/"town odd: A forbidden.*Not allowed/)]);
  requests.length = 0;
  expect(await found('forbidden word')).toEqual(['odd']);
  expect(requests).toHaveLength(1);
});

test.each([
  [400, 'API key not valid.', 2],
  [400, 'The token is too long.', 2],
  [401, 'Wrong key.', 1],
  [429, 'Too many tokens in one minute.', 1],
  [500, 'Something broke.', 1],
])('a refusal of everything with %i %j takes %i requests', async (status, error, count) => {
  const { requests, warnings } = await setUp(toolsOf(40), () => [status, { error }], { background: true });
  await expect.poll(warnings).toEqual([expect.stringContaining(error)]);
  expect(requests).toHaveLength(count);
});

test("an endpoint that refuses every tool's text is not asked for each", async () => {
  const refusalOf = ([text]) => text.startsWith('town') && [400, { error: 'Not allowed.' }];
  const { requests, found } = await setUp(toolsOf(200), refusalOf);
  expect(await found('forecast')).toHaveLength(200);
  expect(requests.length).toBeLessThan(40);
});

test('refusals are forgotten if the endpoint turns out to refuse everything', async () => {
  let taken = 0;
  let isDown = true;
  // The query and the first probe pass.
  const refusalOf = ([text]) => isDown && (text.startsWith('town') || ++taken > 2) && [400, { error: 'No credit.' }];
  const { found } = await setUp(toolsOf(4), refusalOf);
  expect(await found()).toEqual([]);
  isDown = false;
  expect(await found()).toHaveLength(4);
});

test.each([false, true])('a refusal and a smaller batch size expire, with background: %s', async (background) => {
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  let isDown = true;
  const refusalOf = (texts) => isDown && (texts.length > 10 || texts.some((text) => / t39:/.test(text))) && [400, {}];
  const { manager, server, requests, found } = await setUp(toolsOf(40), refusalOf, { background });
  await expect.poll(found).toHaveLength(39);
  isDown = false;
  vi.setSystemTime(Date.now() + 11 * 60_000);
  expect((await found()).length).toBeGreaterThanOrEqual(39);
  await expect.poll(found).toHaveLength(40);
  server.tools = toolsOf(40, 'new forecast');
  await manager.updateTools('town');
  await expect.poll(found).toHaveLength(40);
  expect(requests.filter(({ body }) => body.input.length === 40 && body.input[0].includes('new'))).toHaveLength(1);
});

test('passing refusals cost no tool its vector, and do not shrink the batches further', async () => {
  let count = 0;
  const { requests, found } = await setUp(
    toolsOf(200),
    ([text]) => /^town/.test(text) && count++ % 4 === 0 && [400, {}],
  );
  expect(await found()).toHaveLength(200);
  expect(requests.length).toBeLessThan(20);
});

test('many refused texts take few requests in one search, and later searches go on', async () => {
  const refusalOf = (texts) => texts.some((text) => /[13579]\.$/.test(text)) && [400, {}];
  const { requests, found } = await setUp(toolsOf(100), refusalOf);
  await found();
  expect(requests.length).toBeLessThan(70);
  await expect.poll(found).toHaveLength(50);
});

test("an embed function's errors count by their status, as an SDK gives it", async () => {
  const embed = (texts) => {
    if (texts.length > 32) throw Object.assign(new Error('No.'), { status: 413 });
    return texts.map(vectorOf);
  };
  const search = new EmbeddingSearch({ embed, model: 'm' });
  const manager = await managerOf([localServer('town', toolsOf(40))], { search });
  expect(await manager.searchTools('umbrella', { limit: 50 })).toHaveLength(40);
});
