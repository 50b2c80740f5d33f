// What the specification requires of clients, where no other suite shows it.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { askClient, codeOf, connectPuppet, ERAS } from '../support/eras.js';
import { recordingLogger, textOf } from '../support/index.js';
import { never, text, tool } from '../support/puppet.js';

describe.each(ERAS)('in the %s era', (era) => {
  const toolsOf = async (answer) => {
    const { manager } = await connectPuppet(era, { answers: { 'tools/list': (params) => answer(params?.cursor) } });
    return Object.keys(await manager.getAllTools());
  };
  const invalidCursor = () => Promise.reject({ code: -32602, message: 'Invalid cursor.' });

  test('a listing starts again, once, if its cursor is refused', async () => {
    const firstPages = [
      { tools: [tool('old')], nextCursor: 'expired' },
      { tools: [tool('a')], nextCursor: 'valid' },
    ];
    const changing = (cursor) =>
      !cursor ? firstPages.shift() : cursor === 'valid' ? { tools: [tool('b')] } : invalidCursor();
    expect(await toolsOf(changing)).toEqual(['a', 'b']);
    const broken = vi.fn((cursor) => (cursor ? invalidCursor() : { tools: [], nextCursor: 'expired' }));
    await expect(toolsOf(broken)).rejects.toThrow(/Invalid cursor/);
    expect(broken).toHaveBeenCalledTimes(4);
  });

  test('an empty cursor is followed, unless the server refuses or repeats it', async () => {
    const last = { tools: [tool('a')], nextCursor: '' };
    expect(await toolsOf((cursor) => (cursor === '' ? { tools: last.tools } : { ...last, tools: [] }))).toEqual(['a']);
    expect(await toolsOf((cursor) => (cursor === '' ? invalidCursor() : last))).toEqual(['a']);
    expect(await toolsOf(() => last)).toEqual(['a']);
  });

  test.each(['javascript:alert(1)', 'file:///etc/passwd', 'data:text/html,x'])('%s reaches no handler', async (url) => {
    const onElicitation = vi.fn();
    const { manager, puppet } = await connectPuppet(era, { options: { onElicitation } });
    const page = { mode: 'url', elicitationId: '1', message: 'Open.', url };
    puppet.answers['tools/call'] = (params) =>
      askClient(puppet, params, 'elicitation/create', page, ({ message }) => text(message));
    expect(await manager.executeTool('echo').then(textOf, ({ message }) => message)).toMatch(/must start with https/);
    expect(onElicitation).not.toHaveBeenCalled();
  });

  test("an extension's request reports its progress", async () => {
    const { manager, puppet } = await connectPuppet(era);
    puppet.answers['acme/index'] = ({ _meta }) => {
      puppet.notify('notifications/progress', { progressToken: _meta.progressToken, progress: 1 });
      return {};
    };
    const onProgress = vi.fn();
    await manager.request('s', 'acme/index', {}, { onProgress });
    expect(onProgress.mock.calls).toEqual([[{ progress: 1 }]]);
  });

  test('a server that drops the negotiated version is negotiated with again, and the call runs once', async () => {
    const { manager, puppet } = await connectPuppet(era);
    const version = era === 'handshake' ? '2026-07-28' : '2025-11-25';
    const refusal = { code: -32022, message: 'Unsupported protocol version', data: { supported: [version] } };
    puppet.era = ERAS.find((other) => other !== era);
    puppet.answers['tools/call'] = vi.fn().mockRejectedValueOnce(refusal).mockReturnValue(text('done'));
    puppet.answers.ping = () => Promise.reject(refusal);
    expect(textOf(await manager.executeTool('echo'))).toBe('done');
    expect([manager.getClient('s').protocolVersion, puppet.paramsOf('tools/call').length]).toEqual([version, 2]);
  });
});

test("a server's pings are answered, and do not keep a silent call from timing out", async () => {
  const { manager, puppet } = await connectPuppet('handshake', {
    config: { maxTotalTimeout: 5000 },
    answers: { 'tools/call': never },
  });
  const heartbeat = setInterval(() => puppet.ask('ping'), 20);
  onTestFinished(() => clearInterval(heartbeat));
  await expect(manager.executeTool('echo', {}, { timeout: 500 })).rejects.toThrow(/500 ms of silence/);
  expect((await puppet.ask('ping')).result).toEqual({});
});

describe('error -32020', () => {
  const mismatch = { code: -32020, message: 'Mismatch.' };

  test('has a 2026-07-28 call sent once more, if a new listing gives it other headers', async () => {
    const { manager, puppet } = await connectPuppet('stateless');
    let refusals = 1;
    puppet.answers['tools/call'] = () => {
      if (refusals-- <= 0) return text('done');
      const region = { type: 'string', 'x-mcp-header': `Region-${puppet.paramsOf('tools/call').length}` };
      puppet.tools = [{ name: 'echo', inputSchema: { type: 'object', properties: { region } } }];
      return Promise.reject(mismatch);
    };
    expect(textOf(await manager.executeTool('echo', { region: 'eu' }))).toBe('done');
    expect([puppet.paramsOf('tools/list').length, puppet.paramsOf('tools/call').length]).toEqual([2, 2]);
    refusals = Infinity;
    await expect(manager.executeTool('echo', { region: 'eu' })).rejects.toMatchObject({ cause: { code: -32020 } });
    expect(puppet.paramsOf('tools/call').length).toBe(4);
  });

  test("is the server's own code in the handshake era, where the tool may have run", async () => {
    const answers = { 'tools/call': () => Promise.reject(mismatch) };
    const { manager, puppet } = await connectPuppet('handshake', { answers });
    expect([await codeOf(manager.executeTool('echo')), puppet.paramsOf('tools/call').length]).toEqual([
      'SERVER_ERROR',
      1,
    ]);
  });
});

test('what a server leaves out of its acknowledgement is not relied on', async () => {
  const { logger, warnings } = recordingLogger();
  const { manager, puppet } = await connectPuppet('stateless', { options: { logger }, config: { lazy: true } });
  puppet.answers['tools/list'] = () => ({ tools: puppet.tools, ttlMs: 0 });
  puppet.answers['subscriptions/listen'] = (_, id) => {
    const notifications = { promptsListChanged: true, resourceSubscriptions: ['note:agreed'] };
    const _meta = { 'io.modelcontextprotocol/subscriptionId': id };
    puppet.notify('notifications/subscriptions/acknowledged', { notifications, _meta });
    return never();
  };
  await manager.executeTool('echo');
  for (const uri of ['note:agreed', 'note:refused']) manager.watchResource(uri, { server: 's' }).subscribe();
  puppet.setTools(['echo', 'added']);
  await expect.poll(() => manager.getAllTools()).toHaveProperty('added');
  expect(warnings()).toEqual([expect.stringContaining('Cannot watch "note:refused"')]);
});

test('a cached read serves only a request with the same params', async () => {
  const read = ({ uri, range = 'all' }) => ({ contents: [{ uri, text: range }], ttlMs: 60_000, cacheScope: 'public' });
  const { manager } = await connectPuppet('stateless', { answers: { 'resources/read': read } });
  const texts = [];
  for (const range of ['1-2', undefined, '3-4']) {
    texts.push((await manager.request('s', 'resources/read', { uri: 'note:1', range })).contents[0].text);
  }
  expect(texts).toEqual(['1-2', 'all', '3-4']);
});
