import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { EncryptedStore, FileStore, MemoryStore } from 'mcp-patchbay';
import { expect, test, vi } from 'vitest';
import { Records } from '../../src/support/storage/records.js';
import { fixture, recordingLogger, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { minimalStore, storeContract } from './contract.js';

const [OLD, NEW] = [1, 2].map((byte) => Buffer.alloc(32, byte).toString('base64'));
const encrypted = (store, ...keys) => new EncryptedStore(store, { keys });
const recordsOn = (store) =>
  new Records({ store, logger: recordingLogger().logger }, { kind: 'token', version: 1, isValid: () => true });

storeContract(() => {
  const store = new MemoryStore();
  return [encrypted(store, NEW), encrypted(store, NEW, OLD)];
});

test('a value is unreadable, differs each time, and is refused if altered or moved', async () => {
  const inner = new MemoryStore();
  const store = encrypted(inner, NEW);
  await store.set('a', 'secret');
  const first = await inner.get('a');
  await store.set('a', 'secret');
  expect(await inner.get('a')).not.toBe(first);
  expect(first + Buffer.from(JSON.parse(first).data, 'base64').toString()).not.toContain('secret');

  const flipped = first.slice(0, -8) + (first.at(-8) === 'A' ? 'B' : 'A') + first.slice(-7);
  for (const [key, text] of [
    ['b', first],
    ['a', flipped],
    ['a', first.slice(0, 70)],
  ]) {
    await inner.set(key, text);
    await expect(store.get(key)).rejects.toThrow(/altered, or copied/);
    expect(await inner.get(key)).toBe(text);
  }
});

test('neither a wrong key nor a process without encryption destroys a record', async () => {
  const inner = new MemoryStore();
  await recordsOn(encrypted(inner, OLD)).write('id', 'secret');
  const wrong = encrypted(inner, NEW);
  for (const use of [
    () => recordsOn(wrong).read('id'),
    () => wrong.set('token/id', 'other'),
    () => wrong.encryptAll(),
  ]) {
    await expect(use()).rejects.toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(/not among/) });
  }
  expect(await recordsOn(inner).read('id')).toBeUndefined();
  await recordsOn(inner).write('id', 'other');
  expect([await inner.listKeys(''), await recordsOn(encrypted(inner, OLD)).read('id')]).toEqual([
    ['token/id'],
    'secret',
  ]);
});

test("encrypts what it meets with the first key, also under the record's lock and on a minimal store", async () => {
  const inner = minimalStore();
  await inner.set('plain', 'secret');
  await encrypted(inner, OLD).set('old', 'secret');
  const store = encrypted(inner, NEW, OLD);
  for (const key of ['plain', 'old']) {
    expect(await store.withLock(key, () => store.get(key))).toBe('secret');
    expect(await inner.get(key)).not.toContain('secret');
    expect(await encrypted(inner, NEW).get(key)).toBe('secret');
  }
  expect([store.watch, store.expireAfter, store.listKeys]).toEqual([undefined, undefined, undefined]);
});

test('encryptAll() lets an old key be dropped, and keeps each expiry', async () => {
  const inner = new MemoryStore();
  await encrypted(inner, OLD).set('kind/lasting', 'secret');
  await inner.set('kind/brief', 'secret', { ttlMs: 300 });
  await encrypted(inner, NEW, OLD).encryptAll();
  expect(await inner.get('kind/brief')).not.toBe('secret');
  expect(await encrypted(inner, NEW).get('kind/lasting')).toBe('secret');
  await expect.poll(() => inner.listKeys('')).toEqual(['kind/lasting']);
});

test.each([
  ['write', (store) => store.set('key', 'fresh'), 'fresh'],
  ['delete', (store) => store.delete('key'), undefined],
])("encrypting a value that was met never undoes another process's %s", async (_, change, expected) => {
  const inner = new MemoryStore();
  await inner.set('key', 'spent');
  let changing = Promise.resolve();
  const slow = minimalStore(inner);
  slow.set = async (key, value) => {
    changing = change(encrypted(inner, NEW));
    await new Promise(setImmediate);
    await inner.set(key, value);
  };
  await encrypted(slow, NEW).get('key');
  await changing;
  expect(await encrypted(inner, NEW).get('key')).toBe(expected);
});

test('replicas whose first keys differ do not rewrite a record for ever', async () => {
  const inner = new MemoryStore();
  await inner.set('key', 'value');
  const set = vi.spyOn(inner, 'set');
  const stores = [encrypted(inner, OLD, NEW), encrypted(inner, NEW, OLD)];
  for (let round = 0; round < 20; round++) await stores[round % 2].get('key');
  expect(set).toHaveBeenCalledTimes(3);
});

test('opens and encrypts a state folder of version 1', async () => {
  const folder = tempDir();
  cpSync(fixture('state-v1'), folder, { recursive: true });
  for (let run = 0; run < 2; run++) {
    const manager = testManager({
      store: encrypted(new FileStore(folder), `${NEW}\n`),
      tenant: 'acme',
      transports: [{ type: 'archive', create: () => Promise.reject(new Error('The server must not be needed.')) }],
    });
    await manager.connectServer('books', { type: 'archive', env: { DATABASE: 'ledger-2026' }, lazy: true });
    expect(await manager.listAllPrompts()).toEqual(['audit']);
    await manager.close();
  }
  const catalogue = readdirSync(join(folder, 'records')).find((name) => name.includes('catalogue'));
  expect(readFileSync(join(folder, 'records', catalogue), 'utf8')).not.toContain('Queries the ledger');
});

test.each([[undefined], [[]], [NEW], [[undefined]], [['hunter2']], [[NEW, 'ab'.repeat(32)]]])(
  'refuses the keys %j',
  (keys) => {
    expect(() => new EncryptedStore(new MemoryStore(), { keys })).toThrow(/openssl rand -base64 32`\.$/);
  },
);
