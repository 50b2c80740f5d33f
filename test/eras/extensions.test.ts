import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { askClient, codeOf, connectPuppet, declaredTo, ERAS } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { form, startPuppet, text, tool } from '../support/puppet.js';

const UI = 'io.modelcontextprotocol/ui';
const asJson = (answer) => text(JSON.stringify(answer));

describe.each(ERAS)('in the %s era', (era) => {
  test("extensions are declared, and a client shows its server's", async () => {
    const extensions = { [UI]: { mimeTypes: ['text/html;profile=mcp-app'] } };
    const { manager, puppet } = await connectPuppet(era, {
      options: { extensions },
      capabilities: { extensions: { 'com.acme/x': { level: 2 } } },
    });
    expect(declaredTo(puppet).extensions).toMatchObject(extensions);
    expect(manager.getClient('s').extensions).toEqual({ 'com.acme/x': { level: 2 } });
  });

  test('a view comes with its policy, and calls only what its own server shows to apps', async () => {
    const ui = (fields) => ({ _meta: { ui: fields } });
    const tools = [
      tool('chart', ui({ resourceUri: 'ui://s/chart' })),
      tool('save', ui({ visibility: ['app'] })),
      tool('think', ui({ visibility: ['model'] })),
    ];
    const csp = {
      connectDomains: ['https://api.example.com', "x; script-src 'unsafe-eval'", '*'],
      frameDomains: 'no list',
    };
    const page = {
      uri: 'ui://s/chart',
      mimeType: 'text/html;profile=mcp-app',
      blob: btoa('<p>'),
      ...ui({ csp, prefersBorder: true }),
    };
    const confirmation = { requestConfirmation: vi.fn(async () => true) };
    const { manager } = await connectPuppet(era, {
      tools,
      options: { confirmation },
      answers: { 'resources/read': () => ({ contents: [page] }) },
    });
    await manager.connectServer(
      'other',
      (await startPuppet({ era, label: 'other', tools: [tools[1], 'elsewhere'] })).config(),
    );

    expect(Object.keys(await manager.getAllTools())).toEqual(['chart', 'think', 'elsewhere']);
    expect([await manager.searchTools('save'), await codeOf(manager.executeTool('save'))]).toEqual([
      [],
      'TOOL_NOT_FOUND',
    ]);
    expect(await manager.getToolView('chart')).toEqual({
      server: 's',
      uri: page.uri,
      mimeType: page.mimeType,
      html: '<p>',
      csp: { connectDomains: ['https://api.example.com'], resourceDomains: [], frameDomains: [], baseUriDomains: [] },
      permissions: {},
      prefersBorder: true,
    });
    expect(await manager.getToolView('think')).toBeUndefined();
    expect(textOf(await manager.callFromView('other', 'save'))).toBe('other:save');
    expect(await Promise.all(['think', 'elsewhere'].map((name) => codeOf(manager.callFromView('s', name))))).toEqual([
      'DENIED',
      'TOOL_NOT_FOUND',
    ]);
    expect(confirmation.requestConfirmation).toHaveBeenCalledOnce();
  });

  test('setRoots changes what a server is given', async () => {
    const { manager, puppet } = await connectPuppet(era, { options: { roots: [{ uri: 'file:///old' }] } });
    puppet.answers['tools/call'] = (params) => askClient(puppet, params, 'roots/list', {}, asJson);
    manager.setRoots([{ uri: 'file:///new' }]);
    expect(JSON.parse(textOf(await manager.executeTool('echo')))).toEqual({ roots: [{ uri: 'file:///new' }] });
    expect(puppet.paramsOf('notifications/roots/list_changed').length).toBe(era === 'handshake' ? 1 : 0);
    expect(declaredTo(puppet).roots).toEqual(era === 'handshake' ? { listChanged: true } : {});
    expect(() => manager.setRoots(['/new'])).toThrow(/file:\/\//);
  });

  test('logLevel is asked for, and holds even if the server ignores it', async () => {
    const { manager, puppet } = await connectPuppet(era, {
      config: { logLevel: 'warning' },
      capabilities: { logging: {} },
    });
    puppet.answers['tools/call'] = () => {
      for (const level of ['info', 'warning', 'error']) puppet.notify('notifications/message', { level, data: level });
      return text('done');
    };
    const [logs, own] = [collect(manager.logs$), []];
    await manager.executeTool('echo');
    const asked =
      puppet.paramsOf('logging/setLevel')[0]?.level ??
      puppet.paramsOf('tools/call')[0]._meta['io.modelcontextprotocol/logLevel'];
    expect([asked, logs.map(({ data }) => data)]).toEqual(['warning', ['warning', 'error']]);
    await manager.executeTool('echo', {}, { logLevel: 'error', onLog: ({ data }) => own.push(data) });
    expect(own).toEqual(['error']);
  });

  test.each([true, false])('sampling with tools reaches a handler that opts in: %s', async (samplingTools) => {
    const content = [{ type: 'tool_use', id: '1', name: 'add', input: {} }];
    const onSampling = vi.fn(() => ({ model: 'm', role: 'assistant', stopReason: 'toolUse', content }));
    const { manager, puppet } = await connectPuppet(era, { options: { onSampling, samplingTools } });
    const request = { messages: [], maxTokens: 9, tools: [tool('add')] };
    puppet.answers['tools/call'] = (params) => askClient(puppet, params, 'sampling/createMessage', request, asJson);
    expect(await manager.executeTool('echo').then(textOf, ({ message }) => message)).toMatch(
      samplingTools ? /tool_use/ : /required capability/,
    );
    expect([declaredTo(puppet).sampling, onSampling.mock.calls.length]).toEqual(
      samplingTools ? [{ tools: {} }, 1] : [{}, 0],
    );
  });

  const use = (id) => ({ type: 'tool_use', id, name: 'add', input: {} });
  const result = (toolUseId) => ({ type: 'tool_result', toolUseId, content: [] });
  test.each([
    [
      'answers each tool use',
      [
        [use('a'), use('b')],
        [result('b'), result('a')],
      ],
      /"model":"m"/,
    ],
    ['has one block for a message', [use('a'), result('a')], /"model":"m"/],
    ['lacks a result', [[use('a'), use('b')], [result('a')]], /b.{1,2} has no result/],
    ['ends with a tool use', [use('a')], /has no result/],
    ['mixes results with text', [use('a'), [result('a'), { type: 'text', text: 'And:' }]], /mixed/],
  ])('a conversation to sample is checked: one that %s', async (_, contents, expected) => {
    const onSampling = () => ({ model: 'm', role: 'assistant', content: { type: 'text', text: '3' } });
    const { manager, puppet } = await connectPuppet(era, { options: { onSampling, samplingTools: true } });
    const messages = contents.map((content, index) => ({ role: index === 0 ? 'assistant' : 'user', content }));
    const request = { messages, maxTokens: 9, tools: [tool('add')] };
    puppet.answers['tools/call'] = (params) => askClient(puppet, params, 'sampling/createMessage', request, asJson);
    expect(await manager.executeTool('echo').then(textOf, ({ message }) => message)).toMatch(expected);
  });

  test("a question beyond its caller's capabilities reaches no handler", async () => {
    const onElicitation = vi.fn();
    const { manager, puppet } = await connectPuppet(era, { options: { onElicitation } });
    puppet.answers['tools/call'] = (params) =>
      askClient(puppet, params, 'elicitation/create', form('Sure?'), ({ action }) => text(action));
    const outcome = await manager.executeTool('echo', {}, { capabilities: {} }).then(textOf, ({ cause }) => cause.code);
    expect([outcome, onElicitation.mock.calls]).toEqual([era === 'handshake' ? 'cancel' : -32021, []]);
  });
});

describe('error -32042', () => {
  async function paywall(options) {
    const { manager, puppet } = await connectPuppet('handshake', { options });
    const state = { isPaid: false, refusals: 0 };
    puppet.answers['tools/call'] = () => {
      if (state.isPaid) return text('paid');
      const elicitationId = `pay-${++state.refusals}`;
      const page = { mode: 'url', elicitationId, url: `https://example.com/${elicitationId}`, message: 'Pay.' };
      throw { code: -32042, message: 'Pay first.', data: { elicitations: [page] } };
    };
    return { manager, puppet, state };
  }

  test.each([true, false])(
    'is put to onElicitation once, and the call is sent again; the server tells: %s',
    async (tells) => {
      const onElicitationComplete = vi.fn();
      const onElicitation = vi.fn(() => ({ action: 'accept' }));
      const { manager, puppet, state } = await paywall({ onElicitation, onElicitationComplete });
      const call = manager.executeTool('echo', {}, { context: 'chat' });
      await expect.poll(() => state.refusals).toBeGreaterThan(1);
      state.isPaid = true;
      for (const elicitationId of tells ? ['unknown', 'pay-1', 'pay-1'] : [])
        puppet.notify('notifications/elicitation/complete', { elicitationId });
      expect(textOf(await call)).toBe('paid');
      expect(onElicitation.mock.calls).toMatchObject([
        [{ mode: 'url', url: 'https://example.com/pay-1' }, { context: 'chat' }],
      ]);
      expect(onElicitationComplete.mock.calls).toEqual(tells ? [['pay-1', { server: 's', context: 'chat' }]] : []);
    },
  );

  test('has each of its pages put to the handler, though they share a message', async () => {
    const urls = [];
    const { manager, puppet } = await paywall({ onElicitation: ({ url }) => (urls.push(url), { action: 'accept' }) });
    const elicitations = ['a', 'b'].map((id) => ({
      elicitationId: id,
      url: `https://${id}.example`,
      message: 'Log in.',
    }));
    puppet.answers['tools/call'] = () =>
      urls.length === 2 ? text('done') : Promise.reject({ code: -32042, message: 'Log in.', data: { elicitations } });
    expect(textOf(await manager.executeTool('echo', {}, { timeout: 2000 }))).toBe('done');
  });

  test("is followed by a call with its own caller's headers, on a socket that another call opened", async () => {
    const users = new AsyncLocalStorage();
    const seen = [];
    const { manager, puppet } = await users.run('opener', () =>
      connectPuppet('handshake', {
        options: { onElicitation: () => ({ action: 'accept' }) },
        config: { headers: () => (seen.push(users.getStore()), {}) },
      }),
    );
    const page = { elicitationId: '1', url: 'https://example.com', message: 'Pay.' };
    const refusal = { code: -32042, message: 'Pay first.', data: { elicitations: [page] } };
    puppet.answers['tools/call'] = () =>
      puppet.paramsOf('tools/call').length > 1 ? text('paid') : Promise.reject(refusal);
    seen.length = 0;
    expect(textOf(await users.run('payer', () => manager.executeTool('echo')))).toBe('paid');
    expect(new Set(seen)).toEqual(new Set(['payer']));
  });

  test('leaves no timer behind a close', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
    onTestFinished(() => vi.useRealTimers());
    const page = { elicitationId: '1', url: 'https://example.com', message: 'Pay.' };
    const error = { code: -32042, message: 'Pay first.', data: { elicitations: [page] } };
    const result = { protocolVersion: '2025-11-25', capabilities: { tools: {} }, tools: [tool('echo')] };
    const transport = {
      start: async () => {},
      close: async () => {},
      send: async ({ id, method }) =>
        id && transport.onmessage(method === 'tools/call' ? { id, error } : { id, result }),
    };
    const onElicitation = vi.fn(() => ({ action: 'accept' }));
    const manager = testManager({ onElicitation, transports: [{ type: 'local', create: () => transport }] });
    await manager.connectServer('s', { type: 'local' });
    const call = codeOf(manager.executeTool('echo'));
    await vi.waitFor(() => expect(onElicitation).toHaveBeenCalled(), { timeout: 15_000 });
    await vi.advanceTimersByTimeAsync(2000);
    await manager.close();
    await vi.advanceTimersByTimeAsync(20);
    expect([await call, vi.getTimerCount()]).toEqual(['CLOSED', 0]);
  });

  test('stands if the server still refuses after the timeout', async () => {
    const { manager, state } = await paywall({ onElicitation: () => ({ action: 'accept' }) });
    await expect(manager.executeTool('echo', {}, { timeout: 1000 })).rejects.toMatchObject({ cause: { code: -32042 } });
    expect(state.refusals).toBe(3);
  });

  test.each([{}, { onElicitation: () => ({ action: 'decline' }) }])(
    'stands if nobody accepts the page',
    async (options) => {
      const { manager, state } = await paywall(options);
      await expect(manager.executeTool('echo')).rejects.toMatchObject({
        code: 'SERVER_ERROR',
        cause: { code: -32042 },
      });
      expect(state.refusals).toBe(1);
    },
  );
});

test.each([
  ['no elicitation', {}, -32601],
  ['only forms', { onElicitation: () => ({ action: 'accept' }), capabilities: { elicitation: {} } }, -32602],
])('a URL elicitation gets an error from a client that declared %s', async (_, options, code) => {
  const { puppet } = await connectPuppet('handshake', { options });
  const page = { mode: 'url', elicitationId: '1', url: 'https://example.com', message: 'Pay.' };
  expect((await puppet.ask('elicitation/create', page)).error.code).toBe(code);
});
