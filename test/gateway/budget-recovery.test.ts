// A tenant that has reached a limit must be able to get out of it, and must lose nothing that it was promised.
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { expect, test } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';
import { hangingCalls, KB, MB, poolGateway } from './budget-support.js';
import { connectLines, postStateless } from './support.js';

const initializeWith = (capabilities) => () => ({ protocolVersion: '2025-11-25', capabilities });

test('calls that hold every socket can still answer their server', async () => {
  const calls = hangingCalls();
  const askForRoots = async (params, { ask }) => {
    await calls.answers['tools/call'](params);
    return text((await ask('roots/list', {})).result.roots[0].uri);
  };
  const puppet = await startHttpPuppet({ answers: { ...calls.answers, 'tools/call': askForRoots } });
  const pool = testPool({
    servers: () => ({ own: puppet.config() }),
    roots: [{ uri: 'file:///a' }],
    budget: { sockets: 4 },
  });
  const open = [1, 2, 3].map(() => pool.use('u', (manager) => manager.executeTool('hang', {})));
  await expect.poll(() => [calls.waiting.length, puppet.streams.size]).toEqual([3, 1]);
  calls.finish();
  expect((await Promise.all(open)).map(textOf)).toEqual(Array(3).fill('file:///a'));
});

test.each([{ requests: 10 }, { sockets: 6 }])('calls that wait for input in vain leave room in %j', async (budget) => {
  const answers = { 'tools/call': (_params, { ask }) => ask('elicitation/create', form('Sure?')).then(never) };
  const puppet = await startHttpPuppet({ answers });
  const { url } = await poolGateway({ servers: () => ({ own: puppet.config() }), budget });
  const options = { capabilities: { elicitation: {} }, headers: { 'x-user': 'u' } };
  for (let count = 0; count < 12; count++)
    expect((await postStateless(url, 'tools/call', { name: 'echo' }, options)).result.resultType).toBe(
      'input_required',
    );
});

test('idle managers give way when their lists fill the process', async () => {
  const tools = Array.from({ length: 100 }, (_, index) => tool(`t${index}`, { description: 'd'.repeat(4000) }));
  const puppet = await startHttpPuppet({ answers: { 'tools/list': () => ({ tools }) } });
  const { call, pool } = await poolGateway({
    servers: () => ({ own: puppet.config() }),
    budget: { process: { bytes: 8 * MB } },
  });
  for (let user = 0; user < 25; user++) expect(textOf((await call(`u${user}`, 't0')).result)).toBe('t0');
  expect(pool.size).toBeLessThan(15);
});

test('idle sessions give way when their subscriptions fill the budget', async () => {
  const puppet = await startPuppet({ resourceTemplates: [{ name: 'any', uriTemplate: 'x://{id}' }] });
  const { openSession } = await poolGateway({ servers: () => ({ own: puppet.config() }), budget: { bytes: MB } });
  for (let count = 0; count < 6; count++) {
    const { send } = await openSession('u');
    for (let id = 0; id < 20; id++)
      expect((await send({ method: 'resources/subscribe', params: { uri: `x://${id}` } })).result).toEqual({});
  }
});

test('however many tenants take all they can, one that holds little is served', async () => {
  const { answers, waiting } = hangingCalls();
  const puppet = await startPuppet({ answers });
  const pool = testPool({ sharedServers: { s: puppet.config() }, budget: { process: { requests: 64 } } });
  const call = (user, name) => pool.use(user, (manager) => manager.executeTool(name, {}));
  let refused = 0;
  for (let user = 1; user <= 10; user++) {
    for (let count = 0; count < 40; count++) call(`u${user}`, 'hang').catch(() => refused++);
    await expect.poll(() => waiting.length + refused).toBe(40 * user);
  }
  expect((await call('quiet', 'quick')).content).toEqual([]);
});

test('a client on streams goes on when its tenant’s other clients have made room', async () => {
  const { answers, waiting } = hangingCalls();
  const puppet = await startHttpPuppet({ answers });
  const { gateway, call } = await poolGateway({ servers: () => ({ own: puppet.config() }), budget: { requests: 2 } });
  const [input, output] = [new PassThrough(), new PassThrough()];
  const received = [];
  createInterface({ input: output }).on('line', (line) => received.push(JSON.parse(line)));
  void gateway.serveStreams(input, output, { tenant: 'u' });
  const send = (message) => input.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  send({ id: 1, method: 'tools/call', params: { name: 'hang' } });
  await expect.poll(() => waiting.length).toBe(1);
  const other = call('u', 'hang');
  await expect.poll(() => waiting.length).toBe(2);
  send({ id: 2, method: 'ping' });
  await expect.poll(() => input.isPaused()).toBe(true);
  waiting[1]();
  await other;
  await expect.poll(() => received).toMatchObject([{ id: 2, result: {} }]);
});

test('a subscription that finds no free socket is sent later', async () => {
  const { answers, waiting, finish } = hangingCalls();
  const initialize = initializeWith({ tools: {}, resources: { subscribe: true } });
  const list = () => ({ resources: [{ uri: 'x://a', name: 'a' }] });
  const puppet = await startHttpPuppet({ answers: { ...answers, initialize, 'resources/list': list } });
  const { call, openSession } = await poolGateway({
    servers: () => ({ own: puppet.config() }),
    budget: { sockets: 4 },
  });
  const { send } = await openSession('u');
  await send({ method: 'resources/list' });
  const open = [1, 2, 3].map(() => call('u', 'hang'));
  await expect.poll(() => [waiting.length, puppet.streams.size]).toEqual([3, 1]);
  await send({ method: 'resources/subscribe', params: { uri: 'x://a' } });
  // This one asks later, so the subscription has been refused by the time that it is.
  expect((await call('u', 'quick')).error.message).toContain('budget.sockets');
  finish();
  await Promise.all(open);
  await expect.poll(() => puppet.paramsOf('resources/subscribe')).toEqual([{ uri: 'x://a' }]);
});

