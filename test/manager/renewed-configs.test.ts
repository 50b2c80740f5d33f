import { AsyncLocalStorage } from 'node:async_hooks';
import { InMemoryTaskStore } from '@modelcontextprotocol/sdk/experimental/tasks';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import * as schemas from '@modelcontextprotocol/sdk/types.js';
import { InMemoryTransportPlugin, MemoryStore, StdioTransportPlugin } from 'mcp-patchbay';
import { describe, expect, it, vi } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';
import { codeOf } from '../support/eras.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { isRunning, textOf, unruly } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { never, startPuppet, text, tool } from '../support/puppet.js';
import { serveOver } from '../support/sdk-servers.js';

const URI = 'crm://contacts';

/** Makes an SDK server for each session. A tool answers `<account> <number of the session>`, and `slow` and `task` wait. */
function accounts() {
  const sessions = [];
  const waiting = [];
  const open = (account) => {
    const capabilities = { tools: {}, resources: { subscribe: true }, tasks: { requests: { tools: { call: {} } } } };
    const taskStore = new InMemoryTaskStore();
    const server = new Server({ name: 'crm', version: '1' }, { capabilities, taskStore });
    const session = { server, isWatched: false, isClosed: false };
    const answer = text(`${account} ${sessions.push(session)}`);
    server.onclose = () => void (session.isClosed = true);
    server.setRequestHandler(schemas.ListToolsRequestSchema, () => {
      if (account === 'revoked') throw new Error('No such account.');
      const task = tool('task', { execution: { taskSupport: 'required' } });
      return { tools: [tool('who'), tool('slow'), task, tool(`for_${account}`)] };
    });
    server.setRequestHandler(schemas.ListResourcesRequestSchema, () => {
      if (account === 'revoked') throw new Error('No such account.');
      return { resources: [{ uri: URI, name: 'all' }] };
    });
    server.setRequestHandler(schemas.SubscribeRequestSchema, () => ((session.isWatched = true), {}));
    server.setRequestHandler(schemas.CallToolRequestSchema, async ({ params: { name } }, extra) => {
      if (name === 'slow') await new Promise((resolve) => waiting.push(resolve));
      if (name !== 'task') return answer;
      const task = await extra.taskStore.createTask({ pollInterval: 50 });
      waiting.push(() => taskStore.storeTaskResult(task.taskId, 'completed', answer, extra.sessionId));
      return { task };
    });
    return server;
  };
  const finish = () => waiting.splice(0).forEach((resolve) => resolve());
  const closed = () => sessions.map(({ isClosed }) => isClosed);
  return { open, sessions, waiting, finish, closed };
}

class Login {
  readonly #account;
  constructor(account) {
    this.#account = account;
  }
  account() {
    return this.#account;
  }
}

const overNetwork = (kind) => async (open) => {
  const { config } = await serveOver(kind, (headers) => open(headers.authorization.slice('Bearer '.length)));
  return (account) => ({ ...config, headers: async () => ({ authorization: `Bearer ${account}` }) });
};

/** Each gives the function that makes an account's config afresh. */
const WITH_HEADERS = { http: overNetwork('http'), sse: overNetwork('sse'), websocket: overNetwork('websocket') };
const WITH_OBJECTS = {
  'a server factory': (open) => (account) => ({ type: 'in-memory', server: () => open(account) }),
  'a server object': (open) => (account) => ({ type: 'in-memory', server: open(account) }),
  "a plugin's function": (open) => (account) => ({ type: 'own', open, login: { account: () => account } }),
  "a plugin's instance": (open) => (account) => ({ type: 'own', open, login: new Login(account) }),
};
const KINDS = { ...WITH_HEADERS, ...WITH_OBJECTS };
const ownPlugin = {
  type: 'own',
  create: ({ open, login }, context) =>
    new InMemoryTransportPlugin().create({ server: () => open(login.account()) }, context),
};

