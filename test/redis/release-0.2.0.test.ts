import dump from '../fixtures/redis-0.2.0.json' with { type: 'json' };
import { describeRelease020 } from '../stores/release-fixtures.js';
import { command, openStore, startRedis } from './redis-server.js';

describeRelease020('redis', async () => {
  const redis = await startRedis();
  const records = Object.entries(dump);
  await command(redis, 'MSET', ...records.flatMap(([key, { value }]) => [key, value]));
  // Heartbeats last seconds, and their replica is not here to renew them.
  for (const [key, { ttlMs }] of records) if (ttlMs) await command(redis, 'PEXPIRE', key, Math.max(ttlMs, 60_000));
  return openStore(redis.url);
});
