import { Server } from '@modelcontextprotocol/server';
import { describe, expect, test } from 'vitest';
import { checkAccess } from '../../src/gateway/http/access.js';
import { ERAS, eraServer } from '../eras/support.js';
import { connectHost, INITIALIZE, post, postStateless, startGateway } from './support.js';

const statusOf = async (...request) => (await post(...request)).status;
const openSession = async (url) => ({ 'mcp-session-id': (await post(url, INITIALIZE)).headers['mcp-session-id'] });
const ping = (url, session) => statusOf(url, { method: 'ping' }, session);

describe('access', () => {
  test.each([
    [{}, 200],
    [{ host: 'localhost:1234' }, 200],
    [{ host: '[::1]' }, 200],
    [{ origin: 'http://localhost:6274' }, 200],
    [{ host: 'example.com' }, 403],
    [{ host: 'localhost.example.com' }, 403],
    [{ origin: 'https://example.com' }, 403],
    [{ origin: 'null' }, 403],
    [{ 'content-type': 'text/plain' }, 415],
  ])('on loopback, the headers %j get %i', async (headers, status) => {
    const { url } = await startGateway();
    expect(await statusOf(url, INITIALIZE, headers)).toBe(status);
  });

  test.each(ERAS)('a %s client needs the token on every request', async (era) => {
    const gateway = await startGateway({}, { token: 'open-sesame' });
    await expect(connectHost(era, gateway)).rejects.toThrow();
    const host = await connectHost(era, gateway, { headers: { authorization: 'bearer open-sesame' } });
    expect(await host.toolNames()).toEqual([]);
    for (const authorization of ['', 'Bearer open', 'Bearer open-sesame2', 'open-sesame']) {
      const headers = { authorization, 'mcp-session-id': host.transport.sessionId ?? '' };
      const reply = await post(gateway.url, { method: 'tools/list' }, headers);
      expect(reply).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
    }
  });

  test('on another address, any name will do with the token, but no other origin', () => {
    const access = { hostname: '0.0.0.0', isLoopback: false, token: 'open-sesame' };
    const check = (headers) => () =>
      checkAccess({ host: 'tools.example.com:8080', authorization: 'Bearer open-sesame', ...headers }, access);
    expect(check({})).not.toThrow();
    expect(check({ origin: 'https://tools.example.com' })).not.toThrow();
    expect(check({ origin: 'https://example.org' })).toThrow('Invalid Origin');
    expect(check({ authorization: undefined })).toThrow('token');
  });

  test.each([
    [{ host: '0.0.0.0' }, 'without a token'],
    [{ host: '[::]' }, 'without a token'],
    [{ host: '' }, 'cannot find the host'],
    [{ token: '' }, 'needs a token'],
    [{ token: 'two words' }, 'needs a token'],
    [{ port: 70_000 }, 'cannot listen on port 70000'],
  ])('the options %j are refused', async (options, cause) => {
    const failure = { code: 'INVALID_CONFIG', message: expect.stringContaining(cause) };
    await expect(startGateway({}, options)).rejects.toMatchObject(failure);
  });

  test('a port in use is named', async () => {
    const port = Number(new URL((await startGateway()).url).port);
    await expect(startGateway({}, { port })).rejects.toThrow(new RegExp(`port ${port}.*EADDRINUSE`));
  });
});

test('a body that is too large, not JSON or out of place is refused, and the gateway goes on', async () => {
  const { url } = await startGateway({}, { maxBodyBytes: 1000 });
  const large = { ...INITIALIZE, id: 'x'.repeat(1000) };
  expect(await post(url, large)).toMatchObject({ status: 413, error: { message: expect.stringContaining('1000') } });
  expect(await statusOf(url, large, { 'transfer-encoding': 'chunked' })).toBe(413);
  for (const body of ['', '{"jsonrpc"']) expect(await post(url, body)).toMatchObject({ error: { code: -32700 } });
  for (const body of ['null', '[]', '7', { method: 'tools/list' }]) expect(await statusOf(url, body)).toBe(400);
  expect(await statusOf(new URL('/other', url), INITIALIZE)).toBe(404);
  expect(await statusOf(url, INITIALIZE)).toBe(200);
});

