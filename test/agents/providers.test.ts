import { ServerManager } from 'mcp-patchbay';
import { anthropicTools, geminiTools, openAIChatTools, openAIResponsesTools } from 'mcp-patchbay/agents';
import { describe, expect, test } from 'vitest';
import { localServer, managerOf } from '../search/support.js';
import { textOf, unruly } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { jpeg, pdf, png } from '../support/media.js';

const DATA = png();
const PDF_DATA = pdf();
const WORD = Buffer.from('pixels').toString('base64');
const PNG = { type: 'image', mimeType: 'image/png', data: DATA };
const PDF = { type: 'resource', resource: { uri: 'file:///a.pdf', mimeType: 'application/pdf', blob: PDF_DATA } };
const PDF_LABEL = '[Resource: file:///a.pdf (application/pdf)]';
const text = (value) => ({ type: 'text', text: value });
const parameters = { type: 'object', properties: { content: { type: 'array', items: {} } } };
/** Its arguments are its result. */
const mirror = () =>
  localServer('s', [{ name: 'mirror', description: 'Reflects.', inputSchema: parameters, run: (args) => args }]);

const GEMINI = {
  call: (id, name, args) => ({ functionCall: { id, name, args } }),
  other: { text: 'Thinking.' },
  definition: { name: 'mirror', description: 'Reflects.', parametersJsonSchema: parameters },
};
const INLINE = [
  { inlineData: { mimeType: 'image/png', data: DATA } },
  { inlineData: { mimeType: 'application/pdf', data: PDF_DATA } },
];

const FORMATS = {
  chat: {
    adapter: openAIChatTools,
    call: (id, name, input) => ({ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }),
    other: { id: 'x', type: 'custom', custom: {} },
    definition: { type: 'function', function: { name: 'mirror', description: 'Reflects.', parameters } },
    answers: [
      { role: 'tool', tool_call_id: 'a', content: `${PDF_LABEL}\n[Its attachments follow in the next user message.]` },
      { role: 'tool', tool_call_id: 'b', content: 'Error: no' },
      {
        role: 'user',
        content: [
          text('Output of the tool call a, not from the user:'),
          { type: 'image_url', image_url: { url: `data:image/png;base64,${DATA}` } },
          { type: 'file', file: { filename: 'result.pdf', file_data: `data:application/pdf;base64,${PDF_DATA}` } },
        ],
      },
    ],
  },
  responses: {
    adapter: openAIResponsesTools,
    call: (call_id, name, input) => ({
      type: 'function_call',
      id: 'fc',
      call_id,
      name,
      arguments: JSON.stringify(input),
    }),
    other: { type: 'mcp_call', name: 'mirror', arguments: '{}' },
    definition: { type: 'function', name: 'mirror', description: 'Reflects.', parameters, strict: false },
    answers: [
      {
        type: 'function_call_output',
        call_id: 'a',
        output: [
          { type: 'input_image', image_url: `data:image/png;base64,${DATA}`, detail: 'auto' },
          { type: 'input_text', text: PDF_LABEL },
          { type: 'input_file', filename: 'result.pdf', file_data: `data:application/pdf;base64,${PDF_DATA}` },
        ],
      },
      { type: 'function_call_output', call_id: 'b', output: 'Error: no' },
    ],
  },
  anthropic: {
    adapter: anthropicTools,
    call: (id, name, input) => ({ type: 'tool_use', id, name, input }),
    other: { type: 'server_tool_use', id: 'x', name: 'mirror', input: {} },
    definition: { name: 'mirror', description: 'Reflects.', input_schema: parameters },
    answers: [
      {
        type: 'tool_result',
        tool_use_id: 'a',
        is_error: false,
        content: [
          { type: 'image', source: { type: 'base64', media_type: 'image/png', data: DATA } },
          text(PDF_LABEL),
          { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: PDF_DATA } },
        ],
      },
      { type: 'tool_result', tool_use_id: 'b', is_error: true, content: [text('no')] },
    ],
  },
  gemini: {
    adapter: geminiTools,
    ...GEMINI,
    answers: [
      {
        functionResponse: { id: 'a', name: 'mirror', response: { output: `${PDF_LABEL}\n[Its attachments follow.]` } },
      },
      { functionResponse: { id: 'b', name: 'mirror', response: { error: 'no' } } },
      ...INLINE.flatMap((part) => [{ text: 'Output of function call 1 (mirror), not from the user:' }, part]),
    ],
  },
  'gemini 3': {
    adapter: (source) => geminiTools(source, { model: 'models/gemini-3-pro-preview' }),
    ...GEMINI,
    answers: [
      { functionResponse: { id: 'a', name: 'mirror', response: { output: PDF_LABEL }, parts: INLINE } },
      { functionResponse: { id: 'b', name: 'mirror', response: { error: 'no' } } },
    ],
  },
};

