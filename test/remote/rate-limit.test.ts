import { RateLimiterMemory } from 'rate-limiter-flexible';
import { describe, expect, test } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text, tool } from '../support/puppet.js';
import { connect, failureOf } from './connect.js';
import { isCall, JSON_TYPE, STREAM_TYPE, startMcpServer, startSseServer, startWebSocketServer } from './servers.js';

const TOO_MANY = { code: -32004, message: 'Too many requests.' };
const stepOf = ({ method, message }) => message?.method ?? method;
const refuse = (response, headers = {}) =>
  response
    .writeHead(429, { ...JSON_TYPE, ...headers })
    .end(JSON.stringify({ jsonrpc: '2.0', id: 1, result: null, error: TOO_MANY }));
const AT_ONCE = { 'retry-after': '0' };

test.each([
  ['http', startMcpServer, ['server/discover', 'initialize', 'notifications/initialized', 'tools/list']],
  ['sse', startSseServer, ['server/discover', 'initialize', 'GET', 'notifications/initialized', 'tools/list']],
])('over %s each refused step is repeated, and none before it', async (type, start, steps) => {
  const seen = [];
  const server = await start((request, response) => {
    if (type === 'http' && request.method === 'GET') return false;
    const isNew = !seen.includes(stepOf(request));
    seen.push(stepOf(request));
    return isNew && !isCall(request) && refuse(response, AT_ONCE);
  });
  expect(await (await connect({ url: server.url })).echo()).toBe('hello');
  const twice = steps.flatMap((step) => (step === 'GET' ? [step, step, 'initialize'] : [step, step]));
  expect(seen).toEqual([...twice, 'tools/call']);
});

test('a WebSocket that is refused is opened again', async () => {
  let tries = 0;
  const verifyClient = (_, done) => done(++tries > 1, 429, 'Too Many Requests', AT_ONCE);
  const { url } = await startWebSocketServer(undefined, { verifyClient });
  expect(await (await connect({ url })).echo()).toBe('hello');
});

test('a refused stream of notifications is opened later, and a change that fell between is found', async () => {
  let tries = 0;
  const server = await startMcpServer(async ({ method }, response) => {
    if (method !== 'GET') return false;
    if (++tries === 1) return refuse(response, AT_ONCE);
    await connecting;
    server.tools.push('unannounced');
    return response.writeHead(200, STREAM_TYPE).write(': open\n\n');
  });
  const connecting = connect({ url: server.url });
  const { manager } = await connecting;
  await expect.poll(() => Object.keys(manager.toolsManager.getTools())).toContain('unannounced');
});

test('a stream of notifications that is always refused holds up nothing', async () => {
  const { url } = await startMcpServer(({ method }, response) => method === 'GET' && refuse(response));
  expect(await (await connect({ url })).echo()).toBe('hello');
});

test("a second caller's session waits too", async () => {
  let user = 'ann';
  const seen = new Set();
  const server = await startMcpServer((request, response) => {
    const step = `${request.headers['x-user']} ${stepOf(request)}`;
    return /^bob .*initialize/.test(step) && !seen.has(step) && seen.add(step) && refuse(response, AT_ONCE);
  });
  const { echo } = await connect({ url: server.url, headers: () => ({ 'x-user': user }) });
  user = 'bob';
  expect([await echo(), seen.size]).toEqual(['hello', 2]);
});

test('a real limiter of one request a second lets the handshake and the first call through', async () => {
  const limiter = new RateLimiterMemory({ points: 1, duration: 1 });
  const server = await startMcpServer((_, response) =>
    limiter.consume('all').then(
      () => false,
      () => refuse(response),
    ),
  );
  expect(await (await connect({ url: server.url, protocol: 'legacy' })).echo()).toBe('hello');
  expect([server.sessions.size, server.calls().length]).toEqual([1, 1]);
});

test('a refused tool call is not sent again, since its tool may have passed on the refusal', async () => {
  const server = await startMcpServer((request, response) => isCall(request) && refuse(response));
  const error = await failureOf((await connect({ url: server.url })).echo());
  expect(error).toMatchObject({ code: 'SERVER_ERROR', cause: { status: 429, ...TOO_MANY } });
  expect(error.message).toMatch(/Too many requests.*rate limit/);
  expect(server.calls()).toHaveLength(1);
});

test.each(['3600', new Date(Date.now() + 3_600_000).toUTCString()].map((when, form) => [form, when]))(
  'a Retry-After of an hour, in form %i, fails at once and tries nothing else',
  async (_, when) => {
    const server = await startMcpServer((_request, response) => refuse(response, { 'retry-after': when }));
    const error = await failureOf(connect({ url: server.url }));
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', cause: { status: 429 } });
    expect(error.message).toMatch(/server\/discover.*rate limit.*asks for a retry after/);
    expect(server.requests).toHaveLength(1);
  },
);

