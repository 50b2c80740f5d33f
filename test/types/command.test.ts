import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { user } from '../cli/support.js';
import { projectRoot } from '../support/index.js';
import { Puppet, tool } from '../support/puppet.js';

const order = (more = {}) =>
  tool('place-order', {
    description: 'Places an order.\nIt\'s "final".',
    inputSchema: {
      type: 'object',
      properties: {
        size: {
          enum: ['a very long name for a choice', 'it\'s "another" long name for one', 'production', 'and one more'],
        },
        名前: { type: 'array', items: { type: ['string', 'null'] } },
        count: { type: 'integer', description: 'How many.' },
        ...more,
      },
    },
  });

async function setUp(config = {}, others = {}) {
  const puppet = await Puppet.start({ tools: [order(), 'ping'] });
  onTestFinished(() => puppet.stop());
  const { run, cwd } = user({ shop: puppet.config(config), ...others });
  const check = (text) => {
    writeFileSync(join(cwd, 'tools.ts'), text);
    return run(['types', '--check', 'tools.ts']);
  };
  return { puppet, run, check };
}

it('accepts its own output, also after a formatter and a Windows checkout', async () => {
  const { run, check, puppet } = await setUp();
  const { stdout, code } = await run(['types']);
  expect([code, stdout]).toEqual([0, expect.stringContaining('export interface Tools {\n  ping: {')]);
  const biome = [
    join(projectRoot, 'node_modules/@biomejs/biome/bin/biome'),
    'format',
    '--stdin-file-path=src/tools.ts',
  ];
  const flags = ['--semicolons=as-needed', '--indent-style=tab', '--line-width=60'];
  const formatted = execFileSync(process.execPath, [...biome, ...flags], {
    cwd: projectRoot,
    input: stdout,
  }).toString();
  expect(formatted).toContain("| 'production'");
  puppet.setTools(['ping', order()]);
  const saved = `\ufeff/* eslint-disable */\n${formatted}`.replaceAll('\n', '\r\n');
  expect(await check(saved)).toMatchObject({ code: 0, stdout: '' });
});

it('exits 1 and names the tools that differ, whatever the cache holds', async () => {
  const { run, check, puppet } = await setUp();
  const { stdout } = await run(['types']);
  expect((await check(stdout.replace('(string | null)[]', 'string | null[]'))).code).toBe(1);
  expect((await check('')).code).toBe(1);
  puppet.setTools([order({ count: { type: 'string' } }), 'pong']);
  const { code, stderr } = await check(stdout);
  expect(code).toBe(1);
  expect(stderr).toContain('added: "pong"\n  removed: "ping"\n  changed: "place-order"');
});

it('prints no types while a server is down, and refuses a missing file', async () => {
  const { run } = await setUp({}, { broken: { command: process.execPath, args: ['-e', '0'] } });
  expect(await run(['types'])).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('"broken"') });
  expect((await run(['types', '-s', 'shop', '--big-integers'])).stdout).toContain('count?: number | bigint;');
  expect(await run(['types', '--check', 'none.ts'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('none.ts'),
  });
});

it('prints no secret of the config, and no type that its absence spoils', async () => {
  const { run, puppet } = await setUp({ headers: { 'X-Api-Key': 'production' } });
  puppet.setTools([order({ size: { type: 'string', enum: ['production', 'test'], default: 'production' } })]);
  const { stdout } = await run(['types']);
  expect(stdout).toContain('size?: string;');
  expect(stdout).not.toContain('production');
});
