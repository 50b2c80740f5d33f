import { describe, expect, test } from 'vitest';
import { connect, failureOf } from './connect.js';
import { JSON_TYPE, startMcpServer, startRecorder, startSseServer } from './servers.js';

test('a stateless server that misses the first probe, as one that is waking does, is asked again', async () => {
  const server = await startRecorder(({ message }, response) => {
    if (server.requests.length === 1) return;
    if (message?.method !== 'server/discover') return response.writeHead(400).end();
    const hints = { resultType: 'complete', ttlMs: 0, cacheScope: 'private' };
    const result = { ...hints, supportedVersions: ['2026-07-28'], capabilities: {} };
    response.writeHead(200, JSON_TYPE).end(JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  });
  const { manager } = await connect({ url: server.origin });
  expect(manager.getClient('remote').protocolVersion).toBe('2026-07-28');
});

test('an HTTP+SSE server that guards only its stream is found to need a login', async () => {
  const { url } = await startSseServer(({ method }, response) => method === 'GET' && response.writeHead(401).end());
  await expect(connect({ url })).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
});

test('a server that says 401 to any request with no session is greeted with the key all the same', async () => {
  const { url } = await startMcpServer(({ headers, message }, response) => {
    const isInSession = headers['mcp-session-id'] || message?.method === 'initialize';
    return !(isInSession && headers.authorization === 'Bearer the-key') && response.writeHead(401).end();
  });
  expect(await (await connect({ url, headers: { Authorization: 'Bearer the-key' } })).echo()).toBe('hello');
  await expect(connect({ url, headers: { Authorization: 'Bearer wrong' } })).rejects.toMatchObject({
    code: 'AUTH_REQUIRED',
  });
});

describe.each([
  ['http', startMcpServer],
  ['sse', startSseServer],
])('a server over %s that refuses the end of the handshake', (type, start) => {
  const refusing = (status) =>
    start(
      ({ message }, response) => message?.method === 'notifications/initialized' && response.writeHead(status).end(),
    );

  test.each([400, 404, 500])('with %i is used all the same', async (status) => {
    const { echo } = await connect({ type, url: (await refusing(status)).url });
    expect(await echo()).toBe('hello');
  });

  test('with 503 fails, since it may need that step', async () => {
    const error = await failureOf(connect({ type, url: (await refusing(503)).url }));
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', message: expect.stringContaining('503') });
  });
});
