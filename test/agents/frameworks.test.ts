import fc from 'fast-check';
import { createAgent, providerStrategy } from 'langchain';
import { langChainMiddleware } from 'mcp-patchbay/langchain';
import { describe, expect, test, vi } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { geminiFaultsIn, modelEndpoint } from './model-apis.js';
import { png } from '../support/media.js';
import { chatAnthropic, chatOpenAI, objectsIn, providerOf, routes, run } from './routes.js';

const object = (properties, required) => ({ type: 'object', properties, required });

const PNG = png(1280, 720, 750_000);
const image = { type: 'image', mimeType: 'image/png', data: PNG };
const camera = (...content) => [{ name: 'photo', run: () => ({ content }) }];

/** Whether the image is in one of the fields that the APIs have for media. It fails if the base64 is anywhere else. */
function hasImage({ raw, body }) {
  const media = objectsIn(body).filter(
    (part) =>
      (part.type === 'base64' && part.data === PNG) ||
      (part.type === 'input_image' && part.image_url.endsWith(PNG)) ||
      part.inlineData?.data === PNG ||
      part.source?.bytes === PNG,
  );
  const answers = objectsIn(body).flatMap((part) => part.functionResponse?.response ?? []);
  expect(JSON.stringify(answers).length).toBeLessThan(1000);
  expect(raw.length - media.length * PNG.length).toBeLessThan(5000);
  return media.length === 1;
}

