import { setImmediate as nextTurn } from 'node:timers/promises';
import { MemoryStore } from 'mcp-patchbay';
import { KeyedQueue, untilAborted } from 'mcp-patchbay/plugin';
import { checkStorePlugin } from 'mcp-patchbay/testing';
import { describe, expect, test, vi } from 'vitest';
import { OPTIONAL_STORE_RULES } from '../../src/testing/checkers/optional-store-rules.js';
import { FIRST_STORE_RULE, STORE_RULES } from '../../src/testing/checkers/store-rules.js';
import { minimalStore } from '../stores/contract.js';

// The checks mostly wait.
vi.setConfig({ maxConcurrency: 100 });

/** A sound store. `rows` keeps an expired row, as a database does, so that a fault can forget to look at its expiry. */
function database() {
  const [rows, locks, listeners] = [new Map(), new KeyedQueue(), new Set()];
  const live = (key) => (rows.get(key)?.expiresAt > Date.now() ? rows.get(key) : undefined);
  const notify = (key) => listeners.forEach((each) => each.key === key && each.listener());
  const write = (key, value, { ttlMs = Infinity, keepTtl } = {}) => {
    if (keepTtl && !live(key)) return;
    rows.set(key, { value, expiresAt: keepTtl ? live(key).expiresAt : Date.now() + ttlMs });
  };
  const store = {
    get: async (key) => live(key)?.value,
    set: async (key, value, options) => {
      write(key, value, options);
      notify(key);
    },
    delete: async (key) => {
      rows.delete(key);
      notify(key);
    },
    withLock: (key, work, signal) => locks.run(key, work, signal),
    setIfAbsent: async (key, value, options) => !live(key) && store.set(key, value, options).then(() => true),
    expireAfter: async (key, ttlMs) => live(key) && write(key, live(key).value, { ttlMs }),
    listKeys: async (prefix) => [...rows.keys()].filter((key) => key.startsWith(prefix) && live(key)),
    watch(key, listener) {
      const entry = { key, listener };
      listeners.add(entry);
      return () => listeners.delete(entry);
    },
    readUnlisted: async () => [],
    deleteUnlisted: async () => [],
  };
  return { store, rows, listeners, live, write, notify };
}

/** A `make` whose stores share one database, and have the members that `fault` gives. */
function makeWith(fault, db = database()) {
  return () => ({ ...db.store, ...fault(db.store, db) });
}

const withKeys = (change) => (store) => ({
  get: (key) => store.get(change(key)),
  set: (key, ...rest) => store.set(change(key), ...rest),
  delete: (key) => store.delete(change(key)),
});
const withValues = (change) => (store) => ({ set: (key, value, options) => store.set(key, change(value), options) });
const withOptions = (change) => (store) => ({
  set: (key, value, options) => store.set(key, value, change(options ?? {})),
});
const listingBy =
  (matches) =>
  (_, { rows, live }) => ({
    listKeys: async (prefix) => [...rows.keys()].filter((key) => live(key) && matches(key, prefix)),
  });
