import { createServer } from 'node:http';
import { MemoryStore } from 'mcp-patchbay';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { NetworkPolicy, noteServerAddress } from '../../plugins/auth/http/network-policy.js';
import { setupFor } from '../../plugins/auth/setup.js';
import { networkOf } from '../../plugins/http/networks.js';
import { connect, failureOf } from '../remote/connect.js';
import { contextOf } from '../remote/context.js';
import { farAway, resolveNames } from '../remote/names.js';
import { listen, startMcpServer, startProxy } from '../remote/servers.js';
import { testPool } from '../support/manager.js';
import { browse, json, startAuthorizationServer, startProtectedServer } from './provider.js';
import { callbackFrom, METADATA } from './support.js';

beforeEach(() => {
  for (const name of ['http_proxy', 'https_proxy', 'no_proxy']) vi.stubEnv(name, '').stubEnv(name.toUpperCase(), '');
});
afterEach(() => void vi.unstubAllEnvs());

const REFUSED = {
  code: 'INVALID_CONFIG',
  message: expect.stringMatching(/more private than the server.*oauth.issuer/),
};

/** A service on this machine, which counts the connections that it gets. */
async function startLocalService() {
  const service = { ...(await listen(createServer((_, response) => response.writeHead(404).end()))), connections: 0 };
  service.server.on('connection', () => service.connections++);
  return service;
}

/** A server that only a proxy reaches, and is its own issuer unless `resource` names another. */
async function startFarServer({ challenge = '', resource = {}, metadata = {}, accepts = (_token): unknown => false }) {
  vi.stubEnv('HTTP_PROXY', (await startProxy()).origin);
  const server = await startMcpServer(({ url, headers }, response) => {
    const origin = farAway(server.origin);
    const endpoints = { authorization_endpoint: `${origin}/authorize`, registration_endpoint: `${origin}/register` };
    if (url === METADATA) return json(response, { issuer: origin, token_endpoint: origin, ...endpoints, ...metadata });
    if (url.startsWith('/.well-known/oauth-protected')) return json(response, { resource: origin, ...resource });
    if (url === '/register') return json(response, { client_id: 'far' }, 201);
    if (accepts(headers.authorization?.slice(7))) return false;
    return response.writeHead(401, { 'www-authenticate': `Bearer ${challenge}` }).end();
  });
  return farAway(server.url);
}

describe('a server that is not local cannot send OAuth to this machine', () => {
  const robot = { grant: 'client_credentials', clientId: 'robot', clientSecret: 'robot-secret' };
  test.each([
    ['its resource metadata', (url) => ({ challenge: `resource_metadata="${url}"` }), {}],
    ['its issuer', (url) => ({ resource: { authorization_servers: [url] } }), {}],
    ['its registration endpoint', (url) => ({ metadata: { registration_endpoint: url } }), {}],
    ['its login page', (url) => ({ metadata: { authorization_endpoint: url } }), {}],
    ['its token endpoint', (url) => ({ metadata: { token_endpoint: url } }), robot],
    ['its device endpoint', (url) => ({ metadata: { device_authorization_endpoint: url } }), { grant: 'device_code' }],
  ])('as %s', async (_, naming, oauth) => {
    resolveNames({});
    const service = await startLocalService();
    const url = await startFarServer(naming(`${service.origin}/admin`));
    const options = { oauth: { openUrl: browse, confirmIssuer: () => true } };
    expect(await failureOf(connect({ url, oauth }, options))).toMatchObject(REFUSED);
    expect(service.connections).toBe(0);
  });

  test.each(['http://localhost', 'http://a.localhost', 'https://[::ffff:127.0.0.1]', 'https://inner.test'])(
    'as %s',
    async (host) => {
      resolveNames({ 'inner.test': '127.0.0.1' });
      const service = await startLocalService();
      const url = await startFarServer({ challenge: `resource_metadata="${host}:${service.port}/admin"` });
      expect(await failureOf(connect({ url }))).toMatchObject(REFUSED);
      expect(service.connections).toBe(0);
    },
  );

  test('by a name that resolves here, through a proxy on this machine', async () => {
    resolveNames({ 'inner.test': '127.0.0.1', 'mcp.test': '127.0.0.1' });
    const service = await startLocalService();
    const url = await startFarServer({ challenge: `resource_metadata="https://inner.test:${service.port}/admin"` });
    vi.stubEnv('HTTPS_PROXY', process.env.HTTP_PROXY);
    expect(await failureOf(connect({ url }))).toMatchObject(REFUSED);
    expect(service.connections).toBe(0);
  });

  test('unless the config names that issuer, whose tokens a purge then revokes with no config', async () => {
    resolveNames({});
    const auth = await startAuthorizationServer();
    const accepts = (token) => auth.accessTokens.has(token);
    const url = await startFarServer({ resource: { authorization_servers: [auth.origin] }, accepts });
    const store = new MemoryStore();
    const servers = () => ({ far: { url, oauth: { issuer: auth.origin } } });
    const pool = testPool({ store, servers, oauth: { redirectUri: 'https://app.test/callback' } });
    await pool.use('ann', async (manager) =>
      manager.completeLogin(await callbackFrom(await manager.beginLogin('far'))),
    );
    await pool.close();
    expect(auth.refreshTokens.size).toBe(1);
    await testPool({ store, servers: () => ({}) }).purge('ann');
    expect(auth.refreshTokens.size).toBe(0);
  });
});

