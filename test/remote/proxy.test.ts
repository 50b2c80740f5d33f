import { writeFileSync } from 'node:fs';
import { createServer as createSecureServer } from 'node:https';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { proxyFor } from '../../plugins/http/proxy.js';
import { SecretSet } from '../../src/support/secrets/secrets.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { tempDir } from '../support/index.js';
import { certificateFor } from './certificate.js';
import { connect, failureOf, startClientProcess } from './connect.js';
import { farAway, resolveNames } from './names.js';
import {
  STREAM_TYPE,
  startMcpServer,
  startProxy,
  startRecorder,
  startSseServer,
  startWebSocketServer,
} from './servers.js';

beforeEach(() => {
  for (const name of ['http_proxy', 'https_proxy', 'all_proxy', 'no_proxy'])
    vi.stubEnv(name, '').stubEnv(name.toUpperCase(), '');
});
afterEach(() => void vi.unstubAllEnvs());

describe('HTTP_PROXY', () => {
  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])('carries %s, with its credentials', async (type, start) => {
    const [proxy, server] = await Promise.all([startProxy('p@ss word'), start()]);
    vi.stubEnv('HTTP_PROXY', proxy.urlWith('p@ss word'));
    const { echo } = await connect({ type, url: farAway(server.url) });
    expect(await echo()).toBe('hello');
    expect(proxy.calls()).toHaveLength(1);
    expect(server.calls()[0].headers.host).toBe(`mcp.test:${server.port}`);
  });

  test('carries a WebSocket in a tunnel, also when it is typed in lower case with no scheme', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startWebSocketServer()]);
    vi.stubEnv('http_proxy', `127.0.0.1:${proxy.port}`);
    expect(await (await connect({ url: farAway(server.url) })).echo()).toBe('hello');
    expect(proxy.tunnels).toEqual([`mcp.test:${server.port}`]);
  });

  test('carries OAuth, and leaves the global fetch alone', async () => {
    const proxy = await startProxy();
    const server = await startRecorder(({ url }, response) => response.writeHead(url === '/' ? 401 : 404).end());
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    resolveNames({});
    await failureOf(connect({ url: farAway(server.origin) }, { oauth: { openUrl: browse } }));
    await fetch(`${server.origin}/global`);
    const paths = proxy.requests.map(({ url }) => new URL(url).pathname);
    expect(paths).toEqual(expect.arrayContaining(['/.well-known/oauth-protected-resource', '/register']));
    expect(paths).not.toContain('/global');
  });

  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
    ['websocket', startWebSocketServer],
  ])('is not used for a server on this machine over %s', async (type, start) => {
    const [proxy, server] = await Promise.all([startProxy(), start()]);
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    for (const host of ['127.0.0.1', 'localhost', 'LOCALHOST.', 'mcp.localhost', '2130706433']) {
      const config = { type, url: server.url.replace('127.0.0.1', host), headers: { authorization: 'Bearer key' } };
      expect(await (await connect(config)).echo()).toBe('hello');
    }
    expect([proxy.requests, proxy.tunnels]).toEqual([[], []]);
  });

  test('is not used for OAuth on this machine', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startProtectedServer()]);
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    await connect({ url: server.url }, { oauth: { openUrl: browse } });
    expect([server.auth.grants.length, proxy.requests]).toEqual([1, []]);
  });

  test.each(['http', 'websocket'])('that refuses %s is named, without its password', async (type) => {
    const [proxy, server] = await Promise.all([startProxy('right'), startMcpServer()]);
    vi.stubEnv('HTTP_PROXY', proxy.urlWith('wrong-password'));
    const error = await failureOf(connect({ type, url: farAway(server.url) }));
    expect(error.message).toMatch(/HTTP 407/);
    expect(inspect(error, { depth: 9 })).not.toMatch('wrong-password');
  });

  test('that is down is named', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startMcpServer()]);
    proxy.stop();
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    await expect(connect({ url: farAway(server.url) })).rejects.toThrow(`through the proxy ${proxy.origin}`);
  });

  test('that is not an HTTP proxy is refused', async () => {
    const server = await startMcpServer();
    vi.stubEnv('HTTP_PROXY', `socks5://127.0.0.1:${server.port}`);
    await expect(connect({ url: farAway(server.url) })).rejects.toThrow(
      'HTTP_PROXY must be an http:// or https:// URL',
    );
  });
});

