import { writeFileSync } from 'node:fs';
import { createServer as createSecureServer } from 'node:https';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { tempDir } from '../support/index.js';
import { certificateFor } from './certificate.js';
import { connect, failureOf, startClientProcess } from './connect.js';
import {
  STREAM_TYPE,
  startMcpServer,
  startProxy,
  startRecorder,
  startSseServer,
  startWebSocketServer,
} from './servers.js';

beforeEach(() => {
  for (const name of ['http_proxy', 'https_proxy', 'no_proxy']) vi.stubEnv(name, '').stubEnv(name.toUpperCase(), '');
});
afterEach(() => void vi.unstubAllEnvs());

describe('HTTP_PROXY', () => {
  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])('carries %s, with its credentials', async (type, start) => {
    const [proxy, server] = await Promise.all([startProxy('p@ss word'), start()]);
    vi.stubEnv('HTTP_PROXY', proxy.urlWith('p@ss word'));
    const { echo } = await connect({ type, url: server.url.replace('127.0.0.1', 'mcp.localhost') });
    expect(await echo()).toBe('hello');
    expect(proxy.calls()).toHaveLength(1);
    expect(server.calls()[0].headers.host).toBe(`mcp.localhost:${server.port}`);
  });

  test('carries a WebSocket in a tunnel, also when it is typed in lower case with no scheme', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startWebSocketServer()]);
    vi.stubEnv('http_proxy', `127.0.0.1:${proxy.port}`);
    expect(await (await connect({ url: server.url })).echo()).toBe('hello');
    expect(proxy.tunnels).toEqual([`127.0.0.1:${server.port}`]);
  });

  test('carries OAuth, and leaves the global fetch alone', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startProtectedServer()]);
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    await connect({ url: server.url }, { oauth: { openUrl: browse } });
    const paths = proxy.requests.map(({ url }) => new URL(url).pathname);
    expect(paths).toEqual(expect.arrayContaining(['/resource', '/register', '/token']));
    expect(paths).not.toContain('/authorize');
  });

  test.each(['http', 'websocket'])('that refuses %s is named, without its password', async (type) => {
    const [proxy, server] = await Promise.all([startProxy('right'), startMcpServer()]);
    vi.stubEnv('HTTP_PROXY', proxy.urlWith('wrong-password'));
    const error = await failureOf(connect({ type, url: server.url }));
    expect(error.message).toMatch(/HTTP 407/);
    expect(inspect(error, { depth: 9 })).not.toMatch('wrong-password');
  });

  test('that is down is named', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startMcpServer()]);
    proxy.stop();
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    await expect(connect({ url: server.url })).rejects.toThrow(`through the proxy ${proxy.origin}`);
  });

  test('that is not an HTTP proxy is refused', async () => {
    const server = await startMcpServer();
    vi.stubEnv('HTTP_PROXY', `socks5://127.0.0.1:${server.port}`);
    await expect(connect({ url: server.url })).rejects.toThrow('HTTP_PROXY must be an http:// or https:// URL');
  });
});

test.each([
  ['*', '127.0.0.1', false],
  ['example.test, 127.0.0.1', '127.0.0.1', false],
  ['127.0.0.0/8', '127.0.0.1', false],
  ['127.0.0.1:PORT', '127.0.0.1', false],
  ['.LOCALHOST', 'localhost', false],
  ['127.0.0.1:1', '127.0.0.1', true],
  ['10.0.0.0/8,::1,10.0.0.0/99,', '127.0.0.1', true],
  ['host', 'localhost', true],
])('with NO_PROXY=%s, %s is proxied: %s', async (exemptions, host, isProxied) => {
  const [proxy, server] = await Promise.all([startProxy(), startMcpServer()]);
  vi.stubEnv('HTTP_PROXY', proxy.origin).stubEnv('NO_PROXY', exemptions.replace('PORT', String(server.port)));
  await connect({ url: `http://${host}:${server.port}/mcp`, protocol: 'legacy' });
  expect(proxy.requests.length > 0).toBe(isProxied);
});

describe('HTTPS', () => {
  const credentials = certificateFor('localhost');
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
    const client = await startClientProcess({ url: `https://localhost:${server.port}/mcp` }, { env });
    expect([client.started, await client.echo('hello')]).toEqual(['ready', 'hello']);
    expect(await client.end()).toBe(0);
    expect(server.sessions.size).toBe(0);
    expect(new Set(proxy.tunnels)).toEqual(new Set(isProxied ? [`localhost:${server.port}`] : []));
    expect(server.requests.some(({ headers }) => headers['proxy-authorization'])).toBe(false);
  });

  test('a certificate is checked against the server, and not against the proxy', async () => {
    const [proxy, server] = await Promise.all([startProxy(), startSecureServer()]);
    const NODE_EXTRA_CA_CERTS = join(tempDir(), 'ca.pem');
    writeFileSync(NODE_EXTRA_CA_CERTS, credentials.cert);
    const env = { NODE_EXTRA_CA_CERTS, HTTPS_PROXY: `http://localhost:${proxy.port}` };
    const client = await startClientProcess({ url: `https://127.0.0.1:${server.port}/mcp` }, { env });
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
    const client = await startClientProcess({ url: `https://localhost:${server.port}/mcp` }, { env });
    expect([client.started, await client.echo('hello')]).toEqual(['ready', 'hello']);
    expect(proxy.tunnels).toContain(`localhost:${server.port}`);
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test.each([false, true])('an unknown certificate is refused, with the remedy (proxy: %s)', async (isProxied) => {
    const [proxy, server] = await Promise.all([startProxy(), startSecureServer()]);
    if (isProxied) vi.stubEnv('HTTPS_PROXY', proxy.origin);
    await expect(connect({ url: `https://localhost:${server.port}/mcp` })).rejects.toThrow('NODE_EXTRA_CA_CERTS');
    expect(server.requests).toEqual([]);
  });
});

test('a server cannot send OAuth to another host over plain HTTP', async () => {
  const proxy = await startProxy();
  const challenge = `Bearer resource_metadata="http://internal.test:${proxy.port}/resource"`;
  const server = await startRecorder((_, response) => response.writeHead(401, { 'www-authenticate': challenge }).end());
  vi.stubEnv('HTTP_PROXY', proxy.origin).stubEnv('NO_PROXY', '127.0.0.1');
  await expect(connect({ url: server.origin })).rejects.toThrow('needs HTTPS');
  expect(proxy.requests).toEqual([]);
});
