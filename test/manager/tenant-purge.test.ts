import { EmbeddingSearch, MemoryStore, WebApprovals } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { outcomeOf, toolServer, waiting } from '../confirmation/support.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { skipAhead } from '../oauth/support.js';
import { recordingLogger } from '../support/index.js';
import { linkTo } from '../support/link.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { never, startPuppet } from '../support/puppet.js';

const keysOf = (store) => store.listKeys('tenant/"ann"/');
const always = { requestConfirmation: async ({ approval }) => (await approval.remember(), true) };

/** Stands for a replica that was away for longer than its `pool-manager` record lasts, so that a purge does not wait. */
async function forgetOpenManagers(store) {
  for (const key of await store.listKeys('tenant/"ann"/pool-manager/')) await store.delete(key);
}

/** The keys that are written for the tenant from now on. */
function writesTo(store) {
  const set = vi.spyOn(store, 'set');
  return () => set.mock.calls.map(([key]) => key).filter((key) => /^tenant\/"ann"\/(?!pool-)/.test(key));
}

describe('a login on a replica that cannot reach the store', () => {
  async function logInWhileCutOff({ outage, opensFirst, purgedBefore = false }) {
    const [remote, store, seen] = [await startProtectedServer(), new MemoryStore(), []];
    const link = linkTo(store, (_, key) => seen.push(key));
    const { logger, warnings } = recordingLogger();
    const options = {
      servers: () => ({ remote: { url: remote.url } }),
      oauth: { openUrl: browse, interactive: false },
    };
    const [a, b] = [testPool({ ...options, store }), testPool({ ...options, store: link, logger })];
    if (purgedBefore) await a.purge('ann').then(() => skipAhead(1000));
    if (opensFirst) await b.get('ann');
    link.setState(outage);
    await b.use('ann', (manager) => manager.login('remote'));
    await forgetOpenManagers(store);
    const echo = (pool) => outcomeOf(pool.use('ann', (manager) => manager.executeTool('echo', { text: 'hi' })));
    return { store, link, a, b, echo, warnings, remote };
  }

  it.each([
    { outage: 'down', opensFirst: true },
    { outage: 'down', opensFirst: false },
    { outage: 'down', opensFirst: false, purgedBefore: true },
    { outage: 'hung', opensFirst: true },
  ])('never returns after a purge: %j', async (scene) => {
    const { store, link, a, b, echo, warnings } = await logInWhileCutOff(scene);
    await b.evict('ann');
    await a.purge('ann');
    const writes = writesTo(store);
    link.setState('up');
    await expect.poll(warnings).toContainEqual(expect.stringMatching(/not stored.*purged/));
    expect([await echo(a), await echo(b)]).not.toContain('ran');
    expect(writes()).toEqual([]);
  });

  it('does not serve the next use on that replica, if the tenant was still open there', async () => {
    const { store, link, a, b, echo, remote } = await logInWhileCutOff({ outage: 'down', opensFirst: true });
    expect(await echo(b)).toBe('ran');
    await a.purge('ann');
    const writes = writesTo(store);
    link.setState('up');
    expect(await echo(b)).not.toBe('ran');
    expect([remote.calls().length, writes()]).toEqual([1, []]);

    await b.use('ann', (manager) => manager.login('remote'));
    expect([await echo(b), await echo(a)]).toEqual(['ran', 'ran']);
  });

  it('is dropped after an outage that outlasts the record of a purge', async () => {
    const { store, link, a, b, echo } = await logInWhileCutOff({ outage: 'down', opensFirst: true });
    await a.purge('ann');
    skipAhead(31 * 24 * 60 * 60_000);
    expect(await store.listKeys('')).toEqual([]);
    link.setState('up');
    expect(await echo(b)).not.toBe('ran');
    expect(await store.listKeys('tenant/"ann"/oauth')).toEqual([]);
  });

  it.each([false, true])('is saved if no purge came meanwhile (one came before: %s)', async (purgedBefore) => {
    const { store, link, a, b, echo } = await logInWhileCutOff({ outage: 'down', opensFirst: false, purgedBefore });
    await b.evict('ann');
    link.setState('up');
    await expect.poll(() => store.listKeys('tenant/"ann"/oauth')).toHaveLength(3);
    expect(await echo(a)).toBe('ran');
  });
});

