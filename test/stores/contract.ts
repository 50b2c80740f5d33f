import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { MemoryStore } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { eraseTenant, storeOfTenant } from '../../src/support/storage/tenant-store.js';

const AWKWARD_KEYS = [
  ...['', '.', '..', '../../outside', '/rooted', 'a/b', 'a\\b', 'a_b', 'A/B', 'con', 'nul\0', 'line\nbreak', '*'],
  ...['é', 'e\u0301', '\ud800', '\ud801', '\\ud800', '__proto__', `${'k'.repeat(5000)}1`, `${'k'.repeat(5000)}2`],
];

export function startWorker(place, job) {
  const script = fileURLToPath(new URL('worker.mjs', import.meta.url));
  const child = spawn(process.execPath, [script, place, job], { stdio: ['ignore', 'pipe', 'inherit'] });
  onTestFinished(() => void child.kill('SIGKILL'));
  const exited = once(child, 'exit').then(([code]) => code);
  const firstLine = once(createInterface({ input: child.stdout }), 'line').then(([line]) => line);
  return { child, exited, firstLine };
}

/** A store with only the methods that are required. */
export function minimalStore(store = new MemoryStore()) {
  return {
    get: (key) => store.get(key),
    set: (key, value) => store.set(key, value),
    delete: (key) => store.delete(key),
    withLock: (key, work, signal) => store.withLock(key, work, signal),
  };
}

/** Holds a lock until the returned function is called. */
export async function hold(store, key) {
  let done;
  const release = await new Promise((acquired) => {
    done = store.withLock(key, () => new Promise((resolve) => acquired(resolve)));
  });
  return () => {
    release();
    return done;
  };
}

