import { EncryptedStore, FileStore, MemoryStore, WebApprovals } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { minimalStore } from '../stores/contract.js';
import { recordingLogger, tempDir } from '../support/index.js';
import { collect } from '../support/manager.js';
import { listOf, open, processContract, replicaContract } from './replicas.js';
import { confirmationOf, outcomeOf, waiting } from './support.js';

const KEYS = [Buffer.alloc(32, 1).toString('base64')];

describe('in memory', () => {
  replicaContract(() => Array(3).fill(new MemoryStore()));
});

describe('encrypted', () => {
  replicaContract(() => Array(3).fill(new EncryptedStore(new MemoryStore(), { keys: KEYS })));
});

describe('in a state folder', () => {
  replicaContract(() => {
    const folder = tempDir();
    return [1, 2, 3].map(() => new FileStore(folder));
  });
  processContract(() => {
    const place = tempDir();
    return { store: new FileStore(place), place };
  });
});

/** One replica's way to a store. It lists the keys that it uses, and fails while `isCut`. */
function linkTo(store) {
  const link = { isCut: false, keys: [] };
  link.store = new Proxy(store, {
    get: (_, name) =>
      store[name] &&
      ((key, ...rest) => {
        if (name === 'watch') return store.watch(key, ...rest);
        link.keys.push(key);
        return link.isCut ? Promise.reject(new Error('unreachable')) : store[name](key, ...rest);
      }),
  });
  return link;
}

test('a call that has ended frees its place for a replica that has not heard of that', async () => {
  const store = minimalStore();
  const [a, b] = [1, 2].map(() => open(WebApprovals, { store, maxPending: 3 }));
  for (let count = 0; count < 3; count++) void a.requestConfirmation(confirmationOf());
  const [{ id }] = await waiting(a, 3);
  collect(b.watch());
  await waiting(b, 3);
  await a.answer(id, 'no');
  const verdict = b.requestConfirmation(confirmationOf({ args: { on: 'b' } }));
  await b.flush();
  await b.answer(b.pending().find(({ args }) => args.on).id, 'once');
  expect(await verdict).toBe(true);
});

test("a store's TimeoutError reaches the caller as a PatchbayError", async () => {
  const cause = new DOMException('The operation was aborted due to timeout', 'TimeoutError');
  const approvals = open(WebApprovals, { store: { ...minimalStore(), get: () => Promise.reject(cause) } });
  await expect(approvals.answer('id', 'once')).rejects.toMatchObject({ name: 'PatchbayError', code: 'TIMEOUT', cause });
});

describe('beside a replica of release 0.2.0, which keeps answers in the index', () => {
  const INDEX = 'pending-calls/index';
  const write = (store, key, value) => store.set(key, JSON.stringify({ version: 1, value }));
  const entriesIn = async (store) => JSON.parse((await store.get(INDEX)) ?? '{}').value?.entries ?? [];

  test('a call that waits there is answered here', async () => {
    const store = new MemoryStore();
    const item = { id: 'old', expiresAt: Date.now() + 60_000 };
    await write(store, 'pending-call/old', item);
    await write(store, 'pending-call-heartbeat/owner', true);
    await write(store, INDEX, { entries: [{ ...item, owner: 'owner' }] });
    const outcome = outcomeOf(open(WebApprovals, { store }).answer('old', 'once'));
    await expect.poll(() => entriesIn(store)).toMatchObject([{ answer: { value: 'once' } }]);
    await write(store, `pending-call-receipt/${(await entriesIn(store))[0].answer.token}`, true);
    await store.delete(INDEX);
    expect(await outcome).toBe('ran');
  });

  test('a call that waits here is answered there', async () => {
    const store = new MemoryStore();
    const approvals = open(WebApprovals, { store });
    const [verdict] = [1, 2, 3].map(() => approvals.requestConfirmation(confirmationOf()));
    await waiting(approvals, 3);
    const [first, ...others] = await entriesIn(store);
    await write(store, INDEX, { entries: [{ ...first, answer: { token: 'token', value: 'once' } }, ...others] });
    expect([await verdict, await entriesIn(store)]).toEqual([true, others]);
    expect(await store.get('pending-call-receipt/token')).toBeDefined();
  });
});