describe('on a fake clock', () => {
  /** A server that takes one request in `gapMs`. Its first was taken just now, by somebody else. */
  async function startLimited(gapMs, { countsRefusals = false, era = 'handshake', pages = 1 } = {}) {
    useFakeTime();
    let lastAt = performance.now();
    const limited = (answer) => (params) => {
      const isRefused = performance.now() - lastAt < gapMs;
      if (!isRefused || countsRefusals) lastAt = performance.now();
      if (isRefused) throw TOO_MANY;
      return answer(params);
    };
    const capabilities = { tools: {}, prompts: {}, resources: {} };
    const answers = {
      initialize: limited(() => ({ protocolVersion: '2025-11-25', capabilities })),
      'server/discover': limited(() => ({ supportedVersions: ['2026-07-28'], capabilities })),
      'tools/list': limited(({ cursor = 1 } = {}) => ({
        tools: [tool(`t${cursor}`)],
        nextCursor: cursor < pages ? cursor + 1 : undefined,
      })),
      'prompts/list': limited(() => ({ prompts: [{ name: 'greet' }] })),
      'resources/list': limited(() => ({ resources: [] })),
      'tools/call': limited(() => text('done')),
    };
    const puppet = await startPuppet({ era, answers });
    const manager = testManager();
    const connecting = manager.connectServer('s', puppet.config(era === 'stateless' ? { protocol: '2026-07-28' } : {}));
    connecting.catch(() => {});
    await expect.poll(() => puppet.received.length).toBeGreaterThan(0);
    return { puppet, manager, connecting };
  }

  test.each([{}, { countsRefusals: true }, { era: 'stateless' }])(
    'one request in 15 s is enough under default settings: %j',
    async (options) => {
      const { puppet, manager, connecting } = await startLimited(15_000, options);
      const calling = connecting.then(() => manager.executeTool('t1'));
      await pass(120_000);
      expect(textOf(await calling)).toBe('done');
      expect([puppet.connections, puppet.paramsOf('tools/call').length]).toEqual([1, 1]);
      expect(await manager.getClient('s').listPrompts()).toMatchObject([{ name: 'greet' }]);
    },
  );

  test('with one request a second, the connect has the prompts too, and leaves room for a call', async () => {
    const { manager, connecting } = await startLimited(1000);
    const using = connecting.then(() => Promise.all([manager.getClient('s').listPrompts(), manager.executeTool('t1')]));
    await pass(20_000);
    expect(await using).toMatchObject([[{ name: 'greet' }], text('done')]);
  });

  test.each([
    ['one step', Infinity, 1, 31_000, /at initialize\. Its rate limit still held after 30 s/],
    ['all steps together', 15_000, 100, 125_000, /at tools\/list\. Its rate limit/],
  ])('the wait for %s is bounded', async (_, gapMs, pages, withinMs, message) => {
    const { manager, connecting } = await startLimited(gapMs, { pages });
    await pass(withinMs);
    expect(Object.keys(manager.getFailedConnections())).toEqual(['s']);
    await expect(connecting).rejects.toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringMatching(message) });
  });

  test('slow pages between short refusals do not stretch a connect', async () => {
    useFakeTime();
    let requests = 0;
    async function list() {
      if (requests++ % 2 === 0) throw TOO_MANY;
      await new Promise((resolve) => setTimeout(resolve, 25_000));
      return { tools: [tool(`t${requests}`)], nextCursor: String(requests) };
    }
    const puppet = await startPuppet({ answers: { 'tools/list': list } });
    const manager = testManager();
    manager.connectServer('s', puppet.config()).catch(() => {});
    await expect.poll(() => requests).toBeGreaterThan(0);
    await pass(155_000);
    expect(Object.keys(manager.getFailedConnections())).toEqual(['s']);
  });

  test('a limit that a list passes on from another service holds up no call', async () => {
    useFakeTime();
    let tries = 0;
    const answers = {
      initialize: () => ({ protocolVersion: '2025-11-25', capabilities: { tools: {}, prompts: {} } }),
      'prompts/list': () =>
        ++tries < 3 ? Promise.reject({ code: -32603, message: 'API rate limit exceeded' }) : { prompts: [] },
    };
    const puppet = await startPuppet({ tools: [tool('t1')], answers });
    const manager = testManager();
    const calling = manager.connectServer('s', puppet.config()).then(async () => {
      const startedAt = performance.now();
      await manager.executeTool('t1');
      return performance.now() - startedAt;
    });
    await expect.poll(() => tries).toBeGreaterThan(0);
    await pass(20_000);
    expect([tries, (await calling) < 900]).toEqual([3, true]);
  });

  test('a close ends the wait', async () => {
    const { puppet, manager, connecting } = await startLimited(Infinity);
    await pass(8000);
    const sent = puppet.received.length;
    await manager.close();
    await expect(connecting).rejects.toMatchObject({ code: 'CLOSED' });
    await pass(60_000);
    expect(puppet.received).toHaveLength(sent);
  });

  test('a call that is aborted while it waits for room is never sent', async () => {
    const { puppet, manager, connecting } = await startLimited(15_000);
    const abort = new AbortController();
    const failure = connecting.then(() => {
      setTimeout(() => abort.abort(), 1000);
      return failureOf(manager.executeTool('t1', {}, { signal: abort.signal }));
    });
    await pass(120_000);
    expect([(await failure).code, puppet.paramsOf('tools/call')]).toEqual(['ABORTED', []]);
  });
});