/** What every store promises. `open` gives two handles on one empty store. */
export function storeContract(open) {
  test('sets, replaces and deletes, for every holder of the store', async () => {
    const [store, other] = await open();
    expect(await store.get('key')).toBeUndefined();
    await store.delete('key');
    for (const value of ['first', '', '{"a":1}', '{"$store":{"version":1,"key":"k"},}', '\ufeff\0 é 🎛\r\n']) {
      await store.set('key', value);
      expect(await other.get('key')).toBe(value);
    }
    await other.delete('key');
    expect(await store.get('key')).toBeUndefined();
  });

  test('keeps any two keys apart', async () => {
    const [store, other] = await open();
    await Promise.all(AWKWARD_KEYS.map((key, index) => store.withLock(key, () => store.set(key, `value ${index}`))));
    const values = await Promise.all(AWKWARD_KEYS.map((key) => other.get(key)));
    expect(values).toEqual(AWKWARD_KEYS.map((_, index) => `value ${index}`));
  });

  test('applies writes in the order they were given', async () => {
    const [store] = await open();
    await Promise.all([store.set('key', 'x'.repeat(2_000_000)), store.delete('key'), store.set('key', 'last')]);
    expect(await store.get('key')).toBe('last');
  });

  test('setIfAbsent lets one of many writers win, and tells watchers', async () => {
    const [store, other] = await open();
    const listener = vi.fn();
    onTestFinished(other.watch('key', listener));
    await other.get('key');
    listener.mockClear();
    const wins = await Promise.all([...Array(20).keys()].map((n) => [store, other][n % 2].setIfAbsent('key', `v${n}`)));
    expect(wins.filter(Boolean)).toHaveLength(1);
    expect(await other.get('key')).toBe(`v${wins.indexOf(true)}`);
    await expect.poll(() => listener).toHaveBeenCalled();
    await store.delete('key');
    expect(await other.setIfAbsent('key', 'again')).toBe(true);
  });

  test('setIfAbsent takes an expired key for a missing one', async () => {
    const [store, other] = await open();
    await store.setIfAbsent('key', 'old', { ttlMs: 50 });
    await expect.poll(() => other.get('key')).toBeUndefined();
    const wins = await Promise.all([store, other, store, other].map((each, n) => each.setIfAbsent('key', `v${n}`)));
    expect(wins.filter(Boolean)).toHaveLength(1);
    expect(await store.get('key')).toBe(`v${wins.indexOf(true)}`);
  });

  test('never shows part of a value', async () => {
    const [store, other] = await open();
    const values = ['a'.repeat(1_000_000), 'b'.repeat(700_000)];
    await store.set('key', values[0]);
    for (let round = 1; round <= 6; round++) {
      const writing = store.set('key', values[round % 2]);
      for (let read = 0; read < 4; read++) expect(values.includes(await other.get('key'))).toBe(true);
      await writing;
    }
  });

  test('gives a lock to one holder at a time', async () => {
    const stores = await open();
    const increment = (store) =>
      store.withLock('count', async () => {
        const count = Number((await store.get('count')) ?? 0) + 1;
        await sleep(1);
        await store.set('count', String(count));
        return count;
      });
    const counts = await Promise.all(Array.from({ length: 20 }, (_, index) => increment(stores[index % 2])));
    expect(counts.sort((a, b) => a - b)).toEqual(Array.from({ length: 20 }, (_, index) => index + 1));
  });

  test('a lock blocks neither other keys nor reads and writes', async () => {
    const [store, other] = await open();
    const release = await hold(store, 'key');
    await other.withLock('key2', () => other.set('key', 'value'));
    expect(await other.get('key')).toBe('value');
    await release();
  });

  test('frees the lock when the work throws', async () => {
    const [store, other] = await open();
    const error = new Error('broken');
    await expect(store.withLock('key', () => Promise.reject(error))).rejects.toBe(error);
    expect(await other.withLock('key', async () => 'free', AbortSignal.timeout(5000))).toBe('free');
  });

  test.each([0, 1])('an abort gives up the wait and lets nobody jump the lock (handle %i)', async (index) => {
    const stores = await open();
    const [abandoned, patient] = [vi.fn(), vi.fn(async () => 'ran')];
    const release = await hold(stores[0], 'key');
    const signal = AbortSignal.timeout(30);
    const givenUp = stores[index].withLock('key', abandoned, signal).catch((error) => error);
    const waiting = stores[index].withLock('key', patient);
    expect(await givenUp).toBe(signal.reason);
    // This takes the steps that the waiter would take, and starts after it.
    await stores[index].withLock('another', async () => {});
    expect(patient).not.toHaveBeenCalled();

    await release();
    expect(await waiting).toBe('ran');
    await expect(stores[index].withLock('free', abandoned, signal)).rejects.toBe(signal.reason);
    expect(abandoned).not.toHaveBeenCalled();
  });

  test('a key expires unless it is renewed or written again without an expiry', async () => {
    const [store, other] = await open();
    const keys = ['a/renewed', 'a/rewritten', 'a/replaced', 'a/left'];
    for (const key of keys) await store.set(key, 'old', { ttlMs: 1500 });
    await other.expireAfter('a/renewed', 60_000);
    await other.set('a/rewritten', 'new');
    await other.set('a/replaced', 'new', { keepTtl: true });
    expect(await store.get('a/replaced')).toBe('new');
    await expect.poll(() => other.get('a/left')).toBeUndefined();

    await other.expireAfter('a/left', 60_000);
    await other.set('a/left', 'back', { keepTtl: true });
    expect(await Promise.all(keys.map((key) => store.get(key)))).toEqual(['old', 'new', undefined, undefined]);
    expect((await store.listKeys('a/')).sort()).toEqual(['a/renewed', 'a/rewritten']);
  });

  test('takes a lifetime of 0 or Infinity, and prefers keepTtl to one', async () => {
    const [store, other] = await open();
    for (const key of ['a/zero', 'a/kept']) await store.set(key, 'old');
    await store.set('a/zero', 'new', { ttlMs: 0 });
    await store.set('a/endless', 'new', { ttlMs: Infinity });
    await store.set('a/kept', 'new', { ttlMs: 0, keepTtl: true });
    const values = await Promise.all(['a/zero', 'a/endless', 'a/kept'].map((key) => other.get(key)));
    expect(values).toEqual([undefined, 'new', 'new']);
  });

  test('lists keys by a prefix, which is no pattern', async () => {
    const [store, other] = await open();
    const keys = [...AWKWARD_KEYS, '?', '[a]', '"', '\\'].map((key) => `kind/${key}/id`);
    await Promise.all([...keys, 'kinds/id', 'kind/gone'].map((key) => store.set(key, 'value')));
    await store.delete('kind/gone');
    for (const prefix of ['kind/', ...keys.map((key) => key.slice(0, -2))]) {
      expect((await other.listKeys(prefix)).sort()).toEqual(keys.filter((key) => key.startsWith(prefix)).sort());
    }
  });

  test("erases one tenant's records and no other's", async () => {
    const [store, other] = await open();
    const tenants = [
      '*',
      'a?me',
      '[a]cme',
      'acme',
      'Acme',
      'acme"/',
      'acme\\',
      'é',
      `${'u'.repeat(40)}1`,
      `${'u'.repeat(40)}2`,
    ];
    const keys = ['approval/1', 'damaged/approval/2/3'];
    await Promise.all(tenants.flatMap((tenant) => keys.map((key) => storeOfTenant(store, tenant).set(key, tenant))));
    for (const [erased, tenant] of tenants.entries()) {
      expect(await eraseTenant(other, tenant)).toEqual({ kept: [] });
      const left = await Promise.all((await store.listKeys('tenant/')).map((key) => store.get(key)));
      expect(left.sort((a, b) => (a < b ? -1 : 1))).toEqual(
        tenants
          .slice(erased + 1)
          .flatMap((name) => [name, name])
          .sort(),
      );
    }
  });

  test('tells a watcher of sets and deletes until it stops watching', async () => {
    const [store, other] = await open();
    const seen = [];
    const stop = store.watch('a/key', async () => seen.push((await store.get('a/key')) ?? 'deleted'));
    const [staying, unrelated] = [vi.fn(), vi.fn()];
    onTestFinished(store.watch('a/key', staying));
    await other.set('a/key', 'one');
    await expect.poll(() => seen.at(-1)).toBe('one');
    onTestFinished(store.watch('another', unrelated));
    await other.delete('a/key');
    await expect.poll(() => seen.at(-1)).toBe('deleted');

    stop();
    staying.mockClear();
    await other.set('a/key', 'two');
    await expect.poll(() => staying.mock.calls.length).toBeGreaterThan(0);
    await store.get('a/key');
    expect(seen).not.toContain('two');
    expect(unrelated).not.toHaveBeenCalled();
  });
}

