import type { Worker } from 'node:worker_threads';
import type { ClientManager } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { loopCpuMs } from '../support/blocks.js';
import { testPool } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';
import { OK, outcomeOf, taking, UNFINISHED } from './support.js';

const RUNAWAY = `${'a'.repeat(60)}b`;
const inputSchema = taking({ v: { pattern: '^(?=(a+)+$)' } });
/** Its values are always checked in a thread. */
const large = taking(Object.fromEntries(Array.from({ length: 4000 }, (_, index) => [`p${index}`, {}])));

async function twoTenants(): Promise<[noisy: ClientManager, quiet: ClientManager]> {
  const puppet = await startPuppet({ tools: [tool('t', { inputSchema }), tool('large', { inputSchema: large })] });
  const pool = testPool({ servers: () => ({ s: puppet.config() }) });
  const managerOf = (tenant: string): Promise<ClientManager> =>
    new Promise((resolve) => {
      const held = new Promise<void>((release) => onTestFinished(() => release()));
      void pool.use(tenant, (manager: ClientManager) => (resolve(manager), held));
    });
  const managers = await Promise.all([managerOf('noisy'), managerOf('quiet')]);
  for (const manager of managers) await manager.executeTool('t', {});
  return managers;
}

function runaways(manager: ClientManager, count: number, signal: AbortSignal, more = {}): Promise<string>[] {
  const call = (): Promise<unknown> => manager.executeTool('t', { v: RUNAWAY, ...more }, { signal });
  return Array.from({ length: count }, () => call().then(String, (error: { code: string }) => error.code));
}

test('the checks of aborted calls are not run', async () => {
  const [noisy, quiet] = await twoTenants();
  const [stop, before] = [new AbortController(), loopCpuMs()];
  const calls = runaways(noisy, 200, stop.signal);
  stop.abort();
  expect(new Set(await Promise.all(calls))).toEqual(new Set(['ABORTED']));
  for (const manager of [quiet, noisy]) expect(await outcomeOf(manager.executeTool('t', { v: 'aa' }))).toBe(OK);
  // Running them would take 4 s.
  expect(loopCpuMs() - before).toBeLessThan(1000);
});

test("a tenant's checks do not wait for another's queue, on the event loop or for a thread", async () => {
  const [noisy, quiet] = await twoTenants();
  const [stop, before] = [new AbortController(), loopCpuMs()];
  let ended = 0;
  const calls = runaways(noisy, 200, stop.signal).map((call) => call.then(() => ended++));
  expect(await outcomeOf(quiet.executeTool('t', { v: 'aa' }))).toBe(OK);
  expect(loopCpuMs() - before).toBeLessThan(1000);
  await vi.waitUntil(() => ended > 0, { timeout: 50_000 });
  expect(await outcomeOf(quiet.executeTool('large', { p1: 1 }))).toBe(OK);
  expect(ended).toBeLessThan(50);
  stop.abort();
  await Promise.all(calls);
});

test('a check that is running in a thread is stopped when its call ends', async () => {
  const [noisy] = await twoTenants();
  expect(await outcomeOf(noisy.executeTool('t', { v: RUNAWAY }))).toEqual(UNFINISHED);
  const { Worker: Thread } = await import('node:worker_threads');
  const posts = vi.spyOn(Thread.prototype, 'postMessage');
  onTestFinished(() => posts.mockRestore());
  const stop = new AbortController();
  const [call] = runaways(noisy, 1, stop.signal, { padding: 'x'.repeat(25_000_000) });
  const thread = (await vi.waitUntil(() => posts.mock.contexts[0], { timeout: 50_000 })) as Worker;
  stop.abort();
  expect(await call).toBe('ABORTED');
  await expect.poll(() => thread.threadId).toBe(-1);
  expect(await outcomeOf(noisy.executeTool('large', {}))).toBe(OK);
});

test("a call's timeout applies while its check waits", async () => {
  const [noisy] = await twoTenants();
  await expect(noisy.executeTool('t', { v: RUNAWAY }, { timeout: 50 })).rejects.toMatchObject({ code: 'TIMEOUT' });
});

test('a call goes on if the one that began to compile its schema is aborted', async () => {
  const [noisy] = await twoTenants();
  const stop = new AbortController();
  const first = noisy.executeTool('large', {}, { signal: stop.signal });
  const second = noisy.executeTool('large', {});
  stop.abort();
  await expect(first).rejects.toMatchObject({ code: 'ABORTED' });
  expect(await outcomeOf(second)).toBe(OK);
});
