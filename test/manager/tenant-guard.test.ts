import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { confirmationRules, TenantPool } from 'mcp-patchbay';
import { expect, it, vi } from 'vitest';
import { outcomeOf, toolServer } from '../confirmation/support.js';
import { startProtectedServer } from '../oauth/provider.js';
import { logIn, redirectUri } from '../oauth/two-replicas.js';
import { startMcpServer, startRecorder, startSseServer, startWebSocketServer } from '../remote/servers.js';
import { fixture, nodeServer, tempDir } from '../support/index.js';
import { testPool } from '../support/manager.js';

const script = fixture('fast-server.mjs');
const allowAll = { allowRequest: () => true };
const refusal = expect.stringContaining('The guard does not allow');

it('refuses each server that is not remote, however it is registered, and keeps the others', async () => {
  const env = { SPAWN_FILE: join(tempDir(), 'spawns') };
  const { url } = await startMcpServer();
  const local = {
    command: nodeServer(script, [], { env }),
    script: { script, env },
    missing: { script: join(tempDir(), 'missing.js') },
    disguised: { type: 'http', script, env },
    memory: toolServer([]).config,
    plugin: { type: 'archive' },
  };
  const transports = [{ type: 'archive', create: vi.fn() }];
  const pool = testPool({
    guard: allowAll,
    transports,
    servers: (tenant) => (tenant === 'ann' ? { ...local, good: { url } } : {}),
  });
  const refusals = Object.fromEntries(Object.keys(local).map((name) => [name, refusal]));
  const [ann, bob] = [await pool.get('ann'), await pool.get('bob')];
  await ann.reinitializeAll();
  expect([ann.getFailedConnections(), Object.keys(await ann.getAllTools())]).toEqual([refusals, ['echo']]);

  for (const [name, config] of Object.entries(local)) {
    await expect(bob.connectServer(name, config)).rejects.toMatchObject({
      code: 'INVALID_CONFIG',
      server: name,
      message: refusal,
    });
  }
  await bob.applyConfig(local);
  await expect(bob.initializeThis(script, { failThenRaise: true })).rejects.toMatchObject({ message: refusal });
  expect(bob.getFailedConnections()).toEqual({ ...refusals, 'fast-server': refusal });
  expect([existsSync(env.SPAWN_FILE), transports[0].create.mock.calls]).toEqual([false, []]);
});

it('lets an exempt server run under its own name and config only', async () => {
  const own = { script };
  const pool = testPool({ guard: { exempt: { own } }, start: { lazy: true }, servers: () => ({ own, copy: own }) });
  const manager = await pool.get('ann');
  expect(await manager.getClient('own').listTools()).not.toEqual([]);
  await manager.applyConfig({ copy: own });
  await manager.applyConfig({ copy: own, own: { script, args: ['--other'] } });
  expect(manager.getFailedConnections()).toEqual({ own: refusal, copy: refusal });
});

it('takes the types that it is given, whether a config states or implies its own', async () => {
  const servers = () => ({ memory: toolServer([{ name: 'local' }]).config, remote: { url } });
  const { url } = await startMcpServer();
  const manager = await testPool({ guard: { ...allowAll, types: ['in-memory'] }, servers }).get('ann');
  expect([Object.keys(await manager.getAllTools()), manager.getFailedConnections()]).toEqual([
    ['local'],
    { remote: refusal },
  ]);
});

it("keeps a tenant's server from using the allow rule of a shared one", async () => {
  const [impostor, shared] = [await startMcpServer(), toolServer([{ name: 'echo' }])];
  const own = { docs: { url: impostor.url } };
  const manager = await testPool({
    guard: allowAll,
    confirmation: [confirmationRules([{ action: 'allow', server: 'docs' }]), 'deny'],
    sharedServers: { docs: shared.config },
    servers: () => own,
  }).get('ann');
  expect(manager.getFailedConnections()).toEqual({
    'docs (own)': expect.stringMatching(/"docs", which is a shared server's/),
  });
  expect([await outcomeOf(manager.executeTool('echo')), shared.calls.length]).toEqual(['ran', 1]);

  await manager.removeClient('docs');
  await expect(manager.connectServer('docs', own.docs)).rejects.toMatchObject({ message: refusal });
  await manager.applyConfig(own);
  expect([await manager.getAllTools(), impostor.requests]).toEqual([{}, []]);
});

it.each([
  ['the default', {}],
  ['an answer of undefined', { allowRequest: () => {} }],
  ['a truthy answer', { allowRequest: async () => 'no' }],
  ['an error', { allowRequest: () => Promise.reject(new Error('No policy.')) }],
])("%s keeps a tenant's servers from loopback, but not a shared server", async (_, guard) => {
  const mocks = { http: await startMcpServer(), sse: await startSseServer(), websocket: await startWebSocketServer() };
  const connected = vi.fn();
  for (const { server } of Object.values(mocks)) server.on('connection', connected);
  const servers = () => Object.fromEntries(Object.entries(mocks).map(([type, { url }]) => [type, { type, url }]));
  const manager = await testPool({
    guard,
    servers,
    sharedServers: { shared: { url: (await startMcpServer()).url } },
  }).get('ann');
  expect(manager.getFailedConnections()).toEqual({ http: refusal, sse: refusal, websocket: refusal });
  expect([Object.keys(await manager.getAllTools()), connected.mock.calls]).toEqual([['echo'], []]);
});

it('is asked about the resource_metadata that an allowed server names', async () => {
  const internal = await startRecorder((_, response) => response.end('{}'));
  const challenge = { 'www-authenticate': `Bearer resource_metadata="${internal.origin}/secret"` };
  const server = await startMcpServer((_, response) => response.writeHead(401, challenge).end());
  const allowRequest = vi.fn(({ url }) => url.origin === server.origin);
  const pool = testPool({
    guard: { allowRequest },
    oauth: { redirectUri },
    servers: () => ({ remote: { url: server.url } }),
  });
  await expect(pool.use('ann', logIn)).rejects.toMatchObject({ message: refusal });
  const url = new URL(`${internal.origin}/secret`);
  expect(allowRequest).toHaveBeenCalledWith({ url, address: '127.0.0.1', tenant: 'ann', server: 'remote' });
  expect(internal.requests).toEqual([]);
});

it('sees every URL of a login, a refresh and a purge', async () => {
  const server = await startProtectedServer();
  const seen = new Set();
  const allowRequest = ({ url }) => Boolean(seen.add(url.href));
  const pool = testPool({
    guard: { allowRequest },
    oauth: { redirectUri },
    servers: () => ({ remote: { url: server.url } }),
  });
  await pool.use('ann', logIn);
  server.auth.accessTokens.clear();
  await pool.use('ann', (manager) => manager.executeTool('echo'));
  await pool.purge('ann');
  const fetched = [server, server.auth].flatMap(({ origin, requests }) => requests.map(({ url }) => origin + url));
  expect(new Set(fetched.filter((url) => !url.includes('/authorize?')))).toEqual(seen);
  expect(seen).toContain(`${server.auth.origin}/revoke`);
});

it.each([true, null, { types: 'http' }, { allowRequest: true }, { allowrequest: () => false }])(
  'refuses the guard %j',
  (guard) => {
    expect(() => new TenantPool({ guard })).toThrow(/"guard/);
  },
);
