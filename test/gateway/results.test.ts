import { describe, expect, test } from 'vitest';
import { ERAS } from '../eras/support.js';
import { textOf } from '../support/index.js';
import { connectHost, connectLines, envelope, INITIALIZE, post, rawServer, startGateway } from './support.js';

const ID = '1234567890123456789';
const text = (words) => ({ type: 'text', text: words });

describe.each(ERAS)('the official %s client', (era) => {
  async function connect(servers = { raw: rawServer() }) {
    const gateway = await startGateway(servers);
    await gateway.started;
    return connectHost(era, gateway);
  }

  test('gets each result that its schemas would refuse, repaired', async () => {
    const { call, client } = await connect();
    const hologram = { type: 'hologram', frames: 3 };
    const image = { type: 'image', mimeType: 'image/png' };
    for (const [given, shown] of [
      [{ isError: null, structuredContent: null, _meta: null }, []],
      [{ content: [{ ...text('a'), annotations: null, _meta: 7 }] }, [text('a')]],
      [{ content: [{ ...text('a'), annotations: { lastModified: 'today' } }] }, [text('a')]],
      [{ content: [hologram] }, [text(JSON.stringify(hologram))]],
      [{ content: [{ ...image, data: 'data:image/png;base64,-_8' }] }, [{ ...image, data: '+/8=' }]],
      [{ content: [{ type: 'resource_link', uri: 'a:b' }] }, [{ type: 'resource_link', uri: 'a:b', name: 'a:b' }]],
      [
        { content: [{ type: 'resource', resource: { uri: 'a:b', mimeType: null, text: null, blob: 'AA==' } }] },
        [{ type: 'resource', resource: { uri: 'a:b', blob: 'AA==' } }],
      ],
      [{ isError: true, content: 'It broke.' }, [text('It broke.')]],
    ]) {
      const { content, isError } = await call('say', { result: JSON.stringify(given) });
      expect({ content, isError }).toEqual({ content: shown, isError: given.isError ?? undefined });
    }

    const prompt = { description: null, messages: [{ role: 'system', content: hologram }] };
    const { messages } = await client.getPrompt({ name: 'say', arguments: { result: JSON.stringify(prompt) } });
    expect(messages).toEqual([{ role: 'user', content: text(JSON.stringify(hologram)) }]);
    const uri = `say:${encodeURIComponent(JSON.stringify({ contents: [{ text: { a: 1 }, mimeType: null }] }))}`;
    expect((await client.readResource({ uri })).contents).toEqual([{ uri, text: '{"a":1}' }]);
  });

  test('gets a server’s own error code and data, and a generic failure as a result', async () => {
    const { call } = await connect();
    const error = { code: -31_999, message: 'Out of credit.', data: { balance: 0 } };
    const failure = { ...error, message: expect.stringContaining(error.message) };
    await expect(call('fail', { error })).rejects.toMatchObject(failure);
    expect(await call('fail', { error: { ...error, code: -32603 } })).toMatchObject({ isError: true });
  });

  test('may call any tool by its qualified name', async () => {
    const { call } = await connect({ one: rawServer(['one']), two: rawServer(['two'], { excludeTools: ['hang'] }) });
    const results = await Promise.all(['who', 'one__who', 'two__who'].map((name) => call(name)));
    expect(results.map(textOf)).toEqual(['one', 'one', 'two']);
    for (const name of ['two__hang', 'one__none', 'three__who'])
      await expect(call(name)).rejects.toMatchObject({ code: -32602 });
  });
});

describe.each(ERAS)('a %s client with no SDK', (era) => {
  const _meta = era === 'stateless' ? envelope() : undefined;
  const callLine = (id, name, args) =>
    `{"jsonrpc":"2.0","id":${id},"method":"tools/call","params":{"name":"${name}","arguments":${args},"_meta":${JSON.stringify(_meta ?? {})}}}`;

  test('sends and gets large integers exactly, in ids too', async () => {
    const { input, lines, request } = await connectLines({ raw: rawServer() });
    input.write(`${callLine(ID, 'line', `{"ids":[${ID},-${ID}]}`)}\n`);
    await expect.poll(() => lines.length).toBe(1);
    expect(lines[0]).toContain(`"id":${ID},`);
    expect(textOf(JSON.parse(lines[0]).result)).toContain(`"ids":[${ID},-${ID}]`);

    const result = `{"content":[],"structuredContent":{"id":${ID}},"_meta":{"trace":${ID}}}`;
    await request('tools/call', { name: 'say', arguments: { result }, _meta });
    expect(lines[1]).toContain(`"structuredContent":{"id":${ID}}`);
    expect(lines[1]).toContain(`"trace":${ID}`);
  });

  test('gets an answer however deep a result or its arguments are nested', async () => {
    const { input, request, answerTo } = await connectLines({ raw: rawServer() });
    const nested = (inner) => `${'{"a":'.repeat(10_000)}${inner}${'}'.repeat(10_000)}`;
    for (const [index, inner] of ['1', ID].entries()) {
      const result = `{"content":[],"structuredContent":${nested(inner)}}`;
      const deepResult = await request('tools/call', { name: 'say', arguments: { result }, _meta });
      input.write(`${callLine(100 + index, 'who', nested(inner))}\n`);
      const deepArguments = await answerTo(100 + index);
      // Newer versions of Node can write such a value.
      for (const answer of [deepResult, deepArguments])
        expect(answer.error?.message ?? answer.result.content).toBeDefined();
    }
    expect(textOf((await request('tools/call', { name: 'who', _meta })).result)).toBe('raw');
  });

  test('reaches the methods and fields of an extension that the gateway does not know', async () => {
    const { request } = await connectLines({ one: rawServer(['one']), two: rawServer(['two']) });
    const { result: hello } = await (_meta
      ? request('server/discover', { _meta })
      : request('initialize', INITIALIZE.params));
    expect(hello.capabilities.extensions).toMatchObject({ 'example.com/one': { on: true }, 'example.com/two': {} });
    const { result } = await request('two/echo', { word: 'hi', _meta: { ..._meta, trace: 't' } });
    expect(result).toMatchObject({ from: 'two', params: { word: 'hi', _meta: { trace: 't' } } });
    for (const method of ['three/echo', 'tools/sharpen'])
      expect((await request(method, { _meta })).error.code).toBe(-32601);

    const odd = { content: [{ ...text('a'), tone: 'dry' }], mood: 'fine', _meta: { 'example.com/cost': 3 } };
    const said = await request('tools/call', { name: 'say', arguments: { result: JSON.stringify(odd) }, _meta });
    expect(said.result).toMatchObject(odd);
  });

  test('is told what is wrong with a malformed request', async () => {
    const { request, send, answerTo } = await connectLines({ raw: rawServer() });
    for (const [method, params] of [
      ['tools/call', {}],
      ['tools/call', { name: 'who', arguments: [] }],
      ['prompts/get', { name: 7 }],
      ['resources/read', {}],
      ['completion/complete', { ref: {}, argument: {} }],
    ])
      expect((await request(method, { ...params, _meta })).error.code).toBe(-32602);
    send({ id: 'odd', method: 'tools/list', params: [] });
    expect((await answerTo('odd')).error.code).toBe(-32600);
  });
});

test('integers are exact over HTTP too', async () => {
  const { url, started } = await startGateway({ raw: rawServer() });
  await started;
  const session = { 'mcp-session-id': (await post(url, INITIALIZE)).headers['mcp-session-id'] };
  const body = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"line","arguments":{"id":${ID}}}}`;
  expect(textOf((await post(url, body, session)).result)).toContain(`{"id":${ID}}`);
});
