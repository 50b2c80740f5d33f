import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { outcomeOf } from '../confirmation/support.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { fixture, isRunning, linesOf, nodeServer, tempDir, textOf, unruly } from '../support/index.js';
import { collect, testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { symlink } from '../support/platform.js';

const statesOf = (pool) => Object.fromEntries(collect(pool.sharedServers$)[0].map(({ name, state }) => [name, state]));
const toolsOf = (pool) => pool.use('ann', async (manager) => Object.keys(await manager.getAllTools()).sort());

/** A server that refuses to connect while `isDown`. */
async function flaky(tools = ['flaky']) {
  const puppet = await startPuppet({ tools });
  const setDown = (isDown) => {
    puppet.answers = isDown ? { initialize: () => Promise.reject(new Error('not today')) } : {};
    if (isDown) puppet.drop();
  };
  setDown(true);
  return { puppet, setDown, config: (more) => puppet.config(more) };
}

test('start connects each shared server once, with no tenant, and tenants use that connection', async () => {
  const spawns = join(tempDir(), 'spawns');
  const servers = vi.fn(() => ({}));
  const fast = nodeServer(fixture('fast-server.mjs'), [], { env: { SPAWN_FILE: spawns } });
  const pool = testPool({ servers, sharedServers: { fast, off: { ...fast, disabled: true } } });
  const seen = collect(pool.sharedServers$);
  expect(seen).toEqual([[]]);

  await Promise.all([pool.start(), pool.start('strict')]);
  await pool.start();
  expect(seen.map(([status]) => status?.state)).toEqual([undefined, 'idle', 'connecting', 'ready']);
  expect([pool.size, servers.mock.calls, statesOf(pool)]).toEqual([0, [], { fast: 'ready' }]);
  expect(textOf(await pool.use('ann', (manager) => manager.executeTool('echo', { text: 'hi' })))).toBe('hi');
  expect(linesOf(spawns)).toHaveLength(1);
});

test('sharedServers$ starts nothing, follows a start by a tenant, and completes at close', async () => {
  const puppet = await startPuppet();
  const [used, unused] = [1, 2].map(() => testPool({ sharedServers: { docs: puppet.config() } }));
  const complete = vi.fn();
  for (const pool of [used, unused]) pool.sharedServers$.subscribe({ complete });
  await used.get('ann');
  expect([statesOf(used), statesOf(unused), puppet.connections]).toEqual([{ docs: 'ready' }, {}, 1]);
  await Promise.all([used.close(), unused.close()]);
  for (const pool of [used, unused]) pool.sharedServers$.subscribe({ complete });
  expect([statesOf(used), complete.mock.calls.length]).toEqual([{}, 4]);
});

test('a lenient start rejects only if all fail, and a later one tries the failed again', async () => {
  const [a, b] = [await flaky(['a']), await flaky(['b'])];
  const pool = testPool({ sharedServers: { a: a.config(), b: b.config() } });
  await expect(pool.start()).rejects.toThrow(/None of the 2 servers connected.*not today/s);
  a.setDown(false);
  await pool.start();
  expect(statesOf(pool)).toEqual({ a: 'ready', b: 'failed' });
  const connections = a.puppet.connections;
  b.setDown(false);
  await pool.start('strict');
  expect([await toolsOf(pool), a.puppet.connections]).toEqual([['a', 'b'], connections]);
});

test.each(['start', 'tenant'])(
  'a strict failure waits for no other, leaves no process, and a %s tries again',
  async (next) => {
    const [spawns, puppet] = [join(tempDir(), 'spawns'), await startPuppet({ tools: ['late'] })];
    puppet.answers.initialize = async () => {
      await vi.waitUntil(() => existsSync(spawns), { timeout: 15_000, interval: 10 });
      throw new Error('not today');
    };
    const slow = await startPuppet({ tools: ['slow'] });
    const release = slow.hold();
    const good = nodeServer(fixture('fast-server.mjs'), [], { env: { SPAWN_FILE: spawns } });
    const pool = testPool({
      sharedServers: { good, slow: slow.config({ connectTimeout: 600_000 }), bad: puppet.config() },
    });
    await expect(pool.start('strict')).rejects.toMatchObject({ code: 'CONNECT_FAILED', server: 'bad' });
    expect([linesOf(spawns).map(isRunning), statesOf(pool)]).toEqual([[false], { bad: 'failed' }]);

    release();
    puppet.answers = {};
    if (next === 'start') await pool.start('strict');
    expect(await toolsOf(pool)).toEqual(['blob', 'echo', 'late', 'slow']);
  },
);

test('a strict start finds a script that was missing at the last one', async () => {
  const script = join(tempDir(), 'server.mjs');
  const pool = testPool({ sharedServers: { late: { script } } });
  expect(await outcomeOf(pool.start('strict'))).toBe('INVALID_CONFIG');
  symlink(fixture('fast-server.mjs'), script);
  await pool.start('strict');
  expect(statesOf(pool)).toEqual({ late: 'ready' });
});

test('a strict failure leaves the servers that tenants use', async () => {
  const [good, bad] = [await startPuppet(), await flaky()];
  const pool = testPool({ sharedServers: { good: good.config(), bad: bad.config() } });
  await pool.use('ann', async (manager) => {
    expect(await outcomeOf(pool.start('strict'))).toBe('CONNECT_FAILED');
    expect([textOf(await manager.executeTool('echo')), good.connections]).toEqual(['puppet:echo', 1]);
  });
});

test("a server that was down at the start, and is back, is in a tenant's first listing", async () => {
  const server = await flaky();
  const pool = testPool({ sharedServers: { server: server.config() } });
  expect(await outcomeOf(pool.start())).toBe('CONNECT_FAILED');
  server.setDown(false);
  expect(await toolsOf(pool)).toEqual(['flaky']);
});

test('the first tenant waits for a server that hangs only until its connectTimeout', async () => {
  useFakeTime();
  const hanging = await startPuppet();
  hanging.hold();
  const pool = testPool({ sharedServers: { hanging: hanging.config({ connectTimeout: 5000 }) } });
  const work = vi.fn();
  void pool.use('ann', work);
  await pass(5500);
  expect(work).toHaveBeenCalled();
});

test.each([{}, { headers: async () => ({}) }])('a lazy server is started only once it has failed: %#', async (more) => {
  const server = await flaky();
  const pool = testPool({ sharedServers: { lazy: server.config(more) }, start: { lazy: true } });
  await pool.start('strict');
  await pool.start('strict');
  expect([statesOf(pool), server.puppet.connections]).toEqual([{ lazy: 'idle' }, 0]);
  expect([await toolsOf(pool), statesOf(pool)]).toEqual([[], { lazy: 'failed' }]);
  server.setDown(false);
  await pool.start('strict');
  expect(statesOf(pool)).toEqual({ lazy: 'ready' });
});

test('waitMs bounds each start', async () => {
  useFakeTime();
  const slow = await startPuppet();
  slow.hold();
  const pool = testPool({ sharedServers: { slow: slow.config() }, start: { waitMs: 50 } });
  for (const mode of ['strict', 'lenient']) await Promise.all([pool.start(mode), pass(50)]);
  expect(statesOf(pool)).toEqual({ slow: 'connecting' });
});

test('start needs no shared servers, but an open pool and a known mode', async () => {
  await testPool().start('strict');
  await expect(testPool().start('eager')).rejects.toThrow(/"strict" or "lenient"/);
  const pool = testPool({ sharedServers: { silent: unruly('silent') } });
  const outcomes = Promise.all(['strict', 'lenient'].map((mode) => outcomeOf(pool.start(mode))));
  await pool.close();
  expect([...(await outcomes), await outcomeOf(pool.start())]).toEqual(['CLOSED', 'CLOSED', 'CLOSED']);
});
