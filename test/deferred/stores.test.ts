import { randomBytes } from 'node:crypto';
import { EncryptedStore, FileStore, MemoryStore, TenantPool } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { minimalStore } from '../stores/contract.js';
import { codeOf } from '../support/eras.js';
import { pass, useFakeTime } from '../support/fake-time.js';
import { recordingLogger, tempDir, textOf } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { never } from '../support/puppet.js';
import { deferredContract } from './contract.js';
import { approved, DAY_MS, defer, errorOf, shop, statesOf, wrapStore } from './support.js';

const keys = [randomBytes(32).toString('base64')];
const twice = (store) => [store, store];

describe.each([
  ['in memory', () => twice(new MemoryStore())],
  ['encrypted', () => twice(new EncryptedStore(new MemoryStore(), { keys }))],
  ['in a folder', () => twice(tempDir()).map((folder) => new FileStore(folder))],
])('%s', (_, openStores) => {
  deferredContract(openStores);
});

test('a store without setIfAbsent is refused at the start', () => {
  const store = minimalStore();
  const refusal = /atomic setIfAbsent/;
  expect(() => testManager({ store, confirmation: 'defer' })).toThrow(refusal);
  expect(() => testManager({ store: new EncryptedStore(store, { keys }), confirmation: ['defer'] })).toThrow(refusal);
  expect(() => new TenantPool({ store, confirmation: 'defer' })).toThrow(refusal);
  expect(() => testManager({ store }).toolset({ confirmation: 'defer' })).toThrow(refusal);
});

test('nothing of a call is readable in an encrypted store', async () => {
  const inner = new MemoryStore();
  const manager = await (await shop({ store: new EncryptedStore(inner, { keys }) })).open();
  const id = await defer(manager, { account: 'private-account' });
  await manager.deferredCalls.approve(id, { by: 'private-lead' });
  await manager.deferredCalls.run(id);
  const stored = await inner.listKeys('deferred');
  expect(stored.length).toBeGreaterThan(4);
  expect(String([stored, await Promise.all(stored.map((key) => inner.get(key)))])).not.toMatch(/private|refund/);
});

test("another tenant's id is not found, and a purge deletes a tenant's calls", async () => {
  const { store, puppet, sent } = await shop();
  const pool = testPool({ store, confirmation: 'defer', sharedServers: { shop: puppet.config() } });
  const [done, waiting] = await pool.use('acme', async (manager) => [await approved(manager), await approved(manager)]);
  await pool.use('acme', ({ deferredCalls }) => deferredCalls.run(done));
  for (const { deferredCalls } of [await pool.get('other'), testManager({ store })]) {
    expect(await deferredCalls.list()).toEqual([]);
    for (const id of [done, waiting, `../../tenant/"acme"/deferred-call/${waiting}`, undefined])
      for (const method of ['get', 'approve', 'deny', 'run'])
        expect(await codeOf(deferredCalls[method](id))).toBe('NOT_FOUND');
  }
  await pool.purge('acme');
  expect((await store.listKeys('')).filter((key) => key.includes('deferred'))).toEqual([]);
  expect(await codeOf(pool.use('acme', ({ deferredCalls }) => deferredCalls.run(waiting)))).toBe('NOT_FOUND');
  expect(sent()).toHaveLength(1);
});

test.each([[[]], [['expireAfter', 'watch', 'listKeys']]])(
  'calls expire by themselves, in a store without %j',
  async (without) => {
    useFakeTime();
    const inner = new MemoryStore();
    const { open, sent } = await shop({ store: wrapStore(inner, (_, __, proceed) => proceed(), without) });
    const manager = await open();
    const lists = collect(manager.deferredCalls.watch());
    const [pending, late, done] = [await defer(manager), await approved(manager), await approved(manager)];
    await manager.deferredCalls.run(done);
    await pass(DAY_MS - 1);
    expect(lists.at(-1).map(({ state }) => state)).toEqual(['pending', 'approved', 'completed']);
    await pass(2001);
    expect(lists.at(-1).map(({ state }) => state)).toEqual(['expired', 'expired', 'completed']);
    for (const failing of [manager.deferredCalls.approve(pending), manager.deferredCalls.run(late)].map(errorOf))
      expect(await failing).toMatchObject({ code: 'DENIED', message: expect.stringContaining('expired') });
    await pass(11 * 60_000);
    expect([lists.at(-1), await codeOf(manager.deferredCalls.run(done)), sent().length]).toEqual([[], 'NOT_FOUND', 1]);
    const fresh = await defer(manager);
    expect((await inner.listKeys('deferred')).sort()).toEqual([`deferred-call/${fresh}`, 'deferred-calls/index']);
  },
);

/** A replica whose link to the store fails whenever `link.fails(method, key)` says so, before or after the operation. */
async function flakyReplica({ open, store }, options = {}) {
  const link = { fails: (_method, _key): unknown => false };
  const flaky = wrapStore(store, async (method, [key], proceed) => {
    const failure = link.fails(method, key);
    if (failure === 'after') await proceed();
    if (failure) throw new Error('db-password is wrong');
    return proceed();
  });
  return { link, manager: await open({ store: flaky, ...options }) };
}