async function poolWith(kind, fields = {}, options = {}) {
  const crm = accounts();
  const configFor = await KINDS[kind](crm.open);
  const saved = { account: 'ann', fields, others: {} };
  const servers = () => ({ crm: { ...configFor(saved.account), ...saved.fields }, ...saved.others });
  const pool = testPool({ servers, transports: [ownPlugin], ...options });
  const manager = await pool.get('user');
  const call = (name) => manager.executeTool(name).then(textOf, ({ code }) => code);
  const reload = (change = {}) => (Object.assign(saved, change), pool.reload('user'));
  const names = async () => Object.keys(await manager.getAllTools()).filter((name) => name.startsWith('for_'));
  const started = async (name) => {
    const count = crm.waiting.length;
    const outcome = call(name);
    await vi.waitUntil(() => crm.waiting.length > count);
    return { outcome };
  };
  return { ...crm, pool, manager, call, reload, names, started };
}

describe.each(Object.keys(KINDS))('a reload that makes the config of %s afresh', (kind) => {
  it.each(['ann', 'bob'])('lets a call and a task finish, and then serves %s', async (account) => {
    const { started, reload, finish, call, names, closed } = await poolWith(kind);
    const running = [await started('slow'), await started('task')];
    await reload({ account, others: { more: (await startPuppet()).config() } });
    const isKept = account === 'ann' && kind in WITH_HEADERS;
    expect([await call('who'), await call('echo')]).toEqual([`${account} ${isKept ? 1 : 2}`, 'puppet:echo']);
    expect(await names()).toEqual([`for_${account}`]);
    finish();
    expect(await Promise.all(running.map(({ outcome }) => outcome))).toEqual(['ann 1', 'ann 1']);
    await expect.poll(closed).toEqual(isKept ? [false] : [true, false]);
  });

  it("keeps a client, its watch and the tools, and ignores the old account's updates", async () => {
    const { manager, reload, sessions, started } = await poolWith(kind);
    const client = manager.getClient('crm');
    const [updates, changes] = [collect(client.watchResource(URI)), collect(manager.toolChanges$)];
    await reload();
    expect(changes).toEqual([]);
    await started('slow');
    await reload({ account: 'bob' });
    const [old, latest] = sessions.slice(-2);
    await vi.waitUntil(() => latest.isWatched);
    await expect
      .poll(async () => {
        await old.server.sendResourceUpdated({ uri: `${URI}/old` });
        await latest.server.sendResourceUpdated({ uri: URI });
        return updates.length;
      })
      .toBeGreaterThan(1);
    expect(new Set(updates.map(({ uri }) => uri))).toEqual(new Set([URI]));
    expect(textOf(await client.callTool('who'))).toMatch(/^bob/);
  });

  it("shows none of the old account's lists if the new one is refused, until it is mended", async () => {
    const { manager, reload, names, started, finish, call } = await poolWith(kind);
    const { outcome } = await started('slow');
    await reload({ account: 'revoked' });
    expect([await names(), await manager.listAllResources(), await call('who')]).toEqual([[], [], 'TOOL_NOT_FOUND']);
    await reload({ account: 'bob' });
    finish();
    expect([await names(), await outcome]).toEqual([['for_bob'], 'ann 1']);
  });

  it.each([
    ['close', ({ pool }) => pool.close()],
    ['purge', ({ pool }) => pool.purge('user')],
    ['a real change', ({ reload }) => reload({ fields: { lazy: true } })],
    ['a removal', ({ reload }) => reload({ fields: { disabled: true } })],
  ])('leaves no session after %s', async (_, end) => {
    const world = await poolWith(kind);
    const running = [await world.started('slow'), await world.started('task')];
    await world.reload({ account: 'bob' });
    await end(world);
    expect(await Promise.all(running.map(({ outcome }) => outcome))).toEqual(['CLOSED', 'CLOSED']);
    await expect.poll(() => world.closed().slice(0, 2)).toEqual([true, true]);
  });
});

