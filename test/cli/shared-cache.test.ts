import { expect, it } from 'vitest';
import { cleaner, shop, spawnLog, user } from './support.js';

it.each([
  ['patchbay tools', 'patchbay call none | cat'],
  ['patchbay tools | cat', 'patchbay call none'],
  ['patchbay tools', 'patchbay call used__none | cat'],
])('on a terminal, after `%s`, `%s` starts only its own server', async (listing, call) => {
  const [spawns, used] = [spawnLog(), cleaner()];
  const { inTerminal } = user({ unused: shop(spawns.env), used: used.config });
  expect(await inTerminal(`${listing}; ${call}`).exited).toBe(0);
  expect([used.calls(), spawns.pids().length]).toEqual([[{}], 1]);
});

it('so does `prompt`', async () => {
  const spawns = spawnLog();
  const { inTerminal } = user({ unused: shop(spawns.env), used: cleaner().config });
  const { exited, screen } = inTerminal('patchbay tools; patchbay prompt plan dry_run=x | cat; echo "code $?"');
  await exited;
  expect(screen()).not.toMatch(/No server offers/);
  expect(spawns.pids()).toHaveLength(1);
});
