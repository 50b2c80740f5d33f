import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileStore, MemoryStore } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { CACHE_TTL_MS, Records } from '../../src/support/storage/records.js';
import { eraseTenant, storeOfTenant } from '../../src/support/storage/tenant-store.js';
import { recordingLogger, tempDir } from '../support/index.js';
import { minimalStore } from './contract.js';

const recordsOn = (store, format) =>
  new Records({ store, logger: recordingLogger().logger }, { version: 1, isValid: () => true, ...format });
const filesIn = (folder) => readdirSync(join(folder, 'records'));

function pass(ms) {
  vi.setSystemTime(Date.now() + ms);
  onTestFinished(() => void vi.useRealTimers());
}

describe('expiry', () => {
  test.each([
    ['memory', () => new MemoryStore()],
    ['a folder', () => new FileStore(tempDir())],
  ])('a cache in %s expires when unused, and other records stay', async (_, createStore) => {
    const store = storeOfTenant(createStore(), 'acme');
    const [cache, tokens] = [
      recordsOn(store, { kind: 'cache', ttlMs: CACHE_TTL_MS }),
      recordsOn(store, { kind: 'token' }),
    ];
    await Promise.all([cache.write('used', 1), cache.write('unused', 2), tokens.write('id', 3)]);
    pass(CACHE_TTL_MS * 0.6);
    await cache.read('used');
    pass(CACHE_TTL_MS * 0.6);
    expect([await cache.read('unused'), await cache.ids(), await tokens.read('id')]).toEqual([undefined, ['used'], 3]);
  });

  test('a later write removes the files of expired records', async () => {
    const folder = tempDir();
    const cache = recordsOn(new FileStore(folder), { kind: 'cache', ttlMs: CACHE_TTL_MS });
    await cache.write('old', 1);
    pass(CACHE_TTL_MS / 2);
    await cache.read('old');
    pass(CACHE_TTL_MS + 1);
    await cache.write('new', 2);
    const allFiles = () => [...filesIn(folder), ...readdirSync(join(folder, 'metadata'))];
    await expect.poll(allFiles).toEqual([expect.stringContaining('cache_new')]);
  });

  test('a minimal store gets no options and keeps its caches, but a record with its own expiry ends', async () => {
    const store = minimalStore();
    const set = vi.spyOn(store, 'set');
    const scoped = storeOfTenant(store, 'acme');
    const [cache, logins] = [recordsOn(scoped, { kind: 'cache', ttlMs: 1000 }), recordsOn(scoped, { kind: 'login' })];
    await Promise.all([cache.write('id', 1), logins.write('id', 2, { ttlMs: 60_000 })]);
    expect([await logins.read('id'), set.mock.calls.map((call) => call.length)]).toEqual([2, [2, 2]]);
    pass(60_000);
    expect([await cache.read('id'), await logins.read('id'), await cache.ids()]).toEqual([1, undefined, undefined]);
    await expect(eraseTenant(store, 'acme')).rejects.toThrow(/no listKeys/);
  });
});

test("a record's file is still the JSON that release 0.1.0 reads", async () => {
  const folder = tempDir();
  await recordsOn(new FileStore(folder), { kind: 'cache', ttlMs: CACHE_TTL_MS }).write('id', ['value']);
  const text = readFileSync(join(folder, 'records', filesIn(folder)[0]), 'utf8');
  expect(JSON.parse(text)).toMatchObject({ version: 1, value: ['value'] });
});

test('a store that gives null for a missing key has no damaged records', async () => {
  const store = new MemoryStore();
  const get = async (key) => (await store.get(key)) ?? null;
  const records = recordsOn({ ...minimalStore(store), get }, { kind: 'cache' });
  expect(await records.read('id')).toBeUndefined();
  expect(await store.listKeys('')).toEqual([]);
});