describe('sessions', () => {
  /** Calls `wait` in a new session, and returns the function that drops the connection. */
  async function startWaiting(url) {
    const headers = { ...(await openSession(url)), 'content-type': 'application/json' };
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'wait' } });
    const connection = new AbortController();
    fetch(url, { method: 'POST', headers, body, signal: connection.signal }).catch(() => {});
    return () => connection.abort();
  }

  test('an idle one expires and lets go of its watches, but not one with a stream open', async () => {
    const { config, count } = await eraServer('handshake');
    const gateway = await startGateway({ era: config }, { idleTimeout: 1000 });
    await gateway.started;
    const listener = await connectHost('handshake', gateway);
    const session = await openSession(gateway.url);
    await post(gateway.url, { method: 'resources/subscribe', params: { uri: 'era://status' } }, session);

    // A cancelled call, which gets no answer, must not count as an open request.
    const waiting = post(gateway.url, { id: 5, method: 'tools/call', params: { name: 'wait' } }, session);
    await expect.poll(() => count('waiting')).toBe(1);
    // A later session expires meanwhile, which shows that the idle timeout has passed.
    const hangUp = await startWaiting(gateway.url);
    await expect.poll(() => count('waiting')).toBe(2);
    hangUp();
    await expect.poll(() => count('wait cancelled')).toBe(1);
    const cancel = { id: undefined, method: 'notifications/cancelled', params: { requestId: 5 } };
    expect(await statusOf(gateway.url, cancel, session)).toBe(202);
    await waiting;

    await expect.poll(() => count('resources/unsubscribe')).toBe(1);
    expect(await ping(gateway.url, session)).toBe(404);
    expect(await listener.toolNames()).toContain('echo');
  });

  test('one whose client has gone in the middle of a call expires too, which cancels the call', async () => {
    const { config, count } = await eraServer('handshake');
    const gateway = await startGateway({ era: config }, { idleTimeout: 1000 });
    await gateway.started;
    const hangUp = await startWaiting(gateway.url);
    await expect.poll(() => count('waiting')).toBe(1);
    hangUp();
    await expect.poll(() => count('wait cancelled')).toBe(1);
  });

  test('past the limit the longest idle gives way, and busy ones do not', async () => {
    const gateway = await startGateway({}, { maxSessions: 2 });
    const { url } = gateway;
    const [first, second] = [await openSession(url), await openSession(url)];
    await ping(url, first);
    expect(await statusOf(url, INITIALIZE, { accept: 'text/html' })).toBe(406);
    const third = await openSession(url);
    expect([await ping(url, first), await ping(url, second), await ping(url, third)]).toEqual([200, 404, 200]);

    const [host] = [await connectHost('handshake', gateway), await connectHost('handshake', gateway)];
    expect(await statusOf(url, INITIALIZE)).toBe(503);
    await host.transport.terminateSession();
    expect(await statusOf(url, INITIALIZE)).toBe(200);
  });

  test('listen streams have the same limit, and a closed one frees its place', async () => {
    const { client } = await connectHost('stateless', await startGateway({}, { maxSessions: 2 }));
    const listen = () => client.listen({ toolsListChanged: true });
    const second = await listen();
    await expect(listen()).rejects.toThrow('listen streams are in use');
    await second.close();
    await expect.poll(listen).toHaveProperty('honoredFilter.toolsListChanged', true);
  });
});

test('a stateless request’s headers must say what its body says', async () => {
  const server = new Server({ name: 'routed', version: '1.0.0' }, { capabilities: { tools: {} } });
  const properties = { region: { type: 'string', 'x-mcp-header': 'Region' } };
  server.setRequestHandler('tools/list', () => ({
    tools: [{ name: 'go', inputSchema: { type: 'object', properties } }],
  }));
  server.setRequestHandler('tools/call', () => ({ content: [] }));
  const gateway = await startGateway({ routed: { type: 'in-memory', server } });
  await gateway.started;
  const host = await connectHost('stateless', gateway);
  await host.toolNames();
  expect((await host.call('go', { region: 'Zürich' })).isError).toBeUndefined();

  const call = (headers) =>
    postStateless(gateway.url, 'tools/call', { name: 'go', arguments: { region: 'eu' } }, { headers });
  const right = { 'mcp-param-region': 'eu' };
  expect((await call(right)).status).toBe(200);
  for (const wrong of [
    {},
    { 'mcp-param-region': 'us' },
    { 'mcp-param-region': '=?base64?ZXU?=' },
    { ...right, 'mcp-name': 'stop' },
    { ...right, 'mcp-method': 'tools/list' },
    { ...right, 'mcp-protocol-version': '2025-11-25' },
  ])
    expect(await call(wrong)).toMatchObject({ status: 400, id: 1, error: { code: -32020 } });
});