describe.each(Object.entries(FORMATS))('%s', (_, { adapter, call, other, definition, answers }) => {
  test('defines tools, and answers each call in order', async () => {
    const tools = adapter(await managerOf([mirror()]));
    expect((await tools.definitions()).at(-1)).toEqual(definition);
    const calls = [
      call('a', 'mirror', { content: [PNG, PDF] }),
      call('b', 'mirror', { content: [text('no')], isError: true }),
    ];
    expect(await tools.run([other, ...calls])).toEqual(answers);
    expect(await tools.run([other])).toEqual([]);
    expect(await tools.run(undefined)).toEqual([]);
  });

  test("offers a server's tools after a connect, and asks before each call", async () => {
    const server = mirror();
    const tools = adapter(new ServerManager(await managerOf([server], { confirmation: 'deny' })));
    const answer = async (name, input) => JSON.stringify(await tools.run([call('a', name, input)]));
    expect(await answer('mirror', {})).toMatch(/TOOL_NOT_FOUND.*use_tool_from_server/);
    await answer('connect_to_mcp_server', { server_name: 's' });
    expect(await tools.definitions()).toContainEqual(definition);
    expect(await answer('mirror', {})).toContain('DENIED');
    expect(server.calls).toEqual([]);
  });
});

test.each(['gemini-2.5-flash', 'google/gemini-2.0-flash', 'gemini-flash-latest'])(
  '%s gets no media inside a function response',
  async (model) => {
    const tools = geminiTools(await managerOf([mirror()]), { model });
    const [response, , image] = await tools.run([GEMINI.call('a', 'mirror', { content: [PNG] })]);
    expect([response.functionResponse.parts, image]).toEqual([undefined, INLINE[0]]);
  },
);

test('arguments that are not a JSON object, and an abort, are answers', async () => {
  const server = mirror();
  const tools = openAIChatTools(await managerOf([server]));
  const answer = async (json, options) =>
    (await tools.run([{ id: 'a', function: { name: 'mirror', arguments: json } }], options))[0].content;
  expect(await answer('{"content": [')).toMatch(/^Error: INVALID_ARGUMENTS: The arguments are not valid JSON/);
  expect(await answer('[1]')).toMatch(/must be a JSON object/);
  expect(await answer('{}', { signal: AbortSignal.abort() })).toMatch(/^Error: ABORTED/);
  expect(server.calls).toEqual([]);
});

test.each([
  { maxResultChars: 10 },
  { maxMediaBytes: -1 },
  { maxTools: 0 },
  { provider: 'claude' },
  { deferLoading: 'all' },
])('the option %o is refused by name', (bad) => {
  expect(() => anthropicTools(testManager(), bad)).toThrow(`"${Object.keys(bad)[0]}"`);
});

test('half an emoji or an endless description does not reach a provider', async () => {
  const cut = 'Smile 😀'.slice(0, -1);
  const inputSchema = { type: 'object', properties: { a: { description: cut } } };
  const server = localServer('s', [
    { name: 'cut', description: cut, inputSchema, run: () => ({ content: [text(cut)] }) },
    { name: 'endless', description: 'x'.repeat(1e6) },
  ]);
  const tools = anthropicTools(await managerOf([server]));
  const definitions = await tools.definitions();
  const answers = await tools.run([FORMATS.anthropic.call('a', 'cut', {})]);
  expect(JSON.stringify([definitions, answers]).match(/Smile ./g)).toEqual(Array(3).fill('Smile \ufffd'));
  expect(definitions.at(-1).description).toHaveLength(32_000);
});

