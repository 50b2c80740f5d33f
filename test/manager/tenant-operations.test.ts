import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { FileStore, MemoryStore, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { outcomeOf, toolServer, waiting } from '../confirmation/support.js';
import { startProtectedServer } from '../oauth/provider.js';
import { unreliableStore } from '../oauth/support.js';
import { logIn, redirectUri } from '../oauth/two-replicas.js';
import { startMcpServer } from '../remote/servers.js';
import { fixture, recordingLogger, tempDir } from '../support/index.js';
import { collect, testPool } from '../support/manager.js';
import { form, never, startPuppet, text } from '../support/puppet.js';

const serverWith = (name, answer) => toolServer([{ name, answer }]).config;
const toolsOf = (pool, tenant = 'ann') => pool.use(tenant, async (manager) => Object.keys(await manager.getAllTools()));
const STORES = {
  memory:
    (store = new MemoryStore()) =>
    () =>
      store,
  'a state folder':
    (folder = tempDir()) =>
    () =>
      new FileStore(folder),
};

describe.each(Object.keys(STORES))('two replicas on %s', (kind) => {
  it('reload a tenant, and leave its unchanged servers and other tenants alone', async () => {
    const [kept, newStore] = [await startPuppet({ tools: ['kept'] }), STORES[kind]()];
    let own: object = { kept: kept.config(), old: serverWith('old') };
    const servers = vi.fn((tenant) => (tenant === 'ann' ? own : {}));
    const sharedServers = { docs: serverWith('shared') };
    const [a, b, idle] = [1, 2, 3].map(() => testPool({ store: newStore(), servers, sharedServers }));
    await Promise.all([a.get('ann'), b.get('ann'), b.get('bob')]);

    own = { kept: kept.config(), docs: serverWith('mine') };
    await a.reload('ann');
    expect((await toolsOf(a)).sort()).toEqual(['kept', 'mine']);
    await expect.poll(async () => (await toolsOf(b)).sort()).toEqual(['kept', 'mine']);
    own = { kept: kept.config() };
    await idle.reload('ann');
    for (const pool of [a, b]) await expect.poll(async () => (await toolsOf(pool)).sort()).toEqual(['kept', 'shared']);
    expect([kept.connections, servers.mock.calls.length, idle.size]).toEqual([2, 7, 0]);
  });

  it("purge a tenant that waits on the other one, and keep another tenant's records", async () => {
    const [remote, asker, newStore] = [
      await startProtectedServer(),
      await startPuppet({ tools: ['ask'] }),
      STORES[kind](),
    ];
    asker.answers['tools/call'] = () => {
      const question = { jsonrpc: '2.0', id: 'q', method: 'elicitation/create', params: form('Sure?') };
      [...asker.sockets].at(-1).send(JSON.stringify(question));
      return never();
    };
    const { logger, warnings } = recordingLogger();
    const [a, b] = [newStore(), newStore()].map((store) => {
      const [approvals, questions] = [new WebApprovals({ store }), new WebQuestions({ store })];
      const servers = () => ({ remote: { url: remote.url }, asker: asker.config() });
      const options = { store, servers, logger, confirmation: approvals, oauth: { redirectUri } };
      return {
        store,
        approvals,
        questions,
        pool: testPool({ ...options, onElicitation: (...args) => questions.handler(...args) }),
      };
    });
    await a.pool.use('bob', logIn);
    // Each server's catalogue and tool names are stored in the background.
    for (const record of ['catalogue', 'names'])
      await expect.poll(() => a.store.listKeys(`tenant/"bob"/${record}/`)).toHaveLength(2);
    const before = (await a.store.listKeys('tenant/')).sort();
    await a.pool.use('ann', logIn);
    const asking = outcomeOf(b.pool.use('ann', (manager) => manager.executeTool('ask')));
    await a.approvals.answer((await waiting(a.approvals, 1, 'ann'))[0].id, 'always', 'ann');
    const unapproved = outcomeOf(b.pool.use('ann', (manager) => manager.executeTool('echo')));
    await Promise.all([waiting(a.questions, 1, 'ann'), waiting(a.approvals, 1, 'ann')]);

    const purges = [a.pool.purge('ann'), a.pool.purge('ann')];
    await expect(a.pool.get('ann')).rejects.toMatchObject({ code: 'CLOSED' });
    await Promise.all(purges);
    expect([a.pool.size, b.pool.size, await asking, await unapproved]).toEqual([1, 0, 'CLOSED', 'CLOSED']);
    expect((await a.store.listKeys('tenant/')).sort()).toEqual(before);
    expect([...remote.auth.refreshTokens.values()]).toEqual([remote.auth.logins[0]]);
    expect(warnings().filter((warning) => /purge/.test(warning))).toEqual([]);
    expect(await toolsOf(b.pool)).toEqual(['ask']);
  });
});

it('applies the newest of two reloads, and makes up at the next use for one that failed', async () => {
  let answer;
  const answers = [() => ({}), () => new Promise((resolve) => (answer = resolve)), () => ({ s: serverWith('new') })];
  const pool = testPool({ servers: () => answers.shift()() });
  await pool.get('ann');
  const reloads = [pool.reload('ann'), pool.reload('ann')];
  await expect.poll(() => answer).toBeDefined();
  answer({ s: serverWith('old') });
  await Promise.all(reloads);
  expect(await toolsOf(pool)).toEqual(['new']);

  answers.push(
    () => Promise.reject(new Error('No database.')),
    () => ({ s: serverWith('newer') }),
  );
  await expect(pool.reload('ann')).rejects.toThrow('No database.');
  expect(await toolsOf(pool)).toEqual(['newer']);
});

it('on a store with only the first contract, reloads here and refuses to purge', async () => {
  const store = unreliableStore();
  let own = {};
  const pool = testPool({ store, servers: () => own });
  await pool.get('ann');
  own = { s: serverWith('new') };
  store.isDown = true;
  await expect(pool.reload('ann')).rejects.toThrow('connection refused');
  await expect(pool.purge('ann')).rejects.toThrow(/listKeys/);
  expect([pool.size, await toolsOf(pool), await toolsOf(pool, 'bob')]).toEqual([1, ['new'], ['new']]);
});

it('revokes the tokens of a user whom the application has deleted, and keeps other replicas out meanwhile', async () => {
  const [remote, store] = [await startProtectedServer(), new MemoryStore()];
  const servers = vi.fn(() => ({ remote: { url: remote.url } }));
  const [a, b] = [1, 2].map(() => testPool({ store, servers, oauth: { redirectUri } }));
  await a.use('ann', logIn);
  servers.mockRejectedValue(new Error('No such user.'));
  let meanwhile;
  remote.auth.intercept = async () => void (meanwhile = await outcomeOf(b.get('ann')));
  await a.purge('ann');
  expect([meanwhile, remote.auth.refreshTokens.size, await store.listKeys('tenant/')]).toEqual(['CLOSED', 0, []]);
});

it('purges without a replica that is cut off, which closes the tenant when it is back', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const [store, listeners] = [new MemoryStore(), []];
  const deaf = { ...unreliableStore(false, store), listKeys: (prefix) => store.listKeys(prefix) };
  deaf.watch = (_, listener) => (listeners.push(listener), () => {});
  const { logger, warnings } = recordingLogger();
  const [a, b] = [testPool({ store, logger }), testPool({ store: deaf })];
  await b.get('ann');
  await Promise.all([a.purge('ann'), vi.advanceTimersByTimeAsync(11_000)]);
  expect(warnings()).toEqual([expect.stringContaining('without 1 of the replicas')]);
  expect(await store.listKeys('tenant/')).toEqual([]);

  await a.get('ann');
  for (const listener of listeners) listener();
  await vi.advanceTimersByTimeAsync(1);
  expect([a.size, b.size]).toEqual([1, 0]);
});