describe('ALL_PROXY', () => {
  test.each([
    ['ALL_PROXY', 'http', startMcpServer],
    ['all_proxy', 'sse', startSseServer],
    ['ALL_PROXY', 'websocket', startWebSocketServer],
  ])('as %s carries %s', async (name, type, start) => {
    const [proxy, server] = await Promise.all([startProxy('secret'), start()]);
    vi.stubEnv(name, proxy.urlWith('secret'));
    resolveNames({});
    expect(await (await connect({ type, url: farAway(server.url) })).echo()).toBe('hello');
  });

  test('carries OAuth', async () => {
    const proxy = await startProxy();
    const server = await startRecorder(({ url }, response) => response.writeHead(url === '/' ? 401 : 404).end());
    vi.stubEnv('ALL_PROXY', proxy.origin);
    resolveNames({});
    await failureOf(connect({ url: farAway(server.origin) }, { oauth: { openUrl: browse } }));
    expect(proxy.requests.map(({ url }) => new URL(url).pathname)).toContain('/.well-known/oauth-protected-resource');
  });

  test.each([
    [{}, 'https://mcp.test', 'http://all.test'],
    [{ all_proxy: 'lower.test' }, 'wss://mcp.test', 'http://lower.test'],
    [{ HTTPS_PROXY: 'own.test', all_proxy: 'socks5://lower.test' }, 'https://mcp.test', 'http://own.test'],
    [{ HTTPS_PROXY: 'own.test' }, 'http://mcp.test', 'http://all.test'],
    [{ NO_PROXY: 'mcp.test', ALL_PROXY: 'socks5://all.test' }, 'https://mcp.test', undefined],
    [{ ALL_PROXY: 'socks5://all.test' }, 'http://localhost', undefined],
  ])('with %j, %s goes through %s', (variables, url, origin) => {
    for (const [name, value] of Object.entries({ ALL_PROXY: 'http://all.test', ...variables })) vi.stubEnv(name, value);
    expect(proxyFor(new URL(url), new SecretSet())?.origin).toBe(origin);
  });

  test.each(['http', 'websocket'])('that names a SOCKS proxy stops %s, and keeps its password', async (type) => {
    const [proxy, server] = await Promise.all([startProxy(), startMcpServer()]);
    vi.stubEnv('ALL_PROXY', proxy.urlWith('socks-password').replace('http', 'socks5h'));
    resolveNames({ 'mcp.test': '127.0.0.1' });
    const error = await failureOf(connect({ type, url: farAway(server.url) }));
    expect(error.message).toMatch(/ALL_PROXY .*SOCKS is not supported.*HTTP_PROXY.*add mcp.test to NO_PROXY/);
    expect(inspect(error, { depth: 9 })).not.toMatch('socks-password');
    expect([proxy.sockets.size, server.requests]).toEqual([0, []]);
  });
});

test.each([
  ['*', 'mcp.test', false],
  ['example.test, 192.0.2.1', '192.0.2.1', false],
  ['192.0.2.0/24', '192.0.2.1', false],
  ['192.0.2.1:8080', '192.0.2.1', false],
  ['.MCP.TEST', 'mcp.test', false],
  ['192.0.2.1:1', '192.0.2.1', true],
  ['10.0.0.0/8,::1,10.0.0.0/99,', '192.0.2.1', true],
  ['p.test', 'mcp.test', true],
  ['', '127.8.9.10', false],
  ['', '[::1]', false],
  ['', '[::ffff:127.0.0.1]', false],
  ['', '0.0.0.0', false],
  ['other.test', 'a.b.localhost', false],
  ['', 'notlocalhost', true],
  ['', 'localhost.mcp.test', true],
  ['', '127.0.0.1.mcp.test', true],
])('with NO_PROXY=%s, %s is proxied: %s', (exemptions, host, isProxied) => {
  vi.stubEnv('HTTP_PROXY', 'http://proxy.test').stubEnv('NO_PROXY', exemptions);
  expect(proxyFor(new URL(`http://${host}:8080/mcp`), new SecretSet()) !== undefined).toBe(isProxied);
});

