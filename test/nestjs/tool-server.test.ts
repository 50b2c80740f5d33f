import { setImmediate as nextTurn } from 'node:timers/promises';
import { Controller, Global, Inject, Injectable, Module, Scope, UseGuards } from '@nestjs/common';
import { ClientManager, MemoryStore, TenantPool } from 'mcp-patchbay';
import { McpHealthIndicator, McpModule, McpTool, OnToolChange } from 'mcp-patchbay/nestjs';
import { describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { toolServer } from '../confirmation/support.js';
import { textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { startApp, startTool } from './support.js';

const options = { description: 'Finds.', inputSchema: z.object({}) };
const root = (more = {}) => McpModule.forRoot({ confirmation: 'allow', tenants: {}, ...more });
const serverWith = (...names) => toolServer(names.map((name) => ({ name }))).config;
const ownersIn = async (manager) =>
  Object.values<{ name; server }>(await manager.getAllTools()).map(({ name, server }) => `${server}:${name}`);
const ours = () => 'ours';

@Injectable()
class Orders {
  constructor(@Inject('SHOP') private readonly shop) {}

  @McpTool(options)
  find() {
    return `found in ${this.shop}`;
  }
}
const shop = { provide: 'SHOP', useValue: 'Oslo' };

describe('methods', () => {
  const shouting = (_prototype, _name, descriptor) => {
    const { value } = descriptor;
    descriptor.value = function (...args) {
      return value.apply(this, args).toUpperCase();
    };
  };
  class Overriding extends Orders {
    override find() {
      return `${super.find()}!`;
    }
  }
  class Wrapped {
    @shouting
    @McpTool(options)
    find() {
      return 'wrapped';
    }
  }
  class ByHand {
    find() {
      return 'by hand';
    }
  }
  McpTool(options)(ByHand.prototype, 'find');
  const byFactory = { provide: Orders, inject: ['SHOP'], useFactory: async (shop) => new Orders(shop) };

  test.each([
    ['a class', [Orders], 'found in Oslo'],
    ['useClass', [{ provide: 'ORDERS', useClass: Orders }], 'found in Oslo'],
    ['useValue', [{ provide: 'ORDERS', useValue: new Orders('Rome') }], 'found in Rome'],
    ['useFactory', [byFactory], 'found in Oslo'],
    ['useExisting', [Orders, { provide: 'ORDERS', useExisting: Orders }], 'found in Oslo'],
    [
      'a factory that gives a provider',
      [Orders, { provide: 'A', inject: [Orders], useFactory: (a) => a }],
      'found in Oslo',
    ],
    ['a mock', [{ provide: Orders, useValue: { find: () => 'mocked' } }], 'mocked'],
    ['a subclass', [Overriding], 'found in Oslo!'],
    ['a wrapped method', [Wrapped], 'WRAPPED'],
    ['a decorator that is called with no descriptor', [ByHand], 'by hand'],
  ])('%s', async (_, providers, answer) => {
    const { manager } = await startApp({ imports: [root()], providers: [...providers, shop] });
    expect(await ownersIn(manager)).toEqual(['app:find']);
    expect(textOf(await manager.executeTool('find'))).toBe(answer);
  });

  test('a controller may decorate an inherited method again, and its base class keeps its tool', async () => {
    @Controller()
    class Archive extends Orders {
      @McpTool({ ...options, name: 'find_old' })
      override find() {
        return 'old';
      }
    }
    const { manager } = await startApp({ imports: [root()], providers: [Orders, shop], controllers: [Archive] });
    expect(await ownersIn(manager)).toEqual(['app:find', 'app:find_old']);
    expect(textOf(await manager.executeTool('find_old'))).toBe('old');
  });

  test("are there for a global module's hook that comes before the module's own", async () => {
    const seen = [] as unknown[];
    @Global()
    @Module({})
    class Early {
      constructor(
        @Inject(ClientManager) private readonly manager,
        @Inject(TenantPool) private readonly pool,
      ) {}

      async onModuleInit() {
        for (const manager of [this.manager, await this.pool.get('acme')]) {
          seen.push(await ownersIn(manager), textOf(await manager.executeTool('find')));
        }
      }
    }
    const mcp = McpModule.forRootAsync({ useFactory: async () => ({ confirmation: 'allow' as const, tenants: {} }) });
    await startApp({ imports: [Early, mcp], providers: [Orders, shop] });
    expect(seen).toEqual([['app:find'], 'found in Oslo', ['app:find'], 'found in Oslo']);
  });
});

describe('the start fails for', () => {
  @Module({ providers: [Orders, shop] })
  class OrdersModule {}
  @UseGuards({ canActivate: () => false })
  class Guarded extends Orders {}
  class GuardedMethod {
    @UseGuards({ canActivate: () => false })
    @McpTool(options)
    find() {}
  }
  const app = { app: serverWith('other') };

  test.each([
    ['one name twice', [Orders, class Archive extends Orders {}], [root()], 'Orders.find and Archive.find are both'],
    ['one class in two modules', [Orders], [root(), OrdersModule], 'Provide its class in one module only'],
    ['a request scope', [{ provide: Orders, useClass: Orders, scope: Scope.REQUEST }], [root()], 'must be a singleton'],
    ['a transient', [{ provide: Orders, useClass: Orders, scope: Scope.TRANSIENT }], [root()], 'must be a singleton'],
    ['a hidden class', [{ provide: 'A', useFactory: () => new Orders('') }], [root()], 'Use its class as the token'],
    ['a guarded class', [Guarded], [root()], 'Guarded: it has guards'],
    ['a guarded method', [GuardedMethod], [root()], 'GuardedMethod: it has guards'],
    ['a server named app', [Orders], [root({ servers: app })], '"app" belongs to the @McpTool'],
    ["a feature's", [Orders], [root(), McpModule.forFeature({ servers: app })], '"app" belongs to the @McpTool'],
    ['a shared one', [Orders], [root({ tenants: { sharedServers: app } })], '"app" belongs to the @McpTool'],
  ])('%s', async (_, providers, imports, message) => {
    await expect(startApp({ imports, providers: [...providers, shop] })).rejects.toThrow(message);
  });

  test.each([
    [{ description: undefined }, '@McpTool on run needs "description"'],
    [{ name: '' }, 'needs "name" to be text that is not empty'],
    [{ parameters: {} }, 'has no option "parameters"'],
    [{ annotations: { readonlyHint: true } }, 'Did you mean "readOnlyHint"?'],
    [{ inputSchema: { id: z.string() } }, 'needs "inputSchema" to be a Zod schema'],
    [{ inputSchema: { type: 'object', properties: { id: z.string() } } }, 'with a Zod schema in it'],
    [{ inputSchema: z.string() }, 'Tools.run. Its inputSchema must describe an object'],
    [{ outputSchema: z.array(z.string()) }, 'Its outputSchema must describe an object'],
    [{ inputSchema: z.object({ at: z.date() }) }, 'Use z.coerce.date()'],
    [{ outputSchema: z.object({ ids: z.set(z.string()) }) }, 'has a z.set(), which JSON cannot carry'],
  ])('bad options: %#', async (tool, message) => {
    await expect(startTool(ours, tool)).rejects.toThrow(message);
  });

  test('a static method', () => {
    expect(() => McpTool(options)(Orders, 'find', { value: ours })).toThrow('is not static');
  });
});

describe('the server app', () => {
  test('is not there without a tool, so the name is free', async () => {
    const servers = () => ({ app: serverWith('theirs') });
    const { app, manager } = await startApp({ imports: [root({ servers: servers(), tenants: { servers } })] });
    expect(await ownersIn(manager)).toEqual(['app:theirs']);
    expect(await ownersIn(await app.get(TenantPool).get('acme'))).toEqual(['app:theirs']);
  });

  test('is heard by @OnToolChange, once', async () => {
    const heard = vi.fn();
    class Listener {
      @OnToolChange()
      onChange({ server, added }) {
        heard(server, added.length);
      }
    }
    // By the time that a slow provider is made, the tools are listed.
    const slow = {
      provide: 'SLOW',
      inject: [ClientManager],
      useFactory: (manager) => manager.getClient('app').connect(),
    };
    for (const more of [[], [slow]])
      await startApp({ imports: [root()], providers: [Orders, shop, Listener, ...more] });
    expect(heard.mock.calls).toEqual([
      ['app', 1],
      ['app', 1],
    ]);
  });

  test('stays until the manager closes', async () => {
    const { app, manager, pool } = await startTool(ours, {}, { servers: { crm: serverWith('find') } });
    for (const each of [manager, await pool.get('acme')]) {
      await each.applyConfig({});
      await each.reinitializeAll();
      await each.disconnectAll();
      await expect(each.removeClient('app')).rejects.toThrow('cannot be removed');
      await expect(each.connectServer('app', serverWith('run'))).rejects.toThrow("the application's own tools");
      expect(textOf(await each.executeTool('run'))).toBe('ours');
    }
    expect(app.get(McpHealthIndicator).check('mcp', { required: ['app'] }).mcp.status).toBe('up');
    await manager.close();
    expect(manager.servers()).toEqual([]);
  });

  test.each([
    ['no guard', {}],
    ['a guard', { guard: { types: ['in-memory'] } }],
    ['a lazy start', { start: { lazy: true } }],
  ])("is not replaced by a tenant's own, and keeps its names, with %s", async (_, more) => {
    const servers = () => ({ app: serverWith('run'), crm: serverWith('run') });
    const { pool, logs } = await startTool(ours, {}, { tenants: { servers, ...more } });
    for (const change of ['reload', 'evict', 'purge', 'reload'] as const) {
      const manager = await pool.get('acme');
      expect(await ownersIn(manager)).toEqual(['app:run', 'crm:crm__run']);
      expect(textOf(await manager.executeTool('run'))).toBe('ours');
      await pool[change]('acme');
    }
    expect(logs.join()).toContain('"app" is taken');
  });

  test("takes no tool or name from an earlier deploy's records", async () => {
    // The servers register while their stored names are still being read.
    class RemoteStore extends MemoryStore {
      override async get(key) {
        await nextTurn();
        return super.get(key);
      }
    }
    const store = new RemoteStore();
    const servers = { crm: serverWith('run'), wiki: serverWith('run') };
    const earlier = { ...servers, app: serverWith('old') };
    const before = testManager({ store });
    await before.initializeFromConfig(earlier);
    await before.close();
    const earlierPool = testPool({ store, servers: () => earlier });
    await earlierPool.get('acme');
    await earlierPool.close();

    const more = { store, servers, start: { lazy: true }, tenants: { servers: () => servers } };
    const { manager, pool } = await startTool(ours, {}, more);
    for (const each of [manager, await pool.get('acme')]) {
      expect(await ownersIn(each)).toEqual(['app:run', 'crm:crm__run', 'wiki:wiki__run']);
    }
  });

  test('remembers "always" for each tenant, until a purge', async () => {
    const asked = vi.fn();
    const requestConfirmation = async ({ tenant, approval }) => {
      if (!(await approval.recall()).approved) asked(tenant);
      await approval.remember();
      return true;
    };
    const { pool } = await startTool(ours, options, { confirmation: { requestConfirmation } });
    const call = (tenant) => pool.use(tenant, (manager) => manager.executeTool('run'));
    await call('a');
    await pool.evict('a');
    await call('a');
    await call('b');
    expect(await (await pool.get('a')).approvals.list()).toEqual([{ server: 'app', tool: 'run' }]);
    await pool.purge('a');
    await call('a');
    expect(asked.mock.calls.flat()).toEqual(['a', 'b', 'a']);
  });
});
