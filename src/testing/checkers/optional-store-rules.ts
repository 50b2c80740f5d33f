import { setTimeout as sleep } from 'node:timers/promises';
import type { StorePlugin } from '../../contracts/store.js';
import { ignore } from '../../support/async/waiting.js';
import { demand, happensWithin, pause, range, shown } from './steps.js';
import type { StoreProbe } from './store-probe.js';
import { AWKWARD_KEYS, type StoreRule } from './store-rules.js';

const SHORT_TTL_MS = 200;
const MEDIUM_TTL_MS = 3000;
const LONG_TTL_MS = 60 * 60_000;
/** The life of a cached catalogue. It is more than a timer or a 32-bit integer holds. */
const MONTH_MS = 30 * 24 * LONG_TTL_MS;
const REWRITE_PERIOD_MS = 100;
/** More than one page of most databases' scans. */
const MANY_KEYS = 120;

interface OptionalRule {
  readonly needs: (keyof StorePlugin)[];
  readonly check: StoreRule;
}

const needing = (needs: OptionalRule['needs'], check: StoreRule): OptionalRule => ({ needs, check });

const untilExpired = (store: StoreProbe, key: string, ttlMs = SHORT_TTL_MS): Promise<void> =>
  store.until(`a key to expire after ${ttlMs} ms`, async () => (await store.get(key)) === undefined, ttlMs);

/** Waits until what was written with `ttlMs` has expired. It reads another key, since a read may remove an expired one. */
async function outlast(store: StoreProbe, ttlMs = SHORT_TTL_MS): Promise<void> {
  await store.set('clock', 'value', { ttlMs });
  await untilExpired(store, 'clock', ttlMs);
  await pause();
}

/** Runs `change` on "key" before it expires, and returns its time to live. A slow run is repeated with a longer one. */
async function beforeExpiry(store: StoreProbe, change: () => Promise<unknown>): Promise<number> {
  for (let ttlMs = SHORT_TTL_MS; ; ttlMs *= 2) {
    const startedAt = performance.now();
    await store.set('key', 'old', { ttlMs });
    await change();
    if (performance.now() - startedAt < ttlMs * 0.8) return ttlMs;
  }
}

/** `write` gives "key" a life of `MEDIUM_TTL_MS`. A store may round that down to whole seconds. */
async function demandFullLife(store: StoreProbe, write: () => Promise<unknown>): Promise<void> {
  const startedAt = performance.now();
  await write();
  await sleep(MEDIUM_TTL_MS / 6);
  const isGone = (await store.get('key')) === undefined;
  const ageMs = Math.round(performance.now() - startedAt);
  demand(!isGone || ageMs > MEDIUM_TTL_MS / 2, `With a ttlMs of ${MEDIUM_TTL_MS}, it was gone after ${ageMs} ms.`);
}

async function demandOneWinner(
  store: StoreProbe,
  other: StoreProbe,
  key: string,
  ...options: [{ ttlMs: number }?]
): Promise<void> {
  const wins = await Promise.all(
    range(10).map((index) => (index % 2 ? store : other).setIfAbsent(key, `${index}`, ...options)),
  );
  const count = wins.filter(Boolean).length;
  demand(count === 1, `Of 10 callers, ${count} were told that they wrote.`);
  await store.expectValue(key, `${wins.findIndex(Boolean)}`);
}

/** Watches "key", and gives what the listener reads each time. It resolves once the watch is known to work. */
async function watching(store: StoreProbe, writer: StoreProbe): Promise<{ seen: unknown[]; stop: () => void }> {
  const seen: unknown[] = [];
  const stop = store.watch('key', () => void store.get('key').then((value) => seen.push(value), ignore));
  // A store may subscribe in the background, and miss the first writes.
  let count = 0;
  await store.until('the listener to be called after set()', async () => {
    await writer.set('key', `early ${count++}`);
    return happensWithin(REWRITE_PERIOD_MS * count, () => seen.length > 0);
  });
  await pause();
  return { seen, stop };
}

