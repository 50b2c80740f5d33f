import { randomBytes } from 'node:crypto';
import { EncryptedStore } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import records from '../fixtures/redis-v1.json' with { type: 'json' };
import { recordingLogger } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { command, openStore, startRedis } from './redis-server.js';

test.each([
  ['as it is', (store) => store],
  ['under encryption', (store) => new EncryptedStore(store, { keys: [randomBytes(32).toString('base64')] })],
])('what release 0.1.0 wrote to Redis opens whole %s, and a purge deletes it', async (_, wrap) => {
  const redis = await startRedis();
  await command(redis, 'MSET', ...Object.entries(records).flat());
  const { logger, warnings } = recordingLogger();
  const recalled = [];
  const pool = testPool({
    logger,
    store: wrap(openStore(redis.url)),
    servers: () => ({ books: { type: 'archive', env: { DATABASE: 'ledger-2026' }, lazy: true } }),
    transports: [{ type: 'archive', create: () => Promise.reject(new Error('The server must not be needed.')) }],
    confirmation: { requestConfirmation: async ({ approval }) => recalled.push(await approval.recall()) < 0 },
  });
  await pool.use('acme', async (manager) => {
    expect([await manager.listAllPrompts(), await manager.listAllResources()]).toEqual([
      ['audit'],
      ['db://ledger-2026'],
    ]);
    await expect(manager.executeTool('query_ledger-2026')).rejects.toMatchObject({ code: 'DENIED' });
  });
  await pool.purge('acme');
  expect([recalled, warnings(), await command(redis, 'KEYS', '*')]).toEqual([
    [{ approved: true, changes: [] }],
    [],
    [expect.stringContaining(':tenant-purged/')],
  ]);
});