describe.each(routes())('%s', (route) => {
  const takesMedia = /Responses|Anthropic|SDK, Gemini|Claude/.test(route);

  test(`an image arrives as ${takesMedia ? 'an image' : 'a note'}`, async () => {
    const { last } = await run(route, camera(image), ['{}']);
    expect(hasImage(last)).toBe(takesMedia);
    expect(/\[Left out: image\/png, 750\d{3} bytes/.test(last.raw)).toBe(!takesMedia);
  });

  test('with a fixed list of tools and `provider`, an image is never text', async () => {
    const { last } = await run(route, camera(image), ['{}'], { isFixed: true, provider: providerOf(route) });
    expect(hasImage(last)).toBe(/Anthropic|SDK, Gemini|Claude/.test(route));
  });

  test('slips are repaired, and callOptions are asked for', async () => {
    const inputSchema = object({ count: { type: 'integer' }, tags: { type: 'array' }, note: { type: 'string' } });
    const callOptions = vi.fn();
    const calls = ['{"count":"10","tags":"[\\"a\\"]","note":null}'];
    const { received } = await run(route, [{ name: 'list', inputSchema }], calls, { callOptions });
    expect(received).toEqual([{ count: 10, tags: ['a'] }]);
    // Gemini and Ollama give a call no id, so the framework makes one.
    const toolCallId = expect.stringMatching(/Gemini|Ollama/.test(route) ? /./ : /^call_0$/);
    expect(callOptions.mock.calls).toEqual([[{ toolCallId, toolName: 'list' }]]);
  });
});

test.each(routes(/Gemini/))('%s: each call is answered exactly once, whatever its result holds', async (route) => {
  const text = { type: 'text', text: 'A caption.' };
  for (const content of [[image], [text, image, text], []]) {
    const { last } = await run(route, camera(...content), ['{}']);
    expect(objectsIn(last.body).filter((part) => part.functionResponse)).toHaveLength(1);
  }
});

describe('strict mode, which would make optional parameters required', () => {
  const tools = [{ name: 'list', inputSchema: object({ page: { type: 'integer' } }) }];
  const definitionIn = ({ body }) => body.tools.at(-1);

  test.each(routes(/OpenAI Responses/))('is off for %s', async (route) => {
    for (const options of [{}, { isFixed: true, provider: 'openai' }]) {
      expect(definitionIn((await run(route, tools, [], options)).last)).toMatchObject({ name: 'list', strict: false });
    }
  });

  test('is off for an AI SDK model that is not known', async () => {
    const { last } = await run('AI SDK, OpenAI Responses', tools, [], { isFixed: true });
    expect(definitionIn(last).strict).toBe(false);
  });

  test.each(routes(/Chat|Anthropic/))('adds no stray field for %s', async (route) => {
    const { last } = await run(route, tools, [], { isFixed: true, provider: providerOf(route) });
    expect(definitionIn(last)).not.toHaveProperty('strict');
  });

  test("stays on for a LangChain agent's response format", async () => {
    const { url, requests } = await modelEndpoint([]);
    const agent = createAgent({
      model: chatOpenAI(url, { useResponsesApi: true, maxRetries: 0 }),
      middleware: [langChainMiddleware(await managerOf([localServer('s', tools)]))],
      responseFormat: providerStrategy({ ...object({}, []), additionalProperties: false }),
    });
    await expect(agent.invoke({ messages: 'Go.' })).rejects.toThrow(/Done|schema/);
    expect([requests[0].body.text.format.strict, definitionIn(requests[0]).strict]).toEqual([true, false]);
  });

  test('does not spoil the tools for a fallback model of another provider', async () => {
    const { url, requests } = await modelEndpoint([]);
    const fallback = {
      name: 'fallback',
      wrapModelCall: (request, next) => next({ ...request, model: chatAnthropic(url) }),
    };
    const middleware = [langChainMiddleware(await managerOf([localServer('s', tools)])), fallback];
    await createAgent({ model: chatOpenAI(url), middleware }).invoke({ messages: 'Go.' });
    expect(definitionIn(requests[0])).toMatchObject({ name: 'list', input_schema: { type: 'object' } });
  });
});

describe.each(routes(/2\.5|Gemini$/))("%s: Gemini's `parameters`", (route) => {
  const declarationsIn = ({ body }) => body.tools[0].functionDeclarations;
  const text = { type: 'string' };

  test('take each form of JSON Schema, and the call arrives as the server wants it', async () => {
    const inputSchema = object(
      {
        name: { type: ['string', 'null'], description: 'A name.' },
        owner: { anyOf: [text, { type: 'null' }] },
        ids: { type: ['string', 'array'], items: text },
        pair: { type: 'array', prefixItems: [text, { type: 'integer' }] },
        level: { type: 'integer', enum: [1, 2] },
        mode: { enum: ['', 'fast'] },
        mixed: { enum: ['all', 0] },
        site: { type: 'string', format: 'uri' },
        labels: { type: 'object', additionalProperties: text },
        value: {},
        strict: { type: 'boolean' },
        rules: object({ strict: { type: 'boolean' } }, ['strict']),
      },
      ['name', 'strict'],
    );
    const probe = await run(route, [{ name: 'set', inputSchema }], []);
    const { parameters } = declarationsIn(probe.last).at(-1);
    expect(geminiFaultsIn(parameters)).toEqual([]);
    expect(parameters.properties).toMatchObject({
      name: { type: 'string', nullable: true, description: 'A name.' },
      owner: { type: 'string', nullable: true },
      ids: { anyOf: [text, { type: 'array', items: text }] },
      level: { type: 'integer', description: '(enum: [1,2])' },
    });

    const args = {
      name: null,
      [parameters.required[1]]: true,
      labels: '{"a":"b"}',
      value: '[1]',
      rules: '{"strict":true}',
    };
    const { received } = await run(route, [{ name: 'set', inputSchema }], [JSON.stringify(args)]);
    expect(received).toEqual([{ name: null, strict: true, labels: { a: 'b' }, value: [1], rules: { strict: true } }]);
  });

  test('take any schema at all', async () => {
    const { schema } = fc.letrec((tie) => {
      const part = fc.oneof({ maxDepth: 3 }, fc.constantFrom(true, false, {}, text), tie('schema'), tie('schema'));
      const list = fc.array(part, { maxLength: 2 });
      const keywords = {
        type: fc.constantFrom('object', 'array', 'null', 'integer', ['array', 'object', 'null'], ['string', 'number']),
        enum: fc.constantFrom(['a'], [''], [1, null], [true]),
        format: fc.constantFrom('uri', 'date-time', 'int64'),
        required: fc.constant(['a', 'z']),
        description: fc.constant('Words.'),
        properties: fc.dictionary(fc.constantFrom('a', 'type', 'strict'), part, { maxKeys: 2 }),
        ...{ items: part, prefixItems: list, additionalProperties: part, anyOf: list, oneOf: list, allOf: list },
      };
      return { schema: fc.record(keywords, { requiredKeys: [], noNullPrototype: true }) };
    });
    const tools = fc
      .sample(schema, { seed: 7, numRuns: 150 })
      .map((part, n) => ({ name: `t${n}`, inputSchema: object({ part }) }));
    const declarations = declarationsIn((await run(route, tools, [])).last);
    expect(declarations).toHaveLength(151);
    expect(declarations.flatMap(({ name, parameters }) => geminiFaultsIn(parameters, name))).toEqual([]);
  });
});
