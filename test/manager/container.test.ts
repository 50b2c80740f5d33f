import { Container, ContainerModule, inject, injectable, postConstruct } from 'inversify';
import {
  ClientManager,
  clientManagerModule,
  createClientManager,
  createMcpClient,
  getClientManager,
  KeywordSearch,
  MemoryStore,
  OAuthPlugin,
  TenantPool,
  TOKENS,
} from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { recordingLogger, textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet, text } from '../support/puppet.js';

const refusing = { type: 'websocket', create: () => Promise.reject(new Error('Mine was used.')) };

it.each(['before', 'after'])('takes plugins that are bound %s the module is loaded', async (when) => {
  const { logger, warnings } = recordingLogger();
  const container = new Container();
  if (when === 'after') container.load(clientManagerModule());
  container.bind(TOKENS.Logger).toConstantValue(logger);
  container.bind(TOKENS.Transport).toConstantValue(refusing);
  if (when === 'before') container.load(clientManagerModule());
  const manager = container.get(ClientManager);
  onTestFinished(() => manager.close());

  expect(container.get(ClientManager)).toBe(manager);
  await manager.applyConfig({ s: (await startPuppet()).config() });
  expect(warnings()).toEqual([expect.stringContaining('Mine was used.')]);
  expect(container.getAll(TOKENS.Transport).map(({ type }) => type)).toEqual(expect.arrayContaining(['stdio', 'http']));
});

it('uses bound confirmation, middleware and naming, and closes with its container', async () => {
  const puppet = await startPuppet();
  const container = new Container();
  container.load(clientManagerModule());
  container.bind(TOKENS.Confirmation).toConstantValue({ requestConfirmation: async () => true });
  container.bind(TOKENS.Middleware).toConstantValue(async (_, next) => text(`<${textOf(await next())}>`));
  container.rebind(TOKENS.Naming).toConstantValue('qualified');
  const manager = container.get(ClientManager);
  await manager.connectServer('s', puppet.config());
  expect(textOf(await manager.executeTool('s__echo'))).toBe('<puppet:echo>');
  await container.unbindAllAsync();
  await expect.poll(() => puppet.sockets.size).toBe(0);
});

describe.each(['before', 'after'])('a confirmation plugin that is bound %s the module is loaded', (when) => {
  const answering = (answer) => ({ requestConfirmation: async () => answer });

  it.each([
    [false, 'allow', 'DENIED'],
    [false, answering(true), 'DENIED'],
    [true, 'deny', 'DENIED'],
    [true, [answering(undefined), answering(false), 'allow'], 'DENIED'],
    [true, [answering(undefined), 'prompt'], 'ran'],
    [undefined, 'allow', 'ran'],
    [undefined, answering(undefined), 'DENIED'],
  ])('answers %s beside the option %j: %s', async (answer, confirmation, outcome) => {
    const container = new Container();
    if (when === 'before') container.bind(TOKENS.Confirmation).toConstantValue(answering(answer));
    container.load(clientManagerModule({ confirmation }));
    if (when === 'after') container.bind(TOKENS.Confirmation).toConstantValue(answering(answer));
    const manager = container.get(ClientManager);
    onTestFinished(() => manager.close());
    await manager.connectServer('s', (await startPuppet()).config());
    expect(
      await manager.executeTool('echo').then(
        () => 'ran',
        ({ code }) => code,
      ),
    ).toBe(outcome);
  });
});

it('loads further modules', async () => {
  const module = new ContainerModule(({ bind }) => void bind(TOKENS.Transport).toConstantValue(refusing));
  const manager = testManager({ modules: [module] });
  await expect(manager.connectServer('s', (await startPuppet()).config())).rejects.toThrow(/Mine was used/);
});

it('has one shared manager, which takes options once', async () => {
  const manager = getClientManager({ confirmation: 'allow' });
  expect(getClientManager()).toBe(manager);
  expect(() => getClientManager({ confirmation: 'deny' })).toThrow(expect.objectContaining({ code: 'INVALID_CONFIG' }));
  expect(testManager()).not.toBe(manager);
  await manager.close();
  expect(getClientManager({ confirmation: 'deny' })).not.toBe(manager);
});

it('denies by default when there is no terminal, and shows how to choose a policy', async () => {
  const manager = testManager({ confirmation: undefined });
  await manager.connectServer('s', (await startPuppet()).config());
  await expect(manager.executeTool('echo')).rejects.toMatchObject({
    code: 'DENIED',
    message: expect.stringContaining('confirmation'),
  });
});

it.each([
  [{ confirmation: 'yes' }, /confirmation/],
  [{ confirmation: ['allow', { requestConfirmation: () => false }] }, /never be asked/],
  [{ naming: 'last-wins' }, /naming/],
  [{ middleware: [{}] }, /middleware/],
  [{ transports: [{ type: 'x' }] }, /transport plugin/],
  [{ limits: { maxBytes: 1 } }, /maxMessageBytes/],
  [{ limits: { maxListItems: -1 } }, /maxListItems/],
  [{ stateDir: 'x', store: new MemoryStore() }, /not both/],
])('refuses the options %j', (options, cause) => {
  expect(() => createClientManager(options)).toThrow(
    expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringMatching(cause) }),
  );
});