describe.each(['http', 'a server factory'])('with %s', (kind) => {
  /** Each call but `slow` waits for its answer in `asked`. */
  async function asking(fields, options?) {
    const asked = [];
    const requestConfirmation = ({ tool }) => tool.name === 'slow' || new Promise((answer) => asked.push(answer));
    const world = await poolWith(kind, fields, { confirmation: { requestConfirmation }, ...options });
    const waitingCall = async (name) => {
      const count = asked.length;
      const outcome = world.call(name);
      await vi.waitUntil(() => asked.length > count);
      return { outcome, answer: asked.at(-1) };
    };
    return { ...world, asked, waitingCall };
  }

  it.each([
    ['no hooks', {}],
    ['middleware', { middleware: [(_, next) => next()] }],
    ['an interceptor', { interceptors: [(_, next) => next()] }],
  ])('a call that waits for a slot or an approval keeps its account, with %s', async (_, options) => {
    const { started, waitingCall, reload, finish, asked, closed } = await asking({ maxConcurrent: 1 }, options);
    await started('slow');
    const calls = [await waitingCall('who'), await waitingCall('who'), await waitingCall('for_ann')];
    calls[0].answer(true);
    await reload({ account: 'bob' });
    calls.push(await waitingCall('who'));
    await reload({ account: 'cat' });
    finish();
    for (const { answer } of calls) answer(true);
    expect(await Promise.all(calls.map(({ outcome }) => outcome))).toEqual(['ann 1', 'ann 1', 'ann 1', 'bob 2']);
    expect(asked).toHaveLength(4);
    await expect.poll(closed).toEqual([true, true, false]);
  });

  it('the old session ends when the call that it waited for is denied', async () => {
    const { waitingCall, reload, closed } = await asking();
    const { outcome, answer } = await waitingCall('who');
    await reload({ account: 'bob' });
    expect(closed()).toEqual([false, false]);
    answer(false);
    expect(await outcome).toBe('DENIED');
    await expect.poll(closed).toEqual([true, false]);
  });

  it.each(['before', 'after'])('a waiting call fails if its session ends %s the account is switched', async (when) => {
    const { waitingCall, reload, manager, sessions } = await asking({ lazy: true });
    await manager.getAllTools();
    const { outcome, answer } = await waitingCall('who');
    if (when === 'before') await manager.getClient('crm').disconnect();
    await reload({ account: 'bob' });
    if (when === 'after') await sessions[0].server.close();
    answer(true);
    expect(await outcome).toBe('CLOSED');
  });

  it("a stopped lazy server stays stopped, and loses the old account's lists", async () => {
    const { manager, reload, names, sessions } = await poolWith(kind, { lazy: true });
    expect(await names()).toEqual(['for_ann']);
    await manager.getClient('crm').disconnect();
    await reload({ account: 'bob' });
    expect([manager.tools(), sessions.length]).toEqual([[], 1]);
    expect(await names()).toEqual(['for_bob']);
  });

  it('the last of several overlapping changes wins', async () => {
    const crm = accounts();
    const configFor = await KINDS[kind](crm.open);
    const manager = testManager();
    for (const order of [
      ['ann', 'bob'],
      ['ann', 'cat', 'bob'],
      ['bob', 'ann', 'cat'],
    ]) {
      await Promise.all(order.map((account) => manager.applyConfig({ crm: configFor(account) })));
      expect(textOf(await manager.executeTool(`for_${order.at(-1)}`))).toMatch(order.at(-1));
      await expect.poll(() => crm.closed().filter((isClosed) => !isClosed)).toHaveLength(1);
    }
  });
});

