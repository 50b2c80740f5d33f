import { fileURLToPath } from 'node:url';
import { createMcpClient, MemoryStore, TenantPool } from 'mcp-patchbay';
import { McpModule } from 'mcp-patchbay/nestjs';
import { expect, onTestFinished, test } from 'vitest';
import { startApp } from '../nestjs/support.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { startMcpServer } from '../remote/servers.js';
import { nodeServer } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { serveOver } from '../support/sdk-servers.js';
import { handshakeServer, statelessServer } from './selective-server.mjs';
import { jsonOf } from './support.js';

const SCRIPT = fileURLToPath(new URL('selective-server.mjs', import.meta.url));
const clientInfo = {
  name: 'Acme',
  version: '2.1',
  title: 'Acme Desk',
  description: 'A help desk',
  websiteUrl: 'https://acme.example',
  icons: [{ src: 'https://acme.example/icon.png', sizes: ['48x48'] }],
};
const inMemory = { type: 'in-memory', server: handshakeServer };

const SERVERS = {
  'stdio, handshake': async () => nodeServer(SCRIPT, ['handshake']),
  'stdio, stateless': async () => nodeServer(SCRIPT, ['stateless']),
  'HTTP, handshake': async () => (await serveOver('http', handshakeServer)).config,
  'HTTP, stateless': async () => (await serveOver('stateless', statelessServer)).config,
  SSE: async () => (await serveOver('sse', handshakeServer)).config,
  WebSocket: async () => (await serveOver('websocket', handshakeServer)).config,
  memory: async () => inMemory,
};

test.each(Object.keys(SERVERS))(
  'a server on %s admits the client that it knows, also after a reconnect',
  async (kind) => {
    const config = await SERVERS[kind]();
    await expect(testManager().connectServer('s', config)).rejects.toThrow('Unknown client mcp-patchbay');
    const manager = testManager({ clientInfo });
    await manager.connectServer('s', config);
    expect(jsonOf(await manager.executeTool('whoami'))).toEqual(clientInfo);
    await manager.getClient('s').disconnect();
    expect(jsonOf(await manager.executeTool('whoami', {}, { logLevel: 'error' }))).toEqual(clientInfo);
  },
);

test("it reaches a single client, and a Nest module's manager, tenants and shared servers", async () => {
  const client = createMcpClient(inMemory, { clientInfo });
  onTestFinished(() => client.disconnect());
  const tenants = { servers: () => ({ own: inMemory }), sharedServers: { shared: inMemory } };
  const module = McpModule.forRoot({ clientInfo, confirmation: 'allow', servers: { s: inMemory }, tenants });
  const { app, manager } = await startApp({ imports: [module] });
  const ofTenant = (server) => app.get(TenantPool).use('ann', (ann) => ann.executeTool('whoami', {}, { server }));
  const calls = [client.callTool('whoami'), manager.executeTool('whoami'), ofTenant('own'), ofTenant('shared')];
  expect((await Promise.all(calls)).map(jsonOf)).toEqual(calls.map(() => clientInfo));
});

test.each([{}, { fromCache: true }])("a start with %j never lists another client's cached tools", async (start) => {
  const { config, requests } = await serveOver('http', handshakeServer);
  const store = new MemoryStore();
  const toolsOf = async (name) => {
    const manager = testManager({ store, clientInfo: name && { name, version: '1' } });
    await manager.applyConfig({ s: config }, { lazy: true, ...start });
    const names = Object.keys(await manager.getAllTools());
    await manager.close();
    return names;
  };
  expect(await toolsOf('AcmeA')).toEqual(['whoami', 'for_AcmeA']);
  expect(await toolsOf('AcmeB')).toEqual(['whoami', 'for_AcmeB']);
  expect(await toolsOf(undefined)).toEqual([]);
  requests.length = 0;
  expect([await toolsOf('AcmeA'), requests]).toEqual([['whoami', 'for_AcmeA'], []]);
});

test.each([
  [undefined, /^mcp-patchbay\/[\d.]+$/],
  [{ name: 'Acme', version: '2.1' }, /^Acme\/2\.1 mcp-patchbay\/[\d.]+$/],
  [{ name: 'Acme Büro 助手\r\nX-Admin: 1', version: '' }, /^Acme-B-ro-X-Admin-1 mcp-patchbay\//],
  [{ name: 'a'.repeat(20_000), version: '1 (beta)' }, /^a{100}\/1-beta- mcp-patchbay\//],
])('the User-Agent header names the client and stays valid: %#', async (given, header) => {
  const { url, requests } = await startMcpServer();
  await testManager({ clientInfo: given }).connectServer('s', { url, protocol: 'legacy' });
  expect(requests[0].message.params.clientInfo).toMatchObject(given ?? { name: 'mcp-patchbay' });
  for (const { headers } of requests) expect(headers['user-agent']).toMatch(header);
});

test.each([
  [undefined, 'Acme'],
  ['Helpdesk', 'Helpdesk'],
])('with the clientName %s, OAuth registers a client named %s', async (clientName, registered) => {
  const { url, auth } = await startProtectedServer();
  await testManager({ clientInfo, oauth: { openUrl: browse, clientName } }).connectServer('s', { url });
  const { message, headers } = auth.requests.find((request) => request.url === '/register');
  expect([message.client_name, headers['user-agent']]).toEqual([registered, expect.stringMatching(/^Acme\/2\.1 /)]);
});

test.each([
  ['Acme', /"clientInfo" to be an object/],
  [null, /"clientInfo" to be an object/],
  [{ name: 'Acme' }, /"clientInfo.version"/],
  [{ name: '', version: '1' }, /"clientInfo.name"/],
  [{ ...clientInfo, websiteURL: '' }, /Did you mean "websiteUrl"/],
  [{ ...clientInfo, icons: [{ url: 'icon.png' }] }, /"clientInfo.icons"/],
])('%j is refused', (given, message) => {
  for (const make of [testManager, testPool]) expect(() => make({ clientInfo: given })).toThrow(message);
});
