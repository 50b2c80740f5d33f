import { expect, test } from 'vitest';
import { callbackFrom } from '../oauth/support.js';
import { logIn, twoReplicas } from '../oauth/two-replicas.js';
import { echoOf } from '../remote/connect.js';
import { openStore, startRedis } from './redis-server.js';

async function loggedInOnRedis() {
  const redis = await startRedis({ durable: true });
  const stores = [openStore(redis.url), openStore(redis.url)];
  const unused = [...stores];
  const replicas = await twoReplicas({ newStore: () => unused.shift() });
  await replicas.b.completeLogin(await callbackFrom(await replicas.a.beginLogin('remote')));
  await expect.poll(() => echoOf(replicas.a)()).toBe('hello');
  return { ...replicas, redis, stores };
}

test('a replica follows a change of account and a logout', async () => {
  const { a, b, lastCaller } = await loggedInOnRedis();
  await a.logout('remote');
  await logIn(a);
  await expect.poll(() => echoOf(b)().then(lastCaller)).toBe(2);
  await a.logout('remote');
  await expect.poll(() => echoOf(b)().catch(({ code }) => code)).toBe('AUTH_REQUIRED');
});

test('a refresh while Redis is dead reaches the other replica, though its tenant has closed', async () => {
  const { a, b, pools, auth, redis } = await loggedInOnRedis();
  await redis.kill();
  auth.accessTokens.clear();
  expect(await echoOf(a)()).toBe('hello');
  await pools[0].evict('ann');
  await redis.start();
  await expect.poll(() => echoOf(b)()).toBe('hello');
  auth.accessTokens.clear();
  expect(await pools[0].use('ann', (manager) => echoOf(manager)())).toBe('hello');
  expect(auth.logins).toHaveLength(1);
});

test('a refresh under way is saved before the pool and then its store close', async () => {
  const { a, b, pools, stores, auth } = await loggedInOnRedis();
  auth.accessTokens.clear();
  const answer = await new Promise((arrived) => {
    auth.intercept = () => new Promise(arrived);
    void echoOf(a)().catch(() => {});
  });
  auth.intercept = () => false;
  setTimeout(() => answer(), 300);
  await pools[0].close();
  await stores[0].close();
  expect(await echoOf(b)()).toBe('hello');
  expect(auth.refreshes()).toHaveLength(1);
});
