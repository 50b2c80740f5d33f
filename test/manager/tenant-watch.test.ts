import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import fc from 'fast-check';
import { MemoryStore } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { expectCollected } from '../support/garbage.js';
import { unruly } from '../support/index.js';
import { collect, testPool } from '../support/manager.js';
import { never, startPuppet, tool } from '../support/puppet.js';

/** What a page would show from the stream alone. `faults` has each change that does not fit what it was told before. */
function pageOf(stream) {
  const page = { tools: new Map(), servers: {}, manager: 'closed', changes: [], faults: [] };
  stream.subscribe((event) => {
    const { type, data } = JSON.parse(JSON.stringify(event));
    if (type === 'manager') page.manager = data.state;
    if (type === 'servers') page.servers = Object.fromEntries(data.map(({ name, state }) => [name, state]));
    if (type !== 'tools') return;
    for (const [kind, sign] of Object.entries({ removed: '-', updated: '~', added: '+' })) {
      for (const item of data[kind]) {
        const change = `${sign}${data.server}/${item.name}`;
        page.changes.push(change);
        if (page.tools.get(item.name)?.server !== (kind === 'added' ? undefined : data.server))
          page.faults.push(change);
        if (kind === 'removed') page.tools.delete(item.name);
        else page.tools.set(item.name, item);
      }
    }
  });
  onTestFinished(() => expect(page.faults).toEqual([]));
  return page;
}

test('it opens nothing, misses nothing of the opening, and gives a late subscriber the present state', async () => {
  const [own, shared] = [await startPuppet({ tools: ['a'] }), await startPuppet({ tools: ['s'] })];
  const servers = vi.fn(() => ({ own: own.config() }));
  const pool = testPool({ servers, sharedServers: { shared: shared.config() } });
  const [events, early] = [collect(pool.watch('ann')), pageOf(pool.watch('ann'))];
  expect([events, pool.size, servers.mock.calls]).toEqual([[], 0, []]);

  await pool.get('ann');
  const states = events.flatMap(({ type, data }) => (type === 'servers' && data[1]?.state) || []);
  expect(states).toEqual(['idle', 'connecting', 'ready']);
  const late = pageOf(pool.watch('ann'));
  const shown = { manager: 'open', servers: { own: 'ready', shared: 'ready' }, changes: ['+shared/s', '+own/a'] };
  expect([early, late]).toMatchObject([shown, shown]);

  shared.announceTools(['t']);
  await expect.poll(() => late.changes.slice(2)).toEqual(['-shared/s', '+shared/t']);
  own.drop();
  await expect.poll(() => early.servers).toEqual({ own: 'failed', shared: 'ready' });
});

test.each([
  ['idles out', { idleTimeout: 1000 }, () => pass(2000)],
  ['makes room for another', { maxTenants: 1 }, (pool) => pool.use('bob', () => pass(0))],
  ['is evicted', {}, (pool) => pool.evict('ann')],
  ['is closed by its user', {}, (pool) => pool.use('ann', (manager) => manager.close())],
])('a watched manager %s, and reopening with the same tools changes none', async (_, options, close) => {
  useFakeTime();
  const puppet = await startPuppet();
  const pool = testPool({ ...options, servers: () => ({ own: puppet.config() }) });
  const [page, events] = [pageOf(pool.watch('ann')), collect(pool.watch('ann'))];
  await pool.use('ann', () => {});
  await close(pool);
  await pass(0);
  expect(page).toMatchObject({ manager: 'closed', servers: { own: 'idle' }, changes: ['+own/echo'] });

  events.length = 0;
  await pool.use('ann', () => {});
  expect(page).toMatchObject({ manager: 'open', servers: { own: 'ready' }, changes: ['+own/echo'] });
  expect(events).not.toContainEqual({ type: 'servers', data: [] });
});

test('a reopened manager is reported by its differences, also where a name has gone to another server', async () => {
  const [a, b] = [await startPuppet({ tools: ['same', 'edited', 'old'] }), await startPuppet({ tools: ['moved'] })];
  const c = await startPuppet({ tools: ['gone'] });
  let own: object = { a: a.config(), b: b.config(), c: c.config() };
  const pool = testPool({ servers: () => own });
  const page = pageOf(pool.watch('ann'));
  await pool.use('ann', (manager) => manager.getAllTools());
  await pool.evict('ann');

  page.changes.length = 0;
  a.setTools(['same', tool('edited', { description: 'new' }), 'moved']);
  own = { a: a.config() };
  await pool.get('ann');
  expect(page.changes).toEqual(['-b/moved', '-a/old', '~a/edited', '+a/moved', '-c/gone']);
  expect(page.servers).toEqual({ a: 'ready' });
});

