import { describe, expect, test } from 'vitest';
import { connect, failureOf } from './connect.js';
import { event, flood, isCall, resultOf, STREAM_TYPE, startSseServer, startWebSocketServer } from './servers.js';

const isOdd = (message) => message?.params?.arguments?.text === 'odd';
const limits = { maxMessageBytes: 100_000 };

describe('HTTP+SSE', () => {
  test.each(['sse', undefined])('works with type %s, and leaves no socket', async (type) => {
    const server = await startSseServer();
    const { manager, echo } = await connect({ type, url: server.url, headers: { 'X-Key': 'key-value' } });
    expect(await Promise.all([echo('né'), echo('🙂')])).toEqual(['né', '🙂']);
    expect(server.requests.every(({ headers }) => headers['x-key'] === 'key-value')).toBe(true);
    await manager.close();
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test('a stream that drops during a call leaves its outcome unknown, and the next call has a new session', async () => {
    const server = await startSseServer(
      ({ message }, response, stream) => isOdd(message) && response.writeHead(202).end(() => stream.destroy()),
    );
    const { echo } = await connect({ type: 'sse', url: server.url });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await echo()).toBe('hello');
    expect(server.calls().map(({ url }) => url)).toEqual(['/messages?session=0', '/messages?session=1']);
  });

  test('a stream that drops before the POST is answered leaves the outcome unknown too', async () => {
    const server = await startSseServer(({ message }, _, stream) => isOdd(message) && stream.destroy());
    const { echo } = await connect({ type: 'sse', url: server.url });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(server.calls()).toHaveLength(1);
  });

  test('a call to a forgotten session is sent again on a new one', async () => {
    const server = await startSseServer();
    const { echo } = await connect({ type: 'sse', url: server.url });
    server.streams[0] = undefined;
    expect(await echo()).toBe('hello');
    expect(server.streams).toHaveLength(2);
  });

  test('an answer with a stray member is read', async () => {
    const server = await startSseServer(
      (request, response, stream) =>
        isCall(request) && stream.write(event({ ...resultOf(request.message, 'read'), error: null })) && response.end(),
    );
    expect(await (await connect({ type: 'sse', url: server.url })).echo()).toBe('read');
  });

  test('an endless event is refused, and the next call works', async () => {
    const server = await startSseServer(({ message }, response, stream) => {
      if (!isOdd(message)) return false;
      stream.write('data: ');
      void flood(stream);
      return response.writeHead(202).end();
    });
    const { echo } = await connect({ type: 'sse', url: server.url }, { limits });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await echo()).toBe('hello');
  });

  test('a URL for messages on another origin is refused', async () => {
    const other = await startSseServer();
    const server = await startSseServer((_, response) =>
      response.writeHead(200, STREAM_TYPE).write(`event: endpoint\ndata: ${other.url}\n\n`),
    );
    await expect(connect({ type: 'sse', url: server.url })).rejects.toThrow(/origin does not match/);
    expect(other.requests).toEqual([]);
  });

  test.each([
    [(response) => response.writeHead(404).end(), /HTTP 404/],
    [(response) => response.writeHead(200, STREAM_TYPE).end(), /ended its event stream/],
    [(response) => response.writeHead(200, { 'content-type': 'text/html' }).end(), /not in MCP/],
  ])('a stream that does not open is named, and asked for once (%#)', async (refuse, message) => {
    const server = await startSseServer((_, response) => refuse(response));
    const error = await failureOf(connect({ type: 'sse', url: server.url }));
    expect(error.code).toBe('CONNECT_FAILED');
    expect(error.message).toMatch(message);
    expect(server.requests).toHaveLength(1);
  });
});

describe('WebSocket', () => {
  test('sends headers and URL credentials, and leaves no socket', async () => {
    const server = await startWebSocketServer();
    const url = server.url.replace('//', '//ann:p%40ss@');
    const { manager, echo } = await connect({ url, headers: async () => ({ 'X-Key': 'key-value' }) });
    expect(await echo('né 🙂')).toBe('né 🙂');
    expect(server.upgrades[0].headers).toMatchObject({
      authorization: `Basic ${btoa('ann:p@ss')}`,
      'x-key': 'key-value',
      'sec-websocket-protocol': 'mcp',
    });
    await manager.close();
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test('works with a server that names no subprotocol and sends noise', async () => {
    const server = await startWebSocketServer((_, socket) => socket.send('welcome'), { handleProtocols: () => false });
    expect(await (await connect({ url: server.url })).echo()).toBe('hello');
  });

  test('a close during a call leaves its outcome unknown, with the reason', async () => {
    const server = await startWebSocketServer((message, socket) => isOdd(message) && !socket.close(1012, 'restart'));
    const { echo } = await connect({ url: server.url });
    const error = await failureOf(echo('odd'));
    expect(error.code).toBe('OUTCOME_UNKNOWN');
    expect(error.message).toMatch('1012: restart');
    expect(await echo()).toBe('hello');
  });

  test('an oversized message is refused, and the next call works', async () => {
    const server = await startWebSocketServer();
    const { echo } = await connect({ url: server.url }, { limits });
    await expect(echo('x'.repeat(200_000))).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await echo()).toBe('hello');
  });

  test('a refused upgrade has its status', async () => {
    const { url } = await startWebSocketServer(undefined, { verifyClient: () => false });
    await expect(connect({ url })).rejects.toMatchObject({ code: 'AUTH_REQUIRED', cause: { status: 401 } });
  });

  test('a server that never answers the close does not hold it up', async () => {
    const server = await startWebSocketServer();
    const { manager } = await connect({ url: server.url });
    for (const socket of server.sockets) socket.pause();
    await manager.close();
    for (const socket of server.sockets) socket.resume();
    await expect.poll(() => server.sockets.size).toBe(0);
  });
});
