import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ERAS, eraServer } from '../eras/support.js';
import { nodeServer, tempDir, textOf } from '../support/index.js';
import { connectHost, PATCHBAY, rawServer, serveArguments } from './support.js';

/** Has `patchbay tools` start each server once. */
const fillCache = (args) =>
  execFileSync(process.execPath, [PATCHBAY, 'tools', ...args.slice(1, 5)], { stdio: 'ignore' });

test.each(ERAS)(
  'a %s client gets a cached server’s tools under their names while it starts, and a call waits',
  async (era) => {
    const gate = join(tempDir(), 'gate');
    const args = serveArguments({ slow: rawServer(['slow', '--start-after', gate]), quick: rawServer(['quick']) });
    writeFileSync(gate, '');
    fillCache(args);
    rmSync(gate);

    const { toolNames, call, client } = await connectHost(era, nodeServer(PATCHBAY, args), { roots: () => [] });
    expect(await toolNames()).toEqual(expect.arrayContaining(['who', 'quick__who']));
    expect((await client.listPrompts()).prompts.map(({ name }) => name)).toEqual(['say', 'quick__say']);
    const waiting = call('who');
    expect(textOf(await call('quick__who'))).toBe('quick');
    writeFileSync(gate, '');
    expect(textOf(await waiting)).toBe('slow');
  },
);

test.each([
  ['nothing', {}],
  ['elicitation', { onElicitation: () => ({ action: 'cancel' }) }],
])('--lazy starts only the cached server that is called, for a host that declares %s', async (_, handlers) => {
  const [used, unused] = await Promise.all(
    ['used', 'unused'].map((name) => eraServer('handshake', 'stdio', ['--name', name])),
  );
  const args = serveArguments({ used: used.config, unused: unused.config }, '--lazy');
  fillCache(args);
  const { toolNames, call, client } = await connectHost('handshake', nodeServer(PATCHBAY, args), handlers);
  expect(await toolNames()).toEqual(expect.arrayContaining(['echo', 'unused__echo']));
  expect((await client.listResources()).resources).toHaveLength(2);
  expect([used.count('start'), unused.count('start')]).toEqual([1, 1]);
  expect(textOf(await call('echo', { text: 'up' }))).toBe('up');
  expect([used.count('start'), unused.count('start')]).toEqual([2, 1]);
});

test.each(ERAS)(
  '--code gives a %s client a program in place of the tools, with progress that only rises',
  async (era) => {
    const { config } = await eraServer('handshake');
    const { toolNames, call } = await connectHost(era, nodeServer(PATCHBAY, serveArguments({ era: config }, '--code')));
    expect(await toolNames()).toEqual(['find_tools', 'run_code']);
    const steps = [];
    const code =
      'await tools.era.count({ to: 2 }); await tools.era.count({ to: 2 }); return await tools.era.echo({ text: "done" });';
    expect(textOf(await call('run_code', { code }, { onprogress: ({ progress }) => steps.push(progress) }))).toContain(
      'done',
    );
    expect(steps).toEqual([1, 2, 3, 4]);
  },
);
