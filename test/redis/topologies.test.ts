import { describe, expect, test } from 'vitest';
import { startWorker, storeContract } from '../stores/contract.js';
import { testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { command, openStore, startCluster, startSentinels, watched } from './redis-server.js';

const KEYS = Array.from({ length: 30 }, (_, index) => `kind/${index}`);
const PATIENTLY = { timeout: 40_000, interval: 200 };
const LONG = { timeout: 120_000 };

async function openTwo(options) {
  const stores = [openStore(options), openStore(options)];
  await Promise.all(stores.map((store) => watched(store, 'connected')));
  return stores;
}

/** Fills two stores, lets `failOver` take a primary away, and waits until reads, locks, writes and watches work again. */
async function keysAfterFailover(options, primary, failOver) {
  const [store, other] = await openTwo(options);
  for (const key of KEYS) await store.set(key, 'before');
  const replicated = async () =>
    /slave0:.*offset=(\d+),[^]*master_repl_offset:\1\r/.test(await command(primary, 'INFO'));
  await expect.poll(replicated, PATIENTLY).toBe(true);
  const heard = new Set();
  for (const key of KEYS) other.watch(key, () => heard.add(key));

  await failOver();
  for (const handle of [store, other]) {
    const readAll = () => Promise.all(KEYS.map((key) => handle.get(key)));
    await expect.poll(readAll, PATIENTLY).toEqual(KEYS.map(() => 'before'));
  }
  await expect.poll(() => heard.size, PATIENTLY).toBe(KEYS.length);
  heard.clear();
  for (const key of KEYS) await store.withLock(key, () => store.set(key, 'after'));
  await expect.poll(() => heard.size).toBe(KEYS.length);
  return other.listKeys('kind/');
}

describe.each([
  ['Cluster', startCluster],
  ['Sentinel', startSentinels],
])('%s', (_, start) => {
  storeContract(async () => openTwo((await start()).options));

  test('processes count under one lock, and exit whenever they close the store', async () => {
    const { options } = await start();
    const jobs = ['count', 'count', 'nothing', 'watch'];
    expect(
      await Promise.all(jobs.map((job) => startWorker(JSON.stringify({ ...options, timeout: 15_000 }), job).exited)),
    ).toEqual([0, 0, 0, 0]);
    expect(await openStore(options).get('counter')).toBe('20');
  });

  test("a purge closes the tenant on another replica, and leaves only other tenants' records", async () => {
    const stores = await openTwo((await start()).options);
    const config = (await startPuppet()).config();
    // Enough records to land on every node of a cluster.
    const servers = () => Object.fromEntries(KEYS.map((_key, index) => [`s${index}`, config]));
    const [here, there] = stores.map((store) => testPool({ store, servers }));
    await Promise.all([there.get('acme'), there.get('other')]);
    const catalogues = (tenant) => stores[0].listKeys(`tenant/"${tenant}"/catalogue/`);
    await expect.poll(() => catalogues('acme')).toHaveLength(KEYS.length);

    await here.purge('acme');
    expect([there.size, await stores[0].listKeys('tenant/"acme"/')]).toEqual([1, []]);
    await expect.poll(() => catalogues('other')).toHaveLength(KEYS.length);
  });
});

describe('Cluster', () => {
  test.each(['SIGKILL', 'SIGSTOP'])('follows the replica that takes over after %s', LONG, async (signal) => {
    const { nodes, addReplicaOf, options } = await startCluster();
    await addReplicaOf(nodes[0]);
    expect(await keysAfterFailover(options, nodes[0], () => nodes[0].signal(signal))).toHaveLength(KEYS.length);
  });

  test('finds a key that has moved to a primary which it does not know', LONG, async () => {
    const { nodes, addNode, untilUp, options } = await startCluster();
    const store = openStore(options);
    await store.set('kind/id', 'value');
    const name = 'patchbay:record:kind/id';
    const slot = await command(nodes[0], 'CLUSTER', 'KEYSLOT', name);
    const [from, to] = [nodes[Math.floor(slot / 5461.5)], await addNode()];
    await untilUp();
    await command(to, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', from.id);
    await command(from, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', to.id);
    await command(from, 'MIGRATE', '127.0.0.1', to.port, name, 0, 5000);
    for (const node of nodes.toReversed()) await command(node, 'CLUSTER', 'SETSLOT', slot, 'NODE', to.id);

    expect(await store.listKeys('kind/')).toEqual(['kind/id']);
    await store.set('kind/id', 'moved');
    expect(await command(to, 'GET', name)).toBe('moved');
  });
});

describe('Sentinel', () => {
  test.each(['SIGKILL', 'SIGSTOP'])('follows the replica that takes over after %s', LONG, async (signal) => {
    const { primary, untilAcquainted, options } = await startSentinels();
    await untilAcquainted();
    expect(await keysAfterFailover(options, primary, () => primary.signal(signal))).toHaveLength(KEYS.length);
  });

  test('leaves a primary that is demoted while it runs', LONG, async () => {
    const { primary, replica, sentinels, untilAcquainted, options } = await startSentinels();
    await untilAcquainted();
    await keysAfterFailover(options, primary, async () => {
      await expect.poll(() => command(sentinels[0], 'SENTINEL', 'FAILOVER', 'main'), PATIENTLY).toBe('OK');
      await expect.poll(() => command(primary, 'INFO', 'replication'), PATIENTLY).toContain('master_link_status:up');
    });
    expect(await command(replica, 'GET', 'patchbay:record:kind/0')).toBe('after');
  });

  test.each(['SIGKILL', 'SIGSTOP'])('connects past a sentinel that got %s', LONG, async (signal) => {
    const { sentinels, options } = await startSentinels();
    sentinels[0].signal(signal);
    const store = openStore({ ...options, timeout: 500 });
    await expect.poll(() => store.set('key', 'value'), PATIENTLY).toBeUndefined();
  });

  test('names a primary that the sentinels do not know', async () => {
    const { sentinel } = (await startSentinels()).options;
    await expect(openStore({ sentinel: { ...sentinel, name: 'other' } }).get('key')).rejects.toThrow(/No such master/);
  });
});