/** Each rule is checked if the store has all the members that it needs. */
export const OPTIONAL_STORE_RULES: Record<string, OptionalRule> = {
  'setIfAbsent() writes only a missing key, and says whether it did': needing(['setIfAbsent'], async (store, other) => {
    const attempt = async (value: string, expected: boolean, after: string): Promise<void> => {
      const hasWritten = await other.setIfAbsent('key', value);
      demand(
        hasWritten === expected,
        `For ${expected ? 'a missing' : 'an existing'} key it gave ${shown(hasWritten)}.`,
      );
      await store.expectValue('key', after);
    };
    await attempt('first', true, 'first');
    await attempt('second', false, 'first');
    await store.set('key', '');
    await attempt('third', false, '');
    await store.delete('key');
    await attempt('fourth', true, 'fourth');
  }),

  'setIfAbsent() lets one of many callers win': needing(['setIfAbsent'], async (store, other) => {
    for (const round of range(3)) await demandOneWinner(store, other, `key${round}`);
  }),

  // This is how a deferred call is claimed.
  'setIfAbsent() with ttlMs lets one of many callers win': needing(
    ['setIfAbsent', 'expireAfter'],
    async (store, other) => {
      for (const round of range(3)) await demandOneWinner(store, other, `key${round}`, { ttlMs: LONG_TTL_MS });
    },
  ),

  'A key that setIfAbsent() wrote does not expire early': needing(['setIfAbsent', 'expireAfter'], (store, other) =>
    demandFullLife(other, () => store.setIfAbsent('key', 'value', { ttlMs: MEDIUM_TTL_MS })),
  ),

  'setIfAbsent() takes ttlMs, for its own write only': needing(['setIfAbsent', 'expireAfter'], async (store, other) => {
    await store.set('taken', 'old');
    for (const key of ['taken', 'free']) await store.setIfAbsent(key, 'new', { ttlMs: SHORT_TTL_MS });
    await untilExpired(other, 'free');
    await other.expectValue('taken', 'old');
  }),

  'setIfAbsent() takes an expired key for a missing one': needing(
    ['setIfAbsent', 'expireAfter'],
    async (store, other) => {
      await store.set('key', 'old', { ttlMs: SHORT_TTL_MS });
      await outlast(store);
      await demandOneWinner(store, other, 'key');
    },
  ),

  'A key that is set with ttlMs expires': needing(['expireAfter'], async (store, other) => {
    await store.set('key', 'value', { ttlMs: SHORT_TTL_MS });
    await untilExpired(other, 'key');
  }),

  'A key does not expire early, even with a ttlMs of 30 days': needing(['expireAfter'], async (store, other) => {
    await demandFullLife(other, () => store.set('key', 'value', { ttlMs: MEDIUM_TTL_MS }));
    await store.set('minutes', 'value', { ttlMs: 200_000 });
    await store.set('month', 'value', { ttlMs: MONTH_MS });
    await store.set('renewed', 'value');
    await store.expireAfter('renewed', MONTH_MS);
    await outlast(store);
    for (const key of ['minutes', 'month', 'renewed']) await other.expectValue(key, 'value');
  }),

  'set() without options ends an expiry': needing(['expireAfter'], async (store, other) => {
    await outlast(store, await beforeExpiry(store, () => other.set('key', 'new')));
    await store.expectValue('key', 'new');
  }),

  'set() with ttlMs replaces an earlier expiry': needing(['expireAfter'], async (store, other) => {
    await outlast(store, await beforeExpiry(store, () => other.set('key', 'new', { ttlMs: LONG_TTL_MS })));
    await store.expectValue('key', 'new');
  }),

  'expireAfter() makes a key expire': needing(['expireAfter'], async (store, other) => {
    await store.set('endless', 'value');
    await store.set('long', 'value', { ttlMs: LONG_TTL_MS });
    for (const key of ['endless', 'long']) await other.expireAfter(key, SHORT_TTL_MS);
    for (const key of ['endless', 'long']) await untilExpired(store, key);
  }),

  'expireAfter() replaces an earlier expiry': needing(['expireAfter'], async (store, other) => {
    await outlast(store, await beforeExpiry(store, () => other.expireAfter('key', LONG_TTL_MS)));
    await store.expectValue('key', 'old');
  }),

  'expireAfter() leaves a missing or expired key missing': needing(['expireAfter'], async (store, other) => {
    await store.set('expired', 'old', { ttlMs: SHORT_TTL_MS });
    await outlast(store);
    for (const key of ['missing', 'expired']) {
      await other.expireAfter(key, LONG_TTL_MS);
      await store.expectValue(key, undefined);
    }
  }),

  'keepTtl replaces the value and keeps the expiry': needing(['expireAfter'], async (store, other) => {
    await store.set('endless', 'old');
    await store.set('long', 'old', { ttlMs: LONG_TTL_MS });
    for (const key of ['endless', 'long']) await other.set(key, 'new', { keepTtl: true });
    const ttlMs = await beforeExpiry(store, () => other.set('key', 'new', { keepTtl: true }));
    await untilExpired(store, 'key', ttlMs);
    for (const key of ['endless', 'long']) await store.expectValue(key, 'new');
  }),

  'keepTtl leaves a missing or expired key missing': needing(['expireAfter'], async (store, other) => {
    await store.set('expired', 'old', { ttlMs: SHORT_TTL_MS });
    await outlast(store);
    for (const key of ['missing', 'expired']) {
      await other.set(key, 'new', { keepTtl: true });
      await store.expectValue(key, undefined);
    }
  }),

  'listKeys() gives each key under a prefix once': needing(['listKeys'], async (store, other) => {
    const keys = [...range(MANY_KEYS).map((index) => `kind/${index}`), 'kind/deep/er'];
    for (const key of [...keys, 'kinds/1', 'other/kind/1', 'kind/deleted']) await store.set(key, 'value');
    await store.delete('kind/deleted');
    await store.withLock('kind/locked', () => other.expectKeys('kind/', keys));
    await other.expectKeys('kind/de', ['kind/deep/er']);
    await other.expectKeys('none/', []);
  }),

  'listKeys() takes its prefix as plain text': needing(['listKeys'], async (store, other) => {
    const keys = AWKWARD_KEYS.map((key) => `${key}/id`);
    for (const key of keys) await store.set(key, 'value');
    for (const prefix of ['', ...AWKWARD_KEYS.map((key) => `${key}/`)]) {
      await other.expectKeys(
        prefix,
        keys.filter((key) => key.startsWith(prefix)),
      );
    }
  }),

  'listKeys() leaves out expired keys': needing(['listKeys', 'expireAfter'], async (store, other) => {
    await store.set('kind/expired', 'value', { ttlMs: SHORT_TTL_MS });
    await store.set('kind/live', 'value', { ttlMs: LONG_TTL_MS });
    await outlast(store);
    await other.expectKeys('kind/', ['kind/live']);
  }),

  'A watcher is told of a set(), and then reads the new value': needing(['watch'], async (store, other) => {
    const { seen } = await watching(store, other);
    for (const [index, writer] of [other, store].entries()) {
      await writer.set('key', `value ${index}`);
      await store.until('the listener to read the new value', () => seen.includes(`value ${index}`));
    }
  }),

  'A watcher is told of a set() with options': needing(['watch', 'expireAfter'], async (store, other) => {
    const { seen } = await watching(store, other);
    for (const [index, options] of [{ ttlMs: LONG_TTL_MS }, { keepTtl: true }].entries()) {
      await other.set('key', `value ${index}`, options);
      await store.until('the listener to read the new value', () => seen.includes(`value ${index}`));
    }
  }),

  'A watcher is told of a delete()': needing(['watch'], async (store, other) => {
    const { seen } = await watching(store, other);
    seen.length = 0;
    await other.delete('key');
    await store.until('the listener to find the key missing', () => seen.includes(undefined));
  }),

  'A watcher is told of a setIfAbsent()': needing(['watch', 'setIfAbsent'], async (store, other) => {
    const { seen } = await watching(store, other);
    await other.delete('key');
    await pause();
    await other.setIfAbsent('key', 'new');
    await store.until('the listener to read the new value', () => seen.includes('new'));
  }),

  'Stopping a watcher ends its calls, and no others': needing(['watch'], async (store, other) => {
    const [stopped, staying] = [await watching(store, other), await watching(store, other)];
    stopped.stop();
    await pause();
    stopped.seen.length = 0;
    await other.set('key', 'later');
    await store.until('the other listener to be called', () => staying.seen.includes('later'));
    await pause();
    demand(!stopped.seen.includes('later'), 'The listener was called after it had been stopped.');
  }),

  // Only an older version of a store can write an unlisted record, so the checker has none to look for.
  'readUnlisted() gives a list, and changes nothing': needing(['readUnlisted'], async (store) => {
    await store.set('kind/key', 'value');
    await store.list('readUnlisted', 'kind/');
    await store.expectValue('kind/key', 'value');
  }),

  'deleteUnlisted() gives a list, and spares other records': needing(['deleteUnlisted'], async (store) => {
    await store.set('kinds/key', 'value');
    await store.list('deleteUnlisted', 'kind/');
    await store.set('kind/later', 'value');
    for (const key of ['kinds/key', 'kind/later']) await store.expectValue(key, 'value');
  }),
};
