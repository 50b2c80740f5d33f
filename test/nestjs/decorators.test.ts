import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { Controller, Inject, Injectable, Scope } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { ClientManager, TenantPool } from 'mcp-patchbay';
import {
  McpConfirmation,
  McpInterceptor,
  McpMiddleware,
  McpModule,
  McpTransport,
  OnToolChange,
} from 'mcp-patchbay/nestjs';
import { expect, test } from 'vitest';
import { outcomeOf, toolServer } from '../confirmation/support.js';
import { startApp } from './support.js';

const servers = () => ({ files: toolServer([{ name: 'read' }, { name: 'write' }]).config });

@McpConfirmation()
class Guard {
  constructor(
    @Inject('ALLOWED') private readonly allowed,
    @Inject(ClientManager) private readonly manager,
  ) {}

  async requestConfirmation({ toolName }) {
    return (this.allowed.includes(toolName) && this.manager.isInitialized) || undefined;
  }
}
const allowed = { provide: 'ALLOWED', useValue: ['read'] };

test('a transport provider gets its dependencies, and serves tenants too', async () => {
  @McpTransport('bus')
  class BusTransport {
    constructor(@Inject('BUS') private readonly bus) {}

    async create({ topic }) {
      const [ours, theirs] = InMemoryTransport.createLinkedPair();
      await this.bus(topic).connect(theirs);
      return ours;
    }
  }
  const bus = { provide: 'BUS', useValue: (topic) => toolServer([{ name: topic }]).config.server() };
  const on = (topic) => ({ queue: { type: 'bus', topic } });
  const { app, manager } = await startApp({
    imports: [McpModule.forRoot({ mode: 'strict', servers: on('orders'), tenants: { servers: on } })],
    providers: [BusTransport, bus],
  });
  expect(Object.keys(await manager.getAllTools())).toEqual(['orders']);
  expect(Object.keys(await (await app.get(TenantPool).get('acme')).getAllTools())).toEqual(['acme']);
});

test.each([
  ['its class', Guard],
  ['useClass', { provide: 'GUARD', useClass: Guard }],
  ['useValue', { provide: 'GUARD', useValue: new Guard(['read'], { isInitialized: true }) }],
  [
    'useFactory',
    { provide: Guard, inject: [ClientManager], useFactory: async (manager) => new Guard(['read'], manager) },
  ],
])('a confirmation provider given by %s decides in place of the prompt', async (_, provider) => {
  const { manager } = await startApp({
    imports: [McpModule.forRoot({ servers: servers() })],
    providers: [provider, allowed],
  });
  expect(await outcomeOf(manager.executeTool('read'))).toBe('ran');
  await expect(manager.executeTool('write')).rejects.toThrow(/no confirmation plugin decided/);
});

test('a mock can stand in for a plugin', async () => {
  const { manager } = await startApp(
    { imports: [McpModule.forRoot({ servers: servers(), confirmation: 'allow' })], providers: [Guard, allowed] },
    (builder) => builder.overrideProvider(Guard).useValue({ requestConfirmation: async () => false }),
  );
  expect(await outcomeOf(manager.executeTool('read'))).toBe('DENIED');
});

test('plugins run by their order, around those in the options, and an alias adds none', async () => {
  const steps = [];
  const middleware = (name) => (call, next) => (steps.push(`use ${name}`), next(call));
  const confirm = (name) => async () => (steps.push(`ask ${name}`), name === 1 || undefined);
  const pluginAt = (order) => {
    @McpMiddleware({ order })
    @McpConfirmation({ order })
    class Plugin {
      use = middleware(order);
      requestConfirmation = confirm(order);
    }
    return Plugin;
  };
  const plugins = [1, 0, -1].map(pluginAt);
  const options = {
    servers: servers(),
    middleware: middleware('option'),
    confirmation: { requestConfirmation: confirm('option') },
  };
  const { manager } = await startApp({
    imports: [McpModule.forRoot(options)],
    providers: [...plugins, { provide: class extends plugins[1] {}, useExisting: plugins[1] }],
  });
  await manager.executeTool('read');
  expect(steps).toEqual(['use', 'ask'].flatMap((verb) => [-1, 0, 'option', 1].map((name) => `${verb} ${name}`)));
});

test('@OnToolChange hears each change from the start, and a failing handler is logged', async () => {
  const heard = [];
  @Injectable()
  class Listener {
    label = 'provider';

    @OnToolChange()
    async fail() {
      throw new Error('no luck');
    }

    @OnToolChange()
    note({ server, added }) {
      heard.push(`${this.label} ${server} +${added.length}`);
    }
  }
  @Controller()
  class Watcher {
    @OnToolChange({ server: 'other' })
    note({ server }) {
      heard.push(`controller ${server}`);
    }
  }
  const { manager, logs } = await startApp({
    imports: [McpModule.forRoot({ servers: servers() })],
    providers: [Listener],
    controllers: [Watcher],
  });
  await manager.connectServer('other', toolServer([{ name: 'more' }]).config);
  expect(heard).toEqual(['provider files +2', 'provider other +1', 'controller other']);
  expect(
    logs.filter((line) => line === 'error McpModule: Listener.fail failed on a tool change: no luck'),
  ).toHaveLength(2);
});

@McpMiddleware()
class Methodless {}

@McpConfirmation()
class PerRequest {
  constructor(@Inject(REQUEST) readonly request) {}
  async requestConfirmation() {}
}

@Injectable({ scope: Scope.REQUEST })
class ScopedListener {
  @OnToolChange()
  note() {}
}

test.each([
  [Methodless, /Methodless: it needs a use\(\) method/],
  [PerRequest, /PerRequest: it must be a singleton/],
  [ScopedListener, /ScopedListener: it must be a singleton/],
  [{ provide: 'HIDDEN', useFactory: () => new Guard() }, /HIDDEN: it is made by a factory/],
])('refuses to start with a provider that it could not call (%#)', async (provider, message) => {
  await expect(startApp({ imports: [McpModule.forRoot()], providers: [provider] })).rejects.toThrow(message);
});

test('an interceptor provider gets its dependencies, and wraps the requests of tenants too', async () => {
  @McpInterceptor()
  class Audit {
    constructor(@Inject('TRAIL') private readonly trail) {}

    intercept({ method, tenant, context }, next) {
      this.trail.push([method, tenant, context]);
      return next();
    }
  }
  const trail = [];
  const { app, manager } = await startApp({
    imports: [McpModule.forRoot({ confirmation: 'allow', servers: servers(), tenants: { servers } })],
    providers: [Audit, { provide: 'TRAIL', useValue: trail }],
  });
  await manager.executeTool('read', {}, { context: 'job' });
  await app.get(TenantPool).use('acme', (own) => own.executeTool('read'));
  expect(trail).toEqual([
    ['tools/call', undefined, 'job'],
    ['tools/call', 'acme', undefined],
  ]);
});
