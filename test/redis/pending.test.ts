import { WebApprovals } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { open, processContract, replicaContract } from '../confirmation/replicas.js';
import { confirmationOf, waiting } from '../confirmation/support.js';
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
