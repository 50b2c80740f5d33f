import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { RedisStore } from 'mcp-patchbay/redis';
import { createClient } from 'redis';
import { expect, test, vi } from 'vitest';
import { hold, sharedStoreContract, startWorker, storeContract } from '../stores/contract.js';
import { command, openStore, startRedis, watched } from './redis-server.js';

const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
const isLocked = (store, key) =>
  store
    .withLock(key, async () => false, AbortSignal.timeout(100))
    .catch((error) => error.name === 'TimeoutError' || Promise.reject(error));

storeContract(async () => {
  const { url } = await startRedis();
  const stores = [openStore(url), openStore({ url })];
  await Promise.all(stores.map((store) => watched(store, 'connected')));
  return stores;
});

sharedStoreContract(async () => {
  const { url } = await startRedis();
  return { store: openStore(url), place: url };
});

test('prefixes keep applications apart', async () => {
  const { url } = await startRedis();
  const [one, two] = [openStore({ url, prefix: 'one:' }), openStore({ url, prefix: 'two:' })];
  await one.set('key', 'value');
  const release = await hold(one, 'key');
  expect([await two.get('key'), await isLocked(two, 'key')]).toEqual([undefined, false]);
  await release();
});

test('fails without waiting while Redis is down, and tells watchers when it is back', async () => {
  const redis = await startRedis();
  // With an hour's timeout, only a refusal can end these commands.
  const store = openStore({ url: redis.url, timeout: 3_600_000 });
  const listener = await watched(store, 'key');
  await redis.kill();
  const late = openStore({ url: redis.url, timeout: 3_600_000 });
  const work = vi.fn();
  for (const use of [
    () => store.get('key'),
    () => store.set('key', 'lost'),
    () => store.withLock('key', work),
    () => late.get('key'),
  ]) {
    await expect(use()).rejects.toMatchObject({
      code: 'CONNECT_FAILED',
      message: expect.stringMatching(/^Cannot use Redis: \w/),
    });
  }
  expect(work).not.toHaveBeenCalled();

  await redis.start();
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
  expect(await store.get('key')).toBeUndefined();
  await expect.poll(() => late.get('key')).toBeUndefined();
  listener.mockClear();
  await late.set('key', 'value');
  await expect.poll(() => listener.mock.calls.length).toBe(1);
});

test('a Redis that stops answering times out, and is used again when it wakes', async () => {
  const redis = await startRedis();
  const store = openStore({ url: redis.url, timeout: 500 });
  const listener = await watched(store, 'key');
  redis.signal('SIGSTOP');
  await expect(store.get('key')).rejects.toThrow(/no answer within the timeout of 500 ms/);
  await expect(store.set('key', 'never sent')).rejects.toThrow(/no answer/);
  redis.signal('SIGCONT');
  await expect.poll(() => listener.mock.calls.length).toBeGreaterThan(0);
  expect(await store.get('key')).toBeUndefined();
});

test('a busy process does not take Redis for stalled', async () => {
  const store = openStore({ url: (await startRedis()).url, timeout: 300 });
  await watched(store, 'key');
  const write = store.set('key', 'value');
  await new Promise(setImmediate);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
  await write;
  expect(await store.get('key')).toBe('value');
});

test('a holder keeps its lock past the lease, and across a restart that loses it', async () => {
  const redis = await startRedis();
  const [holder, rival] = [openStore(redis.url), openStore(redis.url)];
  const release = await hold(holder, 'key');
  await sleep(11_000);
  expect(await isLocked(rival, 'key')).toBe(true);
  await redis.kill();
  await redis.start();
  await expect.poll(() => isLocked(rival, 'key'), { interval: 300 }).toBe(true);
  await release();
  expect(await isLocked(rival, 'key')).toBe(false);
});

test("work that outlives Redis keeps its result, and never frees another's lock", async () => {
  const redis = await startRedis();
  const [first, second] = [openStore(redis.url), openStore(redis.url)];
  expect(await first.withLock('key', () => redis.kill().then(() => 'done'))).toBe('done');
  await redis.start();
  await expect.poll(() => Promise.all([first.get('key'), second.get('key')])).toHaveLength(2);

  const admin = await createClient({ url: redis.url }).connect();
  await first.withLock('key', () => admin.set('patchbay:lock:key', 'a later holder'));
  admin.destroy();
  expect(await isLocked(second, 'key')).toBe(true);
});

test('names a wrong password or URL without showing the password', async () => {
  const { url } = await startRedis({ password: 'right-password' });
  await openStore(url.replace('//', '//:right-password@')).set('key', 'value');
  const refusal = await failureOf(openStore(url.replace('//', '//:wrong-password@')).get('key'));
  expect(refusal.message).toContain('WRONGPASS');
  const invalid = await failureOf((async () => new RedisStore('redis://:wrong-password@'))());
  expect(invalid.code).toBe('INVALID_CONFIG');
  expect(inspect([refusal, invalid], { depth: 9 })).not.toContain('wrong-password');
});

test('close() finishes the writes that were given, and refuses later ones', async () => {
  const { url } = await startRedis();
  const store = openStore(url);
  await Promise.all([store.set('key', 'value'), store.close()]);
  expect(await openStore(url).get('key')).toBe('value');
  await expect(store.get('key')).rejects.toMatchObject({ code: 'CLOSED' });
});

test('a store that is closed at once lets the process exit', async () => {
  expect(await startWorker((await startRedis()).url, 'nothing').exited).toBe(0);
});

test("lists keys under the client's own keyPrefix", async () => {
  const store = openStore({ url: (await startRedis()).url, prefix: 'app[1]:', client: { keyPrefix: 'outer*:' } });
  await store.set('kind/id', 'value');
  expect(await store.listKeys('kind/')).toEqual(['kind/id']);
});

test("the docs' pattern finds a tenant's keys", async () => {
  const redis = await startRedis();
  await openStore(redis.url).set('tenant/"acme"/approval/1', 'value');
  const docs = readFileSync(new URL('../../docs/stores.md', import.meta.url), 'utf8');
  const [, pattern] = /redis-cli --scan --pattern '(.+)'/.exec(docs);
  expect(await command(redis, 'KEYS', pattern)).toEqual([String.raw`patchbay:record:tenant/\"acme\"/approval/1`]);
});

test.each([
  [{ url: 'redis://127.0.0.1:1', cluster: { rootNodes: [{}] } }, /only one of/],
  [{ cluster: {} }, /rootNodes/],
  [{ sentinel: { name: 'main' } }, /sentinelRootNodes/],
])('refuses %j', (options, message) => {
  expect(() => new RedisStore(options)).toThrow(message);
});
