import { inspect } from 'node:util';
import { describe, expect, test } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { connect, failureOf } from './connect.js';
import { event, isCall, JSON_TYPE, startMcpServer, startRecorder, startSseServer } from './servers.js';

describe('headers', () => {
  test('go with every request, trimmed, and cannot displace those of the protocol', async () => {
    const server = await startMcpServer();
    const headers = { Authorization: 'Bearer from-a-file\n', 'Content-Type': 'text/plain', 'X-Unset': undefined };
    const { manager, echo } = await connect({ url: server.url, headers });
    await echo();
    await manager.close();
    expect(new Set(server.requests.map(({ headers }) => headers.authorization))).toEqual(
      new Set(['Bearer from-a-file']),
    );
    expect(server.calls()[0].headers).toMatchObject({
      'content-type': 'application/json',
      'mcp-protocol-version': '2025-11-25',
    });
  });

  test('from a function are asked for each time, and are kept out of errors and logs', async () => {
    const server = await startMcpServer(
      (request, response) => isCall(request) && response.writeHead(500).end(`bad ${request.headers.authorization}`),
    );
    const { logger, entries } = recordingLogger();
    let token = 'first-token';
    const headers = async () => ({ authorization: `Bearer ${token}` });
    const { echo } = await connect({ url: server.url, headers }, { logger });
    token = 'second-token';
    const error = await failureOf(echo());
    expect(server.calls()[0].headers.authorization).toBe('Bearer second-token');
    expect(error.message).toMatch('bad [redacted]');
    expect(inspect([error, entries], { depth: 9 })).not.toMatch('second-token');
  });

  test.each([
    ['an HTTP error', startMcpServer, (error, response) => response.writeHead(500).end(error.error.message)],
    ['an answer', startMcpServer, (error, response) => response.writeHead(200, JSON_TYPE).end(JSON.stringify(error))],
    ['an answer on the SSE stream', startSseServer, (error, _, stream) => stream.write(event(error))],
  ])('minted for each of many calls in flight are kept out of %s', async (_, start, fail) => {
    const CALLS = 300;
    const failures = [];
    const server = await start((request, response, stream) => {
      if (!isCall(request)) return false;
      const error = { code: -32603, message: `bad ${request.headers.authorization}` };
      if (stream) response.writeHead(202).end();
      failures.push(() => fail({ jsonrpc: '2.0', id: request.message.id, error }, response, stream));
      if (failures.length === CALLS) for (const send of failures) setImmediate(() => send());
      return true;
    });
    let minted = 0;
    const headers = () => ({ authorization: `Bearer minted-${minted++}-token` });
    const { echo } = await connect({ url: server.url, headers });
    const errors = await Promise.all(Array.from({ length: CALLS }, () => failureOf(echo())));
    expect(errors.filter(({ message }) => message.includes('bad [redacted]'))).toHaveLength(CALLS);
    expect(inspect(errors, { depth: 9, maxArrayLength: null })).not.toMatch('minted-');
  });

  test('a function that throws fails the one call, unsent', async () => {
    const server = await startMcpServer();
    let isDown = false;
    const headers = async () => (isDown ? Promise.reject(new Error('vault is sealed')) : {});
    const { echo } = await connect({ url: server.url, headers });
    isDown = true;
    await expect(echo()).rejects.toThrow(/"headers" function threw: vault is sealed/);
    isDown = false;
    await echo();
    expect(server.calls()).toHaveLength(1);
  });

  test.each([{ 'X-Key': 'line\r\nX-Other: secret' }, { 'X Key': 'secret' }, { 'X-Key': 'secret’s' }])(
    'that cannot be sent are refused by name: %j',
    async (headers) => {
      const server = await startMcpServer();
      const error = await failureOf(connect({ url: server.url, headers }));
      expect(error.code).toBe('INVALID_CONFIG');
      expect(error.message).toMatch(/The header "X.Key" cannot be sent/);
      expect(server.requests).toEqual([]);
    },
  );

  test('that are refused start no login', async () => {
    const server = await startRecorder((_, response) => response.writeHead(401).end());
    const error = await failureOf(connect({ url: server.origin, headers: { authorization: 'Bearer old-key' } }));
    expect(error).toMatchObject({ code: 'AUTH_REQUIRED', cause: { status: 401 } });
    expect(error.message).toMatch('Check the credentials');
    expect(server.requests.map(({ message }) => message?.method)).toEqual(['server/discover', 'initialize']);
  });
});

test('credentials in the URL become a header', async () => {
  const server = await startMcpServer();
  await (await connect({ url: `${server.url.replace('//', '//ann:p%40ss%20w%C3%B6rd@')}?key=1` })).echo();
  const authorization = `Basic ${Buffer.from('ann:p@ss wörd').toString('base64')}`;
  expect(server.calls()[0]).toMatchObject({ url: '/mcp?key=1', headers: { authorization } });
});

describe('redirects', () => {
  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])('within the origin are followed over %s, with the headers', async (type, start) => {
    const server = await start(
      ({ url }, response) => url === '/old' && response.writeHead(307, { location: '/new' }).end(),
    );
    const { echo } = await connect({ type, url: `${server.origin}/old`, headers: { 'x-key': 'key-value' } });
    expect(await echo()).toBe('hello');
    expect(server.calls().at(-1).headers['x-key']).toBe('key-value');
  });

  test.each(['http', 'sse', 'websocket'])('to another origin are refused over %s', async (type) => {
    const other = await startMcpServer();
    const server = await startRecorder((_, response) => response.writeHead(307, { location: other.url }).end());
    const error = await failureOf(connect({ type, url: server.origin, headers: { 'x-key': 'key-value' } }));
    expect(error).toMatchObject({ code: 'CONNECT_FAILED', cause: { status: 307 } });
    expect(error.message).toMatch(`redirects to ${other.url}`);
    expect(other.requests).toEqual([]);
  });

  test('that begin after some calls are followed, and each call runs once', async () => {
    let hasMoved = false;
    const server = await startMcpServer(
      ({ url }, response) => hasMoved && url === '/mcp' && response.writeHead(308, { location: '/new' }).end(),
    );
    const { echo } = await connect({ url: server.url });
    await echo();
    hasMoved = true;
    expect([await echo('a'), await echo('b')]).toEqual(['a', 'b']);
    expect(server.calls().filter(({ url }) => url === '/new')).toHaveLength(2);
  });

  test('in a circle come to an end', async () => {
    const server = await startRecorder((_, response) => response.writeHead(308, { location: '/again' }).end());
    await expect(connect({ url: server.origin })).rejects.toThrow(/HTTP 308/);
  });
});
