import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { createMcpClient, MCPProcess } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test } from 'vitest';
import { fixture, isRunning, linesOf, nodeServer, projectRoot, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { connected, SERVER } from './support.js';
import { isWindows, unixOnly } from '../support/platform.js';

const STUBBORN = [process.execPath, fixture('unruly-server.mjs'), 'stubborn'];

describe.concurrent('close leaves no', () => {
  // These wait out the shutdown bound, so they run side by side.
  async function survivors(config, pidsOf) {
    const client = createMcpClient(config);
    const call = async (tool, args = {}) => ((await client.callTool(tool, args)).content[0] as { text: string }).text;
    await client.connect();
    const pids = await pidsOf(call);
    const before = pids.filter(isRunning);
    await client.disconnect();
    return { before: before.length, after: pids.filter(isRunning).length };
  }

  test.for([
    ['sh -c', { command: 'sh', args: ['-c', '"$@"; true', 'sh', ...STUBBORN] }],
    [
      'npx',
      { command: 'npx', args: ['--offline', '--no-update-notifier', '-c', `node "${STUBBORN.slice(1).join('" "')}"`] },
    ],
  ])('stubborn server behind %s', async ([, config], { expect, skip }) => {
    skip(isWindows && config.command === 'sh', 'Unix only: sh');
    expect(await survivors(config, async (call) => [await call('pid')])).toEqual({ before: 1, after: 0 });
  });

  test('stubborn grandchild, even in a session of its own', async ({ expect }) => {
    const both = (call) => Promise.all([call('spawn', { detached: false }), call('spawn', { detached: true })]);
    expect(await survivors(nodeServer(SERVER), both)).toEqual({ before: 2, after: 0 });
  });
});

test('a crash is reported although a grandchild holds the pipes, and the grandchild is ended', async () => {
  const { call } = await connected();
  const grandchild = await call('spawn');
  await expect(call('die', { pieces: [] })).rejects.toThrow(/code 7/);
  await expect.poll(() => isRunning(grandchild)).toBe(false);
});

test.runIf(process.platform === 'linux')('an orphan in a process group of its own is ended', async () => {
  const rpc = new MCPProcess({ command: 'bash', args: ['-c', 'set -m; sleep 60 & echo "{\\"pid\\":$!}"; read'] });
  const greeting = once(rpc, 'handshake');
  await rpc.start();
  const [{ pid }] = await greeting;
  await Promise.all([once(rpc, 'exit'), rpc.write({ method: 'exit' })]);
  await rpc.close();
  expect(isRunning(pid)).toBe(false);
});

test('concurrent connects share one child', async () => {
  const SPAWN_FILE = join(tempDir(), 'pids');
  const client = createMcpClient(nodeServer(SERVER, [], { env: { SPAWN_FILE } }));
  await Promise.all([client.connect(), client.connect(), client.connect()]);
  await client.disconnect();
  expect(linesOf(SPAWN_FILE)).toHaveLength(1);
});

test('a close during connect leaves nothing', async () => {
  const pids = join(tempDir(), 'pids');
  const manager = testManager();
  const config = nodeServer('--eval', [
    'fs.writeFileSync(process.argv[1], `${process.pid}`); process.stdin.resume()',
    pids,
  ]);
  const connecting = manager.connectServer('slow', config).catch((error) => error);
  await expect.poll(() => linesOf(pids)).toHaveLength(1);
  await manager.close();
  expect(linesOf(pids).filter(isRunning)).toEqual([]);
  expect(await connecting).toMatchObject({ code: 'CLOSED' });
});

/** The host leads a group, as it would in a terminal. */
function startHost(task, nodeFlags: string[] = []) {
  const args = [...nodeFlags, join(projectRoot, 'test/stdio/host.mjs'), task];
  const host = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'ignore'], detached: true });
  onTestFinished(() => void host.kill('SIGKILL'));
  const lines = createInterface({ input: host.stdout })[Symbol.asyncIterator]();
  return { host, exited: once(host, 'exit'), next: async () => JSON.parse((await lines.next()).value) };
}

test.each([
  ['exit', undefined, [0, null]],
  ['throw', undefined, [1, null]],
  ['wait', 'SIGINT', [null, 'SIGINT']],
  ['wait', 'SIGKILL', [null, 'SIGKILL']],
])('children end with a host that is told to %s (%s), and it ends as it would alone', async (task, signal, status) => {
  if (signal) unixOnly('a signal to a process group');
  const { host, exited, next } = startHost(task);
  const { pids, addedHandlers } = await next();
  if (signal) process.kill(-host.pid!, signal);
  expect(await exited).toEqual(status);
  expect(addedHandlers).toBe(false);
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});

test('a host that handles Ctrl-C itself keeps its servers', async () => {
  unixOnly('a signal to a process group');
  const { host, next } = startHost('handle');
  const { pids } = await next();
  process.kill(-host.pid!, 'SIGINT');
  expect(await next()).toBe(pids[0]);
});

test('an endless message is refused at the default limit in a small heap, and the host then exits by itself', async () => {
  const { exited, next } = startHost('endless', ['--max-old-space-size=512']);
  const { peakMb, ...outcome } = await next();
  expect(outcome).toEqual({ code: 'TOO_LARGE', next: 'fine' });
  expect(peakMb).toBeLessThan(512);
  expect(await exited).toEqual([0, null]);
});
