import { expect, it } from 'vitest';
import { cleaner, shop, spawnLog, user } from './support.js';

it.each([
  ['patchbay tools', 'patchbay call none | cat'],
  ['patchbay tools | cat', 'patchbay call none'],
  ['patchbay tools', 'patchbay call used__none | cat'],
  ['patchbay tools', 'patchbay prompt plan dry_run=x | cat'],
])('on a terminal, after `%s`, `%s` starts only its own server', async (listing, call) => {
  const [spawns, used] = [spawnLog(), cleaner()];
  const { inTerminal } = user({ unused: shop(spawns.env), used: used.config });
  expect(await inTerminal(`${listing}; ${call}`).exited).toBe(0);
  expect([used.calls().length, spawns.pids().length]).toEqual([1, 1]);
});
