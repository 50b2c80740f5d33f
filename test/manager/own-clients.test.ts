import { setImmediate as nextTurn } from 'node:timers/promises';
import { createMcpClient } from 'mcp-patchbay';
import { expect, it, onTestFinished, vi } from 'vitest';
import { toolServer } from '../confirmation/support.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { never, text, tool } from '../support/puppet.js';

async function setUp(overrides = {}) {
  const events = [];
  const client = {
    name: 'own',
    isUp: false,
    async connect() {
      client.isUp = true;
      events.push('connect');
    },
    async disconnect() {
      client.isUp = false;
      events.push('disconnect');
    },
    isConnected: () => client.isUp,
    listTools: async () => [tool('echo')],
    callTool: async () => text('done'),
    ...overrides,
  };
  const manager = testManager();
  await manager.registerOnly(client).initializeAll({ failThenRaise: true });
  return { manager, client, events };
}

it('is not disconnected when a call from before its reconnect ends', async () => {
  let finish;
  const slow = new Promise((resolve) => (finish = resolve));
  const callTool = vi.fn().mockReturnValueOnce(slow).mockResolvedValue(text('done'));
  const { manager, client, events } = await setUp({ callTool });
  const first = manager.executeTool('echo');
  await expect.poll(() => callTool.mock.calls.length).toBe(1);
  client.isUp = false;
  await manager.executeTool('echo');
  finish(text('late'));
  await first;
  await nextTurn();
  await manager.executeTool('echo');
  expect(events).toEqual(['connect', 'connect']);
});

it('is connected again for a re-list', async () => {
  const { manager, client, events } = await setUp();
  client.isUp = false;
  await manager.updateTools(client);
  expect(events).toEqual(['connect', 'connect']);
});

it('is called and disconnected though it never says that it is connected', async () => {
  const { manager, events } = await setUp({ isConnected: () => false });
  expect(textOf(await manager.executeTool('echo'))).toBe('done');
  await manager.close();
  expect(events).toEqual(['connect', 'disconnect']);
});

it('cannot hold up a close for ever', async () => {
  const { manager } = await setUp({ disconnect: never });
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const closed = vi.fn();
  void manager.close().then(closed);
  await vi.advanceTimersByTimeAsync(20_000);
  expect(closed).toHaveBeenCalled();
});

it('gets the tenant and the context of each call', async () => {
  const { manager, client } = await setUp({
    callTool: async (_name, _args, { ...call }) => text(`${call.tenant} ${call.context}`),
  });
  const acme = testManager({ tenant: 'acme' });
  await acme.registerOnly(client).initializeAll();
  const calls = [acme.executeTool('echo', {}, { context: 1 }), manager.executeTool('echo', {}, { context: 2 })];
  expect((await Promise.all(calls)).map(textOf)).toEqual(['acme 1', 'undefined 2']);
});

it('may pass its options on to a client or a manager, though a caller may not give a tenant', async () => {
  const inner = createMcpClient(toolServer([tool('echo')]).config);
  onTestFinished(() => inner.disconnect());
  const { manager, client } = await setUp({ callTool: (...call) => inner.callTool(...(call as [string])) });
  const acme = testManager({ tenant: 'acme' });
  const callTool = (name, args, options) => manager.executeTool(name, args, { ...options, timeout: 60_000 });
  await acme
    .registerOnly(client)
    .registerOnly({ ...client, name: 'outer', callTool })
    .initializeAll();
  for (const server of ['own', 'outer']) {
    expect(textOf(await acme.executeTool('echo', { a: 1 }, { server }))).toBe('{"a":1}');
  }
  const options: object = { tenant: 'acme' };
  await expect(manager.executeTool('echo', {}, options)).rejects.toThrow('has no option "tenant"');
});
