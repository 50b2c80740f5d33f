import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { MemoryStore } from 'mcp-patchbay';
import { checkStorePlugin } from 'mcp-patchbay/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { eraseTenant, storeOfTenant } from '../../src/support/storage/tenant-store.js';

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

/** The public check, and what the built-in stores promise beyond it. `open` gives two handles on one empty store. */
export function storeContract(open) {
  test('passes checkStorePlugin, which leaves nothing behind', async () => {
    const [store, other] = await open();
    await store.set('mine', 'value');
    const handles = [store, other];
    await checkStorePlugin(() => handles.shift(), { timeout: 20_000 });
    expect([await other.listKeys(''), await other.get('mine')]).toEqual([['mine'], 'value']);
  });

  test('takes keys and values that the public check does not ask of a store', async () => {
    const [store, other] = await open();
    const keys = [
      '',
      '.',
      '..',
      '../../outside',
      '/rooted',
      'con',
      'nul\0',
      '\ud800',
      '\ud801',
      '\\ud800',
      '__proto__',
    ];
    const valueOf = (index) => `${index % 2 ? '\ufeff' : '{"$store":{"version":1,"key":"k"},}'}\0${index}`;
    await Promise.all(keys.map((key, index) => store.withLock(key, () => store.set(key, valueOf(index)))));
    expect(await Promise.all(keys.map((key) => other.get(key)))).toEqual(keys.map((_, index) => valueOf(index)));
    for (const prefix of keys) {
      expect((await other.listKeys(prefix)).sort()).toEqual(keys.filter((key) => key.startsWith(prefix)).sort());
    }
  });

  test("rejects with a signal's reason, even if the lock is free", async () => {
    const [store, other] = await open();
    const [work, signal] = [vi.fn(), AbortSignal.timeout(30)];
    const release = await hold(store, 'key');
    const outcomes = [store, other].map((each) => each.withLock('key', work, signal).catch((error) => error));
    for (const outcome of outcomes) expect(await outcome).toBe(signal.reason);
    await release();
    await expect(store.withLock('free', work, signal)).rejects.toBe(signal.reason);
    expect(work).not.toHaveBeenCalled();
  });

  test('tells a watcher nothing of other keys', async () => {
    const [store, other] = await open();
    const [listener, unrelated] = [vi.fn(), vi.fn()];
    onTestFinished(store.watch('another', unrelated));
    onTestFinished(store.watch('key', listener));
    await other.set('key', 'value');
    await expect.poll(() => listener).toHaveBeenCalled();
    expect(unrelated).not.toHaveBeenCalled();
  });

  test('applies writes in the order they were given', async () => {
    const [store] = await open();
    await Promise.all([store.set('key', 'x'.repeat(2_000_000)), store.delete('key'), store.set('key', 'last')]);
    expect(await store.get('key')).toBe('last');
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
