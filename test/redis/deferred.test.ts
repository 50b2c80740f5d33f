import { describe } from 'vitest';
import { deferredContract } from '../deferred/contract.js';
import { openStore, startCluster, startRedis } from './redis-server.js';

describe.each([
  ['on one server', async () => (await startRedis()).url],
  ['on a cluster', async () => (await startCluster()).options],
])('%s', (_, start) => {
  deferredContract(async () => {
    const options = await start();
    return [openStore(options), openStore(options)];
  });
});
