import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { json, text as readAll } from 'node:stream/consumers';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway } from 'mcp-patchbay/gateway';
import { describe, expect, test } from 'vitest';
import { expectCollected } from '../support/garbage.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';
import { batchOf, hangingCalls, KB, MB, messagesIn, poolGateway, startPost } from './budget-support.js';
import { envelope, INITIALIZE, post, postStateless, TASKS } from './support.js';
import { unixOnly } from '../support/platform.js';

const refusalNaming = (limit) => ({ code: -32000, message: expect.stringContaining(`(budget.${limit})`) });
const hang = (id, args = {}) => ({ id, method: 'tools/call', params: { name: 'hang', arguments: args } });

async function hangingGateway(poolOptions = {}, options = {}, answer?) {
  const calls = hangingCalls(answer);
  const puppet = await startHttpPuppet({ answers: calls.answers });
  const servers = () => ({ own: puppet.config() });
  return { ...calls, puppet, ...(await poolGateway({ servers, ...poolOptions }, options)) };
}

describe('requests', () => {
  test('of all of a tenant’s clients count together, once each, and another tenant’s do not', async () => {
    const { call, openSession, waiting, finish } = await hangingGateway({ budget: { requests: 3 } });
    const session = await openSession('noisy');
    const open = [call('noisy', 'hang'), call('noisy', 'hang'), session.send(hang(1))];
    await expect.poll(() => waiting.length).toBe(3);
    expect((await call('noisy', 'quick')).error).toMatchObject(refusalNaming('requests'));
    expect((await session.send({ method: 'tools/list' })).error).toMatchObject(refusalNaming('requests'));
    expect((await call('quiet', 'quick')).result).toMatchObject({ content: [] });
    finish();
    expect((await Promise.all(open)).map(({ result }) => result.content)).toEqual([[], [], []]);
    expect((await call('noisy', 'quick')).result).toMatchObject({ content: [] });
  });

  test('can still be cancelled when the budget is used up', async () => {
    const { openSession, waiting } = await hangingGateway({ budget: { requests: 1 } });
    const session = await openSession('noisy');
    const hung = session.send(hang(7));
    await expect.poll(() => waiting.length).toBe(1);
    await session.send({ id: undefined, method: 'notifications/cancelled', params: { requestId: 7 } });
    await hung;
    expect((await session.send({ method: 'ping' })).result).toEqual({});
  });

  test('of a program count too', async () => {
    const tools = (manager) => new CodeMode(manager);
    const { call, waiting, finish } = await hangingGateway({ budget: { requests: 4 } }, { tools });
    const code = `const calls = Array.from({ length: 8 }, () => tools.own.hang({}).then(() => 'ran', (e) => e.message));
      return (await Promise.all(calls)).filter((outcome) => outcome.includes('budget.requests')).length;`;
    const running = call('noisy', 'run_code', { code });
    await expect.poll(() => waiting.length).toBe(4);
    finish();
    expect(textOf((await running).result)).toMatch(/^4\b/);
  });

  test('that wait for input keep their bytes', async () => {
    const answers = {
      'tools/call': (_params, { ask }) => ask('elicitation/create', form('Sure?')).then(() => text('ok')),
    };
    const puppet = await startHttpPuppet({ answers });
    const { url } = await poolGateway({ servers: () => ({ own: puppet.config() }), budget: { bytes: MB } });
    const options = { capabilities: { elicitation: {} }, headers: { 'x-user': 'u' } };
    const params = { name: 'echo', arguments: { padding: 'x'.repeat(400 * KB) } };
    const ask = () => postStateless(url, 'tools/call', params, options);
    expect([await ask(), await ask()].map(({ result }) => result.resultType)).toEqual(Array(2).fill('input_required'));
    expect((await ask()).error).toMatchObject(refusalNaming('bytes'));
  });

  test('on a pair of streams wait for the client’s own to end, and lose nothing', async () => {
    const { gateway, waiting, finish } = await hangingGateway({ budget: { requests: 2 } });
    const [input, output] = [new PassThrough(), new PassThrough()];
    const answers = [];
    createInterface({ input: output }).on('line', (line) => answers.push(JSON.parse(line)));
    void gateway.serveStreams(input, output, { tenant: 'u' });
    for (let id = 0; id < 6; id++) input.write(`${JSON.stringify({ jsonrpc: '2.0', ...hang(id) })}\n`);
    for (let round = 0; round < 3; round++) {
      await expect.poll(() => waiting.length).toBe(2);
      finish();
    }
    await expect.poll(() => answers.map(({ result }) => result)).toEqual(Array(6).fill({ content: [] }));
  });
});