test('a server under a name that leads to this machine may use an issuer here', async () => {
  resolveNames({ 'mcp.test': '127.0.0.1' });
  const server = await startProtectedServer({ resourceMetadata: { resource: undefined } });
  server.auth.accessTokens.set = (token) =>
    Map.prototype.set.call(server.auth.accessTokens, token, { resource: server.url });
  const { echo } = await connect({ url: farAway(server.url) }, { oauth: { openUrl: browse } });
  expect(await echo()).toBe('hello');
});

// These only classify: nothing is connected to.
describe('how private an address is', () => {
  test.each([
    ['local', ['127.0.0.1', '127.255.0.9', '0.0.0.0', '::1', '::', '::ffff:127.0.0.1', '::ffff:7f00:1']],
    ['link-local', ['169.254.169.254', '::ffff:a9fe:a9fe', '64:ff9b::a9fe:a9fe', 'fe80::1%eth0', '168.63.129.16']],
    ['private', ['10.0.0.1', '172.16.0.1', '192.168.1.1', '100.64.0.1', 'fd12::1', '::ffff:10.0.0.1']],
    ['public', ['8.8.8.8', '2606:4700::1111', '::ffff:8.8.8.8']],
  ])('%s: %j', (network, addresses) => {
    expect(addresses.map(networkOf)).toEqual(addresses.map(() => network));
  });

  function verdict(row) {
    const { server, target, issuer, authority, answeredAt } = row;
    resolveNames({
      'mcp.corp': '10.0.0.1',
      'login.corp': '10.0.0.2',
      'mcp.test': '8.8.8.8',
      'moved.test': '127.0.0.1',
    });
    const config = { type: 'http' as const, url: `https://${server}/mcp`, oauth: { issuer } };
    const context = contextOf(config);
    if (answeredAt) noteServerAddress(context, { remoteAddress: answeredAt });
    const reach = new NetworkPolicy(setupFor(config, context, {}), authority && { issuer: authority });
    return reach.check(new URL(`https://${target}/path`)).then(
      () => 'allowed',
      ({ code }) => code === 'INVALID_CONFIG' && 'refused',
    );
  }

  const issuer = 'https://login.corp';
  test.each([
    ['allowed', { server: 'mcp.corp', target: 'login.corp' }],
    ['allowed', { server: 'mcp.corp', target: '8.8.8.8' }],
    ['allowed', { server: 'localhost', target: 'login.corp' }],
    ['allowed', { server: 'only-the-proxy-knows.corp', target: 'nor-this.corp' }],
    ['refused', { server: 'only-the-proxy-knows.corp', target: '10.0.0.2' }],
    ['refused', { server: 'mcp.corp', target: '169.254.169.254' }],
    ['refused', { server: 'mcp.corp', target: 'localhost' }],
    ['refused', { server: 'mcp.test', target: 'login.corp' }],
    ['refused', { server: 'moved.test', target: 'localhost', answeredAt: '8.8.8.8' }],
    ['refused', { server: 'moved.test', target: 'moved.test', answeredAt: '8.8.8.8' }],
    ['allowed', { server: 'mcp.test', target: 'login.corp', issuer }],
    ['refused', { server: 'mcp.test', target: '10.0.0.3', issuer }],
    ['allowed', { server: 'mcp.test', target: '10.0.0.3', issuer, authority: issuer }],
    ['refused', { server: 'mcp.test', target: 'localhost', issuer, authority: issuer }],
    ['refused', { server: 'mcp.test', target: '10.0.0.3', issuer, authority: 'https://mcp.test' }],
  ])('is %s: %j', async (expected, row) => {
    expect(await verdict(row)).toBe(expected);
  });
});