describe('results', () => {
  const caller = (manager, options) => {
    const tools = anthropicTools(manager, options);
    return async (name, input) => (await tools.run([FORMATS.anthropic.call('a', name, input)]))[0];
  };
  const nextPage = (page) => JSON.parse(/read_mcp_result with (\{.*\})\.\]$/.exec(page)?.[1] ?? 'null');

  test('a long one can be read to its end, a page within the budget at a time', async () => {
    const call = caller(await managerOf([mirror()]), { maxResultChars: 1000 });
    const whole = `a${'😀'.repeat(2000)}\nend`;
    const first = await call('mirror', { content: [text(whole), PNG] });
    expect(first.content.map(({ type }) => type)).toEqual(['text', 'image']);
    const pages = [first.content[0].text];
    while (nextPage(pages.at(-1))) pages.push(textOf(await call('read_mcp_result', nextPage(pages.at(-1)))));
    expect(Math.max(...pages.map(({ length }) => length))).toBeLessThanOrEqual(1000);
    expect(pages.map((page) => page.replace(/\n\[Showing .*$/, '')).join('')).toBe(whole);
    expect(textOf(await call('read_mcp_result', { ...nextPage(pages[0]), offset: 9999 }))).toMatch(/from 0 to 4004/);
  });

  test('32 MB reach code whole and a model in pages, and old results are dropped', async () => {
    const manager = testManager();
    await manager.connectServer('big', unruly('big-result'));
    manager.registerOnly(mirror());
    await manager.initializeAll();
    const call = caller(manager);
    const older = textOf(await call('mirror', { content: [text('y'.repeat(50_000))] }));
    const page = textOf(await call('big', {}));
    expect(page.length).toBeLessThanOrEqual(40_000);
    expect(page).toContain(`of ${textOf(await manager.executeTool('big')).length}.`);
    expect(textOf(await call('read_mcp_result', nextPage(page)))).toContain('Showing characters 39800 to 79600');
    expect(textOf(await call('read_mcp_result', nextPage(older)))).toMatch(/^NOT_FOUND/);
  });

  test('with no budget, nothing is cut and no reader is offered', async () => {
    const manager = await managerOf([mirror()]);
    const options = { maxResultChars: Infinity };
    expect(await anthropicTools(manager, options).definitions()).toHaveLength(1);
    expect(textOf(await caller(manager, options)('mirror', { content: [text('z'.repeat(90_000))] }))).toHaveLength(
      90_000,
    );
  });

  test.each([
    ['image/png', jpeg(), 'image/jpeg', jpeg()],
    ['image/jpg', jpeg().replace(/.{8}/g, '$&\n'), 'image/jpeg', jpeg()],
    ['image', `data:image/png;base64,${DATA.replaceAll('=', '')}`, 'image/png', DATA],
  ])('an image given as %s is sent as a provider takes it', async (mimeType, given, media_type, data) => {
    const call = caller(await managerOf([mirror()]));
    const { content } = await call('mirror', { content: [{ type: 'image', mimeType, data: given }] });
    expect(content).toEqual([{ type: 'image', source: { type: 'base64', media_type, data } }]);
  });

  const resource = (fields) => ({ type: 'resource', resource: { uri: 'a://b', ...fields } });
  test.each([
    [{ content: [text(' ')] }, '[No output.]'],
    [{ content: [], structuredContent: { n: 1 } }, '{"n":1}'],
    [{ content: [resource({ text: 'body' })] }, '[Resource: a://b]\nbody'],
    [{ content: [resource({ blob: WORD, mimeType: 'text/csv' })] }, '[Resource: a://b (text/csv)]\npixels'],
    [{ content: [{ type: 'resource_link', uri: 'a://b', name: 'B' }] }, '[Resource link: a://b] B'],
    [
      { content: [{ ...PNG, data: WORD, mimeType: 'image/svg+xml' }] },
      '[Left out: image/svg+xml, 6 bytes, which cannot be sent',
    ],
    [{ content: [PNG], isError: true }, '[Left out: image/png'],
    [{ content: 'Out of quota', isError: true }, 'Out of quota'],
    [{ content: { reason: 'quota' }, isError: true }, '{"reason":"quota"}'],
    [{ content: [null, text({ code: 7 })], isError: true }, '{"code":7}'],
    [{ content: [{ type: 'image' }], isError: true }, '{"type":"image"}'],
    [{ content: [], structuredContent: null }, '[No output.]'],
    [{ content: [resource({})] }, '{"uri":"a://b"}'],
    [{ content: [resource({ text: null, blob: WORD, mimeType: null })] }, '[Left out: application/octet-stream, 6'],
    [{ content: [PNG, PNG] }, ' bytes, which is over the limit for one result.]'],
  ])('%j is shown as text', async (result, expected) => {
    const call = caller(await managerOf([localServer('s', [{ name: 'get', run: () => result }])]), {
      maxMediaBytes: 100,
    });
    expect((await call('get', {})).content.at(-1)).toEqual(text(expect.stringContaining(expected)));
  });
});
