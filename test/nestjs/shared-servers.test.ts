import { AsyncLocalStorage } from 'node:async_hooks';
import { join } from 'node:path';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { ClientManager, TenantPool } from 'mcp-patchbay';
import { McpHealthIndicator, McpModule } from 'mcp-patchbay/nestjs';
import { expect, test, vi } from 'vitest';
import { fixture, isRunning, linesOf, nodeServer, tempDir, unruly } from '../support/index.js';
import { startPuppet } from '../support/puppet.js';
import { fastServer, startApp } from './support.js';
import { symlink } from '../support/platform.js';

async function appWith(sharedServers, options = {}) {
  const root = McpModule.forRoot({ confirmation: 'allow', tenants: { sharedServers }, ...options });
  const { app, logs } = await startApp({ imports: [TerminusModule, root] });
  const indicator = app.get(McpHealthIndicator);
  /** The body of Terminus's response. */
  const check = (checkOptions) =>
    app
      .get(HealthCheckService)
      .check([() => indicator.check('mcp', checkOptions)])
      .catch((error) => error.response);
  return { pool: app.get(TenantPool), check, logs };
}

test.each([
  ['works', fastServer(), 'up', { state: 'ready' }],
  [
    'exits at once',
    unruly('exit-at-start', { env: { KEY: 'a-long-secret' } }),
    'down',
    { state: 'failed', code: 'CONNECT_FAILED' },
  ],
  ['has an invalid config', { script: '/no/such/server.mjs' }, 'down', { state: 'failed', code: 'INVALID_CONFIG' }],
])('the health check follows a shared server that %s, before and after its use', async (_, billing, status, state) => {
  const { pool, check } = await appWith({ billing });
  for (const size of [0, 1]) {
    for (const options of [undefined, { required: ['billing'] }]) {
      expect((await check(options)).details).toEqual({ mcp: { status, servers: { billing: state } } });
    }
    expect(pool.size).toBe(size);
    await pool.use('ann', (manager) => manager.getAllTools());
  }
});

test('a lenient start logs a failed shared server, and health checks alone bring it up', async () => {
  const script = join(tempDir(), 'server.mjs');
  const { check, logs } = await appWith({ billing: nodeServer(script) });
  expect(logs).toContainEqual(expect.stringMatching(/^warn McpModule: .*billing/s));
  expect([(await check()).status, (await check({ required: [] })).status]).toEqual(['error', 'ok']);
  symlink(fixture('fast-server.mjs'), script);
  await expect.poll(check).toMatchObject({ status: 'ok', info: { mcp: { servers: { billing: { state: 'ready' } } } } });
});

test.each([false, true])('a shared server that dies is down until it is back (lazy: %s)', async (lazy) => {
  const puppet = await startPuppet();
  const { pool, check } = await appWith({ billing: puppet.config({ lazy }) });
  expect((await check({ required: ['billing'] })).status).toBe('ok');
  await pool.use('ann', (manager) => manager.executeTool('echo'));
  const release = puppet.hold();
  puppet.drop();
  await expect.poll(check).toMatchObject({ status: 'error' });
  await expect.poll(() => puppet.connections).toBe(2);
  expect((await check()).status).toBe('error');
  release();
  await expect.poll(check).toMatchObject({ status: 'ok' });
});

test.each([
  ['throws', (user) => user.token],
  ['gives no token', (user) => user?.token ?? ''],
])('a lazy shared server whose headers function %s without a user is left for the next user', async (_, tokenOf) => {
  const [users, puppet] = [new AsyncLocalStorage(), await startPuppet()];
  const headers = () => ({ authorization: tokenOf(users.getStore()) });
  const { pool, check } = await appWith({ billing: puppet.config({ lazy: true, headers }) });
  const call = () => users.run({ token: 'ann' }, () => pool.use('ann', (manager) => manager.executeTool('echo')));
  await call();
  puppet.drop();
  await expect.poll(check).toMatchObject({ status: 'error' });
  await expect.poll(check).toMatchObject({ status: 'ok', info: { mcp: { servers: { billing: { state: 'idle' } } } } });
  await call();
  expect(puppet.connections).toBe(2);
});

test.each(['module', 'pool'])('of two servers with one name, a failed one in the %s is reported', async (where) => {
  const [good, bad] = [{ billing: (await startPuppet()).config() }, { billing: unruly('exit-at-start') }];
  const { check } = await (where === 'pool' ? appWith(bad, { servers: good }) : appWith(good, { servers: bad }));
  expect((await check()).error.mcp.servers.billing.state).toBe('failed');
});

test.each(['module', 'pool'])('a strict start that fails in the %s leaves no process in either', async (where) => {
  const spawns = join(tempDir(), 'spawns');
  const server = async () => {
    await vi.waitUntil(() => linesOf(spawns).length === 2, { timeout: 15_000, interval: 10 });
    throw new Error('not today');
  };
  const serversOf = (owner) => ({
    good: fastServer({ env: { SPAWN_FILE: spawns } }),
    ...(owner === where && { bad: { type: 'in-memory', server } }),
  });
  await expect(appWith(serversOf('pool'), { mode: 'strict', servers: serversOf('module') })).rejects.toThrow(
    /not today/,
  );
  expect(linesOf(spawns).map(isRunning)).toEqual([false, false]);
});

test('waitMs lets the application start without a slow shared server', async () => {
  const { check } = await appWith({ silent: unruly('silent') }, { mode: 'strict', start: { waitMs: 50 } });
  expect((await check()).info.mcp.servers).toEqual({ silent: { state: 'connecting' } });
});

test.each([ClientManager, TenantPool])('no shared server starts when a test overrides %o', async (token) => {
  const puppet = await startPuppet();
  const imports = [McpModule.forRoot({ tenants: { sharedServers: { billing: puppet.config() } } })];
  const { app } = await startApp({ imports }, (builder) => builder.overrideProvider(token).useValue({}));
  expect([app.get(McpHealthIndicator).check().mcp.servers, puppet.connections]).toEqual([{}, 0]);
});
