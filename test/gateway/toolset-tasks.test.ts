import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { MemoryStore } from 'mcp-patchbay';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { INITIALIZE, listenOn, post } from './support.js';
import { binding, CRM, sender, serve, startServer, startTeam } from './toolset-support.js';

const without = (tool) => binding('A', { exclude: [{ tool }] });
const USERS = {
  owner: binding('A'),
  lessened: without('refund'),
  otherAccount: binding('B'),
  unbound: { include: CRM },
};
const DECLINED = { action: 'decline' };

async function expectUnknown(send, taskId, methods = ['tasks/get', 'tasks/update', 'tasks/cancel']) {
  for (const method of methods) {
    const { error } = await send(method, { taskId, inputResponses: {} });
    expect(error).toEqual({ code: -32602, message: 'No such task is known. It may have expired.' });
  }
}

describe('a task', () => {
  it('is reached only by a toolset that shows its tool and binds the same values', async () => {
    const { url, crm } = await startTeam({ ...USERS, hidden: without('export') });
    const { taskId } = (await sender(url, 'owner')('tools/call', { name: 'export' })).result;
    for (const user of ['hidden', 'otherAccount', 'unbound']) await expectUnknown(sender(url, user), taskId);
    expect(crm.paramsOf('tasks/cancel')).toEqual([]);
    for (const user of ['owner', 'lessened'])
      expect((await sender(url, user)('tasks/get', { taskId })).result.status).toBe('working');
  });

  it('of a session is hidden while its tool is', async () => {
    const { url, crm } = await startTeam({ ...USERS, hidden: without('export') });
    const id = (await post(url, INITIALIZE, { 'x-user': 'owner' })).headers['mcp-session-id'];
    const inSession = (user) => (method, params?) =>
      post(url, { method, params }, { 'x-user': user, 'mcp-session-id': id });
    const { taskId } = (await inSession('owner')('tools/call', { name: 'export', task: {} })).result.task;
    for (const send of ['hidden', 'otherAccount'].map(inSession)) {
      await expectUnknown(send, taskId, ['tasks/get', 'tasks/result', 'tasks/cancel']);
      expect((await send('tasks/list')).result.tasks).toEqual([]);
    }
    expect(crm.paramsOf('tasks/cancel')).toEqual([]);
    expect((await inSession('owner')('tasks/list')).result.tasks).toMatchObject([{ taskId }]);
  });

  it.each([
    ['a random id', () => randomUUID()],
    ['the time', () => String(process.hrtime.bigint())],
  ])('stays its user’s if %s is bound too', async (_name, query) => {
    const user = (account) => ({ include: CRM, overrides: [{ server: 'crm', bind: { account, query } }] });
    const { url } = await startTeam({ a: user('A'), b: user('B') });
    const { taskId } = (await sender(url, 'a')('tools/call', { name: 'export' })).result;
    await expectUnknown(sender(url, 'b'), taskId);
    expect((await sender(url, 'a')('tasks/get', { taskId })).result.status).toBe('working');
  });

  it('stays its user’s, and no other’s, when the server stops listing its tool', async () => {
    const { url, crm } = await startTeam({ ...USERS, hidden: without('export') });
    const send = sender(url, 'owner');
    const { taskId } = (await send('tools/call', { name: 'export' })).result;
    crm.announceTools(['find']);
    await expect.poll(async () => (await send('tools/list')).result.tools).toHaveLength(1);
    for (const user of ['hidden', 'otherAccount', 'unbound']) await expectUnknown(sender(url, user), taskId);
    expect((await send('tasks/get', { taskId })).result?.status).toBe('working');
  });
});

