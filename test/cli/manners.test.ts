import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { describe, expect, it } from 'vitest';
import { fixture, isRunning, linesOf, nodeServer, tempDir, unruly } from '../support/index.js';
import { helper, ON_TERMINAL, rowsOf, shop, spawnLog, user } from './support.js';
import { unixOnly } from '../support/platform.js';

const MB = 1024 * 1024;
const fast = nodeServer(fixture('fast-server.mjs'));
const hasEscapes = (text) => ['\u001b', '\u0007', '\u009b', '\u202e'].some((code) => text.includes(code));

it('loads no container for --help', async () => {
  const folder = tempDir();
  const [hooks, preload, log] = ['hooks.mjs', 'preload.mjs', 'log'].map((name) => join(folder, name));
  const record = `appendFileSync(${JSON.stringify(log)}, url + '\\n')`;
  writeFileSync(
    hooks,
    `import { appendFileSync } from 'node:fs'; export const load = (url, context, next) => (${record}, next(url, context));`,
  );
  writeFileSync(preload, `import { register } from 'node:module'; register('./hooks.mjs', import.meta.url);`);
  const { stdout, code } = await user().run(['--help'], {
    env: { NODE_OPTIONS: `--import=${pathToFileURL(preload).href}` },
  });
  expect([code, stdout]).toEqual([0, expect.stringContaining('Usage: patchbay')]);
  expect(new Set(linesOf(log).flatMap((url) => /node_modules\/([^/]+)/.exec(url)?.[1] ?? []))).toEqual(
    new Set(['commander']),
  );
});

describe('on a terminal', () => {
  it('aligns and colours a table, cuts it to fit, and heeds NO_COLOR', async () => {
    const { run } = user({ 店: shop() });
    const coloured = await run(['tools'], { env: ON_TERMINAL });
    const plain = await run(['tools'], { env: { ...ON_TERMINAL, NO_COLOR: '1' } });
    expect(coloured.stdout).toContain('\u001b[36morder');
    expect(stripVTControlCharacters(coloured.stdout)).toBe(plain.stdout);
    const lines = plain.stdout.split('\n');
    expect(lines.slice(0, 2)).toEqual([
      'TOOL    SERVER  DESCRIPTION',
      'order   店      Places an order for a product.',
    ]);
    expect([lines[6].length, lines[6].at(-1)]).toEqual([59, '…']);
  });

  it('shows progress on slow work, which a pipe does not get', async () => {
    const spawns = spawnLog();
    const { start } = user({ shop: shop(spawns.env) });
    const [piped, shown] = [start(['call', 'hang']), start(['call', 'hang'], ON_TERMINAL)];
    await expect.poll(() => spawns.lines().filter((line) => line === 'hanging')).toHaveLength(2);
    await expect.poll(shown.stderr).toMatch(/Calling hang \S*1s/);
    expect(piped.stderr()).toMatch(/^Using .*\n$/);
  });
});

describe("a server's secrets and escape codes", () => {
  const API_KEY = 'sk-very-secret-key';
  const runShop = ['run', '-e', `API_KEY=${API_KEY}`, process.execPath, helper('shop-server.mjs')];

  it.each([
    [['servers']],
    [['tools']],
    [['tools', '--json']],
    [['tools', 'nasty']],
    [['resources', '--json']],
    [runShop],
  ])('are not in the output of %j', async (args) => {
    const { run } = user({ shop: shop({ API_KEY }), dying: shop({ API_KEY }, ['--die']) });
    const { stdout, stderr } = await run(args, { input: '{"id":1,"method":"nope"}', env: { MCP_DEBUG: '1' } });
    expect(stdout).toContain('[redacted]');
    expect(stdout + stderr).not.toContain(API_KEY);
    expect(hasEscapes(stdout + stderr)).toBe(false);
  });

  it('cannot forge a row, and a hidden URI can still be read', async () => {
    const { run } = user({ shop: shop({ API_KEY }) });
    expect(rowsOf((await run(['tools'])).stdout).map((row) => row.length)).toEqual([3, 3, 3, 3, 3, 3]);
    expect((await run(['read', 'shop://[redacted]/stock'])).stdout).toBe(
      `${`shop://${API_KEY}/stock`.length} characters`,
    );
  });

  it("stay in a tool's result for a pipe, and are disarmed for a terminal", async () => {
    const { run } = user({ shop: shop() });
    const [piped, shown] = await Promise.all([{}, ON_TERMINAL].map((env) => run(['call', 'nasty'], { env })));
    expect([hasEscapes(piped.stdout), hasEscapes(shown.stdout)]).toEqual([true, false]);
  });
});