describe('bytes', () => {
  test('by default, 30 stateless calls of 6 MB to a silent server are not all taken', async () => {
    const { call, waiting, finish } = await hangingGateway();
    const padding = 'x'.repeat(6 * MB);
    const refusals = [];
    const calls = Array.from({ length: 30 }, async () => {
      const answer = await call('noisy', 'hang', { padding }).catch((error) => ({ status: error.code, error }));
      if (answer.error) refusals.push(answer);
    });
    await expect.poll(() => waiting.length + refusals.length, { timeout: 50_000 }).toBe(30);
    expect(waiting.length).toBe(21);
    expect(refusals).toContainEqual(expect.objectContaining({ status: 429, error: refusalNaming('bytes') }));
    expect((await call('quiet', 'quick', { padding })).result).toMatchObject({ content: [] });
    finish();
    await Promise.all(calls);
  });

  test.each([
    ['declared', { 'content-length': 700 * KB }, '['],
    ['sent in chunks', {}, ' '.repeat(700 * KB)],
  ])('of a body that is %s and never ends are held until its client goes', async (_kind, headers, start) => {
    const { url, call, server } = await hangingGateway({ budget: { bytes: MB } });
    const large = async () => (await call('noisy', 'quick', { padding: 'x'.repeat(400 * KB) })).status;
    const slow = startPost(url, { 'x-user': 'noisy', ...headers });
    const served = once(server, 'request');
    slow.write(start);
    const [{ socket }] = await served;
    // A call that came first would have the body refused.
    await expect.poll(() => socket.bytesRead).toBeGreaterThan(start.length);
    await expect.poll(large).toBe(429);
    slow.destroy();
    await expect.poll(large).toBe(200);
  });

  test('of a body are those that it will take when it is parsed', async () => {
    const { call, puppet } = await hangingGateway({ budget: { bytes: MB } });
    const answer = await call('u', 'quick', { list: Array(30_000).fill({}) });
    expect(answer).toMatchObject({ status: 429, headers: { 'retry-after': '1' }, error: refusalNaming('bytes') });
    expect(puppet.paramsOf('tools/call')).toEqual([]);
  });

  test('a batch of lists goes no faster than its client reads, and loses nothing', async () => {
    const tools = Array.from({ length: 50 }, (_, index) => tool(`t${index}`, { description: 'x'.repeat(10 * KB) }));
    const puppet = await startPuppet({ tools });
    const { server, openSession, call } = await poolGateway({ servers: () => ({ own: puppet.config() }) });
    const session = await openSession('noisy');
    const served = once(server, 'request');
    const reply = await session.open(batchOf(100, 'tools/list'));
    const [, response] = await served;
    await expect.poll(() => response.writableLength).toBeGreaterThan(MB);
    for (let round = 0; round < 20; round++) await call('quiet', 't0');
    expect(response.writableLength).toBeLessThan(8 * MB);
    expect(messagesIn(await readAll(reply)).filter(({ result }) => result.tools.length === 50)).toHaveLength(100);
  });

  test('of results that are not read keep further ones out, until their client goes', async () => {
    unixOnly('Windows takes a whole write into its own buffers');
    const puppet = await startPuppet({ answers: { 'tools/call': () => text('x'.repeat(12 * MB)) } });
    const { openSession, call } = await poolGateway({
      sharedServers: { big: puppet.config() },
      budget: { bytes: 30 * MB },
    });
    const session = await openSession('noisy');
    const unread = [];
    for (const id of [1, 2])
      unread.push(await session.open({ jsonrpc: '2.0', id, method: 'tools/call', params: { name: 'echo' } }));
    const { result } = await call('noisy', 'echo');
    expect(result.isError).toBe(true);
    expect(textOf(result)).toMatch(/dropped, and the request may have run.*budget\.bytes/);
    expect(textOf((await call('quiet', 'echo')).result)).toHaveLength(12 * MB);
    for (const response of unread) response.destroy();
    await expect.poll(async () => (await call('noisy', 'echo')).result.isError).toBeUndefined();
  });

  test('of subscriptions count until they end', async () => {
    const puppet = await startPuppet({ resourceTemplates: [{ name: 'any', uriTemplate: 'x://{id}' }] });
    const { url } = await poolGateway({ servers: () => ({ own: puppet.config() }), budget: { bytes: MB } });
    const headers = { 'x-user': 'u', 'mcp-protocol-version': '2026-07-28', 'mcp-method': 'subscriptions/listen' };
    const listen = async () => {
      const resourceSubscriptions = Array.from({ length: 50 }, (_, id) => `x://${id}`);
      const params = { notifications: { resourceSubscriptions }, _meta: envelope() };
      const sent = startPost(url, headers).end(
        JSON.stringify({ jsonrpc: '2.0', id: 1, method: headers['mcp-method'], params }),
      );
      return (await once(sent, 'response'))[0];
    };
    const first = await listen();
    expect(first.headers['content-type']).toBe('text/event-stream');
    expect((await json(await listen())).error).toMatchObject(refusalNaming('bytes'));
    first.destroy();
    await expect.poll(async () => (await listen()).headers['content-type']).toBe('text/event-stream');
  });

  test('of sessions count, and a new session ends an idle one if it needs the room', async () => {
    const { openSession } = await poolGateway({ budget: { bytes: 100 * KB } });
    const sessions = [];
    for (let count = 0; count < 20; count++) sessions.push(await openSession('u'));
    expect((await sessions[0].send({ method: 'ping' })).status).toBe(404);
    expect((await sessions.at(-1).send({ method: 'ping' })).result).toEqual({});
  });
});

