import { EmbeddingSearch, MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { described, localServer, managerOf, namesOf, recordingEndpoint } from './support.js';

const vectorOf = (text) => [/umbrella|forecast/, /hungry|pizza/].map((topic) => Number(topic.test(text)));
const town = () => localServer('town', described({ sky: 'The forecast.', oven: 'Order a pizza.' }));
const found = async (manager, query = 'umbrella') => namesOf(await manager.searchTools(query));

async function setUp(search, options) {
  const server = town();
  const { logger, warnings } = recordingLogger();
  const plugin = new EmbeddingSearch({ model: 'topics', ...search });
  return { manager: await managerOf([server], { search: plugin, logger, ...options }), server, warnings };
}

describe('embedding in the background', () => {
  /** An `embed` whose calls wait until `open()`. */
  function gated() {
    let open;
    const opened = new Promise((resolve) => (open = resolve));
    const texts = [];
    const embed = async (batch) => {
      texts.push(...batch);
      await opened;
      return batch.map(vectorOf);
    };
    return { embed, open, texts };
  }

  test('starts before any search, which goes by words until the vectors are there', async () => {
    const { embed, open, texts } = gated();
    const { manager, server } = await setUp({ embed, background: true });
    await expect.poll(() => texts).toHaveLength(2);
    expect(await found(manager, 'pizza umbrella')).toEqual(['oven']);
    open();
    await expect.poll(() => found(manager)).toEqual(['sky']);

    server.tools = described({ oven: 'Order a pizza.', radar: 'A forecast.' });
    await manager.updateTools('town');
    await expect
      .poll(() => texts.filter((text) => text.startsWith('town')).slice(2))
      .toEqual(['town radar: A forecast.']);
    await expect.poll(() => found(manager)).toEqual(['radar']);
  });

  test('warns of a failure, and tries again at the next search', async () => {
    let isDown = true;
    const embed = async (texts) => (isDown ? Promise.reject(new Error('no model')) : texts.map(vectorOf));
    const { manager, warnings } = await setUp({ embed, background: true });
    expect(await found(manager, 'pizza umbrella')).toEqual(['oven']);
    await expect.poll(() => warnings().join()).toContain('no model');
    isDown = false;
    await expect.poll(() => found(manager)).toEqual(['sky']);
  });

  test('ends its request, without a warning, when the manager closes', async () => {
    let isEnded = false;
    const hang = (_, response) => new Promise(() => response.on('close', () => (isEnded = true)));
    const { url, requests } = await recordingEndpoint(hang);
    const { manager, warnings } = await setUp({ url, background: true, batchSize: 1, timeout: 600_000 });
    await expect.poll(() => requests).toHaveLength(1);
    await manager.close();
    await expect.poll(() => isEnded).toBe(true);
    expect([requests.length, warnings()]).toEqual([1, []]);
  });
});

test.each([255, 256, 600])('all vectors of a server with %i tools are cached', async (length) => {
  const store = new MemoryStore();
  const tools = Array.from({ length }, (_, n) => ({ name: `tool${n}` }));
  const counts = [0, 0];
  for (const run of [0, 1]) {
    const embed = (texts) => ((counts[run] += texts.length), texts.map(vectorOf));
    await found(
      await managerOf([localServer('s', tools)], { store, search: new EmbeddingSearch({ embed, model: 'm' }) }),
    );
  }
  expect(counts).toEqual([length + 1, 1]);
});

describe('an OpenAI-compatible endpoint', () => {
  const backwards = ({ body }) => ({
    data: body.input.map((text, index) => ({ index, embedding: vectorOf(text) })).reverse(),
  });

  test.each([
    ['', '/v1/embeddings'],
    ['/v1/', '/v1/embeddings'],
    ['/api/embeddings?api-version=1', '/api/embeddings?api-version=1'],
  ])('is reached from the path %j, and its vectors are put in order', async (given, path) => {
    const { url, requests } = await recordingEndpoint(backwards);
    expect(await found((await setUp({ url: url + given, apiKey: 'sk-secret\n' })).manager)).toEqual(['sky']);
    const headers = { authorization: 'Bearer sk-secret' };
    expect(requests[0]).toMatchObject({ path, headers, body: { model: 'topics', input: ['umbrella'] } });
  });

  test.each([
    [401, { error: { message: 'Wrong key sk-secret' } }, /answered 401.*Wrong key \[redacted\]/],
    [404, { error: { message: 'model not found' } }, /v1\/embeddings answered 404.*model not found/],
    [200, '<html><title>Sign in</title></html>', /answered 200 with no embeddings: Sign in/],
    [200, { data: [] }, /one vector for each text/],
  ])('that answers %i %j costs a warning, and words answer', async (status, body, warning) => {
    const { url } = await recordingEndpoint((_, response) => ((response.statusCode = status), body));
    const { manager, warnings } = await setUp({ url, apiKey: 'sk-secret' });
    expect(await found(manager, 'pizza umbrella')).toEqual(['oven']);
    expect(warnings()).toEqual([expect.stringMatching(warning)]);
  });

  test.each(['localhost:11434', 'ftp://127.0.0.1', ''])('cannot have the URL %j', (url) => {
    expect(() => new EmbeddingSearch({ url, model: 'm' })).toThrow('"url" to start with http://');
  });
});