describe('the cached lists of a lazy server', () => {
  /** Ann's lists are in the store, and each replica takes them from there. */
  async function cached() {
    const crm = accounts();
    const configFor = await KINDS.http(crm.open);
    const [saved, store] = [{ account: 'ann' }, new MemoryStore()];
    const replica = () => testPool({ store, servers: () => ({ crm: { ...configFor(saved.account), lazy: true } }) });
    const namesOn = async (pool) =>
      Object.keys(await (await pool.get('user')).getAllTools()).filter((name) => name.startsWith('for_'));
    const first = replica();
    await namesOn(first);
    return { ...crm, saved, first, replica, namesOn };
  }

  it('stay if the account does, and go if it is switched, on replicas that never connected', async () => {
    const { saved, first, replica, namesOn, sessions } = await cached();
    await first.close();
    const [one, other] = [replica(), replica()];
    for (const pool of [one, other]) await namesOn(pool);
    await one.reload('user');
    expect([await namesOn(one), await namesOn(other), sessions.length]).toEqual([['for_ann'], ['for_ann'], 1]);
    saved.account = 'bob';
    await one.reload('user');
    expect([await namesOn(other), await namesOn(one)]).toEqual([['for_bob'], ['for_bob']]);
  });

  it.each([
    ['bob', ['for_bob']],
    ['revoked', []],
  ])('do not come back with the next manager after a switch to %s', async (account, names) => {
    const { saved, first, namesOn } = await cached();
    if (account === 'bob') await (await first.get('user')).getClient('crm').disconnect();
    saved.account = account;
    await first.reload('user');
    await first.evict('user');
    expect(await namesOn(first)).toEqual(names);
  });
});

describe('a change to a setting that only the host reads', () => {
  it.each([
    { description: 'Contacts' },
    { disabled: false },
    { retryTools: ['who'] },
    { timeout: 90_000 },
    { connectTimeout: 90_000 },
  ])('keeps the session and its call: %j', async (fields) => {
    const { started, reload, finish, call, manager } = await poolWith('http');
    const { outcome } = await started('slow');
    await reload({ fields });
    finish();
    expect([await outcome, await call('who')]).toEqual(['ann 1', 'ann 1']);
    expect(manager.getClient('crm').description).toBe(fields.description);
  });

  it('applies to the next call', async () => {
    const { reload, call, sessions } = await poolWith('http');
    await reload({ fields: { timeout: 50 } });
    expect([await call('slow'), sessions.length]).toEqual(['TIMEOUT', 1]);
  });

  it('does not hide a switch of account', async () => {
    const { reload, call } = await poolWith('http');
    await reload({ account: 'bob', fields: { description: 'Contacts' } });
    expect(await call('who')).toBe('bob 2');
  });
});

describe.each(['handshake', 'stateless'])('a headers function in the %s era', (era) => {
  async function withHeaders(headers) {
    const puppet = await startHttpPuppet({ era });
    const manager = testManager();
    const apply = (fresh, start = {}) => manager.applyConfig({ s: puppet.config({ headers: fresh }) }, start);
    await apply(headers);
    const openers = () =>
      puppet.received
        .filter(({ method }) => method === 'initialize' || method === 'server/discover')
        .map(({ headers }) => headers.authorization);
    const sentWith = async () => (await manager.executeTool('echo'), puppet.received.at(-1).headers.authorization);
    return { puppet, manager, apply, openers, sentWith };
  }

  it('is never called again once a new one has taken over its session', async () => {
    const old = vi.fn(() => ({ authorization: 'one', 'x-request-id': '1' }));
    const { apply, openers, sentWith, manager } = await withHeaders(old);
    let token = 'one';
    await apply(() => ({ Authorization: token, 'x-request-id': '2' }));
    old.mockClear();
    token = 'two';
    await manager.getAllTools();
    expect([await sentWith(), openers(), old.mock.calls]).toEqual(['two', ['one'], []]);
  });

  it('gets a new session and no cookie when the account that both functions read has been switched', async () => {
    let account = 'ann';
    const { apply, openers, puppet, sentWith } = await withHeaders(() => ({ authorization: account }));
    puppet.answers['tools/call'] = (_, { response }) => (response.setHeader('set-cookie', 'user=ann'), text(''));
    await sentWith();
    account = 'bob';
    await apply(() => ({ authorization: account }));
    expect([await sentWith(), openers()]).toEqual(['bob', ['ann', 'bob']]);
    expect(puppet.received.filter(({ headers }) => headers.cookie)).toEqual([]);
  });

  it('is compared as the caller who opened the session', async () => {
    const user = new AsyncLocalStorage<string>();
    const reading = (version) => () => ({ authorization: `${user.getStore() ?? 'nobody'} ${version}` });
    const { apply, openers } = await user.run('ann', () => withHeaders(reading(1)));
    await apply(reading(1));
    expect(openers()).toEqual(['ann 1']);
    await apply(reading(2));
    expect(openers()).toEqual(['ann 1', 'nobody 2']);
  });

  it('holds back calls while a slow new one is asked, even after `waitMs`', async () => {
    const { apply, sentWith } = await withHeaders(() => ({ authorization: 'ann' }));
    let release;
    const slow = new Promise((resolve) => (release = () => resolve({ authorization: 'bob' })));
    await apply(() => slow, { waitMs: 0 });
    const sent = sentWith();
    setImmediate(() => release());
    expect(await sent).toBe('bob');
  });

  it('that hangs does not hold up a close', async () => {
    const { apply, manager } = await withHeaders(() => ({ authorization: 'ann' }));
    const applied = apply(never);
    const call = codeOf(manager.executeTool('echo'));
    await Promise.all([manager.close(), applied]);
    expect(await call).toBe('CLOSED');
  });
});