describe('client sockets', () => {
  test('are limited, and free when their client goes, also behind another request on one connection', async () => {
    const { url, call, waiting } = await hangingGateway({ budget: { clientSockets: 3 } });
    const body = JSON.stringify({
      jsonrpc: '2.0',
      id: 1,
      method: 'tools/call',
      params: { name: 'hang', _meta: envelope() },
    });
    const head = `POST /mcp HTTP/1.1\r\nhost: localhost\r\nx-user: u\r\ncontent-type: application/json\r\ncontent-length: ${body.length}`;
    const routing = 'mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: hang';
    const socket = connect(Number(new URL(url).port), '127.0.0.1');
    socket.write(`${head}\r\n${routing}\r\n\r\n${body}`.repeat(3));
    await expect.poll(() => waiting.length).toBe(3);
    expect(await call('u', 'quick')).toMatchObject({ status: 429, error: refusalNaming('clientSockets') });
    socket.destroy();
    await expect.poll(async () => (await call('u', 'quick')).status).toBe(200);
    for (let count = 0; count < 3; count++) call('u', 'hang').catch(() => {});
    await expect.poll(() => waiting.length).toBe(6);
  });
});

describe('tasks', () => {
  const now = new Date().toISOString();
  async function taskGateway(poolOptions, status, result = text('done')) {
    let count = 0;
    const state = (taskId) => ({
      taskId,
      status,
      createdAt: now,
      lastUpdatedAt: now,
      ttl: 600_000,
      pollInterval: 60_000,
    });
    const puppet = await startPuppet({
      tools: [tool('work', { execution: { taskSupport: 'optional' } })],
      capabilities: { tasks: { cancel: {}, requests: { tools: { call: {} } } } },
      answers: {
        'tools/call': () => ({ task: state(`task-${++count}`) }),
        'tasks/get': ({ taskId }) => state(taskId),
        'tasks/result': () => (status === 'completed' ? result : never()),
      },
    });
    return { puppet, ...(await poolGateway({ servers: () => ({ own: puppet.config() }), ...poolOptions })) };
  }
  const start = { method: 'tools/call', params: { name: 'work', task: {} } };

  test('of 1,500 that one session starts at once, 1,000 start', async () => {
    const { openSession, puppet } = await taskGateway({}, 'working');
    const session = await openSession('noisy');
    const answers = messagesIn(await readAll(await session.open(batchOf(1500, start.method, () => start.params))));
    expect(answers.filter(({ result }) => result?.task)).toHaveLength(1000);
    expect(answers.flatMap(({ error }) => error ?? [])).toMatchObject(Array(500).fill(refusalNaming('tasks')));
    expect(puppet.paramsOf('tools/call')).toHaveLength(1000);
    await session.end();
    const next = await openSession('noisy');
    await expect.poll(async () => (await next.send(start)).result?.task).toBeDefined();
  });

  test('of the application and of both kinds of client count together', async () => {
    const { url, pool, openSession } = await taskGateway({ budget: { tasks: 3 } }, 'working');
    const stateless = () =>
      postStateless(url, 'tools/call', { name: 'work' }, { capabilities: TASKS, headers: { 'x-user': 'u' } });
    const direct = () => pool.use('u', (manager) => manager.startTask('work', {}));
    const handle = await direct();
    expect((await stateless()).result.resultType).toBe('task');
    expect((await (await openSession('u')).send(start)).result.task).toBeDefined();
    await expect(direct()).rejects.toMatchObject({ code: 'OVER_BUDGET' });
    expect((await stateless()).error).toMatchObject(refusalNaming('tasks'));
    await handle.cancel();
    await expect.poll(async () => (await stateless()).result?.resultType).toBe('task');
  });

  test('results take at most half of the bytes, and then the oldest is forgotten', async () => {
    const { openSession } = await taskGateway({ budget: { bytes: 4 * MB } }, 'completed', text('x'.repeat(600 * KB)));
    const session = await openSession('u');
    const ids = [];
    for (let count = 0; count < 8; count++) {
      const { taskId } = (await session.send(start)).result.task;
      expect(textOf((await session.send({ method: 'tasks/result', params: { taskId } })).result)).toHaveLength(
        600 * KB,
      );
      ids.push(taskId);
    }
    const { tasks } = (await session.send({ method: 'tasks/list' })).result;
    expect(tasks.map(({ taskId }) => taskId)).toEqual(ids.slice(-3));
  });
});

