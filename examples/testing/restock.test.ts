// In this folder:
//   npx tsx --test restock.test.ts             runs the tests, and starts no server
//   RECORD=1 npx tsx --test restock.test.ts    makes calls.json again, from the real server
//   npx patchbay lock -c mcp.json              makes patchbay.lock.json again
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createClientManager, loadConfig } from 'mcp-patchbay';
import { fakeServers, recordCalls, replayCalls } from 'mcp-patchbay/testing';
import { restock } from './restock.js';

const lock = 'patchbay.lock.json';

await test('orders only what is missing', async () => {
  const orders: object[] = [];
  const servers = fakeServers(lock, {
    shop: {
      get_stock: ({ product }) => ({ units: product === 'tea' ? 7 : 10 }),
      order: (args) => void orders.push(args),
    },
  });
  await using manager = createClientManager({ lock, confirmation: 'allow' });
  await manager.initializeFromConfig(servers, 'strict');

  assert.deepEqual(await restock(manager, ['tea', 'coffee']), ['tea']);
  assert.deepEqual(orders, [{ product: 'tea', units: 3 }]);
});

await test('orders nothing a second time', async () => {
  const interceptors = process.env.RECORD ? recordCalls('calls.json') : replayCalls('calls.json');
  await using manager = createClientManager({ lock, interceptors, confirmation: 'allow' });
  await manager.initializeFromConfig((await loadConfig('mcp.json')).servers, 'strict');

  assert.deepEqual(await restock(manager, ['tea', 'coffee']), ['tea']);
  assert.deepEqual(await restock(manager, ['tea', 'coffee']), []);
});