test('a task whose poll finds no free socket goes on', async () => {
  const { answers, waiting, finish } = hangingCalls();
  const now = new Date().toISOString();
  const task = { taskId: 't', status: 'working', createdAt: now, lastUpdatedAt: now, ttl: 60_000, pollInterval: 50 };
  const puppet = await startHttpPuppet({
    answers: {
      initialize: initializeWith({ tools: {}, tasks: { requests: { tools: { call: {} } } } }),
      'tools/list': () => ({ tools: [tool('hang'), tool('job', { execution: { taskSupport: 'required' } })] }),
      'tools/call': (params) => (params.task ? { task } : answers['tools/call'](params)),
      'tasks/get': () => task,
      'tasks/result': () => text('done'),
    },
  });
  await testPool({ servers: () => ({ own: puppet.config() }), budget: { sockets: 4 } }).use('u', async (manager) => {
    const handle = await manager.startTask('job', {});
    const open = [1, 2, 3].map(() => manager.executeTool('hang', {}));
    await expect.poll(() => [waiting.length, puppet.streams.size]).toEqual([3, 1]);
    // Each waits for a socket in vain, and by the end of the second so has a poll.
    for (let count = 0; count < 2; count++)
      await expect(manager.executeTool('hang', {})).rejects.toThrow('budget.sockets');
    task.status = 'completed';
    finish();
    await Promise.all(open);
    expect(textOf(await handle.result())).toBe('done');
  });
});

test('a call whose answer to its server finds no free socket has an unknown outcome', async () => {
  const { answers, waiting } = hangingCalls();
  const inputRequests = { sure: { method: 'elicitation/create', params: form('Sure?') } };
  const call = (params) =>
    params.name === 'hang' ? answers['tools/call'](params) : { resultType: 'input_required', inputRequests };
  const puppet = await startHttpPuppet({ era: 'stateless', answers: { ...answers, 'tools/call': call } });
  await testPool({ servers: () => ({ own: puppet.config() }), budget: { sockets: 4 } }).use('u', async (manager) => {
    const onElicitation = async () => {
      for (let count = 0; count < 3; count++) manager.executeTool('hang', {}).catch(() => {});
      await expect.poll(() => [waiting.length, puppet.streams.size]).toEqual([3, 1]);
      return { action: 'accept', content: {} };
    };
    await expect(manager.executeTool('quick', {}, { onElicitation })).rejects.toMatchObject({
      code: 'OUTCOME_UNKNOWN',
    });
  });
});

test('a larger maxBodyBytes allows more values in a message, on streams too', async () => {
  const { request } = await connectLines({ s: (await startPuppet()).config() }, {}, { maxBodyBytes: 32 * MB });
  const call = (count) => request('tools/call', { name: 'echo', arguments: { list: Array(count).fill(1) } });
  expect(textOf((await call(300_000)).result)).toBe('puppet:echo');
  expect((await call(600_000)).error.message).toContain('at most 500000 JSON values');
});

test('the unfinished messages of WebSockets count together', async () => {
  const puppet = await startPuppet();
  const servers = () => ({ a: puppet.config(), b: puppet.config(), c: puppet.config() });
  await testPool({ servers, budget: { bytes: MB } }).use('u', async () => {
    expect(puppet.sockets.size).toBe(3);
    for (const socket of puppet.sockets) socket.send(' '.repeat(400 * KB), { fin: false });
    await expect.poll(() => puppet.sockets.size).toBeLessThan(3);
  });
});

test('an event id that is too long for a header is not kept', async () => {
  const cutAfterId = (_params, { response }) => (response.end(`id: ${'x'.repeat(100 * KB)}\ndata: \n\n`), never());
  const puppet = await startHttpPuppet({ answers: { 'tools/call': cutAfterId } });
  const calling = testPool({ servers: () => ({ own: puppet.config() }) }).use('u', (manager) =>
    manager.executeTool('echo', {}),
  );
  await expect(calling).rejects.toThrow('the stream ended with no answer');
});

test.each([
  ['before', (id, result) => ({ jsonrpc: '2.0', id, result })],
  ['after', (id, result) => ({ result, jsonrpc: '2.0', id })],
])(
  'on a shared WebSocket, a result of too many values with its id %s it fails only its own call',
  async (_place, responseOf) => {
    const { answers, waiting, finish } = hangingCalls();
    const answer = (params, id) => {
      if (params.name === 'hang') return answers['tools/call'](params);
      for (const socket of puppet.sockets)
        socket.send(JSON.stringify(responseOf(id, { list: Array(600_000).fill(0) })));
      return never();
    };
    const puppet = await startPuppet({ answers: { ...answers, 'tools/call': answer } });
    const pool = testPool({ sharedServers: { s: puppet.config() } });
    const quiet = pool.use('quiet', (manager) => manager.executeTool('hang', {}));
    await expect.poll(() => waiting.length).toBe(1);
    await expect(pool.use('noisy', (manager) => manager.executeTool('quick', {}))).rejects.toThrow('maxMessageValues');
    finish();
    expect((await quiet).content).toEqual([]);
  },
);