it.each(['approval', 'catalogue', 'vectors'])('takes back a write of %s that a purge has overtaken', async (kind) => {
  const [puppet, store] = [await startPuppet(), new MemoryStore()];
  let release;
  const hold = (name, key) => name === 'set' && key.includes(kind) && new Promise((resolve) => (release = resolve));
  const search = new EmbeddingSearch({ model: 'm', embed: (texts) => texts.map(() => [1]) });
  const manager = testManager({ tenant: 'ann', store: linkTo(store, hold), confirmation: always, search });
  await manager.connectServer('s', puppet.config());
  const uses = Promise.all([manager.executeTool('echo'), manager.searchTools('echo')]);
  await expect.poll(() => release).toBeDefined();
  await testPool({ store }).purge('ann');

  const writes = writesTo(store);
  release();
  await uses;
  await manager.close();
  await expect.poll(async () => [writes().length, await keysOf(store)]).toEqual([1, []]);
});

it('keeps a manager from before a purge away from what is stored afterwards', async () => {
  const [puppet, store] = [await startPuppet(), new MemoryStore()];
  const old = testManager({ tenant: 'ann', store });
  await old.connectServer('s', puppet.config());
  const pool = testPool({ store, confirmation: always, servers: () => ({ s: puppet.config() }) });
  await pool.purge('ann');
  await pool.use('ann', (manager) => manager.executeTool('echo'));

  await old.approvals.revoke({ server: 's' });
  expect(await pool.use('ann', (manager) => manager.approvals.list())).toEqual([{ server: 's', tool: 'echo' }]);
});

it("does not list a purged tenant's waiting call again, but lists a new one on the page that stayed open", async () => {
  const store = new MemoryStore();
  const link = linkTo(store);
  const approvals = new WebApprovals({ store: link, logger: recordingLogger().logger });
  onTestFinished(() => approvals.close());
  const b = testPool({
    store: link,
    confirmation: approvals,
    servers: () => ({ s: toolServer([{ name: 'pay' }]).config }),
  });
  collect(approvals.watch('ann'));
  const pay = (to) => outcomeOf(b.use('ann', (manager) => manager.executeTool('pay', { to })));
  const first = pay('before');
  await waiting(approvals, 1, 'ann');
  link.setState('down');
  await forgetOpenManagers(store);
  await testPool({ store }).purge('ann');

  const writes = writesTo(store);
  link.setState('up');
  expect(await first).toBe('DENIED');
  expect(writes().filter((key) => key.includes('pending-call/'))).toEqual([]);
  await b.evict('ann');
  const second = pay('after');
  const elsewhere = new WebApprovals({ store });
  await elsewhere.answer((await waiting(elsewhere, 1, 'ann'))[0].id, 'once', 'ann');
  expect(await second).toBe('ran');
});

it('opens a tenant afresh at the next use on a replica that never heard of the purge', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const store = new MemoryStore();
  const deaf = testPool({ store: { ...linkTo(store), watch: () => () => {} } });
  const old = await deaf.get('ann');
  await Promise.all([testPool({ store }).purge('ann'), vi.advanceTimersByTimeAsync(11_000)]);
  expect(await deaf.get('ann')).not.toBe(old);
});

it('closes a tenant that opened on a slow link while its records were being deleted', async () => {
  const store = new MemoryStore();
  await store.set('tenant/"ann"/approval/id', '{}');
  const slow = testPool({ store: linkTo(store, (_, key) => key.startsWith('pool-purge') && never()) });
  const openMeanwhile = (name, key) => name === 'delete' && key.includes('approval') && slow.get('ann');
  await testPool({ store: linkTo(store, openMeanwhile) }).purge('ann');
  await expect.poll(() => slow.size).toBe(0);
});

it('leaves only the time of the purge, under no name of the tenant', async () => {
  const [puppet, store] = [await startPuppet(), new MemoryStore()];
  const pool = testPool({ store, confirmation: always, servers: () => ({ s: puppet.config() }) });
  await pool.use('ann', (manager) => manager.executeTool('echo'));
  await pool.purge('ann');
  const keys = await store.listKeys('');
  expect(keys).toEqual([expect.stringMatching(/^tenant-purged\/[\da-f]{64}$/)]);
  expect(JSON.parse(await store.get(keys[0]))).toEqual({ version: 1, value: expect.any(Number) });
});