describe('as time passes', () => {
  async function setUp(store = new MemoryStore()) {
    vi.useFakeTimers();
    const { logger, warnings } = recordingLogger();
    const [linkA, linkB] = [linkTo(store), linkTo(store)];
    const [a, b] = [open(WebApprovals, { store: linkA.store, logger }), open(WebApprovals, { store: linkB.store })];
    onTestFinished(() => void vi.useRealTimers());
    const lists = collect(b.watch('acme'));
    const verdict = a.requestConfirmation(confirmationOf({ tenant: 'acme' }));
    await vi.advanceTimersByTimeAsync(2000);
    return { a, b, linkA, linkB, store, lists, verdict, warnings, call: lists.at(-1)[0] };
  }

  /** Lets fake time pass until `work` has settled. */
  async function settled(work) {
    let isSettled = false;
    const outcome = outcomeOf(work).finally(() => (isSettled = true));
    await vi.waitUntil(() => vi.advanceTimersByTimeAsync(500).then(() => isSettled), { timeout: 30_000 });
    return outcome;
  }

  test.each([
    ['a built-in store', () => new MemoryStore()],
    ['a store with only the required methods', () => minimalStore()],
  ])('a call stays while its replica lives and leaves within 15 s of its death, on %s', async (_, createStore) => {
    const { b, linkA, lists, call, verdict } = await setUp(createStore());
    await vi.advanceTimersByTimeAsync(60_000);
    linkA.isCut = true;
    await vi.advanceTimersByTimeAsync(12_100);
    expect(lists.slice(-2)).toEqual([[call], []]);

    linkA.isCut = false;
    await vi.advanceTimersByTimeAsync(4100);
    expect(lists.at(-1)).toEqual([call]);
    expect([await settled(b.answer(call.id, 'once', 'acme')), await verdict]).toEqual(['ran', true]);
  });

  test('an answer reaches a long list on a store whose watch reports nothing', async () => {
    const { a, b, verdict } = await setUp({ ...minimalStore(), watch: () => () => {} });
    const [call] = a.pending('acme');
    for (let count = 1; count < 100; count++) void a.requestConfirmation(confirmationOf({ tenant: 'acme' }));
    await vi.advanceTimersByTimeAsync(2000);
    expect([await settled(b.answer(call.id, 'once', 'acme')), await verdict]).toEqual(['ran', true]);
  });

  test('an answer that was reported as lost never counts', async () => {
    const { a, b, linkA, call, verdict } = await setUp();
    linkA.isCut = true;
    expect(await settled(b.answer(call.id, 'once', 'acme'))).toBe('NOT_FOUND');
    linkA.isCut = false;
    await vi.advanceTimersByTimeAsync(4100);
    await a.answer(call.id, 'no', 'acme');
    expect(await verdict).toBe(false);
  });

  test('while the store is down, a replica lists and answers its own calls, and warns once', async () => {
    const { a, linkA, call, verdict, warnings } = await setUp();
    linkA.isCut = true;
    void a.requestConfirmation(confirmationOf({ tenant: 'acme' }));
    await vi.advanceTimersByTimeAsync(20_000);
    expect(await listOf(a, 'acme')).toHaveLength(2);
    await a.answer(call.id, 'once', 'acme');
    expect(await verdict).toBe(true);
    expect(warnings()).toEqual([expect.stringMatching(/cannot reach the other replicas.*unreachable/)]);
  });

  test('a list that the store loses or damages is written again', async () => {
    const { b, store, call } = await setUp();
    for (const spoil of [(key) => store.delete(key), (key) => store.set(key, '{"version":1,"value":7}')]) {
      for (const key of await store.listKeys('tenant/"acme"/pending')) await spoil(key);
      await vi.advanceTimersByTimeAsync(4100);
      expect(await waiting(b, 1, 'acme')).toEqual([call]);
    }
  });

  test('a watcher with nothing waiting uses the store for nothing, whatever other tenants do', async () => {
    const { a, linkA, linkB, call } = await setUp();
    await a.answer(call.id, 'no', 'acme');
    await vi.advanceTimersByTimeAsync(100);
    linkA.keys.length = linkB.keys.length = 0;
    for (let user = 0; user < 50; user++) void a.requestConfirmation(confirmationOf({ tenant: `user-${user}` }));
    await vi.advanceTimersByTimeAsync(30_000);
    expect([linkB.keys, linkA.keys.filter((key) => !/^tenant(\/"user-|-purged\/)/.test(key))]).toEqual([[], []]);
    a.close();
    await vi.advanceTimersByTimeAsync(100);
    expect(vi.getTimerCount()).toBe(1);
  });
});
