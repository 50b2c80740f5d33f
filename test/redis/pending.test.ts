import { WebApprovals } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { open, processContract, replicaContract } from '../confirmation/replicas.js';
import { confirmationOf, waiting } from '../confirmation/support.js';
import { atOnce, CALLS, inTurn, QUESTIONS, trafficGrowth } from '../confirmation/traffic.js';
import { command, openStore, startCluster, startRedis } from './redis-server.js';

const threeStores = (options) => [1, 2, 3].map(() => openStore(options));

replicaContract(async () => threeStores((await startRedis()).url));

describe('on a cluster', () => {
  replicaContract(async () => threeStores((await startCluster()).options));
});

processContract(async () => {
  const { url } = await startRedis();
  return { store: openStore(url), place: url };
});

test.each([
  ['calls, all at once', { requests: CALLS, order: atOnce }],
  ['questions, all at once and watched', { requests: QUESTIONS, order: atOnce, watchOn: ['b', 'c'] }],
  ['calls, in turn and watched', { requests: CALLS, order: inTurn, watchOn: ['c'] }],
])('1,000 answers all count, and each costs what one of 20 does: %s', async (_, options) => {
  expect(await trafficGrowth(async () => threeStores((await startRedis()).url), options, [20, 1000])).toBeLessThan(1.5);
});

test('a waiting call outlives a restart that empties Redis', async () => {
  const redis = await startRedis();
  const [a, b] = threeStores(redis.url).map((store) => open(WebApprovals, { store }));
  const verdict = a.requestConfirmation(confirmationOf());
  const [call] = await waiting(b, 1);
  await redis.kill();
  await redis.start();
  await expect.poll(() => b.answer(call.id, 'once')).toBeUndefined();
  expect(await verdict).toBe(true);
  await expect.poll(() => command(redis, 'KEYS', '*')).toEqual([]);
});