it('purges what release 0.1.0 left in a state folder, without starting a server', async () => {
  const stateDir = tempDir();
  cpSync(fixture('state-v1'), stateDir, { recursive: true });
  const start = vi.fn();
  const create = () => ({ start, close: async () => {} });
  const pool = testPool({
    stateDir,
    transports: [{ type: 'archive', create }],
    servers: () => ({ books: { type: 'archive', env: { DATABASE: 'ledger-2026' } } }),
  });
  await pool.purge('acme-corp');
  expect(readdirSync(join(stateDir, 'records')).filter((name) => name.includes('acme'))).toHaveLength(2);
  await pool.purge('acme');
  expect(readdirSync(stateDir, { recursive: true }).filter((name) => name.includes('acme'))).toEqual([]);
  expect(start).not.toHaveBeenCalled();
});

it("reports every tenant's calls once, across evictions, and completes on close", async () => {
  const pool = testPool({ maxTenants: 1, sharedServers: { shared: serverWith('echo') } });
  const [events, complete] = [collect(pool.calls$), vi.fn()];
  pool.calls$.subscribe({ complete });
  for (const tenant of ['ann', 'bob', 'ann']) await pool.use(tenant, (manager) => manager.executeTool('echo'));
  await pool.close();
  expect(events.map(({ tenant, outcome }) => `${tenant} ${outcome}`)).toEqual(['ann ok', 'bob ok', 'ann ok']);
  expect(complete).toHaveBeenCalledOnce();
});

