import dns from 'node:dns';
import { syncBuiltinESMExports } from 'node:module';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { HttpTransportPlugin, SseTransportPlugin, WebSocketTransportPlugin } from '../../src/index.js';
import { browse, startProtectedServer } from '../oauth/provider.js';
import { connect, failureOf } from './connect.js';
import { startMcpServer, startProxy, startRecorder, startSseServer, startWebSocketServer } from './servers.js';

beforeEach(() => {
  for (const name of ['http_proxy', 'no_proxy']) vi.stubEnv(name, '').stubEnv(name.toUpperCase(), '');
});
afterEach(() => void vi.unstubAllEnvs());

/** Manager options under which each remote transport gets a guard. `asked` has what it was asked. */
function guardedBy(allows = (_url, _address) => true) {
  const asked = [];
  const guard = async (url, address) => {
    asked.push(`${url.pathname} at ${address}`);
    if (!allows(url, address)) throw new Error('not on the list');
  };
  const contexts = new WeakMap();
  const transports = [new HttpTransportPlugin(), new SseTransportPlugin(), new WebSocketTransportPlugin()].map(
    (plugin) => ({
      type: plugin.type,
      create(config, context) {
        if (!contexts.has(context)) contexts.set(context, { ...context, guard });
        return plugin.create(config, contexts.get(context));
      },
    }),
  );
  return { asked, options: { transports } };
}

/** Makes a name that no resolver knows stand for these addresses. */
function resolveAs(...addresses) {
  const lookup = vi.spyOn(dns.promises, 'lookup');
  lookup.mockResolvedValue(addresses.map((address) => ({ address, family: 4 })) as never);
  syncBuiltinESMExports();
  onTestFinished(() => {
    lookup.mockRestore();
    syncBuiltinESMExports();
  });
}

const REFUSED = { code: 'INVALID_CONFIG', message: expect.stringMatching(/guard does not allow .*: not on the list/) };

describe.each([
  ['http', () => startMcpServer()],
  ['sse', () => startSseServer()],
  ['websocket', () => startWebSocketServer()],
])('over %s', (type, start) => {
  test.each(['127.0.0.1', 'mcp.test'])('a refusal of %s is final, and no socket is opened', async (host) => {
    const server = await start();
    const connected = vi.fn();
    server.server.on('connection', connected);
    resolveAs('127.0.0.1');
    const { asked, options } = guardedBy(() => false);
    expect(await failureOf(connect({ type, url: server.url.replace('127.0.0.1', host) }, options))).toMatchObject(
      REFUSED,
    );
    expect(asked).toHaveLength(1);
    expect(connected).not.toHaveBeenCalled();
  });

  test('the address that was allowed is the one connected to, with no second look-up', async () => {
    const server = await start();
    resolveAs('127.0.0.2', '127.0.0.1');
    const { asked, options } = guardedBy((_, address) => address === '127.0.0.1');
    const { echo } = await connect({ type, url: server.url.replace('127.0.0.1', 'mcp.test') }, options);
    expect(await echo()).toBe('hello');
    expect(asked.slice(0, 2)).toEqual([expect.stringMatching('127.0.0.2'), expect.stringMatching('127.0.0.1')]);
  });

  test('a redirect is checked, though a socket to that host is open', async () => {
    const server = await startRecorder((_, response) => response.writeHead(307, { location: '/inner' }).end());
    const { options } = guardedBy(({ pathname }) => pathname !== '/inner');
    expect(await failureOf(connect({ type, url: `${server.origin}/mcp` }, options))).toMatchObject(REFUSED);
    expect(server.requests.map(({ url }) => url)).toEqual(['/mcp']);
  });

  test('a proxy is asked for a tunnel to the checked address, and for nothing if that is refused', async () => {
    const [proxy, server] = await Promise.all([startProxy(), start()]);
    vi.stubEnv('HTTP_PROXY', proxy.origin);
    resolveAs('127.0.0.1');
    const config = { type, url: server.url.replace('127.0.0.1', 'mcp.test') };
    expect(await failureOf(connect(config, guardedBy(() => false).options))).toMatchObject(REFUSED);
    expect(proxy.sockets.size).toBe(0);
    expect(await (await connect(config, guardedBy().options)).echo()).toBe('hello');
    expect(new Set(proxy.tunnels)).toEqual(new Set([`127.0.0.1:${server.port}`]));
    expect(proxy.requests).toEqual([]);
  });
});

test('the URL that an SSE stream names for messages is checked', async () => {
  const server = await startSseServer();
  const { options } = guardedBy(({ pathname }) => pathname !== '/messages');
  expect(await failureOf(connect({ type: 'sse', url: server.url }, options))).toMatchObject(REFUSED);
  expect(server.requests.map(({ url }) => url)).toEqual(['/sse']);
});

test('each new socket is checked', async () => {
  const server = await startMcpServer();
  let isAllowed = true;
  const { echo } = await connect({ url: server.url }, guardedBy(() => isAllowed).options);
  isAllowed = false;
  for (const socket of server.sockets) socket.destroy();
  await expect(echo()).rejects.toMatchObject(REFUSED);
  expect(server.calls()).toEqual([]);
});

describe('OAuth', () => {
  test('has each of its requests checked', async () => {
    const server = await startProtectedServer();
    const { asked, options } = guardedBy();
    await connect({ url: server.url }, { ...options, oauth: { openUrl: browse } });
    expect(asked).toEqual(
      expect.arrayContaining(['/resource', '/register', '/token'].map((path) => `${path} at 127.0.0.1`)),
    );
  });

  test('does not fetch metadata that a 401 names at a refused address', async () => {
    const inner = await startRecorder((_, response) => response.end());
    const challenge = { 'www-authenticate': `Bearer resource_metadata="${inner.origin}/resource"` };
    const server = await startRecorder((_, response) => response.writeHead(401, challenge).end());
    const { options } = guardedBy(({ origin }) => origin === server.origin);
    const error = await failureOf(connect({ url: server.origin }, { ...options, oauth: { openUrl: browse } }));
    expect(error).toMatchObject(REFUSED);
    expect(inner.requests).toEqual([]);
  });
});
