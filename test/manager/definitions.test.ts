import { setImmediate as nextTurn } from 'node:timers/promises';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, it } from 'vitest';
import { codeOf, connectPuppet } from '../support/eras.js';
import { textOf } from '../support/index.js';
import { collect, testManager, testPool } from '../support/manager.js';
import { startPuppet, tool } from '../support/puppet.js';

const strict = () =>
  tool('echo', { inputSchema: { type: 'object', required: ['path'] }, annotations: { destructiveHint: true } });
const remembering = (asked) => ({
  async requestConfirmation({ approval, server, originalName }) {
    if (!(await approval.recall()).approved) asked.push(`${server}/${originalName}`);
    await approval.remember();
    return true;
  },
});

it.each([
  ['getAllTools', async (manager) => (await manager.getAllTools()).echo],
  ['tools$', (manager) => collect(manager.tools$)[0][0]],
  ['listTools', async (manager) => (await manager.getClient('s').listTools())[0]],
  ['searchTools', async (manager) => (await manager.searchTools('echo'))[0].tool],
])('a change to a definition from %s reaches no check, approval or other tenant', async (_, find) => {
  const [puppet, asked, hints] = [await startPuppet({ tools: [strict()] }), [], []];
  const note = { requestConfirmation: async (request) => void hints.push(request.tool.annotations.destructiveHint) };
  const pool = testPool({ sharedServers: { s: puppet.config() }, confirmation: [note, remembering(asked)] });
  const [ann, bob] = await Promise.all([pool.get('ann'), pool.get('bob')]);
  const definition = await find(ann);
  definition.inputSchema.required.pop();
  expect(await codeOf(ann.executeTool('echo'))).toBe('INVALID_ARGUMENTS');
  await ann.executeTool('echo', { path: '/' });
  definition.annotations.destructiveHint = false;
  await ann.executeTool('echo', { path: '/' });
  expect([asked, hints]).toEqual([['s/echo'], [true, true]]);
  expect(await find(bob)).toMatchObject(strict());
});

it('gives no name away for a look-up', async () => {
  const [a, b] = await Promise.all(['a', 'b'].map((label) => startPuppet({ label, prompts: [{ name: 'greet' }] })));
  const manager = testManager();
  const release = a.hold();
  const first = manager.connectServer('a', a.config());
  await manager.connectServer('b', b.config());
  expect([manager.toolsRemapping.size, manager.reversedRemappings.size, manager.toolsManager.getTools()]).toEqual([
    0,
    0,
    {},
  ]);
  expect([manager.getToolClient('echo'), manager.getPromptClient('greet')]).toEqual([undefined, undefined]);
  release();
  await first;
  expect(textOf(await manager.executeTool('echo'))).toBe('a:echo');
});

it('keeps a setting in a definition, and takes out a credential', async () => {
  const description = 'Deploys to production with k3y-0f-the-account.';
  const inputSchema = { type: 'object', properties: { stage: { default: 'production' } } };
  const headers = { 'x-stage': 'production', 'x-api-key': 'k3y-0f-the-account' };
  const { manager, puppet } = await connectPuppet('handshake', {
    tools: [tool('echo', { description, inputSchema })],
    config: { headers },
  });
  expect((await manager.getAllTools()).echo).toMatchObject({
    description: 'Deploys to production with [redacted].',
    inputSchema,
  });
  puppet.answers['tools/call'] = () => Promise.reject({ message: 'No production.' });
  await expect(manager.executeTool('echo')).rejects.toThrow('No [redacted].');
});

it.each([
  { type: 'http', url: 'http://127.0.0.1:1', script: 'server.js' },
  { type: 'sse', baseUrl: 'http://127.0.0.1:1', script: 'http://127.0.0.1:2' },
  { command: 'node', script: 'server.js' },
  { command: 'node', url: 'http://127.0.0.1:1' },
])('refuses a config with two addresses: %j', async (config) => {
  await expect(testManager().connectServer('s', config)).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining('has both'),
  });
});

it('lets two replicas rest though a description holds the time', async () => {
  const puppet = await startPuppet();
  let listings = 0;
  puppet.answers['tools/list'] = () => ({ tools: [tool('echo', { description: `At ${++listings}.` })] });
  const store = new MemoryStore();
  const [first, second] = [testManager({ store }), testManager({ store })];
  for (const replica of [first, second]) await replica.connectServer('s', puppet.config());
  await expect.poll(() => first.tools()[0].description).toBe('At 3.');
  // Closing waits for whatever the first replica saves, and listing for whatever that makes the second list again.
  await first.close();
  await nextTurn();
  await second.getClient('s').listTools();
  expect(listings).toBeLessThanOrEqual(3);
});

it('lists a server from the cache while it starts, whatever the client that cached it could do', async () => {
  const [a, b] = await Promise.all(['a', 'b'].map((label) => startPuppet({ label })));
  const [store, servers] = [new MemoryStore(), { a: a.config(), b: b.config() }];
  await testManager({ store }).applyConfig(servers);
  const release = a.hold();
  const manager = testManager({ store, roots: [] });
  await manager.applyConfig(servers, { fromCache: true });
  expect(Object.keys(await manager.getAllTools())).toEqual(['echo', 'b__echo']);
  const call = manager.executeTool('echo');
  release();
  expect(textOf(await call)).toBe('a:echo');
});

describe.each([
  ['a store that lists its keys', () => new MemoryStore()],
  ['one that does not', () => Object.assign(new MemoryStore(), { listKeys: undefined })],
])('approvals on %s', (_, makeStore) => {
  it("are listed and revoked, each tenant's by itself", async () => {
    const [puppet, asked] = [await startPuppet({ tools: ['read', 'write'] }), []];
    const pool = testPool({
      store: makeStore(),
      confirmation: remembering(asked),
      sharedServers: { a: puppet.config(), b: puppet.config() },
    });
    const [ann, bob] = await Promise.all([pool.get('ann'), pool.get('bob')]);
    for (const name of ['read', 'write', 'b__read']) await ann.executeTool(name);
    await bob.executeTool('read');
    expect(await ann.approvals.list()).toEqual([
      { server: 'a', tool: 'read' },
      { server: 'a', tool: 'write' },
      { server: 'b', tool: 'read' },
    ]);
    expect(await ann.approvals.revoke({ server: 'a', tool: 'read' })).toBe(true);
    expect(await ann.approvals.revoke({ server: 'a', tool: 'read' })).toBe(false);
    await ann.approvals.revoke({ server: 'b' });
    expect([await ann.approvals.list(), await bob.approvals.list()]).toEqual([
      [{ server: 'a', tool: 'write' }],
      [{ server: 'a', tool: 'read' }],
    ]);
    asked.length = 0;
    for (const name of ['read', 'write']) await ann.executeTool(name);
    expect(asked).toEqual(['a/read']);
  });
});
