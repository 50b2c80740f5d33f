import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { storeContract } from '../stores/contract.js';
import { command, openStore, startCluster, startRedis, watched } from './redis-server.js';

const docs = readFileSync(new URL('../../docs/stores.md', import.meta.url), 'utf8');
const RULES = /^ACL SETUSER patchbay on >password (.+)$/m.exec(docs)[1].split(' ');
const rulesFor = (setUp) => RegExp(`${setUp} also needs \`(.+?)\``).exec(docs)[1].split(' ');
const USER = { username: 'patchbay', password: 'password' };
const addUser = (redis, rules) => command(redis, 'ACL', 'SETUSER', 'patchbay', 'on', '>password', ...rules);

async function startWith(rules) {
  const redis = await startRedis();
  await addUser(redis, rules);
  return { redis, options: { url: redis.url.replace('//', '//patchbay:password@') } };
}

async function openTwo(options) {
  const stores = [openStore(options), openStore(options)];
  await Promise.all(stores.map((store) => watched(store, 'connected')));
  return stores;
}

describe("under the docs' ACL", () => {
  storeContract(async () => openTwo((await startWith(RULES)).options));

  test('a database can be chosen', async () => {
    const { options } = await startWith([...RULES, ...rulesFor('A database other than 0')]);
    expect(await openStore(`${options.url}/2`).setIfAbsent('key', 'value')).toBe(true);
  });

  test('a cluster works', async () => {
    const { nodes, options } = await startCluster();
    for (const node of nodes) await addUser(node, [...RULES, ...rulesFor('Cluster')]);
    const store = openStore({ cluster: { ...options.cluster, defaults: USER } });
    const listener = await watched(store, 'key');
    await store.withLock('key', () => store.set('key', 'value'));
    await expect.poll(() => listener.mock.calls.length).toBe(1);
    expect(await store.listKeys('')).toEqual(['key']);
  });
});

test.each(RULES)('without %s, an error names the ACL', async (missing) => {
  const { options } = await startWith(RULES.filter((rule) => rule !== missing));
  const store = openStore(options);
  const useAll = async () => {
    await store.set('key', 'value');
    await store.get('key');
    await store.expireAfter('key', 1000);
    await store.listKeys('');
    await store.delete('key');
  };
  await expect(useAll()).rejects.toThrow(/ACL must allow .*"patchbay:changes"/);
});

test('a write that cannot be announced is not made', async () => {
  const { redis, options } = await startWith(RULES.filter((rule) => rule !== '+publish'));
  const store = openStore(options);
  await expect(store.set('one', 'value')).rejects.toThrow('ACL must allow');
  await expect(store.setIfAbsent('two', 'value')).rejects.toThrow('ACL must allow');
  expect(await command(redis, 'DBSIZE')).toBe(0);
});

test('a store that loses its channel says so, even for a read, and catches up when it has it again', async () => {
  const { redis, options } = await startWith(RULES);
  const store = openStore(options);
  const listener = await watched(store, 'key');
  await addUser(redis, ['resetchannels']);
  await expect.poll(() => store.get('key').catch(({ message }) => message)).toContain('ACL must allow');
  await addUser(redis, RULES);
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
  expect(await store.setIfAbsent('key', 'value')).toBe(true);
});