/** What a store that processes share promises besides. `open` gives a handle, and the place that workers open. */
export function sharedStoreContract(open) {
  test('five processes count under one lock and lose no update', async () => {
    const { store, place } = await open();
    const codes = await Promise.all(Array.from({ length: 5 }, () => startWorker(place, 'count').exited));
    expect(codes).toEqual([0, 0, 0, 0, 0]);
    expect(await store.get('counter')).toBe('50');
  });

  test('five processes race for the same keys, and each key has one winner', async () => {
    const { place } = await open();
    const won = await Promise.all([1, 2, 3, 4, 5].map(() => startWorker(place, 'race').firstLine));
    expect(won.flatMap((line) => JSON.parse(line)).sort((a, b) => a - b)).toEqual([...Array(100).keys()]);
  });

  test('the lock of a killed holder passes on', async () => {
    const { store, place } = await open();
    const holder = startWorker(place, 'hold');
    await holder.firstLine;
    await expect(store.withLock('held', async () => {}, AbortSignal.timeout(100))).rejects.toThrow(/timeout/);
    holder.child.kill('SIGKILL');
    expect(await store.withLock('held', async () => 'taken')).toBe('taken');
  });

  test('a process killed during a write leaves a whole value', async () => {
    const { store, place } = await open();
    for (const delay of [0, 3, 7, 13, 29]) {
      const writer = startWorker(place, 'overwrite');
      await writer.firstLine;
      await sleep(delay);
      writer.child.kill('SIGKILL');
      await writer.exited;
      const value = await store.get('big');
      expect(value === value[0].repeat(4_000_000)).toBe(true);
    }
    await store.set('big', 'usable');
    expect(await store.get('big')).toBe('usable');
  });

  test('adds no signal handler, and lets the process exit', async () => {
    const worker = startWorker((await open()).place, 'watch');
    expect(await worker.firstLine).toBe('0');
    expect(await worker.exited).toBe(0);
  });
}