it('takes the options of a tenant pool and of a lone client without a warning', async () => {
  const { logger, warnings } = recordingLogger();
  const pool = new TenantPool({
    logger,
    servers: () => ({}),
    sharedServers: {},
    start: {},
    maxTenants: 1,
    idleTimeout: 9,
  });
  onTestFinished(() => pool.close());
  await pool.get('acme');
  expect([createMcpClient({ command: 'unused' }, { logger, name: 'lone' }).name, warnings()]).toEqual(['lone', []]);
});

it("introduces itself by the package's name and version", async () => {
  const puppet = await startPuppet();
  await testManager().connectServer('s', puppet.config());
  expect(puppet.paramsOf('initialize')).toMatchObject([
    { clientInfo: { name: manifest.name, version: manifest.version } },
  ]);
});

it("takes a parent container's transports in a child, whose own win", async () => {
  const parent = new Container();
  const failing = (type, message) => ({ type, create: () => Promise.reject(new Error(message)) });
  parent.bind(TOKENS.Logger).toConstantValue(recordingLogger().logger);
  for (const type of ['websocket', 'both']) parent.bind(TOKENS.Transport).toConstantValue(failing(type, 'Parent.'));
  const child = new Container({ parent });
  child.load(clientManagerModule({ transports: [failing('both', 'Child.')] }));
  const manager = child.get(ClientManager);
  onTestFinished(() => manager.close());
  await manager.applyConfig({ a: (await startPuppet()).config(), b: { type: 'both' } });
  expect(manager.getFailedConnections()).toEqual({
    a: expect.stringContaining('Parent.'),
    b: expect.stringContaining('Child.'),
  });
});

describe('a plugin that is bound asynchronously', () => {
  const DATABASE = Symbol('Database');
  const connectLater = (value) => new Promise((resolve) => setImmediate(resolve, value));

  /** Each way in which inversify makes a binding asynchronous. An activation handler swaps a class for the plugin. */
  const BINDERS = {
    'an async value': (container, token, plugin) => container.bind(token).toDynamicValue(() => connectLater(plugin)),
    'an async dependency': (container, token, plugin) => {
      @injectable()
      class Holder {
        constructor(@inject(DATABASE) readonly plugin) {}
      }
      container.bind(DATABASE).toDynamicValue(() => connectLater(plugin));
      container
        .bind(token)
        .to(Holder)
        .onActivation((_, holder) => holder.plugin);
    },
    'an async @postConstruct': (container, token, plugin) => {
      @injectable()
      class Holder {
        @postConstruct()
        async connect() {
          this.plugin = await connectLater(plugin);
        }
      }
      container
        .bind(token)
        .to(Holder)
        .onActivation((_, holder) => holder.plugin);
    },
  };

  /** A plugin of each kind, which calls `used` when the manager uses it. */
  const PLUGINS = {
    Store: (used) => Object.assign(new MemoryStore(), { get: async () => void used() }),
    Transport: (used) => ({ type: 'own', create: async () => Promise.reject(new Error(used())) }),
    Confirmation: (used) => ({ requestConfirmation: async () => (used(), true) }),
    Middleware: (used) => (_, next) => (used(), next()),
    Interceptor: (used) => (_, next) => (used(), next()),
    Naming:
      (used) =>
      ({ name }) => (used(), name),
    Search: (used) => ({ createIndex: () => (used(), new KeywordSearch().createIndex()) }),
    Auth: (used) => Object.assign(new OAuthPlugin(), { flush: async () => void used() }),
    Logger: (used) => Object.assign(recordingLogger().logger, { warn: used }),
  };

  describe.each(Object.keys(BINDERS))('through %s', (way) => {
    const cases = Object.keys(PLUGINS).flatMap((kind) => ['its own', 'a parent'].map((place) => [kind, place]));

    it.each(cases)('is used as TOKENS.%s, from %s container', async (kind, place) => {
      const [used, parent] = [vi.fn(), new Container()];
      const container = new Container({ parent });
      if (kind !== 'Logger') parent.bind(TOKENS.Logger).toConstantValue(recordingLogger().logger);
      BINDERS[way](place === 'a parent' ? parent : container, TOKENS[kind], PLUGINS[kind](used));
      container.load(clientManagerModule({ confirmation: 'allow', tenant: 'acme' }));

      expect(() => container.get(ClientManager)).toThrow(/asynchronous.*ClientManager/);
      const manager = await container.getAsync(ClientManager);
      onTestFinished(() => manager.close());
      expect(await container.getAsync(ClientManager)).toBe(manager);
      await manager.applyConfig({ s: (await startPuppet()).config(), failing: { type: 'own' } });
      expect(textOf(await manager.executeTool('echo'))).toBe('puppet:echo');
      await manager.searchTools('echo');
      await manager.close();
      expect(used).toHaveBeenCalled();
    });
  });

  it.each([
    ['a binding', ({ bind }) => void bind(TOKENS.Store).toDynamicValue(async () => new MemoryStore())],
    ['a module', async () => {}],
  ])('is refused, as %s, by the functions that cannot wait for it', async (_, load) => {
    const options = { modules: [new ContainerModule(load)] };
    const refusal = expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringContaining('getAsync') });
    expect(() => createClientManager(options)).toThrow(refusal);
    expect(() => createMcpClient({ command: 'unused' }, options)).toThrow(refusal);
    const pool = new TenantPool(options);
    onTestFinished(() => pool.close());
    await expect(pool.get('acme')).rejects.toEqual(refusal);
  });
});
