import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FileStore, MemoryStore } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { fileNameOf } from '../../plugins/stores/file-system.js';
import { hashOf } from '../../src/support/json.js';
import { CACHE_TTL_MS, Records } from '../../src/support/records.js';
import { eraseTenant, storeOfTenant } from '../../src/support/tenant-store.js';
import { fixture, recordingLogger, tempDir } from '../support/index.js';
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

describe('erasing a tenant from a folder of release 0.1.0', () => {
  const authority = { issuer: 'https://login.example.com', resource: 'https://mcp.example.com' };
  const TOKENS = `oauth-tokens/${hashOf([authority.issuer, authority.resource, '', true])}`;
  const APPROVAL = `approval/${hashOf('tool')}`;
  const VALUES = {
    [TOKENS]: { authority, client: { client_id: 'client' }, accessToken: 'token' },
    [APPROVAL]: { hash: 'hash', definition: {} },
    [`catalogue/${hashOf('server')}`]: {},
    [`damaged/vectors/${hashOf('model')}/1700000000000`]: {},
  };
  const KEYS = Object.keys(VALUES);

  async function folderWith(tenants, keys = KEYS) {
    const folder = tempDir();
    const store = new FileStore(folder);
    mkdirSync(join(folder, 'records'));
    for (const tenant of tenants) {
      for (const key of keys) {
        const name = fileNameOf(`tenant/"${tenant}"/${key}`);
        writeFileSync(join(folder, 'records', name), JSON.stringify({ version: 1, value: VALUES[key] }));
      }
    }
    const keysOf = async (tenant) => {
      const values = await Promise.all(keys.map((key) => storeOfTenant(store, tenant).get(key)));
      return keys.filter((_, index) => values[index] !== undefined);
    };
    return { folder, store, keysOf };
  }

  test('removes the files of the stored fixture', async () => {
    const folder = tempDir();
    cpSync(fixture('state-v1'), folder, { recursive: true });
    for (const other of ['acm', 'acme.', 'acme/approval', '*', '']) await eraseTenant(new FileStore(folder), other);
    expect(filesIn(folder)).toHaveLength(2);
    expect(await eraseTenant(new FileStore(folder), 'acme')).toEqual({ kept: [] });
    expect(filesIn(folder)).toEqual([]);
  });

  test('tells apart tenants whose names start alike', async () => {
    const tenants = ['acme', 'acme-corp', 'acme2', 'Ada@example.com', '3f2b8c1e-9d4a-4f6b-8a7c-5e1d2c3b4a59', '東京'];
    const { folder, store } = await folderWith(tenants);
    for (const [erased, tenant] of tenants.entries()) {
      expect(await eraseTenant(store, tenant)).toEqual({ kept: [] });
      expect(filesIn(folder)).toHaveLength((tenants.length - erased - 1) * KEYS.length);
    }
  });

  test.each([
    ['Acme', 'acme'],
    ['organisation-with-a-long-name-1', 'organisation-with-a-long-name-2'],
  ])('of %s, whose files are named like those of %s, deletes only what is proven', async (tenant, lookalike) => {
    const { store, keysOf } = await folderWith([tenant, lookalike]);
    await storeOfTenant(store, tenant).get(APPROVAL);
    expect((await eraseTenant(store, tenant)).kept).toHaveLength(5);
    expect([await keysOf(lookalike), await keysOf(tenant)]).toEqual([KEYS, KEYS.slice(2)]);

    const untouched = await folderWith([tenant, lookalike], [APPROVAL]);
    expect((await eraseTenant(untouched.store, tenant)).kept).toHaveLength(2);
  });
});
