import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../support/async/waiting.js';
import { asyncStep, demand, pause, range, shown } from './steps.js';
import type { StoreProbe } from './store-probe.js';

/** `other` is a second handle on the same data, or else the same store again. */
export type StoreRule = (store: StoreProbe, other: StoreProbe) => Promise<unknown>;

const LONG_KEY = 'k'.repeat(2000);

/**
 * Keys that a file system, a collation, a URL or a pattern would confuse. None leads out of its prefix if it is taken
 * for a path. The host hashes or escapes NUL and lone surrogates, which many databases cannot hold.
 */
export const AWKWARD_KEYS = [
  ...['a', 'A', 'a ', 'b', 'a/b', 'a//b', 'a/../b', 'a\\b', 'a_b', 'a.b', 'a:b', 'a%2Fb', 'a%', 'a*', 'a?b', '[a]'],
  ...['"a"/b', "a'b", 'a\nb', '__proto__', 'e', 'é', 'e\u0301', '日本', '🙂', '🙃', `${LONG_KEY}1`, `${LONG_KEY}2`],
];

const AWKWARD_VALUES = ['', ' a\r\n', '007', 'null', '{ "b": 1.0, "a": 9007199254740993 }', '\'"\\ é 日本 🙂'];

const ONE_PROCESS_HINT = 'If the store is for one process only, let make() return the same object each time.';

export const FIRST_STORE_RULE = 'It reads what it wrote';
export const readsBack: StoreRule = async (store) => {
  await store.set('key', 'value');
  await store.expectValue('key', 'value');
};

/** Makes `waiter` ask for a lock that is held, and demands that it waits until the release. */
async function demandWaits(waiter: StoreProbe, release: () => void, otherwise: string): Promise<void> {
  let hasRun = false;
  const waiting = waiter.withLock('key', async () => (hasRun = true));
  waiting.catch(ignore);
  await pause();
  demand(!hasRun, otherwise);
  release();
  await waiting;
}

