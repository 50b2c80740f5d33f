import { AsyncLocalStorage } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Subscription } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { startHttpPuppet } from '../support/http-puppet.js';
import { testManager } from '../support/manager.js';

const PATIENT = { timeout: 60_000 };
const capabilities = { tools: {}, resources: { subscribe: true } };
const urisUpTo = (count: number) => Array.from({ length: count }, (_, index) => `note://${index}`);

/** A remote server that knows what is subscribed to, and the most such requests that it has had at once. */
async function setUp(era: string, config: object = {}) {
  const puppet = await startHttpPuppet({ era });
  const server = { subscribed: new Set<string>(), open: 0, mostOpen: 0, gate: Promise.resolve() };
  const answer = (change: 'add' | 'delete') => async (params: { uri: string }) => {
    server.mostOpen = Math.max(server.mostOpen, ++server.open);
    await Promise.all([server.gate, sleep(1)]);
    server.subscribed[change](params.uri);
    server.open--;
    return {};
  };
  puppet.answers = {
    initialize: () => ({ protocolVersion: '2025-11-25', capabilities }),
    'server/discover': () => ({ supportedVersions: ['2026-07-28'], capabilities }),
    'resources/subscribe': answer('add'),
    'resources/unsubscribe': answer('delete'),
  };
  const manager = testManager();
  await manager.connectServer('notes', puppet.config(config));
  const watch = (uris: string[], onUpdate?: () => void) => {
    const all = new Subscription();
    for (const uri of uris) all.add(manager.watchResource(uri, { server: 'notes' }).subscribe(onUpdate));
    return all;
  };
  const closeGate = () => {
    let open = () => {};
    server.gate = new Promise((resolve) => (open = resolve));
    return open;
  };
  return { puppet, server, manager, watch, closeGate };
}

describe('on a handshake-era server', { timeout: 180_000 }, () => {
  it.each([
    [{ maxConcurrent: 8 }, 2000, 8],
    [{ maxConcurrent: 2 }, 100, 2],
    [{}, 100, 8],
  ])('with %j, %i subscribes, renewals and unsubscribes go out %i at a time', async (config, count, atOnce) => {
    const { server, manager, watch, closeGate } = await setUp('handshake', config);
    const openGate = closeGate();
    const watches = watch(urisUpTo(count));
    await expect.poll(() => server.open, PATIENT).toBeGreaterThanOrEqual(atOnce);
    openGate();
    await expect.poll(() => server.subscribed.size, PATIENT).toBe(count);
    server.subscribed.clear();
    await manager.getClient('notes').disconnect();
    await manager.executeTool('echo');
    await expect.poll(() => server.subscribed.size, PATIENT).toBe(count);
    watches.unsubscribe();
    await expect.poll(() => server.subscribed.size, PATIENT).toBe(0);
    expect(server.mostOpen).toBe(atOnce);
  });

  it('sends nothing for a watch that ends before its turn, and keeps the order for one URI', async () => {
    const { puppet, server, watch, closeGate } = await setUp('handshake');
    const openGate = closeGate();
    watch(urisUpTo(500)).unsubscribe();
    watch(['note://0', 'note://last']);
    await expect.poll(() => server.open, PATIENT).toBe(8);
    openGate();
    await expect.poll(() => puppet.paramsOf('resources/unsubscribe').length, PATIENT).toBe(7);
    await expect.poll(() => [...server.subscribed].sort(), PATIENT).toEqual(['note://0', 'note://last']);
    expect(puppet.paramsOf('resources/subscribe')).toHaveLength(9);
  });

  it("sends a subscription that had to wait with its own watcher's headers", async () => {
    const user = new AsyncLocalStorage<string>();
    const { puppet, server, watch } = await setUp('handshake', {
      maxConcurrent: 1,
      headers: () => ({ 'x-user': user.getStore() ?? 'nobody' }),
    });
    for (const name of ['ann', 'bob']) user.run(name, () => watch([`note://${name}`]));
    await expect.poll(() => server.subscribed.size, PATIENT).toBe(2);
    const sent = puppet.received.filter(({ method }) => method === 'resources/subscribe');
    expect(sent.map(({ headers }) => headers['x-user'])).toEqual(['ann', 'bob']);
  });
});

it('watches 20,000 resources of a stateless server on 8 streams', { timeout: 180_000 }, async () => {
  const { puppet, watch } = await setUp('stateless');
  const filters = () => puppet.paramsOf('subscriptions/listen').map(({ notifications }) => notifications);
  const listened = () => new Set(filters().flatMap((filter) => filter.resourceSubscriptions)).size;
  let updates = 0;
  const watches = watch(urisUpTo(20_000), () => updates++);
  await expect.poll(listened, PATIENT).toBe(20_000);
  await expect.poll(() => puppet.streams.size, PATIENT).toBe(8);
  expect(filters().length).toBeLessThan(200);
  puppet.notify('notifications/resources/updated', { uri: 'note://19999' });
  await expect.poll(() => updates, PATIENT).toBeGreaterThan(0);
  watches.unsubscribe();
  await expect.poll(() => puppet.streams.size, PATIENT).toBe(0);
});

it('listens to 32 tasks of a stateless server, and polls the others', { timeout: 180_000 }, async () => {
  const { puppet, manager } = await setUp('stateless');
  const task = { status: 'working', createdAt: '2026-01-01T00:00:00Z', ttlMs: 600_000, pollIntervalMs: 500 };
  let started = 0;
  puppet.answers['tools/call'] = () => ({ resultType: 'task', taskId: `t${started++}`, ...task });
  puppet.answers['tasks/get'] = ({ taskId }) => ({ taskId, ...task });
  const calls = Array.from({ length: 40 }, () => manager.executeTool('echo'));
  await expect.poll(() => new Set(puppet.paramsOf('tasks/get').map(({ taskId }) => taskId)).size, PATIENT).toBe(40);
  await expect.poll(() => puppet.streams.size, PATIENT).toBe(32);
  puppet.answers['tasks/get'] = ({ taskId }) => ({ taskId, ...task, status: 'completed', result: { content: [] } });
  expect(await Promise.all(calls)).toHaveLength(40);
  await expect.poll(() => puppet.streams.size, PATIENT).toBe(0);
  await manager.executeTool('echo');
  expect(puppet.paramsOf('subscriptions/listen')).toHaveLength(33);
});

it('opens no more streams at once than maxConcurrent allows', { timeout: 180_000 }, async () => {
  const { puppet, manager, watch } = await setUp('stateless', { maxConcurrent: 2 });
  const watches = urisUpTo(2000).map((uri) => watch([uri]));
  const listens = () => puppet.paramsOf('subscriptions/listen');
  const listened = () => new Set(listens().flatMap(({ notifications }) => notifications.resourceSubscriptions)).size;
  await expect.poll(listened, PATIENT).toBe(2000);
  const before = listens().length;
  const acknowledge = puppet.notify.bind(puppet);
  const held: (() => void)[] = [];
  puppet.notify = (...message) => void held.push(() => acknowledge(...message));
  // One URI of each of the four streams.
  for (const index of [250, 750, 1250, 1750]) watches[index]!.unsubscribe();
  await expect.poll(() => held.length, PATIENT).toBeGreaterThanOrEqual(2);
  await manager.executeTool('echo');
  expect(held).toHaveLength(2);
  puppet.notify = acknowledge;
  for (const send of held) send();
  await expect.poll(() => listens().length - before, PATIENT).toBe(4);
});
