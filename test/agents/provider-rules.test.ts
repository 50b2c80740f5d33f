import { generateText, stepCountIs } from 'ai';
import { anthropicTools, geminiTools, openAIChatTools, openAIResponsesTools } from 'mcp-patchbay/agents';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainTools } from 'mcp-patchbay/langchain';
import { openAIAgentsTools } from 'mcp-patchbay/openai-agents';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { localServer, managerOf } from '../search/support.js';
import { geminiFaultsIn } from './model-apis.js';
import { objectsIn, providerOf, routes, run } from './routes.js';
import { scriptedModel } from './scripted.js';

const TEXT = { type: 'string' };
const object = (properties, more?) => ({ type: 'object', properties, ...more });
const many = (count) => Array.from({ length: count }, (_, index) => ({ name: `t${index}` }));
const serving = (tools) => managerOf([localServer('s', tools)]);
const patternsIn = (value) =>
  objectsIn(value).flatMap(({ pattern, patternProperties = {} }) =>
    [pattern ?? [], Object.keys(patternProperties)].flat(),
  );
const depthOf = (value) =>
  typeof value === 'object' && value ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;

async function parametersFor(inputSchema, options?) {
  const definitions = await openAIChatTools(await serving([{ name: 'subject', inputSchema }]), options).definitions();
  return definitions.at(-1).function.parameters;
}

