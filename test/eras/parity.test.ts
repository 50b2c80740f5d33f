import { SUPPORTED_PROTOCOL_VERSIONS } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, test } from 'vitest';
import { askClient, codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';

const block = { type: 'text', text: 'hi' };
const call = (manager, options?) => manager.executeTool('echo', {}, options);
const read = (manager, options?) => manager.readResource('note:1', { server: 's', ...options });
const prompt = (manager, options?) => manager.getPrompt('greet', {}, options);
const complete = (manager, options?) =>
  manager.complete({ ref: { type: 'ref/prompt', name: 'greet' }, argument: { name: 'a', value: '' } }, options);
const REQUESTS = { 'tools/call': call, 'resources/read': read, 'prompts/get': prompt, 'completion/complete': complete };
const SERVER = { prompts: [{ name: 'greet' }], capabilities: { completions: {} } };
const SAME = Symbol('the result as it was sent');

describe.each(ERAS)('in the %s era', (era) => {
  const stamped = (result) =>
    era === 'stateless' && result?.constructor === Object ? { resultType: 'complete', ...result } : result;

  test.each([
    ['tools/call', { content: [{ ...block, annotations: null }] }, SAME],
    ['tools/call', { content: [block], isError: null }, SAME],
    ['tools/call', { content: [block], _meta: null }, SAME],
    ['tools/call', { content: [block], structuredContent: null, more: 1 }, SAME],
    ['tools/call', { content: [{ type: 'hologram', depth: 3 }] }, SAME],
    ['tools/call', { content: [{ type: 'image', data: 'not base64!', mimeType: 'image/png' }] }, SAME],
    ['tools/call', { isError: true, content: 'text' }, SAME],
    ['tools/call', { structuredContent: { a: 1 } }, { content: [], structuredContent: { a: 1 } }],
    ['tools/call', { content: null }, { content: [] }],
    ['tools/call', { content: 'text' }, 'INVALID_RESULT'],
    ['tools/call', { content: [{ type: 'text' }] }, 'INVALID_RESULT'],
    ['tools/call', null, 'INVALID_RESULT'],
    ['tools/call', [block], 'INVALID_RESULT'],
    ['resources/read', { contents: [{ uri: 'note:1', text: 'hi', mimeType: null }], _meta: null }, SAME],
    ['resources/read', { contents: {} }, 'INVALID_RESULT'],
    ['prompts/get', { description: null, messages: [{ role: 'system', content: { type: 'hologram' } }] }, SAME],
    ['prompts/get', {}, 'INVALID_RESULT'],
    ['completion/complete', { completion: { values: ['a'], total: null } }, SAME],
    ['completion/complete', { completion: null }, 'INVALID_RESULT'],
  ])('%s answered with %j', async (method, result, expected) => {
    const { manager } = await connectPuppet(era, { ...SERVER, answers: { [method]: () => stamped(result) } });
    expect(await REQUESTS[method](manager).catch(({ code }) => code)).toEqual(expected === SAME ? result : expected);
  });

  test.each(Object.keys(REQUESTS))('%s meets each fault alike', async (method) => {
    const send = REQUESTS[method];
    const { manager, puppet } = await connectPuppet(era, SERVER);
    const cyclic = {};
    cyclic.self = cyclic;
    for (const options of [
      { timeout: NaN },
      { timeout: -1 },
      { timeout: '5' },
      { meta: cyclic },
      { meta: [] },
      { signal: {} },
    ]) {
      expect(await codeOf(send(manager, options))).toBe('INVALID_ARGUMENTS');
    }
    expect(await codeOf(send(manager, { signal: AbortSignal.abort() }))).toBe('ABORTED');
    expect(puppet.paramsOf(method)).toEqual([]);

    puppet.answers[method] = () => Promise.reject({ code: -32000, message: 'Full.', data: { free: 0 } });
    await expect(send(manager, { meta: { trace: 'abc' }, context: 'private' })).rejects.toMatchObject({
      code: 'SERVER_ERROR',
      server: 's',
      cause: { code: -32000, message: 'Full.', data: { free: 0 } },
    });
    expect(puppet.paramsOf(method)).toMatchObject([{ _meta: { trace: 'abc' } }]);
    expect(JSON.stringify(puppet.received)).not.toContain('private');

    puppet.answers[method] = never;
    expect(await codeOf(send(manager, { timeout: 50 }))).toBe('TIMEOUT');
    await expect.poll(() => puppet.paramsOf('notifications/cancelled').length).toBe(1);
    expect(puppet.connections).toBe(1);

    puppet.answers[method] = () => (puppet.drop(), never());
    expect(await codeOf(send(manager))).toBe('OUTCOME_UNKNOWN');
    expect(puppet.paramsOf(method).length).toBe(method === 'tools/call' ? 3 : 4);
  });

  test('a malformed question reaches no handler, and a malformed answer no server', async () => {
    const asked = [];
    const onElicitation = (question) => (asked.push(question.message), { action: 'maybe' });
    const { manager, puppet } = await connectPuppet(era, { options: { onElicitation } });
    for (const [question, problem] of [
      [{ message: 'No form.' }, /elicitation request/],
      [form('Fine.'), /elicitation result/],
    ]) {
      puppet.answers['tools/call'] = (params) =>
        askClient(puppet, params, 'elicitation/create', question, ({ message }) => text(message));
      expect(await call(manager).then(textOf, ({ message }) => message)).toMatch(problem);
    }
    expect(asked).toEqual(['Fine.']);
  });

  test('a list that is stale at once is asked for again on use, but not for a known tool, nor twice in a second', async () => {
    const puppet = await startPuppet({ era, capabilities: { tools: {} } });
    puppet.answers['tools/list'] = () => ({ tools: puppet.tools, ttlMs: 0 });
    const manager = testManager();
    await manager.connectServer('s', puppet.config());
    const startedAt = performance.now();
    puppet.setTools(['echo', 'listed']);
    await expect.poll(() => manager.getAllTools()).toHaveProperty('listed');
    puppet.setTools(['echo', 'called']);
    await expect.poll(() => codeOf(manager.executeTool('called'))).toBe('ok');
    expect(puppet.paramsOf('tools/list').length).toBeLessThanOrEqual(2 + (performance.now() - startedAt) / 1000);

    puppet.answers['tools/list'] = never;
    const listings = puppet.paramsOf('tools/list').length;
    await expect.poll(() => manager.getAllTools().then(() => puppet.paramsOf('tools/list').length)).toBe(listings + 1);
    expect(await codeOf(call(manager))).toBe('ok');
  });

  test('integers are exact in both directions', async () => {
    const id = 1234567890123456789n;
    const schema = { type: 'object', properties: { id: { type: 'integer' } } };
    const { manager, puppet } = await connectPuppet(era, {
      tools: [tool('echo', { inputSchema: schema, outputSchema: schema })],
    });
    const [socket] = puppet.sockets;
    socket.on('message', (data) => {
      const [, digits] = /"arguments":\{"id":(\d+)/.exec(data) ?? [];
      if (digits)
        socket.send(
          `{"id":${JSON.parse(data).id},"result":{"content":[],"structuredContent":{"id":${digits},"small":7}}}`,
        );
    });
    puppet.answers['tools/call'] = never;
    expect((await manager.executeTool('echo', { id }, { bigIntegers: true })).structuredContent).toEqual({
      id,
      small: 7,
    });
    expect((await manager.executeTool('echo', { id })).structuredContent).toEqual({ id: String(id), small: 7 });
  });
});

test.each([
  [
    'an error to server/discover',
    { 'server/discover': () => Promise.reject({ code: -32022, message: 'No.', data: { supported: ['2031-01-01'] } }) },
  ],
  [
    'an answer to server/discover',
    { 'server/discover': () => ({ supportedVersions: ['2031-01-01'], capabilities: {} }) },
  ],
  [
    'an error to initialize',
    { initialize: () => Promise.reject({ code: -32022, message: 'No.', data: { supported: ['2031-01-01'] } }) },
  ],
  ['an answer to initialize', { initialize: () => ({ protocolVersion: '2031-01-01', capabilities: {} }) }],
])('a server that names only unknown versions in %s fails with them', async (_, answers) => {
  await expect(connectPuppet('stateless', { answers })).rejects.toMatchObject({
    code: 'CONNECT_FAILED',
    message: expect.stringContaining('2031-01-01'),
  });
});

test.each(SUPPORTED_PROTOCOL_VERSIONS)(
  "the handshake offers the SDK's newest version, and takes %s",
  async (protocolVersion) => {
    const { manager, puppet } = await connectPuppet('handshake', {
      answers: { initialize: () => ({ protocolVersion }) },
    });
    expect([puppet.paramsOf('initialize')[0].protocolVersion, manager.getClient('s').protocolVersion]).toEqual([
      SUPPORTED_PROTOCOL_VERSIONS[0],
      protocolVersion,
    ]);
  },
);
