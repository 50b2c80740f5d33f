import { EncryptedStore, FileStore, MemoryStore } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { minimalStore } from '../stores/contract.js';
import { tempDir } from '../support/index.js';
import { confirmationOf } from './support.js';
import { CALLS, inTurn, QUESTIONS, trafficGrowth } from './traffic.js';

const KEYS = [Buffer.alloc(32, 1).toString('base64')];
const shared = (store) => [store, store, store];
const inMemory = () => shared(new MemoryStore());

function inFolder() {
  const folder = tempDir();
  return [1, 2, 3].map(() => new FileStore(folder));
}

/** Each call is to a tool of its own, whose approval is in the store. */
const ALWAYS = {
  ...CALLS,
  answer: 'always',
  ask(approvals, at, store) {
    const recall = async () => ({ approved: (await store.get(`approval/${at}`)) !== undefined, changes: [] });
    const approval = { recall, remember: () => store.set(`approval/${at}`, 'yes') };
    return approvals.requestConfirmation(confirmationOf({ originalName: `tool-${at}`, approval }));
  },
};

describe('an answer costs the store as much with 200 requests waiting as with 20', () => {
  describe.each([
    ['in memory', inMemory],
    ['encrypted', () => shared(new EncryptedStore(new MemoryStore(), { keys: KEYS }))],
    ['in a state folder', inFolder],
  ])('%s', (_, openStores) => {
    test.each([
      ['all at once', {}],
      ['in turn', { order: inTurn }],
      ['in turn, with watchers', { order: inTurn, watchOn: ['b', 'c'] }],
      ['in turn, on the replica where they wait', { order: inTurn, answerOn: 'a', watchOn: ['c'] }],
      ['questions, all at once, with watchers', { requests: QUESTIONS, watchOn: ['b', 'c'] }],
      ['"always" for different tools, in turn', { requests: ALWAYS, order: inTurn }],
    ])('%s', async (_form, options) => {
      expect(await trafficGrowth(openStores, options)).toBeLessThan(1.5);
    });
  });

  test.each([
    ['all at once', {}],
    ['in turn, on the replica where they wait', { order: inTurn, answerOn: 'a' }],
  ])('on a store with only the required methods, %s', async (_, options) => {
    expect(await trafficGrowth(() => shared(minimalStore()), options)).toBeLessThan(1.5);
  });

  test('with a second between the answers', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const order = (ids, answer) => inTurn(ids, (id) => vi.advanceTimersByTimeAsync(1000).then(() => answer(id)));
    expect(await trafficGrowth(inMemory, { order, watchOn: ['c'] })).toBeLessThan(1.5);
  });
});
