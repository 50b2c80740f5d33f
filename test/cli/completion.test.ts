import { spawnSync } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { linesOf } from '../support/index.js';
import { desk, shop, spawnLog, user } from './support.js';

const SHELLS = {
  bash: ['bash --norc -i', 'eval "$(patchbay completion bash)"'],
  zsh: ['zsh -f -i', 'autoload -U compinit; compinit -u -D; source <(patchbay completion zsh)'],
  fish: ['fish --no-config -i', 'patchbay completion fish | source'],
};
const installed = Object.keys(SHELLS).filter((shell) => spawnSync(shell, ['--version']).status === 0);

/** What is typed, and the words that the command then gets. */
const LINES = [
  ['cal\tord\tcou\t2', 'call|order|count=2'],
  ['call -s de\tshi\tsp\tby:\t', 'call|-s|desk|ship|speed=by:next day'],
  ['call ship t\tz\t1', 'call|ship|to.zip=1'],
  ['call odd \t1', 'call|odd|$(touch pwned)=1'],
  ['call order code@=lett\t', 'call|order|code@=letter.txt'],
  ['tools --fr\topenc\t--config lett\t', 'tools|--from|opencode|--config|letter.txt'],
];

it.each(installed)(
  '%s completes commands, servers, tools and parameters, and starts no server',
  { timeout: 180_000 },
  async (shell) => {
    const spawns = spawnLog();
    const { cwd, run, inTerminal } = user({ shop: shop(spawns.env), desk: desk(spawns.env) });
    writeFileSync(join(cwd, 'letter.txt'), '');
    await run(['tools']);
    const [start, setUp] = SHELLS[shell];
    const { bin, type, after, exited } = inTerminal(`exec ${start}`);
    writeFileSync(join(bin, 'record'), '#!/bin/sh\nshift\nIFS="|"\necho "$*" >> typed\necho RECORDED\n', {
      mode: 0o755,
    });
    type(`${setUp}; printf 'RECORD%s\\n' ED\r`);
    for (const [keys] of LINES) await after('RECORDED', `patchbay ${keys}\x01record \r`);
    // A shell saves its history as it ends, which must be before its home is removed.
    await after('RECORDED', 'exit\r');
    await exited;
    expect(linesOf(join(cwd, 'typed'))).toEqual(LINES.map(([, words]) => words));
    expect([spawns.pids().length, existsSync(join(cwd, 'pwned'))]).toEqual([2, false]);
  },
);

it('offers what is cached, and starts no server for the rest', async () => {
  const spawns = spawnLog();
  const { run } = user({ shop: shop(), desk: desk(spawns.env) });
  await run(['tools', '-s', 'shop']);
  const offered = async (line) => (await run(['__complete', 'fish', '--', `patchbay ${line}`])).stdout;
  expect(
    await Promise.all(['call r', 'login ', 'prompt ', 'prompt thanks ', 'call order gift=t'].map(offered)),
  ).toEqual([
    'refuse\tAlways reports an error.\n',
    'shop\t\ndesk\t\n',
    'thanks\tThanks a buyer.\n',
    'buyer=\t\n',
    'gift=true\t\n',
  ]);
  expect(spawns.pids()).toEqual([]);
});