describe('a durable task id', () => {
  async function replicaOf(crm, options, managerOptions = {}) {
    const manager = testManager({ ...gatewayHandlers, ...managerOptions });
    await manager.applyConfig({ crm: crm.config() }, { lazy: true });
    return { manager, send: sender((await serve(options ? manager.toolset(options) : manager)).url) };
  }
  const start = async ({ send }, name) => (await send('tools/call', { name })).result.taskId;
  const decode = (id) => JSON.parse(Buffer.from(id, 'base64url').toString());
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

  it('is resumed by another replica only for the same tool and bound values', async () => {
    const crm = await startServer('crm', ['export', 'audit']);
    const taskId = await start(await replicaOf(crm, binding('A')), 'export');
    for (const options of [without('export'), binding('B'), { include: CRM }, { include: [] }])
      await expectUnknown((await replicaOf(crm, options)).send, taskId);
    const { send } = await replicaOf(crm, without('audit'));
    expect((await send('tasks/get', { taskId })).result).toMatchObject({ taskId, status: 'working' });
  });

  it('cannot be edited or built to reach a hidden tool’s task', async () => {
    const crm = await startServer('crm', ['export', 'audit']);
    const whole = await replicaOf(crm);
    const [hiddenId, shownId] = [await start(whole, 'audit'), await start(whole, 'export')];
    // Anyone who knows the config can work out an `owner`, as this manager does for the hidden task's id.
    const answer = crm.answers['tools/call'];
    crm.answers['tools/call'] = () => ({ task: crm.tasks[0] });
    const built = (await whole.manager.startTask('export')).toJSON();
    crm.answers['tools/call'] = answer;
    expect(built).toMatchObject({ id: decode(hiddenId).id, tool: 'export' });

    const { send } = await replicaOf(crm, { exclude: [{ tool: 'audit' }] });
    for (const forged of [
      decode(hiddenId),
      { ...decode(hiddenId), tool: 'export' },
      built,
      { ...decode(shownId), ...built },
      { ...built, signature: '' },
      {},
    ])
      await expectUnknown(send, encode(forged));
    expect((await send('tasks/get', { taskId: shownId })).result.status).toBe('working');
  });

  it('is signed with the key in the store', async () => {
    const crm = await startServer('crm', ['export']);
    const stores = await Promise.all(
      ['one', 'two'].map(async (value) => {
        const store = new MemoryStore();
        await store.set('gateway-key/tasks', JSON.stringify({ version: 1, value }));
        return store;
      }),
    );
    const taskId = await start(await replicaOf(crm, {}, { store: stores[0] }), 'export');
    await expectUnknown((await replicaOf(crm, {}, { store: stores[1] })).send, taskId);
    expect((await (await replicaOf(crm, {}, { store: stores[0] })).send('tasks/get', { taskId })).result.status).toBe(
      'working',
    );
  });

  it('is given out while the store is down, and a look-up that needs the store may be tried again', async () => {
    const [crm, store] = [await startServer('crm', ['export']), new MemoryStore()];
    const [one, other] = [await replicaOf(crm, {}, { store }), await replicaOf(crm, {}, { store })];
    const earlier = await start(one, 'export');
    const get = store.get.bind(store);
    const outage = vi
      .spyOn(store, 'get')
      .mockImplementation((key) =>
        key.startsWith('gateway-key') ? Promise.reject(new Error('db.internal is down')) : get(key),
      );
    const taskId = await start(one, 'export');
    expect((await one.send('tasks/get', { taskId })).result.status).toBe('working');
    const { error } = await other.send('tasks/get', { taskId: earlier });
    expect(error).toMatchObject({ code: -32603, message: expect.not.stringContaining('db.internal') });
    outage.mockRestore();
    expect((await other.send('tasks/get', { taskId: earlier })).result.status).toBe('working');
  });
});

describe('a suspended call', () => {
  const USE = { name: 'use_tool_from_server', arguments: { server_name: 'crm', tool_name: 'ask' } };
  const RUN = { name: 'run_code', arguments: { code: 'return await tools.crm.ask({});' } };

  it.each([
    ['a tool', {}, { name: 'ask' }, []],
    ['search mode', { search: true }, USE, []],
    // A program goes on with all the tools that it started with.
    ['a program', { tools: (toolset) => new CodeMode(toolset) }, RUN, ['lessened']],
  ])('of %s is continued only with the rights and values that it runs with', async (_name, options, call, more) => {
    const { url } = await startTeam({ ...USERS, hidden: without('ask') }, options);
    const { requestState, inputRequests } = (await sender(url, 'owner')('tools/call', call)).result;
    const resumed = { ...call, requestState, inputResponses: { [Object.keys(inputRequests)[0]]: DECLINED } };
    for (const user of ['hidden', 'otherAccount', 'unbound', ...more])
      expect((await sender(url, user)('tools/call', resumed)).error.message).toContain('The requestState has expired');
    const twice = await Promise.all([1, 2].map(() => sender(url, 'owner')('tools/call', resumed)));
    expect(twice.flatMap(({ result }) => (result ? [textOf(result)] : []))).toEqual([
      expect.stringContaining('crm:ask:A:decline'),
    ]);
  });

  it('is not continued by another user whom a bound function reads from the async context', async () => {
    const crm = await startServer('crm', ['ask']);
    const manager = testManager(gatewayHandlers);
    await manager.connectServer('crm', crm.config());
    const user = new AsyncLocalStorage();
    const gateway = createGateway(manager.toolset(binding(() => user.getStore())));
    onTestFinished(() => gateway.close());
    const url = await listenOn(
      createServer((request, response) => user.run(request.headers['x-user'], gateway.handle, request, response)),
    );
    const { requestState, inputRequests } = (await sender(url, 'A')('tools/call', { name: 'ask' })).result;
    const resumed = { name: 'ask', requestState, inputResponses: { [Object.keys(inputRequests)[0]]: DECLINED } };
    expect((await sender(url, 'B')('tools/call', resumed)).error.code).toBe(-32602);
    expect(textOf((await sender(url, 'A')('tools/call', resumed)).result)).toBe('crm:ask:A:decline');
  });
});