test("a slow server's tools stay while it connects again, and go if it fails", async () => {
  const puppet = await startPuppet();
  const pool = testPool({ servers: () => ({ slow: puppet.config() }), start: { waitMs: 200 } });
  const page = pageOf(pool.watch('ann'));
  await pool.use('ann', (manager) => manager.whenListed({ server: 'slow' }));
  await pool.evict('ann');
  const release = puppet.hold();
  await pool.get('ann');
  expect(page).toMatchObject({ servers: { slow: 'connecting' }, changes: ['+slow/echo'] });
  puppet.answers.initialize = () => Promise.reject(new Error('no'));
  release();
  await expect.poll(() => page).toMatchObject({ servers: { slow: 'failed' }, changes: ['+slow/echo', '-slow/echo'] });
});

test.each(['here', 'here while closed', 'on another replica'])(
  'it goes on across a reload and a purge %s',
  async (where) => {
    const [puppet, store] = [await startPuppet(), new MemoryStore()];
    let name = 'one';
    const [pool, other] = [1, 2].map(() => testPool({ store, servers: () => ({ [name]: puppet.config() }) }));
    const page = pageOf(pool.watch('ann'));
    await pool.get('ann');
    name = 'two';
    await other.reload('ann');
    await expect.poll(() => page.changes).toEqual(['+one/echo', '-one/echo', '+two/echo']);

    if (where === 'here while closed') await pool.evict('ann');
    await (where.startsWith('here') ? pool : other).purge('ann');
    expect([page.manager, page.servers, page.tools.size]).toEqual(['closed', {}, 0]);
    await pool.get('ann');
    expect([page.manager, page.servers, page.tools.size]).toEqual(['open', { two: 'ready' }, 1]);
  },
);

test("it has no other tenant's events, and no caller's private tools", async () => {
  const backend = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method } = await json(request);
    const discovery = { supportedVersions: ['2026-07-28'], capabilities: { tools: {} } };
    const result = method === 'tools/list' ? { tools: [tool(`only_${String(request.headers['x-user'])}`)] } : discovery;
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ jsonrpc: '2.0', id, result: { ...result, cacheScope: 'private', ttlMs: 60_000 } }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => void backend.close());
  await once(backend, 'listening');
  const [users, puppet] = [new AsyncLocalStorage(), await startPuppet()];
  const notes = {
    url: `http://127.0.0.1:${backend.address().port}`,
    headers: () => ({ 'x-user': users.getStore() ?? 'nobody' }),
  };
  const pool = testPool({ sharedServers: { notes }, servers: (tenant) => ({ [`${tenant}s`]: puppet.config() }) });
  const [early, absent] = [collect(pool.watch('ann')), collect(pool.watch('cy'))];
  for (const user of ['bob', 'ann']) {
    const tools = await users.run(user, () => pool.use(user, (manager) => manager.getAllTools()));
    expect(tools).toHaveProperty(`only_${user}`);
  }
  const late = users.run('ann', () => collect(pool.watch('ann')));
  for (const events of [early, late]) {
    expect(JSON.stringify(events)).toContain('anns');
    expect(JSON.stringify(events)).not.toMatch(/bob|only_/);
  }
  expect(absent).toEqual([]);
});

test('a subscriber may open the tenant again as it hears that it has closed', async () => {
  const puppet = await startPuppet();
  const pool = testPool({ servers: () => ({ own: puppet.config() }) });
  pool.watch('ann').subscribe(({ data }) => data.state === 'closed' && pool.get('ann').catch(() => {}));
  const page = pageOf(pool.watch('ann'));
  await pool.get('ann');
  await pool.evict('ann');
  await expect.poll(() => page).toMatchObject({ manager: 'open', servers: { own: 'ready' }, changes: ['+own/echo'] });
});

test('it reports a manager that fails to open or is closed as it opens, and completes with the pool', async () => {
  const servers = vi.fn().mockRejectedValueOnce(new Error('no database')).mockImplementation(never);
  const pool = testPool({ servers });
  const [events, complete] = [collect(pool.watch('ann')), vi.fn()];
  for (const tenant of ['ann', 'bob']) pool.watch(tenant).subscribe({ complete });
  await expect(pool.get('ann')).rejects.toThrow('no database');
  void pool.get('ann');
  await pool.close();
  pool.watch('ann').subscribe({ complete });
  expect(events.map(({ data }) => data.state)).toEqual(['open', 'closed', 'open', 'closed']);
  expect(complete).toHaveBeenCalledTimes(3);
  expect(() => pool.watch(undefined)).toThrow(/not empty/);
});

