import { EncryptedStore, FileStore, MemoryStore, TenantPool } from 'mcp-patchbay';
import { RedisStore } from 'mcp-patchbay/redis';
import { expect, it } from 'vitest';
import { tempDir } from '../support/index.js';
import { keys } from './release-scene.js';

const MAKERS = {
  TenantPool: (options) => new TenantPool(options),
  RedisStore: (options) => new RedisStore(options),
  EncryptedStore: (options) => new EncryptedStore(new MemoryStore(), options),
};
const refusal = (text) => expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringMatching(text) });

it.each([
  ['TenantPool', { gaurd: {} }, /"gaurd".*"guard"/],
  ['TenantPool', { guard: { allowRequests: () => false } }, /"guard.allowRequests".*"allowRequest"/],
  ['TenantPool', { start: { lasy: true } }, /"start.lasy".*"lazy"/],
  ['TenantPool', { confirmaton: 'deny' }, /"confirmaton".*"confirmation"/],
  ['TenantPool', { oauth: { redirectUrl: 'https://app.test' } }, /"oauth.redirectUrl".*"redirectUri"/],
  ['TenantPool', { tenant: 'ann' }, /no option "tenant"/],
  ['TenantPool', { guard: null }, /"guard" to be an object/],
  ['TenantPool', { servers: {} }, /"servers" to be a function/],
  ['TenantPool', { maxTenants: 0 }, /"maxTenants" to be a whole number/],
  ['RedisStore', { prefx: 'app:' }, /"prefx".*"prefix"/],
  ['RedisStore', { timeout: 0 }, /"timeout" to be a positive/],
  ['EncryptedStore', { key: keys }, /"key".*"keys"/],
])('new %s refuses %j at once', (name, options, text) => {
  expect(() => MAKERS[name](options)).toThrow(refusal(text));
});

it('new EncryptedStore refuses options in place of a store', () => {
  expect(() => new EncryptedStore({ keys })).toThrow(refusal(/the store to wrap/));
});

it('refuses a misspelt lifetime, and stores nothing', async () => {
  for (const store of [new MemoryStore(), new FileStore(tempDir())]) {
    await expect(store.set('a', 'b', { ttlMS: 5 })).rejects.toEqual(refusal(/"ttlMS".*"ttlMs"/));
    expect(await store.get('a')).toBeUndefined();
  }
});