describe('patterns', () => {
  const EMAIL = '^(?!\\.)(?!.*\\.\\.)[\\w.]+@\\w+\\.\\w+$';
  const email = { ...TEXT, pattern: EMAIL };
  const inputSchema = object(
    {
      to: { type: 'array', items: { $ref: '#/$defs/email' } },
      cc: { anyOf: [email, { type: 'null' }] },
      names: {
        type: 'object',
        propertyNames: email,
        patternProperties: { [EMAIL]: TEXT },
        additionalProperties: false,
      },
      year: { ...TEXT, pattern: '^\\d{4}$' },
    },
    { $defs: { email } },
  );
  const tools = [{ name: 'mail', inputSchema }];

  test.each(routes(/OpenAI/))('%s gets the tool with no lookaround, and the call is still checked', async (route) => {
    const { last, received } = await run(route, tools, ['{"to":[".a@b.c"]}', '{"to":["a@b.c"]}']);
    expect(patternsIn(last.body.tools)).toEqual(['^\\d{4}$']);
    expect(received).toEqual([{ to: ['a@b.c'] }]);
  });

  test.each([
    ['openAIChatTools', (source) => openAIChatTools(source).definitions(), ['^\\d{4}$']],
    ['openAIResponsesTools', (source) => openAIResponsesTools(source).definitions(), ['^\\d{4}$']],
    ['openAIAgentsTools', openAIAgentsTools, ['^\\d{4}$']],
    [
      'langChainTools',
      async (source) => (await langChainTools(source)).map(({ name, schema }) => ({ name, schema })),
      [],
    ],
    ['aiSdkTools', async (source) => [{ name: 'mail', schema: (await aiSdkTools(source)).tools.mail.inputSchema }], []],
  ])('%s gives no lookaround by default', async (_, definitionsOf, patterns) => {
    const definitions = await definitionsOf(await serving(tools));
    expect(objectsIn(definitions)).toContainEqual(expect.objectContaining({ name: 'mail' }));
    expect(patternsIn(definitions)).toEqual(patterns);
  });

  test('the model is told the pattern, and may still give the members that it allowed', async () => {
    const { cc, names } = (await parametersFor(inputSchema)).properties;
    expect(cc.anyOf[0]).toEqual({ ...TEXT, description: `(pattern: ${JSON.stringify(EMAIL)})` });
    expect(names.additionalProperties).toBe(true);
  });

  test('Anthropic keeps a lookaround', async () => {
    expect(patternsIn(await anthropicTools(await serving(tools)).definitions())).toContain(EMAIL);
  });

  test.each([
    ...['a(?=b)', '(?<=a)b', '(?<!a)b', '\\\\(?!a)', '[(](?!a)', '(a)\\1', '(?<year>\\d+)', '(?P<year>\\d+)', '(?i)a'],
    ...['\\p{L}', '\\Aa\\Z', '[^]', '[\\w-.]', '[a[b]', '(a', 'a++', '[^\\0]'],
  ])('%s is not sent to OpenAI', async (pattern) => {
    expect(patternsIn(await parametersFor(object({ p: { ...TEXT, pattern } })))).toEqual([]);
  });

  test.each(['^(?:a|b)+?$', '\\(?!', '[(?!]', '^[\\w\\-\\.\\[\\]]+\\:\\/$', '[\\u0020-\\x7e]'])(
    '%s is',
    async (pattern) => {
      expect(patternsIn(await parametersFor(object({ p: { ...TEXT, pattern } })))).toEqual([pattern]);
    },
  );

  test("none of Zod's formats gives OpenAI a lookaround", async () => {
    const formats = { email: z.email(), host: z.hostname(), emoji: z.emoji(), id: z.uuid(), span: z.iso.duration() };
    const schema = z.toJSONSchema(z.object(formats));
    const hasLookaround = (value) => patternsIn(value).some((pattern) => /\(\?<?[=!]/.test(pattern));
    expect([hasLookaround(schema), hasLookaround(await parametersFor(schema))]).toEqual([true, false]);
  });
});

describe('the number of tools', () => {
  const LIMITS = { openai: 128, other: 128, xai: 200 };

  test.each(routes())('%s is offered as many of 210 as it takes', async (route) => {
    const onOmitted = vi.fn();
    const { last } = await run(route, many(210), [], { onOmitted });
    const offered = objectsIn(last.body).filter(({ name }) =>
      /^(t\d+|read_mcp_result)$/.test(String(name?.type ?? name)),
    );
    const expected = LIMITS[providerOf(route)] ?? 211;
    expect([offered.length, onOmitted.mock.calls.length]).toEqual([expected, 211 - expected]);
  });

  test('with no prepareStep, the AI SDK offers 128, and says so once it is used', async () => {
    const onOmitted = vi.fn();
    const { tools } = await aiSdkTools(await serving(many(130)), { onOmitted });
    const { model, requests } = scriptedModel([
      ['t0', {}],
      ['t1', {}],
    ]);
    await generateText({ model, tools, prompt: 'Go.', stopWhen: stepCountIs(3) });
    expect(requests[0].tools).toHaveLength(128);
    expect(onOmitted.mock.calls.map(([{ name }]) => name)).toEqual(['t127', 't128', 't129']);
  });

  test('a tool that only some models take is there before the AI SDK shows the model', async () => {
    const onOmitted = vi.fn();
    const inputSchema = object({ p: { ...TEXT, description: 'x'.repeat(130_000) } });
    const { tools, prepareStep } = await aiSdkTools(await serving([{ name: 'big', inputSchema }]), { onOmitted });
    expect(['big' in tools, Object.keys(tools)]).toEqual([true, ['read_mcp_result']]);
    await prepareStep({ model: 'anthropic/claude-sonnet-4.5' });
    expect([Object.keys(tools), onOmitted.mock.calls]).toEqual([['read_mcp_result', 'big'], []]);
  });

  test('an approved call of a later tool resumes before the AI SDK shows the model', async () => {
    const server = localServer('s', many(150));
    const mcp = await aiSdkTools(await managerOf([server]));
    mcp.tools.t149.needsApproval = true;
    const call = { type: 'tool-call', toolCallId: 'c', toolName: 't149', input: {} };
    const messages = [
      { role: 'assistant', content: [call, { type: 'tool-approval-request', approvalId: 'p', toolCallId: 'c' }] },
      { role: 'tool', content: [{ type: 'tool-approval-response', approvalId: 'p', approved: true }] },
    ];
    await generateText({ model: scriptedModel([], 'anthropic.messages').model, messages, ...mcp });
    expect(server.calls).toEqual([{ tool: 't149', args: {} }]);
  });

  test.each([
    ['gateway', 'anthropic/claude-sonnet-4.5', 211],
    ['openrouter', 'anthropic/claude-sonnet-4.5', 211],
    ['openrouter', 'x-ai/grok-4', 200],
    ['openrouter', 'google/gemma-3-27b-it', 128],
    ['gateway', 'moonshotai/kimi-k2', 128],
    ['google.vertex.chat', 'gemini-2.5-pro', 211],
    ['vertex.anthropic.messages', 'claude-sonnet-4-5', 211],
    ['vertex.maas.chat', 'meta/llama-4', 128],
    ['googleVertex.xai.chat', 'xai/grok-4', 128],
  ])('%s with %s gets %i', async (provider, modelId, count) => {
    const { tools, prepareStep } = await aiSdkTools(await serving(many(210)), { onOmitted: () => {} });
    await prepareStep({ model: { provider, modelId } });
    expect(Object.keys(tools)).toHaveLength(count);
  });
});

describe('a provider that is not known', () => {
  const other = { provider: 'other' };

  test.each([
    [
      { ...TEXT, pattern: '[a-z]+', maxLength: 65536 },
      { ...TEXT, description: '(pattern: "[a-z]+", maxLength: 65536)' },
    ],
    [
      { type: 'array', items: TEXT, maxItems: 5000 },
      { type: 'array', items: TEXT, description: '(maxItems: 5000)' },
    ],
    [{ enum: ['text', 'raw'] }, { ...TEXT, enum: ['text', 'raw'] }],
    [{ const: 1 }, { type: 'number', enum: [1] }],
    [{ anyOf: [{ not: {} }, TEXT] }, { anyOf: [TEXT] }],
    [
      { type: 'array', prefixItems: [TEXT], items: false },
      { type: 'array', items: {}, description: '(prefixItems: [{"type":"string"}])' },
    ],
  ])('gets %j as %j', async (given, expected) => {
    expect((await parametersFor(object({ p: given }), other)).properties.p).toEqual(expected);
  });

  test('gets over 1,000 choices in the description', async () => {
    const { p } = (await parametersFor(object({ p: { enum: many(1001).map(({ name }) => name) } }), other)).properties;
    expect(p).toEqual({ ...TEXT, description: expect.stringContaining('"t1000"') });
  });

  test('gets fewer levels of a huge schema, and no tool that is still too large', async () => {
    const long = { ...TEXT, description: 'x'.repeat(130_000) };
    const onOmitted = vi.fn();
    const manager = await serving([
      { name: 'nested', inputSchema: object({ a: object({ b: long }) }) },
      { name: 'flat', inputSchema: object({ b: long }) },
    ]);
    const { function: last } = (await openAIChatTools(manager, { ...other, onOmitted }).definitions()).at(-1);
    expect([last.name, last.parameters.properties.a.description]).toEqual(['nested', '(Nested fields are not shown.)']);
    expect(onOmitted.mock.calls).toEqual([[{ name: 'flat', reason: expect.stringContaining('larger') }]]);
  });
});

describe('a deep schema', () => {
  const nested = (levels, leaf, wrap) => (levels === 0 ? leaf : wrap(nested(levels - 1, leaf, wrap)));
  const tools = [
    { name: 'deep', inputSchema: nested(40, TEXT, (inner) => object({ next: { anyOf: [inner, TEXT] } })) },
  ];

  test.each([
    ['openai', (inner) => object({}, { patternProperties: { '^\\p{L}$': inner } })],
    ['other', (inner) => ({ type: 'array', prefixItems: [inner] })],
  ])('does not grow as it moves to the description for %s', async (provider, wrap) => {
    const inputSchema = object({ p: nested(22, { ...TEXT, title: 'Innermost' }, wrap) });
    const sent = JSON.stringify(await parametersFor(inputSchema, { provider }));
    expect([sent.length < 3 * JSON.stringify(inputSchema).length, sent.includes('Innermost')]).toEqual([true, true]);
  });

  test('is cut for Gemini, and not for Anthropic', async () => {
    const manager = await serving(tools);
    const depth = depthOf((await geminiTools(manager).definitions()).at(-1).parametersJsonSchema);
    expect([depth <= 32, depth > 24]).toEqual([true, true]);
    expect((await anthropicTools(manager).definitions()).at(-1).input_schema).toEqual(tools[0].inputSchema);
  });

  test.each(routes(/2\.5|Gemini$/))('is cut for %s, and the tool can be called', async (route) => {
    const args = nested(12, 'end', (next) => ({ next }));
    const { last, received } = await run(route, tools, [JSON.stringify(args)]);
    const { parameters } = last.body.tools[0].functionDeclarations.at(-1);
    expect([depthOf(parameters) <= 32, geminiFaultsIn(parameters), received]).toEqual([true, [], [args]]);
  });
});

test('Azure gets the rest of a long description with the parameters', async () => {
  const description = `${'A sentence. '.repeat(200)}The end.`;
  const tools = openAIChatTools(await serving([{ name: 'think', description }]), { provider: 'azure' });
  const { function: sent } = (await tools.definitions()).at(-1);
  expect(sent.description).toHaveLength(1024);
  expect(`${sent.description}${sent.parameters.description}`.replace('……', '')).toBe(description);
});

describe("the provider's own tool search", () => {
  const summary = (definitions) => definitions.map(({ name, type, defer_loading }) => [name ?? type, defer_loading]);

  describe.each([
    [
      anthropicTools,
      { type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' },
      { type: 'tool_use', id: 'a', name: 't1' },
    ],
    [
      openAIResponsesTools,
      { type: 'tool_search' },
      { type: 'function_call', call_id: 'a', name: 't1', namespace: 't1' },
    ],
  ])('%o', (adapter, search, call) => {
    test('marks all tools but the reader, adds the search tool, and runs a found one', async () => {
      const tools = adapter(await serving(many(2)), { deferLoading: true });
      const [first, ...rest] = await tools.definitions();
      expect([first, summary(rest)]).toEqual([
        search,
        [
          ['read_mcp_result', undefined],
          ['t0', true],
          ['t1', true],
        ],
      ]);
      const searching = [{ type: 'server_tool_use', id: 's', name: search.name }, { type: 'tool_search_call' }];
      const answers = await tools.run([...searching, call]);
      expect([answers.length, JSON.stringify(answers)]).toEqual([1, expect.stringContaining('s ran t1')]);
    });

    test('marks those that a function picks, and adds no search tool for none', async () => {
      const manager = await serving(many(2));
      const some = await adapter(manager, { deferLoading: ({ name }) => name === 't1' }).definitions();
      expect(summary(some).slice(2)).toEqual([
        ['t0', undefined],
        ['t1', true],
      ]);
      expect(await adapter(manager, { deferLoading: () => false }).definitions()).toEqual(
        await adapter(manager).definitions(),
      );
    });
  });

  test("the search tool counts towards the limit, and a server's tool cannot take its name", async () => {
    const omitted = [];
    const manager = await serving([{ name: 'tool_search' }, ...many(127)]);
    const tools = openAIResponsesTools(manager, { deferLoading: true, onOmitted: ({ name }) => omitted.push(name) });
    expect([(await tools.definitions()).length, omitted]).toEqual([128, ['tool_search', 't126']]);
  });

  test('an API that has none refuses the option', async () => {
    const manager = await serving([]);
    for (const adapter of [openAIChatTools, geminiTools]) {
      expect(() => adapter(manager, { deferLoading: true })).toThrow('"deferLoading"');
    }
  });

  test('a tool that an earlier search found, and that is gone, gets a stand-in', async () => {
    const tools = anthropicTools(await serving(many(1)), { deferLoading: true });
    const tool_references = ['t0', 'gone', 'mine'].map((tool_name) => ({ type: 'tool_reference', tool_name }));
    const found = {
      type: 'tool_search_tool_result',
      content: { type: 'tool_search_tool_search_result', tool_references },
    };
    const messages = [
      { role: 'user', content: 'Go.' },
      { role: 'assistant', content: [found] },
    ];
    const given = [...(await tools.definitions()), { name: 'mine', defer_loading: true }];
    expect(summary(tools.fit({ messages, tools: given }).tools)).toEqual([...summary(given), ['gone', true]]);
    const withToolset = [...given, { type: 'mcp_toolset', mcp_server_name: 'db' }];
    expect(tools.fit({ messages, tools: withToolset }).tools).toEqual(withToolset);
  });
});