it('closes the tenant that has been idle longest, counting calls on a manager from get()', async () => {
  const servers = vi.fn(() => ({ s: serverWith('echo', () => text('done')) }));
  const pool = testPool({ maxTenants: 2, servers });
  const ann = await pool.get('ann');
  await toolsOf(pool, 'bob');
  await new Promise(setImmediate);
  await ann.executeTool('echo');
  for (const tenant of ['cy', 'ann', 'bob', 'ann']) await toolsOf(pool, tenant);
  expect(servers.mock.calls.flat()).toEqual(['ann', 'bob', 'cy', 'bob']);
});

it.each(['servers', 'sharedServers'])(
  'tries one of the %s again that failed at first, with backoff',
  async (option) => {
    let isDown = true;
    const server = await startMcpServer((_, response) => isDown && response.writeHead(503).end());
    const configs = { flaky: { url: server.url, protocol: 'legacy' } };
    const pool = testPool(option === 'servers' ? { servers: () => configs } : { sharedServers: configs });
    const attempts = () => server.requests.filter(({ message }) => message?.method === 'initialize').length;
    for (let use = 0; use < 200 || attempts() < 2; use++)
      expect(await nextTurn().then(() => toolsOf(pool))).toEqual([]);
    expect(attempts()).toBeGreaterThan(1);
    expect(attempts()).toBeLessThan(15);
    isDown = false;
    await expect.poll(() => toolsOf(pool)).toEqual(['echo']);
  },
);

it.each([
  ['own', false],
  ['own', true],
  ['shared', false],
])('an ignored login link of a server (%s, lazy: %s) holds up nothing else', async (kind, lazy) => {
  const remote = { remote: { url: (await startProtectedServer()).url, lazy } };
  const authorize = vi.fn(never);
  const other = serverWith('other');
  const pool = testPool({
    oauth: { redirectUri, authorize },
    servers: () => ({ ...(kind === 'own' && remote), other }),
    sharedServers: kind === 'shared' ? remote : {},
  });
  expect(await toolsOf(pool)).toEqual(['other']);
  await pool.reload('ann');
  expect(await outcomeOf(pool.use('ann', (manager) => manager.executeTool('other')))).toBe('ran');
  await expect.poll(() => authorize.mock.calls).toHaveLength(1);
});