test('with the store down, nothing is deferred, decided or run', async () => {
  const scene = await shop();
  const { link, manager } = await flakyReplica(scene);
  const id = await defer(manager);
  await manager.deferredCalls.approve(id, { always: true });
  link.fails = () => true;
  const { deferredCalls } = manager;
  const attempts = [manager.executeTool('refund'), deferredCalls.run(id), deferredCalls.deny(id), deferredCalls.list()];
  expect(await Promise.all(attempts.map(codeOf))).toEqual(Array(4).fill('CONNECT_FAILED'));
  expect(scene.sent()).toEqual([]);
});

test.each(['before', 'after'])(
  'a claim that fails %s it is written sends nothing, and the call can be run',
  async (when) => {
    const scene = await shop();
    const { link, manager } = await flakyReplica(scene, { tenant: 'acme' });
    const id = await approved(manager);
    link.fails = (method, key) => method === 'setIfAbsent' && key.includes('claim') && when;
    expect([await codeOf(manager.deferredCalls.run(id)), scene.sent()]).toEqual(['CONNECT_FAILED', []]);
    link.fails = () => false;
    expect(textOf(await manager.deferredCalls.run(id))).toBe('refund 1');
  },
);

test('a result that the store could not take reaches its caller, and the others once the store is back', async () => {
  const scene = await shop();
  const { logger, warnings } = recordingLogger();
  const { link, manager } = await flakyReplica(scene, { logger });
  const id = await approved(manager);
  link.fails = () => scene.sent().length > 0;
  expect(textOf(await manager.deferredCalls.run(id))).toBe('refund 1');
  expect(warnings()).toEqual([expect.stringContaining('not stored yet')]);
  const waiting = (await scene.open()).deferredCalls.run(id);
  link.fails = () => false;
  expect([textOf(await waiting), scene.sent().length]).toEqual(['refund 1', 1]);
});

test('a long call is waited for, and one whose process falls silent is unknown within 30 seconds', async () => {
  useFakeTime();
  const scene = await shop();
  scene.puppet.answers['tools/call'] = never;
  const [{ link, manager }, other] = [await flakyReplica(scene), await scene.open()];
  const id = await approved(manager);
  void codeOf(manager.deferredCalls.run(id, { timeout: 3_600_000 }));
  await pass(1000);
  let code;
  void codeOf(other.deferredCalls.run(id)).then((found) => (code = found));
  const lists = collect(other.deferredCalls.watch());
  await pass(120_000);
  expect([code, await statesOf(other)]).toEqual([undefined, ['running']]);
  link.fails = () => true;
  await pass(20_000);
  expect([code, lists.at(-1)[0].state]).toEqual(['OUTCOME_UNKNOWN', 'unknown']);
  expect([await codeOf(other.deferredCalls.run(id)), scene.sent().length]).toEqual(['OUTCOME_UNKNOWN', 1]);
});

test('a watcher shows a step that it failed to read, though another call changes before its next look', async () => {
  useFakeTime();
  const scene = await shop();
  const [{ link, manager }, other] = [await flakyReplica(scene), await scene.open()];
  const [first, second] = [await defer(other), await defer(other)];
  const lists = collect(manager.deferredCalls.watch());
  await pass(100);
  link.fails = () => true;
  await other.deferredCalls.deny(first);
  await pass(100);
  link.fails = () => false;
  await other.deferredCalls.deny(second);
  await pass(5000);
  expect(lists.at(-1).map(({ state }) => state)).toEqual(['denied', 'denied']);
});

test('a damaged claim still counts', async () => {
  const { open, store, sent } = await shop();
  const manager = await open();
  const id = await approved(manager);
  await store.set(`deferred-claim/${id}`, '{"version":1,"val');
  expect([await codeOf(manager.deferredCalls.run(id)), sent()]).toEqual(['OUTCOME_UNKNOWN', []]);
});

test('a run that read its call before it was dropped for room does not send it again', async () => {
  const scene = await shop();
  const a = await scene.open({ deferredCalls: { maxCalls: 1 } });
  const id = await approved(a);
  const slow = wrapStore(scene.store, async (method, [key], proceed) => {
    if (method === 'setIfAbsent' && key.includes('claim')) await a.deferredCalls.run(id).then(() => defer(a));
    return proceed();
  });
  const b = await scene.open({ store: slow });
  expect([await codeOf(b.deferredCalls.run(id)), scene.sent().length]).toEqual(['NOT_FOUND', 1]);
});

test('the size of the stored calls is bounded', async () => {
  const manager = await (await shop()).open({ deferredCalls: { maxBytes: 10_000 } });
  const codeFor = (chars) => codeOf(manager.executeTool('refund', { account: 'x'.repeat(chars) }));
  expect([await codeFor(10_000), await codeFor(5000), await codeFor(5000), await codeFor(5)]).toEqual([
    'TOO_LARGE',
    'APPROVAL_REQUIRED',
    'DENIED',
    'APPROVAL_REQUIRED',
  ]);
});