describe('pipes', () => {
  const request = JSON.stringify({
    id: 1,
    method: 'tools/call',
    params: { name: 'blob', arguments: { bytes: 2 * MB } },
  });

  it.each([[['call', 'blob', `bytes=${2 * MB}`, '--json']], [['run', fast.command, ...fast.args]]])(
    'gives a slow reader all of a 2 MB result from %j',
    async (args) => {
      const { child, ended } = user({ fast }).start(args);
      child.stdin.end(request);
      child.stdout.on('data', () => {
        child.stdout.pause();
        void sleep(20).then(() => child.stdout.resume());
      });
      const { stdout, code } = await ended;
      const printed = JSON.parse(stdout);
      expect([code, (printed.result ?? printed).content[0].text.length]).toEqual([0, 2 * MB]);
    },
  );

  it('ends quietly when its reader has gone', async () => {
    const spawns = spawnLog();
    const { child, ended } = user({ fast: { ...fast, env: spawns.env } }).start([
      'call',
      'blob',
      `bytes=${8 * MB}`,
      '-c',
      'mcp.json',
    ]);
    child.stdout.once('data', () => child.stdout.destroy());
    expect(await ended).toMatchObject({ code: 0, stderr: '' });
    expect(spawns.pids().map(isRunning)).toEqual([false]);
  });
});

describe('Ctrl-C', () => {
  const hang = JSON.stringify({ id: 1, method: 'tools/call', params: { name: 'hang' } });

  it.each([
    ['call', () => ['call', 'hang', '-c', 'mcp.json']],
    ['run', ({ SPAWN_FILE }) => ['run', `SPAWN_FILE=${SPAWN_FILE}`, process.execPath, helper('shop-server.mjs')]],
  ])('ends %s quietly, and leaves no process', async (_, argsFor) => {
    unixOnly('signals');
    const spawns = spawnLog();
    const { child, ended } = user({ shop: shop(spawns.env) }).start(argsFor(spawns.env));
    child.stdin.write(`${hang}\n`);
    await expect.poll(spawns.lines).toContain('hanging');
    child.kill('SIGINT');
    expect(await ended).toMatchObject({ code: 130, stdout: '', stderr: expect.not.stringContaining('error') });
    expect(spawns.pids().map(isRunning)).toEqual([false]);
  });

  it.each([1, 2])('pressed %i times also ends a server that ignores signals, and a grandchild', async (times) => {
    unixOnly('signals');
    const { start } = user({ stubborn: unruly('stubborn'), parent: unruly('grandchild') });
    const { child, stdout, ended } = start(['serve']);
    const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
    const clientInfo = { name: 'test', version: '1' };
    send({ id: 0, method: 'initialize', params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo } });
    send({ method: 'notifications/initialized' });
    const pids = () => [...stdout().matchAll(/"text":"(\d+)"/g)].map(([, pid]) => pid);
    let lists = 0;
    const listAgain = () => send({ id: `list-${lists++}`, method: 'tools/list' }) && stdout();
    await expect.poll(listAgain, { interval: 200 }).toMatch(/__pid/);
    ['pid', /\w+__pid/.exec(stdout())[0], 'grandchild_pid'].forEach((name, index) =>
      send({ id: index + 1, method: 'tools/call', params: { name } }),
    );
    await expect.poll(pids).toHaveLength(3);

    for (let press = 0; press < times; press++) {
      child.kill('SIGINT');
      await sleep(50);
    }
    expect((await ended).code).toBe(130);
    await expect.poll(() => pids().filter(isRunning)).toEqual([]);
  });
});
