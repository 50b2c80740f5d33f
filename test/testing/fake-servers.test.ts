import { McpModule, MCP_FAKE_SERVERS } from 'mcp-patchbay/nestjs';
import { TenantPool, writeLock } from 'mcp-patchbay';
import { fakeServers } from 'mcp-patchbay/testing';
import { describe, expect, it } from 'vitest';
import { contentOf, localServer, lockedManager, lockOf, lockPath, namesOf } from '../lock/support.js';
import { startApp, startTool } from '../nestjs/support.js';
import { fixture, nodeServer, officialServer, tempDir, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text } from '../support/puppet.js';

const lock = fixture('lock-v1/patchbay.lock.json');
const shop = async (handlers) => (await lockedManager(lock, fakeServers(lock, { shop: handlers }))).manager;
const ORDER = { product: 'tea', units: 1 };

describe('fakeServers', () => {
  it('lists what the official servers list, with or without the lock', async () => {
    const servers = {
      everything: nodeServer(officialServer('everything')),
      files: nodeServer(officialServer('filesystem'), [tempDir()]),
    };
    const real = testManager();
    await real.initializeFromConfig(servers, 'strict');
    const path = lockPath();
    await writeLock(real, { path });
    for (const options of [{}, { lock: path }]) {
      const fake = testManager(options);
      await fake.initializeFromConfig(
        fakeServers(path, { everything: { 'simulate-research-query': () => 'Done.' } }),
        'strict',
      );
      expect(await fake.getAllTools()).toEqual(await real.getAllTools());
      expect(await fake.getAllPrompts()).toEqual(await real.getAllPrompts());
      expect(fake.servers()[0].instructions).toBe(real.servers()[0].instructions);
      // The real one runs only as a task.
      expect(textOf(await fake.executeTool('simulate-research-query', { topic: 'tea' }))).toBe('Done.');
    }
  });

  it('holds arguments and results to the real schemas', async () => {
    const manager = await shop({
      order: () => 'Ordered.',
      get_stock: ({ product }) => ({ units: product === 'tea' ? 1 : 'many' }),
    });
    await expect(manager.executeTool('order', { ...ORDER, units: 0 })).rejects.toMatchObject({
      code: 'INVALID_ARGUMENTS',
    });
    expect((await manager.executeTool('get_stock', { product: 'tea' })).structuredContent).toEqual({ units: 1 });
    await expect(manager.executeTool('get_stock', { product: 'ink' })).rejects.toMatchObject({
      code: 'INVALID_RESULT',
    });
  });

  it.each([
    [() => 'Ordered.', text('Ordered.')],
    [async () => text('Ordered.'), text('Ordered.')],
    [() => {}, { content: [] }],
    [() => Promise.reject(new Error('Sold out.')), { ...text('Sold out.'), isError: true }],
  ])('turns what a handler gives into a result (%#)', async (order, result) => {
    expect(await (await shop({ order })).executeTool('order', ORDER)).toEqual(result);
  });

  it('fails a tool that has no handler, and refuses a handler that has no tool', async () => {
    await expect((await shop({})).executeTool('order', ORDER)).rejects.toThrow(/"shop".*"order" has no handler/);
    expect(() => fakeServers(lock, { shop: { ordr: () => '' } })).toThrow('Did you mean "order"?');
    expect(() => fakeServers(lock, { shops: {} })).toThrow('Did you mean "shop"?');
    expect(() => fakeServers(lock, { shop: { order: 'Ordered.' } })).toThrow('to be a function');
  });

  it('passes a lock that has placeholders, and serves several managers at once', async () => {
    const path = await lockOf({ local: localServer().config });
    const servers = fakeServers(contentOf(path), { local: { note: () => 'Noted.' } });
    for (const { manager, warnings } of [await lockedManager(path, servers), await lockedManager(path, servers)])
      expect([textOf(await manager.executeTool('note')), manager.tools().length, warnings()]).toEqual([
        'Noted.',
        2,
        [],
      ]);
  });
});

describe('the Nest module', () => {
  it("has its root's, its features' and its tenants' servers replaced, with their filters", async () => {
    const names = ['root', 'feature', 'script', 'shared', 'own'];
    const puppet = await startPuppet({ tools: ['echo', 'drop'] });
    const path = await lockOf(Object.fromEntries(names.map((name) => [name, puppet.config()])), {
      naming: 'qualified',
    });
    const missing = { command: 'not-installed' };
    const tenants = {
      sharedServers: { shared: missing },
      servers: () => ({ own: { url: 'https://mcp.invalid' } }),
      guard: {},
    };
    const imports = [
      McpModule.forRoot({
        lock: path,
        confirmation: 'allow',
        mode: 'strict',
        servers: { root: { ...missing, excludeTools: ['drop'] } },
        tenants,
      }),
      McpModule.forFeature({ servers: { feature: missing }, scripts: ['not/installed/script.py'] }),
    ];
    const fakes = fakeServers(path, Object.fromEntries(names.map((name) => [name, { echo: () => name }])));
    const { app, manager } = await startApp({ imports }, (builder) =>
      builder.overrideProvider(MCP_FAKE_SERVERS).useValue(fakes),
    );
    const tenant = await app.get(TenantPool).get('alice');
    const answers = names.map(async (name, index) =>
      textOf(await (index < 3 ? manager : tenant).executeTool(`${name}__echo`)),
    );
    expect(await Promise.all(answers)).toEqual(names);
    expect(namesOf(manager.tools({ server: 'root' }))).toEqual(['root__echo']);
  });

  it("needs no entry for the application's own tools, which keep their names", async () => {
    const puppet = await startPuppet({ tools: ['run'] });
    const servers = { s: puppet.config() };
    const path = await lockOf(servers);
    const { manager, logs } = await startTool(() => 'own', {}, { lock: path, servers });
    expect([textOf(await manager.executeTool('run')), textOf(await manager.executeTool('s__run'))]).toEqual([
      'own',
      'puppet:run',
    ]);
    expect(logs.join()).toContain('Remapped: "s__run"');
    expect(await writeLock(manager, { path })).toEqual([
      { server: 's', path: 'tools.run.exposedName', before: 'run', after: 's__run' },
    ]);
  });
});