/** The rules for the four methods that every store has. */
export const STORE_RULES: Record<string, StoreRule> = {
  'A missing key is undefined': async (store) => {
    await store.expectValue('missing', undefined);
    // These names are outside the checker's prefix, so they are only read, and a text is taken for someone's record.
    for (const name of ['__proto__', 'constructor']) {
      const value: unknown = await asyncStep(`get("${name}")`, store.space.timeout, () => store.plugin.get(name));
      demand(value === undefined || typeof value === 'string', `get("${name}") gave a value of type ${typeof value}.`);
    }
  },

  'set() replaces a value for every reader': async (store, other) => {
    await other.expectValue('key', undefined);
    for (const value of ['the first', 'next']) {
      await store.set('key', value);
      await Promise.all([store, other].map((reader) => reader.expectValue('key', value)));
    }
  },

  'delete() removes its key and no other, and takes a missing one': async (store, other) => {
    const neighbours = ['key2', 'key/below'];
    for (const key of ['key', ...neighbours]) await store.set(key, 'value');
    await store.expectValue('key', 'value');
    await other.delete('key');
    await store.expectValue('key', undefined);
    await other.delete('key');
    for (const key of neighbours) await store.expectValue(key, 'value');
  },

  'A value of any text is kept exactly': async (store, other) => {
    for (const [index, value] of AWKWARD_VALUES.entries()) {
      await store.set(`key${index}`, value);
      await other.expectValue(`key${index}`, value);
    }
  },

  'A large value is kept whole': async (store, other) => {
    const value = '日本🙂'.repeat(100_000);
    await store.set('key', value);
    demand((await other.get('key')) === value, 'A value of 1 MB came back changed.');
  },

  'Keys of any text are kept apart': async (store, other) => {
    for (const [index, key] of AWKWARD_KEYS.entries()) await store.set(key, `value ${index}`);
    for (const [index, key] of AWKWARD_KEYS.entries()) await other.expectValue(key, `value ${index}`);
    await Promise.all(AWKWARD_KEYS.map((key) => store.withLock(key, async () => {})));
    await Promise.all(AWKWARD_KEYS.map((key) => store.delete(key)));
  },

  'Writes to different keys at once are all kept': async (store, other) => {
    await Promise.all(range(20).map((index) => (index % 2 ? store : other).set(`key${index}`, 'value')));
    await Promise.all(range(20).map((index) => store.expectValue(`key${index}`, 'value')));
  },

  'A reader sees the old value or the new one': async (store, other) => {
    const values = ['a'.repeat(300_000), 'b'.repeat(200_000)];
    await store.set('key', values[1]!);
    for (const round of range(6)) {
      let isWritten = false;
      const writing = store.set('key', values[round % 2]!).finally(() => (isWritten = true));
      const reading = async (): Promise<void> => {
        const value = await other.get('key');
        const seen = typeof value === 'string' ? `${value.length} characters of neither` : shown(value);
        demand(values.includes(value!), `During a write, get() gave ${seen}.`);
        // A store that answers from memory would otherwise keep the write from its turn.
        await nextTurn();
        if (!isWritten) await reading();
      };
      await Promise.all([writing, reading()]);
    }
  },

  'withLock() passes on the result or the error of its work': async (store) => {
    const [result, error] = [{ is: 'the result' }, new Error('The work failed.')];
    const given = await store.withLock('returns', async () => result);
    demand(given === result, `It resolved to ${shown(given)}.`);
    const failure = await store.withLock('throws', () => Promise.reject(error)).catch((thrown: Error) => thrown);
    demand(failure?.cause === error, 'It did not reject with the error that the work threw.');
  },

  'A lock has one holder at a time': async (store) => {
    await demandWaits(store, await store.hold('key'), 'A second caller ran while the first held the lock.');
    await demandTurns([store]);
  },

  'A lock holds among all who share the store': async (store, other) => {
    if (store.plugin === other.plugin) return;
    const otherwise = `Two stores from make() share their data, but not their locks. ${ONE_PROCESS_HINT}`;
    await demandWaits(other, await store.hold('key'), otherwise);
    await demandTurns([store, other]);
  },

  'A lock is freed when its work throws': async (store, other) => {
    await store.withLock('key', () => Promise.reject(new Error('The work failed.'))).catch(ignore);
    for (const next of [store, other]) await next.withLock('key', async () => {});
  },

  'A lock does not block other keys': async (store, other) => {
    await store.hold('key');
    for (const next of [store, other]) await next.withLock('key2', async () => {});
  },

  'A lock is apart from the value of its key': async (store, other) => {
    await store.withLock('key', async () => {
      await store.expectValue('key', undefined);
      await store.set('key', 'value');
      await other.expectValue('key', 'value');
    });
    await store.expectValue('key', 'value');
  },

  'A signal ends the wait for a lock': async (store, other) => {
    const release = await store.hold('key');
    let hasRun = false;
    for (const waiter of [store, other]) {
      for (const isAborted of [true, false]) {
        const signal = isAborted ? AbortSignal.abort() : AbortSignal.timeout(10);
        const outcome = await waiter.withLock('key', async () => void (hasRun = true), signal).catch((e: Error) => e);
        demand(outcome instanceof Error, 'withLock() resolved, although the lock was held and its signal had aborted.');
        // An error with no cause is the checker's own, for a call that hangs.
        if (!('cause' in outcome)) throw outcome;
      }
    }
    release();
    await other.withLock('key', async () => {});
    await pause();
    demand(!hasRun, 'The work of a caller who had given up was run.');
  },

  'A signal does not free a lock that is held': async (store, other) => {
    const holder = new AbortController();
    const release = await store.hold('key', holder.signal);
    holder.abort();
    for (const waiter of [store, other]) waiter.withLock('key', async () => {}, AbortSignal.timeout(10)).catch(ignore);
    await demandWaits(store, release, 'After an abort, a caller ran while the work of the holder was under way.');
  },
};

async function demandTurns(stores: StoreProbe[]): Promise<void> {
  let [holders, maxHolders] = [0, 0];
  const work = async (): Promise<void> => {
    maxHolders = Math.max(maxHolders, ++holders);
    await sleep(5);
    holders--;
  };
  // Few callers, since a lock that polls may take a long pause for each.
  await Promise.all(range(4).map((index) => stores[index % stores.length]!.withLock('race', work)));
  demand(maxHolders === 1, `Of callers who asked together, ${maxHolders} held the lock at once.`);
}