test('a server that NO_PROXY names is reached directly', async () => {
  const [proxy, server] = await Promise.all([startProxy(), startMcpServer()]);
  vi.stubEnv('HTTP_PROXY', proxy.origin).stubEnv('NO_PROXY', 'mcp.test');
  resolveNames({ 'mcp.test': '127.0.0.1' });
  expect(await (await connect({ url: farAway(server.url) })).echo()).toBe('hello');
  expect(proxy.requests).toEqual([]);
});

describe('HTTPS', () => {
  const credentials = certificateFor('localhost', 'mcp.test');
  const startSecureServer = () =>
    startMcpServer(
      ({ method }, response) => method === 'GET' && response.writeHead(200, STREAM_TYPE).write(': open\n\n'),
      (handle) => createSecureServer(credentials, handle),
    );

  test.each([false, true])('works, and a closed manager lets the process exit (proxy: %s)', async (isProxied) => {
    const [proxy, server] = await Promise.all([startProxy('secret'), startSecureServer()]);
    const NODE_EXTRA_CA_CERTS = join(tempDir(), 'ca.pem');
    writeFileSync(NODE_EXTRA_CA_CERTS, credentials.cert);
    const env = { NODE_EXTRA_CA_CERTS, HTTPS_PROXY: isProxied ? proxy.urlWith('secret') : '' };
    const url = `https://${isProxied ? 'mcp.test' : 'localhost'}:${server.port}/mcp`;
    const client = await startClientProcess({ url }, { env });
    expect([client.started, await client.echo('hello')]).toEqual(['ready', 'hello']);
    expect(await client.end()).toBe(0);
    expect(server.sessions.size).toBe(0);
    expect(new Set(proxy.tunnels)).toEqual(new Set(isProxied ? [`mcp.test:${server.port}`] : []));
    expect(server.requests.some(({ headers }) => headers['proxy-authorization'])).toBe(false);
  });

  test('a certificate is checked against the server, and not against the proxy', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startSecureServer()]);
    const NODE_EXTRA_CA_CERTS = join(tempDir(), 'ca.pem');
    writeFileSync(NODE_EXTRA_CA_CERTS, credentials.cert);
    const env = { NODE_EXTRA_CA_CERTS, HTTPS_PROXY: `http://localhost:${proxy.port}` };
    const client = await startClientProcess({ url: `https://other.test:${server.port}/mcp` }, { env });
    expect(client.started).not.toBe('ready');
    expect([proxy.tunnels.length, server.requests.length]).toEqual([1, 0]);
  });

  test('an idle tunnel is dropped, and a proxy may itself be reached over HTTPS', async () => {
    const secure = (handle) => createSecureServer(credentials, handle);
    const [proxy, server] = await Promise.all([startProxy('', secure), startMcpServer(undefined, secure)]);
    server.server.keepAliveTimeout = 0;
    const NODE_EXTRA_CA_CERTS = join(tempDir(), 'ca.pem');
    writeFileSync(NODE_EXTRA_CA_CERTS, credentials.cert);
    const env = { NODE_EXTRA_CA_CERTS, HTTPS_PROXY: `https://localhost:${proxy.port}` };
    const client = await startClientProcess({ url: `https://mcp.test:${server.port}/mcp` }, { env });
    expect([client.started, await client.echo('hello')]).toEqual(['ready', 'hello']);
    expect(proxy.tunnels).toContain(`mcp.test:${server.port}`);
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test.each([false, true])('an unknown certificate is refused, with the remedy (proxy: %s)', async (isProxied) => {
    const [proxy, server] = await Promise.all([startProxy(), startSecureServer()]);
    if (isProxied) vi.stubEnv('HTTPS_PROXY', proxy.origin);
    const url = `https://${isProxied ? 'mcp.test' : 'localhost'}:${server.port}/mcp`;
    await expect(connect({ url })).rejects.toThrow('NODE_EXTRA_CA_CERTS');
    expect(server.requests).toEqual([]);
  });
});

test('a server cannot send OAuth to another host over plain HTTP', async () => {
  const proxy = await startProxy();
  const challenge = `Bearer resource_metadata="http://internal.test:${proxy.port}/resource"`;
  const server = await startRecorder((_, response) => response.writeHead(401, { 'www-authenticate': challenge }).end());
  vi.stubEnv('HTTP_PROXY', proxy.origin);
  await expect(connect({ url: server.origin })).rejects.toThrow('needs HTTPS');
  expect(proxy.requests).toEqual([]);
});