it('follows a task of the stateless era with the new token', async () => {
  const task = { taskId: 't', createdAt: '2026-01-01T00:00:00Z', pollIntervalMs: 50 };
  const answers = {
    'tools/call': () => ({ resultType: 'task', status: 'working', ...task }),
    'tasks/get': (_, { headers }) =>
      headers.authorization === 'new'
        ? { ...task, status: 'completed', result: text('done') }
        : { ...task, status: 'working' },
  };
  const [puppet, manager] = [await startHttpPuppet({ era: 'stateless', answers }), testManager()];
  const apply = (authorization) => manager.applyConfig({ s: puppet.config({ headers: () => ({ authorization }) }) });
  await apply('old');
  const handle = await manager.startTask('echo');
  await apply('new');
  expect(textOf(await handle.result())).toBe('done');
});

it('gives up a task whose replaced session is lost, and cancels one on the session that has it', async () => {
  const { started, reload, sessions, manager } = await poolWith('websocket');
  const { outcome } = await started('task');
  await reload({ account: 'bob' });
  await sessions[0].server.close();
  expect(await outcome).toBe('NOT_FOUND');

  const task = { taskId: 't', status: 'working', createdAt: '2026-01-01T00:00:00Z', pollInterval: 50 };
  const puppet = await startHttpPuppet({
    answers: {
      initialize: () => ({ protocolVersion: '2025-11-25', capabilities: { tools: {}, tasks: { cancel: {} } } }),
      'tools/call': () => ({ task }),
      'tasks/get': () => task,
    },
  });
  const apply = (authorization) => manager.applyConfig({ s: puppet.config({ headers: () => ({ authorization }) }) });
  await apply('ann');
  const handle = await manager.startTask('echo');
  await apply('bob');
  await handle.cancel();
  expect(puppet.received.find(({ method }) => method === 'tasks/cancel').headers.authorization).toBe('ann');
});

it('does not repeat a call of `retryTools` with another account', async () => {
  const { started, reload, sessions, waiting } = await poolWith('websocket', { retryTools: ['slow'] });
  const { outcome } = await started('slow');
  await reload({ account: 'bob' });
  await sessions[0].server.close();
  expect([await outcome, waiting.length]).toEqual(['CLOSED', 1]);
});

it('hands the callers of a session that is still opening to the new one', async () => {
  const { open } = accounts();
  const manager = testManager();
  const stuck = vi.fn(never);
  await manager.applyConfig({ crm: { type: 'in-memory', server: stuck } }, { lazy: true });
  const call = manager.executeTool('who', {}, { server: 'crm' });
  await vi.waitUntil(() => stuck.mock.calls.length);
  await manager.applyConfig({ crm: { type: 'in-memory', server: () => open('bob') } });
  expect(textOf(await call)).toBe('bob 1');
});