test('a subscriber holds no closed manager, and the pool holds no subscriber that has left', async () => {
  const puppet = await startPuppet();
  const pool = testPool({ servers: () => ({ own: puppet.config() }) });
  const early = pageOf(pool.watch('ann'));
  const manager = await pool.use('ann', (opened) => new WeakRef(opened));
  const late = pageOf(pool.watch('ann'));
  const subscriptions = ['ann', 'bob'].map((tenant) => {
    const subscription = pool.watch(tenant).subscribe();
    subscription.unsubscribe();
    return new WeakRef(subscription);
  });
  await expectCollected(subscriptions);
  await pool.evict('ann');
  await expectCollected([manager]);
  expect([early.manager, late.manager]).toEqual(['closed', 'closed']);
});

test.each([
  ['exits', unruly('exit-at-start'), 'CONNECT_FAILED'],
  ['has an invalid config', { script: '/no/such/server.mjs' }, 'INVALID_CONFIG'],
])('the error of a server that %s outlasts its manager, and does not hold it', async (_, own, code) => {
  const pool = testPool({ servers: () => ({ own }) });
  let servers;
  pool.watch('ann').subscribe(({ type, data }) => type === 'servers' && (servers = data));
  const manager = await pool.use('ann', (opened) => new WeakRef(opened));
  const { message } = servers[0].error;
  await pool.evict('ann');
  await expectCollected([manager]);
  expect(servers).toMatchObject([{ state: 'failed', error: { code, message, server: 'own' } }]);
});

test('a subscriber runs in its own async context, also when another tenant displaces the manager', async () => {
  const [users, puppet] = [new AsyncLocalStorage(), await startPuppet()];
  const pool = testPool({ maxTenants: 1, servers: () => ({ own: puppet.config() }) });
  const seen = [];
  users.run('page', () => pool.watch('ann').subscribe(({ data }) => seen.push([users.getStore(), data.state])));
  for (const user of ['ann', 'bob']) await users.run(user, () => pool.use(user, () => {}));
  expect(seen.at(-1)).toEqual(['page', 'closed']);
  expect(seen.filter(([user]) => user !== 'page')).toEqual([]);
});

test('after any steps, what a subscriber was told is what the open manager has', async () => {
  useFakeTime();
  const server = fc.constantFrom('a', 'b', 'shared');
  const step = fc.oneof(
    fc.tuple(fc.constantFrom('list', 'toggle', 'drop'), server, fc.subarray(['x', 'y', 'z'])),
    fc.tuple(fc.constantFrom('get', 'evict', 'reload', 'purge', 'subscribe')),
  );
  const property = fc.asyncProperty(
    fc.array(fc.tuple(step, fc.boolean()), { maxLength: 25, size: 'max' }),
    async (steps) => {
      const puppets = { a: await startPuppet(), b: await startPuppet(), shared: await startPuppet() };
      const configs = { a: puppets.a.config(), b: puppets.b.config(), shared: puppets.shared.config() };
      const own = new Set(['a', 'b']);
      const servers = () => Object.fromEntries([...own].map((name) => [name, configs[name]]));
      const pool = testPool({ servers, sharedServers: { shared: configs.shared } });
      const pages = [pageOf(pool.watch('ann'))];
      for (const [[action, name, tools], settles] of steps) {
        if (action === 'list') puppets[name].announceTools(tools);
        else if (action === 'drop') puppets[name].drop();
        else if (action === 'toggle') own[own.has(name) ? 'delete' : 'add'](name);
        else if (action === 'subscribe') pages.push(pageOf(pool.watch('ann')));
        else pool[action]('ann').catch(() => {});
        await (settles ? pass(1000) : undefined);
      }
      await pass(30_000);
      const [manager] = await Promise.all([pool.get('ann'), pass(5000)]);
      const tools = new Map(manager.tools().map((item) => [item.name, item]));
      const states = Object.fromEntries(manager.servers().map(({ name, state }) => [name, state]));
      for (const page of pages) expect([page.tools, page.servers, page.faults]).toEqual([tools, states, []]);
      await Promise.all([pool.close(), pass(1000)]);
    },
  );
  await fc.assert(property, { seed: 22, numRuns: 40 });
});
