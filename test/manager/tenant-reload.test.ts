import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryStore } from 'mcp-patchbay';
import { expect, it } from 'vitest';
import { toolServer } from '../confirmation/support.js';
import { linkTo } from '../support/link.js';
import { testPool } from '../support/manager.js';

const toolsOf = (pool) => pool.use('ann', async (manager) => Object.keys(await manager.getAllTools()));

/** Pools on `stores`, and a function that saves one server with one tool, and reloads on a pool. */
async function replicas(...stores) {
  let saved = {};
  const pools = stores.map((store) => testPool({ store, servers: () => saved }));
  await Promise.all(pools.map(toolsOf));
  const change = (pool, name) => {
    saved = { s: toolServer([{ name }]).config };
    return pool.reload('ann');
  };
  return { pools, change };
}

it.each(['at once', 'as the slow signal is stored', 'when the first has resolved'])(
  'gives every replica the last of two changes, where the first is on a slow link and the second comes %s',
  async (moment) => {
    const store = new MemoryStore();
    let onSignal;
    const signalled = new Promise((resolve) => (onSignal = resolve));
    const slow = linkTo(store, async (name, key) => {
      await sleep(100);
      if (name === 'set' && key.includes('pool-reload')) onSignal();
    });
    const { pools, change } = await replicas(slow, store, store);
    const first = change(pools[0], 'first');
    await { 'as the slow signal is stored': signalled, 'when the first has resolved': first }[moment];
    await new Promise(setImmediate);
    await Promise.all([first, change(pools[1], 'last')]);
    expect(await Promise.all(pools.map(toolsOf))).toEqual([['last'], ['last'], ['last']]);
  },
);

it('applies a change here while the store hangs, and then one whose signal its own overwrites', async () => {
  const store = new MemoryStore();
  const link = linkTo(store);
  const { pools, change } = await replicas(link, store);
  link.setState('hung');
  const first = change(pools[0], 'first');
  await expect.poll(() => toolsOf(pools[0])).toEqual(['first']);
  await change(pools[1], 'last');
  link.setState('up');
  await first;
  expect(await Promise.all(pools.map(toolsOf))).toEqual([['last'], ['last']]);
});