test.each([
  ['its own tools', {}],
  ['search mode', { search: true }],
  ['code mode', { tools: (manager) => new CodeMode(manager) }],
])('with %s, a session that its client has left keeps no closed manager in memory', async (_mode, options) => {
  const puppet = await startPuppet({ resources: [{ name: 'a', uri: 'x://a' }] });
  const { url, pool, openSession } = await poolGateway(
    { servers: () => ({ own: puppet.config() }), maxTenants: 2 },
    options,
  );
  const [managers, sessions] = [[], []];
  for (let user = 0; user < 12; user++) {
    const session = await openSession(`user ${user}`);
    const stream = await fetch(url, { headers: { ...session.headers, accept: 'text/event-stream' } });
    const { tools } = (await session.send({ method: 'tools/list' })).result;
    await session.send({ method: 'tools/call', params: { name: tools[0].name } });
    await session.send({ method: 'resources/subscribe', params: { uri: 'x://a' } });
    await session.send({ method: 'resources/unsubscribe', params: { uri: 'x://a' } });
    await pool.use(`user ${user}`, (manager) => managers.push(new WeakRef(manager), new WeakRef(manager.tools()[0])));
    await stream.body.cancel();
    sessions.push(session);
  }
  await expectCollected(managers.slice(0, -8));
  expect((await sessions[0].send({ method: 'tools/list' })).result.tools).not.toEqual([]);
});

test('tenants that take all they can leave room in the process for one that asks for less', async () => {
  const { call, waiting } = await hangingGateway({ budget: { process: { requests: 40 } } });
  const refusals = [];
  for (const [index, user] of ['a', 'b', 'c'].entries()) {
    for (let count = 0; count < 30; count++)
      call(user, 'hang').then(
        ({ error }) => refusals.push(error),
        () => {},
      );
    await expect.poll(() => waiting.length + refusals.length).toBe(30 * (index + 1));
  }
  expect(waiting.length).toBe(17 + 9 + 4);
  expect(refusals).toMatchObject(Array(60).fill(refusalNaming('process.requests')));
  expect((await call('quiet', 'quick')).result).toMatchObject({ content: [] });
});

test('with a pool, the budget is the pool’s option', async () => {
  const source = { pool: testPool(), tenantOf: () => 'u' };
  expect(() => createGateway(source, { budget: { requests: 1 } })).toThrow('an option of the pool');
  const { url } = await poolGateway({ budget: { bytes: KB } });
  expect((await post(url, INITIALIZE, { 'x-user': 'u' })).status).toBe(429);
});