const escaped = (text) => text.replace(/[^\w%]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** The faults, under the rule that catches them. */
const BROKEN = {
  'It reads what it wrote': {
    'writes nothing': () => ({ set: async () => {} }),
    'returns no promise': (_, { live }) => ({ get: (key) => live(key)?.value }),
    hangs: () => ({ set: () => new Promise(() => {}) }),
  },
  'A missing key is undefined': {
    'gives null': (store) => ({ get: async (key) => (await store.get(key)) ?? null }),
    'is a plain object': (store) => ({ get: async (key) => (await store.get(key)) ?? {}[key] }),
  },
  'set() replaces a value for every reader': {
    'only inserts': (store) => ({ set: store.setIfAbsent }),
    'caches its reads': (store, _, cache = new Map()) => ({
      get: async (key) => cache.get(key) ?? cache.set(key, await store.get(key)).get(key),
      set: (key, ...rest) => store.set(key, ...rest).then(() => void cache.delete(key)),
    }),
  },
  'delete() removes its key and no other, and takes a missing one': {
    'deletes nothing': () => ({ delete: async () => {} }),
    'deletes by prefix': (store) => ({ delete: async (key) => (await store.listKeys(key)).forEach(store.delete) }),
    'throws for a missing key': (_, { rows }) => ({
      delete: async (key) => rows.delete(key) || Promise.reject(new Error('ENOENT')),
    }),
  },
  'A value of any text is kept exactly': {
    'takes an empty value for none': (store) => ({ get: async (key) => (await store.get(key)) || undefined }),
    trims: withValues((value) => value.trim()),
    'keeps JSON as JSON': withValues((value) => (value.startsWith('{') ? JSON.stringify(JSON.parse(value)) : value)),
  },
  'A large value is kept whole': { 'cuts it': withValues((value) => value.slice(0, 65_535)) },
  'Keys of any text are kept apart': {
    'ignores case': withKeys((key) => key.toLowerCase()),
    'cuts them': withKeys((key) => key.slice(0, 255)),
    'makes file names of them': withKeys((key) => key.replaceAll('/', '_')),
    'normalizes them': withKeys((key) => key.normalize()),
  },
  'Writes to different keys at once are all kept': {
    'rewrites one document': (store, { rows }) => ({
      async set(...args) {
        const before = new Set(rows.keys());
        await nextTurn();
        for (const key of rows.keys()) if (!before.has(key)) rows.delete(key);
        await store.set(...args);
      },
    }),
  },
  'A reader sees the old value or the new one': {
    'deletes and then inserts': (store, { rows }) => ({
      set: (key, value, options) => (
        options || rows.delete(key), nextTurn().then(() => store.set(key, value, options))
      ),
    }),
  },
  'withLock() passes on the result or the error of its work': {
    'drops the result': (store) => ({ withLock: async (...args) => store.withLock(...args).then(() => {}) }),
    'swallows the error': (store) => ({ withLock: (...args) => store.withLock(...args).catch(() => {}) }),
  },
  'A lock has one holder at a time': {
    'does not lock': () => ({ withLock: (_, work) => work() }),
    'does not await the work': (store) => ({
      withLock: async (key, work, signal) => (await store.withLock(key, async () => [work()], signal))[0],
    }),
  },
  'A lock holds among all who share the store': {
    'locks within one handle': () => ({ withLock: database().store.withLock }),
  },
  'A lock is freed when its work throws': {
    'has no finally': (store) => ({
      withLock: (key, work, signal) =>
        new Promise((resolve, reject) => {
          const stuck = (error) => new Promise(() => reject(error));
          store.withLock(key, () => work().catch(stuck), signal).then(resolve, reject);
        }),
    }),
  },
  'A lock does not block other keys': {
    'has one lock': (store) => ({ withLock: (_, work, signal) => store.withLock('all', work, signal) }),
  },
  'A lock is apart from the value of its key': {
    'writes under the lock': (store) => ({ set: (key, ...rest) => store.withLock(key, () => store.set(key, ...rest)) }),
  },
  'A signal ends the wait for a lock': {
    'ignores it': (store) => ({ withLock: (key, work) => store.withLock(key, work) }),
    'rejects, but runs the work later': (store) => ({
      withLock: (key, work, signal) => untilAborted(store.withLock(key, work), signal),
    }),
  },
  'A signal does not free a lock that is held': {
    'frees it': (store) => ({
      withLock: (key, work, signal) => store.withLock(key, () => untilAborted(work(), signal), signal),
    }),
  },
  'setIfAbsent() writes only a missing key, and says whether it did': {
    'resolves to nothing': (store) => ({ setIfAbsent: async (...args) => store.setIfAbsent(...args).then(() => {}) }),
    overwrites: (store, { live }) => ({
      setIfAbsent: async (key, ...rest) => [!live(key), store.set(key, ...rest)][0],
    }),
  },
  'setIfAbsent() lets one of many callers win': {
    'reads and then writes': (store) => ({
      setIfAbsent: async (key, ...rest) =>
        (await store.get(key)) === undefined && store.set(key, ...rest).then(() => true),
    }),
  },
  'setIfAbsent() with ttlMs lets one of many callers win': {
    'reads and then writes if it has options': (store) => ({
      setIfAbsent: async (key, value, options) =>
        options
          ? (await store.get(key)) === undefined && store.set(key, value, options).then(() => true)
          : store.setIfAbsent(key, value),
    }),
  },
  'A key that setIfAbsent() wrote does not expire early': {
    'divides by 1000 twice': (store) => ({
      setIfAbsent: (key, value, options) => store.setIfAbsent(key, value, options && { ttlMs: options.ttlMs / 1000 }),
    }),
  },
  'setIfAbsent() takes ttlMs, for its own write only': {
    'ignores it': (store) => ({ setIfAbsent: (key, value) => store.setIfAbsent(key, value) }),
  },
  'setIfAbsent() takes an expired key for a missing one': {
    'sees the expired row': (store, { rows }) => ({
      setIfAbsent: async (key, ...rest) => !rows.has(key) && store.setIfAbsent(key, ...rest),
    }),
  },
  'A key that is set with ttlMs expires': {
    'ignores it': withOptions(({ keepTtl }) => ({ keepTtl })),
    'takes it for seconds': withOptions((options) => ({ ...options, ttlMs: (options.ttlMs ?? Infinity) * 1000 })),
  },
  'A key does not expire early, even with a ttlMs of 30 days': {
    'overflows 32 bits': withOptions((options) => ({ ...options, ttlMs: options.ttlMs && options.ttlMs | 0 })),
  },
  'set() without options ends an expiry': {
    'updates only the value': (store, { live }) => ({
      set: (key, value, options) => store.set(key, value, options ?? { keepTtl: live(key) !== undefined }),
    }),
  },
  'set() with ttlMs replaces an earlier expiry': {
    'sets an expiry only on insert': (store, { live }) => ({
      set: (key, value, options) => store.set(key, value, options?.ttlMs && live(key) ? { keepTtl: true } : options),
    }),
  },
  'expireAfter() makes a key expire': { 'does nothing': () => ({ expireAfter: async () => {} }) },
  'expireAfter() replaces an earlier expiry': {
    'keeps the first timer': (store, { live }) => ({
      expireAfter: async (key, ttlMs) => live(key)?.expiresAt < Date.now() + ttlMs || store.expireAfter(key, ttlMs),
    }),
  },
  'expireAfter() leaves a missing or expired key missing': {
    'revives a row': (_, { rows, write }) => ({
      expireAfter: async (key, ttlMs) => rows.has(key) && write(key, rows.get(key).value, { ttlMs }),
    }),
  },
  'keepTtl replaces the value and keeps the expiry': {
    'ignores it': withOptions(({ ttlMs }) => ({ ttlMs })),
    'skips a key that expires': (store, { live }) => ({
      set: async (key, value, options) =>
        (options?.keepTtl && live(key)?.expiresAt < Infinity) || store.set(key, value, options),
    }),
  },
  'keepTtl leaves a missing or expired key missing': {
    'creates the key': (store, { live }) => ({
      set: (key, value, options) => store.set(key, value, { ...options, keepTtl: options?.keepTtl && !!live(key) }),
    }),
  },
  'listKeys() gives each key under a prefix once': {
    'gives one page': (store) => ({ listKeys: async (prefix) => (await store.listKeys(prefix)).slice(0, 100) }),
    'strips the prefix': (store) => ({
      listKeys: async (prefix) => (await store.listKeys(prefix)).map((key) => key.slice(prefix.length)),
    }),
    'gives every key': listingBy(() => true),
  },
  'listKeys() takes its prefix as plain text': {
    'uses LIKE': listingBy((key, prefix) =>
      RegExp(`^${escaped(prefix).replace(/_/g, '.').replace(/%/g, '.*')}`).test(key),
    ),
    'uses a glob': listingBy((key, prefix) => RegExp(`^${escaped(prefix).replaceAll('\\u002a', '.*')}`).test(key)),
    'uses a regular expression': listingBy((key, prefix) => RegExp(`^${prefix}`).test(key)),
  },
  'listKeys() leaves out expired keys': {
    'lists every row': (_, { rows }) => ({
      listKeys: async (prefix) => [...rows.keys()].filter((key) => key.startsWith(prefix)),
    }),
  },
  'A watcher is told of a set(), and then reads the new value': {
    'subscribes asynchronously': (store) => ({ watch: async (...args) => store.watch(...args) }),
    'tells before it writes': (_, { write, notify }) => ({
      set: async (key, ...rest) => {
        notify(key);
        write(key, ...rest);
      },
    }),
    'hears only of its own writes': (_, { write }, own = database()) => ({
      watch: (...args) => own.store.watch(...args),
      set: async (key, ...rest) => {
        write(key, ...rest);
        own.notify(key);
      },
    }),
  },
  'A watcher is told of a set() with options': {
    'tells only without them': (store, { write }) => ({
      set: async (key, value, options) => (options ? write(key, value, options) : store.set(key, value)),
    }),
  },
  'A watcher is told of a delete()': {
    'does not tell': (_, { rows }) => ({ delete: async (key) => void rows.delete(key) }),
  },
  'A watcher is told of a setIfAbsent()': {
    'does not tell': (_, { live, write }) => ({
      setIfAbsent: async (key, ...rest) => !live(key) && [write(key, ...rest), true][1],
    }),
  },
  'Stopping a watcher ends its calls, and no others': {
    'never stops': (store) => ({ watch: (...args) => store.watch(...args) && (() => {}) }),
    'stops all of a key': (store, { listeners }) => ({
      watch: (key, listener) =>
        store.watch(key, listener) && (() => listeners.forEach((each) => each.key === key && listeners.delete(each))),
    }),
  },
  'readUnlisted() gives a list, and changes nothing': { 'gives nothing': () => ({ readUnlisted: async () => {} }) },
  'deleteUnlisted() gives a list, and spares other records': {
    'deletes what is near the prefix': (store) => ({
      deleteUnlisted: async (prefix) => (await store.listKeys(prefix.slice(0, -1))).filter((key) => !store.delete(key)),
    }),
  },
};

test('every rule has a broken store', () => {
  expect(Object.keys(BROKEN)).toEqual([FIRST_STORE_RULE, ...Object.keys({ ...STORE_RULES, ...OPTIONAL_STORE_RULES })]);
});

test('a wrong argument is named', async () => {
  await expect(checkStorePlugin(new MemoryStore())).rejects.toThrow('takes a function that returns a store');
  await expect(checkStorePlugin(() => new Map())).rejects.toThrow('has no withLock() method');
  await expect(checkStorePlugin(() => new MemoryStore(), { timeoutMs: 1 })).rejects.toThrow('no option "timeoutMs"');
});

describe.concurrent('checkStorePlugin', () => {
  const cases = Object.entries(BROKEN).flatMap(([rule, faults]) =>
    Object.entries(faults).map((each) => [rule, ...each]),
  );

  test.each(cases)('%s: fails a store that %s', async (rule, _name, fault) => {
    await expect(checkStorePlugin(makeWith(fault), { timeout: 1000 })).rejects.toThrow(`\n- ${rule}: `);
  });

  const inWholeSeconds = withOptions((options) => ({
    ...options,
    ttlMs: Math.ceil((options.ttlMs ?? Infinity) / 1000) * 1000,
  }));
  const subscribingLate = (store) => ({
    watch(key, listener) {
      let stop;
      const timer = setTimeout(() => (stop = store.watch(key, listener)), 150);
      return () => [clearTimeout(timer), stop?.()];
    },
  });

  test.each([
    ['handles on one database', makeWith(() => ({}))],
    ['independent stores', () => new MemoryStore()],
    ['a store that is made asynchronously, with only the required methods', async () => minimalStore()],
    ['a store that rounds a ttlMs up to seconds', makeWith(inWholeSeconds)],
    ['a store that subscribes in the background', makeWith(subscribingLate)],
  ])('passes %s', async (_name, make) => {
    await expect(checkStorePlugin(make, { timeout: 20_000 })).resolves.toBeUndefined();
  });

  test("leaves only the user's records, and names none, when a broken store lists them", async () => {
    const db = database();
    await db.store.set('private/record', 'private value');
    const error = await checkStorePlugin(
      makeWith(
        listingBy(() => true),
        db,
      ),
      { timeout: 20_000 },
    ).catch((thrown) => thrown);
    expect(error.message).toContain('listKeys() gives each key under a prefix once');
    expect(error.message).not.toContain('private/record');
    expect([[...db.rows.keys()], await db.store.get('private/record'), db.listeners.size]).toEqual([
      ['private/record'],
      'private value',
      0,
    ]);
  });
});
