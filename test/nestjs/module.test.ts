import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, Module } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { ClientManager, MemoryStore, TenantPool, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { McpConfirmation, McpHealthIndicator, McpModule } from 'mcp-patchbay/nestjs';
import { expect, test, vi } from 'vitest';
import { outcomeOf, toolServer, waiting } from '../confirmation/support.js';
import { fixture, isRunning, linesOf, nodeServer, tempDir, textOf, unruly } from '../support/index.js';
import { never } from '../support/puppet.js';
import { fastServer, startApp } from './support.js';
import { symlink } from '../support/platform.js';

const toolsOf = (manager) => Object.keys(manager.toolsManager.getTools());
const serverWith = (name, answer) => toolServer([{ name, answer }]).config;

@Module({ providers: [{ provide: 'NAME', useFactory: () => sleep(20, 'configured') }], exports: ['NAME'] })
class SettingsModule {}

test("connects servers and scripts before other modules' hooks, and ends them after theirs", async () => {
  const seen = [];
  @Injectable()
  class Consumer {
    constructor(@Inject(ClientManager) private readonly manager) {}
    onModuleInit() {
      seen.push(toolsOf(this.manager));
    }
    async onModuleDestroy() {
      seen.push(textOf(await this.manager.executeTool('pid')));
    }
  }
  @Module({ providers: [Consumer] })
  class ConsumerModule {}

  const options = { confirmation: 'allow', servers: { unruly: unruly('ok') }, scripts: [fixture('fast-server.mjs')] };
  const { app, manager } = await startApp({ imports: [ConsumerModule, McpModule.forRoot(options)] });
  const pid = textOf(await manager.executeTool('pid'));
  await app.close();
  expect(seen).toEqual([['echo', 'pid', 'count', 'fast-server__echo', 'blob'], pid]);
  expect(isRunning(pid)).toBe(false);
});

test('forRootAsync takes a factory or a class, with injected dependencies', async () => {
  const optionsFor = (name) => ({ servers: { [name]: serverWith('tool') } });
  @Injectable()
  class Options {
    constructor(@Inject('NAME') private readonly name) {}
    createMcpOptions() {
      return optionsFor(this.name);
    }
  }
  for (const source of [{ inject: ['NAME'], useFactory: optionsFor }, { useClass: Options }]) {
    const { manager } = await startApp({ imports: [McpModule.forRootAsync({ imports: [SettingsModule], ...source })] });
    expect([...manager.getClients().keys()]).toEqual(['configured']);
  }
});

test('features join in the order of their imports, and a lazy module joins when it loads', async () => {
  const slow = McpModule.forFeatureAsync({
    imports: [SettingsModule],
    inject: ['NAME'],
    useFactory: (name) => ({ servers: { [name]: serverWith('tool') } }),
  });
  const quick = McpModule.forFeature({ servers: { quick: serverWith('tool') } });
  const { app, manager } = await startApp({ imports: [slow, quick, McpModule.forRoot()] });
  expect(toolsOf(manager)).toEqual(['tool', 'quick__tool']);

  @Module({ imports: [McpModule.forFeature({ servers: { late: serverWith('tool') } })] })
  class LateModule {}
  await app.get(LazyModuleLoader).load(() => LateModule);
  expect(toolsOf(manager)).toContain('late__tool');
});

test('two features that declare the same server share it', async () => {
  const features = [0, 1].map(() => McpModule.forFeature({ servers: { twin: fastServer() } }));
  const { manager } = await startApp({ imports: [McpModule.forRoot(), ...features] });
  expect([...manager.getClients().keys()]).toEqual(['twin']);
});

test('refuses two configs under one server name, and an unknown mode', async () => {
  const imports = [
    McpModule.forRoot({ servers: { twin: fastServer() } }),
    McpModule.forFeature({ servers: { twin: fastServer({ lazy: true }) } }),
  ];
  await expect(startApp({ imports })).rejects.toThrow(/Two imports of McpModule declare a server named "twin"/);
  await expect(startApp({ imports: [McpModule.forRoot({ mode: 'eager' })] })).rejects.toThrow(/"strict" or "lenient"/);
});

test('refuses a second root, whose confirmation policy might be the one in force', async () => {
  const imports = [McpModule.forRoot({ confirmation: 'deny' }), McpModule.forRoot({ confirmation: 'allow' })];
  await expect(startApp({ imports })).rejects.toThrow(/more than once.*forFeature/);
});

test('a strict start fails the application and leaves no process', async () => {
  const spawns = join(tempDir(), 'spawns');
  const failLater = async () => {
    await vi.waitUntil(() => existsSync(spawns), { timeout: 15_000, interval: 10 });
    throw new Error('not today');
  };
  const servers = { good: fastServer({ env: { SPAWN_FILE: spawns } }), bad: { type: 'in-memory', server: failLater } };
  await expect(startApp({ imports: [McpModule.forRoot({ mode: 'strict', servers })] })).rejects.toThrow(/not today/);
  expect(linesOf(spawns).map(isRunning)).toEqual([false]);
});

test("a lenient start logs a failure to Nest's logger, and the health check reports it until it mends", async () => {
  const script = join(tempDir(), 'server.mjs');
  const { app, logs } = await startApp({
    imports: [TerminusModule, McpModule.forRoot({ servers: { flaky: nodeServer(script) } })],
  });
  expect(logs).toContainEqual(expect.stringMatching(/^warn McpModule: .*flaky/s));

  const indicator = app.get(McpHealthIndicator);
  const check = () => app.get(HealthCheckService).check([() => indicator.check()]);
  const down = { status: 'down', servers: { flaky: { state: 'failed', code: 'CONNECT_FAILED' } } };
  for (let attempt = 0; attempt < 3; attempt++) {
    await expect(check()).rejects.toMatchObject({ status: 503, response: { error: { mcp: down } } });
  }
  expect(indicator.check('tools', { required: [] }).tools.status).toBe('up');

  symlink(fixture('fast-server.mjs'), script);
  await expect.poll(check).toMatchObject({ status: 'ok', info: { mcp: { servers: { flaky: { state: 'ready' } } } } });
  expect(indicator.check('mcp', { required: ['typo'] }).mcp).toMatchObject({
    status: 'down',
    servers: { typo: { state: 'missing' } },
  });
});

test('waitMs lets the application start without a slow server', async () => {
  const servers = { silent: unruly('silent'), quick: serverWith('tool') };
  const { app } = await startApp({ imports: [McpModule.forRoot({ servers, start: { waitMs: 50 } })] });
  expect(app.get(McpHealthIndicator).check().mcp.servers.silent).toEqual({ state: 'connecting' });
});

test.each([
  [{}, 'ran'],
  [{ shutdownTimeout: 1 }, 'CLOSED'],
])('at shutdown with %j, a call in progress ends as %s', async (options, expected) => {
  const server = toolServer([
    { name: 'slow', answer: () => (expected === 'ran' ? sleep(200, { content: [] }) : never()) },
  ]);
  const { app, manager } = await startApp({
    imports: [McpModule.forRoot({ ...options, confirmation: 'allow', servers: { a: server.config } })],
  });
  const outcome = outcomeOf(manager.executeTool('slow'));
  await expect.poll(() => server.calls).toHaveLength(1);
  await app.close();
  expect(await outcome).toBe(expected);
});

test("the tenant pool takes the module's options, and closes with the application", async () => {
  const approvals = new WebApprovals();
  const tenants = {
    servers: (tenant) => ({ own: serverWith(`for_${tenant}`) }),
    sharedServers: { shared: unruly('ok') },
  };
  const options = { confirmation: approvals, servers: { internal: serverWith('internal') }, tenants };
  const { app } = await startApp({ imports: [McpModule.forRoot(options)] });
  const pool = app.get(TenantPool);
  expect(Object.keys(await (await pool.get('a')).getAllTools()).sort()).toEqual(['count', 'echo', 'for_a', 'pid']);

  const call = pool.use('b', (manager) => manager.executeTool('pid'));
  await expect.poll(() => approvals.pending('b')).toHaveLength(1);
  await approvals.answer(approvals.pending('b')[0].id, 'once', 'b');
  const pid = textOf(await call);
  await app.close();
  expect(isRunning(pid)).toBe(false);
});

test('the tenant pool says when it has not been set up', async () => {
  const { app } = await startApp({ imports: [McpModule.forRoot()] });
  await expect(app.get(TenantPool).get('a')).rejects.toThrow(/`tenants` option/);
});

test('a WebApprovals that is a plugin provider ends its streams at shutdown', async () => {
  @Injectable()
  @McpConfirmation()
  class Approvals extends WebApprovals {}
  const { app } = await startApp({ imports: [McpModule.forRoot()], providers: [Approvals] });
  const complete = vi.fn();
  app.get(Approvals).watch().subscribe({ complete });
  await app.close();
  expect(complete).toHaveBeenCalledOnce();
});

test.each([
  [{}, 'ran'],
  [{ shutdownTimeout: 1 }, 'CLOSED'],
])('at shutdown with %j, a pool.use between two calls ends as %s', async (options, expected) => {
  const server = toolServer([{ name: 'step' }]);
  const tenants = { servers: () => ({ own: server.config }) };
  const { app } = await startApp({ imports: [McpModule.forRoot({ ...options, confirmation: 'allow', tenants })] });
  let closing = Promise.resolve();
  const work = app.get(TenantPool).use('ann', async (manager) => {
    await manager.executeTool('step');
    closing = app.close();
    await (expected === 'ran' ? Promise.race([closing, sleep(200)]) : closing);
    await manager.executeTool('step');
  });
  expect(await outcomeOf(work)).toBe(expected);
  await closing;
});

test('no server starts when a test overrides the manager and the pool', async () => {
  const server = vi.fn(() => Promise.reject(new Error('It must not start.')));
  const servers = { real: { type: 'in-memory', server } };
  const imports = [
    McpModule.forRoot({ mode: 'strict', servers, tenants: { sharedServers: servers } }),
    McpModule.forFeature({ servers }),
  ];
  const mock = { getAllTools: async () => ({}) };
  const { app, manager } = await startApp({ imports }, (builder) =>
    builder.overrideProvider(ClientManager).useValue(mock).overrideProvider(TenantPool).useValue({}),
  );
  @Module({ imports: [McpModule.forFeature({ servers: { late: servers.real } })] })
  class LateModule {}
  await app.get(LazyModuleLoader).load(() => LateModule);
  expect([manager, server.mock.calls]).toEqual([mock, []]);
});

test('shutdown ends the streams of WebQuestions, and leaves no waiting call in the store', async () => {
  const store = new MemoryStore();
  const remove = store.delete.bind(store);
  store.delete = (key) => sleep(20).then(() => remove(key));
  const [approvals, given, provided] = [new WebApprovals({ store }), new WebQuestions({ store }), new WebQuestions()];
  const options = { confirmation: approvals, onElicitation: given.handler, servers: { a: serverWith('tool') } };
  const { app, manager } = await startApp({
    imports: [McpModule.forRoot({ ...options, shutdownTimeout: 1 })],
    providers: [{ provide: WebQuestions, useValue: provided }],
  });
  const complete = vi.fn();
  for (const questions of [given, provided]) questions.watch().subscribe({ complete });
  const outcome = outcomeOf(manager.executeTool('tool'));
  await waiting(approvals, 1);
  await app.close();
  expect([await store.listKeys(''), await outcome, complete.mock.calls.length]).toEqual([[], 'CLOSED', 2]);
});

test("shutdown disposes a user's own confirmation plugin and elicitation handler, once each", async () => {
  const dispose = vi.fn(async () => {});
  const confirmation = { requestConfirmation: async () => true, [Symbol.asyncDispose]: dispose };
  const onElicitation = Object.assign(() => ({ action: 'cancel' }), { [Symbol.asyncDispose]: dispose });
  const options = { confirmation: [confirmation, 'deny'], onElicitation, tenants: { confirmation } };
  const { app } = await startApp({ imports: [McpModule.forRoot(options)] });
  await app.close();
  expect(dispose).toHaveBeenCalledTimes(2);
});