it('connects again to a server object that takes one connection at a time', async () => {
  const { open, waiting, finish } = accounts();
  const [server, manager] = [open('ann'), testManager()];
  const apply = () => manager.applyConfig({ crm: { type: 'in-memory', server: () => server } });
  await apply();
  await apply();
  const call = manager.executeTool('slow');
  await vi.waitUntil(() => waiting.length);
  await apply();
  finish();
  expect(textOf(await call)).toBe('ann 1');
  await expect.poll(() => codeOf(manager.executeTool('who'))).toBe('ok');
});

it('sends a call that waited for approval to a server object that takes one connection at a time', async () => {
  const asked = [];
  const server = accounts().open('ann');
  const manager = testManager({
    confirmation: { requestConfirmation: () => new Promise((answer) => asked.push(answer)) },
  });
  const apply = () => manager.applyConfig({ crm: { type: 'in-memory', server: () => server } });
  await apply();
  const call = manager.executeTool('who');
  await vi.waitUntil(() => asked.length);
  await apply();
  asked[0](true);
  expect(textOf(await call)).toBe('ann 1');
  await expect.poll(() => manager.servers()[0].state).toBe('ready');
});

it("ends the process of a plugin's replaced session", async () => {
  const create = ({ launch }, context) => new StdioTransportPlugin().create(launch(), context);
  const manager = testManager({ transports: [{ type: 'launcher', create }] });
  const pids = [];
  for (let round = 0; round < 2; round++) {
    await manager.applyConfig({ s: { type: 'launcher', launch: () => unruly('ok') } });
    pids.push(textOf(await manager.executeTool('pid')));
  }
  expect(pids.map(isRunning)).toEqual([false, true]);
});

it('keeps the session of a server with an OAuth assertion, and asks the new function for the next token', async () => {
  const server = await startProtectedServer();
  const manager = testManager({ oauth: { confirmIssuer: () => true } });
  const [old, fresh] = [vi.fn(() => 'signed'), vi.fn(() => 'signed')];
  const apply = (assertion) => manager.applyConfig({ s: { url: server.url, oauth: { clientId: 'app', assertion } } });
  await apply(old);
  const [sessions, asked] = [[...server.sessions], old.mock.calls.length];
  await apply(fresh);
  server.auth.accessTokens.clear();
  await manager.executeTool('echo');
  expect([[...server.sessions], old.mock.calls.length, fresh.mock.calls.length]).toEqual([sessions, asked, 1]);
});

const circular = () => {
  const value = { name: 'a', self: undefined };
  return Object.assign(value, { self: value });
};

it.each([
  ['keys in another order', { a: 1, b: { c: 2, d: 3 } }, { b: { d: 3, c: 2 }, a: 1 }, 1],
  ['a field that is undefined', { a: {} }, { a: { b: undefined }, timeout: undefined }, 1],
  ['an object with no prototype', { a: { b: 1 } }, { a: Object.assign(Object.create(null), { b: 1 }) }, 1],
  ['an equal URL', { at: new URL('https://a.example') }, { at: new URL('https://a.example') }, 1],
  ['equal Headers', { with: new Headers({ a: '1' }) }, { with: new Headers({ a: '1' }) }, 1],
  ['equal bytes', { key: Buffer.from('a') }, { key: Buffer.from('a') }, 1],
  ['an equal cycle', { a: circular() }, { a: circular() }, 1],
  ['another URL', { at: new URL('https://a.example') }, { at: new URL('https://b.example') }, 2],
  ['other Headers', { with: new Headers({ a: '1' }) }, { with: new Headers({ a: '2' }) }, 2],
  ['another Map', { a: new Map([['b', 1]]) }, { a: new Map([['b', 2]]) }, 2],
  ['other bytes', { key: Buffer.from('a') }, { key: Buffer.from('b') }, 2],
  ['a removed variable', { env: {} }, { env: { PATH: undefined } }, 2],
])('%s in a config', async (_, before, after, sessionCount) => {
  const { open, sessions } = accounts();
  const manager = testManager({ transports: [ownPlugin] });
  const base = { type: 'own', open, login: new Login('ann') };
  for (const fields of [before, after]) await manager.applyConfig({ s: { ...base, ...fields } });
  expect(sessions).toHaveLength(sessionCount);
});
