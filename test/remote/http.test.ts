import { brotliCompressSync, gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { fixture, linesOf, recordingLogger, startHttpServer, tempDir } from '../support/index.js';
import { connect, failureOf } from './connect.js';
import { event, flood, isCall, JSON_TYPE, resultOf, STREAM_TYPE, startMcpServer, startRecorder } from './servers.js';

const textIn = (request) => isCall(request) && request.message.params.arguments.text;
/** A server that lets `reply` answer the call whose text is "odd". */
const startOddServer = (reply) =>
  startMcpServer((request, response) => textIn(request) === 'odd' && (reply(response, request.message) ?? true));

describe('replies', () => {
  test.each([
    ['with a byte order mark', JSON_TYPE, (answer) => `\ufeff${JSON.stringify(answer)}`],
    ['as a batch', JSON_TYPE, (answer) => JSON.stringify([answer])],
    ['with a null error', JSON_TYPE, (answer) => JSON.stringify({ ...answer, error: null })],
    ['with an empty method', JSON_TYPE, (answer) => JSON.stringify({ ...answer, method: '' })],
    ['with the method repeated', JSON_TYPE, (answer) => JSON.stringify({ ...answer, method: 'tools/call' })],
    ['with its id as text', JSON_TYPE, (answer) => JSON.stringify({ ...answer, id: String(answer.id) })],
    ['as plain text', { 'content-type': 'text/plain' }, (answer) => JSON.stringify(answer)],
    ['in gzip', { ...JSON_TYPE, 'content-encoding': 'gzip' }, (answer) => gzipSync(JSON.stringify(answer))],
    [
      'in a stream in Brotli',
      { ...STREAM_TYPE, 'content-encoding': 'br' },
      (answer) => brotliCompressSync(event(answer)),
    ],
    ['after noise in a stream', STREAM_TYPE, (answer) => `: hi\n\ndata: {oops\n\ndata: 1\n\n${event(answer)}`],
    ['in a stream with CRLF and a mark', STREAM_TYPE, (answer) => `\ufeffdata: ${JSON.stringify(answer)}\r\n\r\n`],
    ['in a stream with no last blank line', STREAM_TYPE, (answer) => `data: ${JSON.stringify(answer)}`],
  ])('an answer is read %s', async (_, headers, write) => {
    const { url } = await startOddServer((response, call) =>
      response.writeHead(200, headers).end(write(resultOf(call, 'né 🙂'))),
    );
    expect(await (await connect({ url })).echo('odd')).toBe('né 🙂');
  });

  test('an answer is read that comes with 202', async () => {
    const { url } = await startOddServer((response, call) =>
      response.writeHead(202, JSON_TYPE).end(JSON.stringify(resultOf(call, 'early'))),
    );
    expect(await (await connect({ url })).echo('odd')).toBe('early');
  });

  test('the limit counts the bytes of a compressed reply as they unfold', async () => {
    const { url } = await startOddServer((response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('x'.repeat(5_000_000))),
    );
    const { echo } = await connect({ url }, { limits: { maxMessageBytes: 100_000 } });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'TOO_LARGE' });
  });

  test('an answer is read that ends with its connection, as in HTTP/1.0', async () => {
    const { url } = await startOddServer(({ socket }, call) =>
      socket.end(`HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n${JSON.stringify(resultOf(call, 'old'))}`),
    );
    expect(await (await connect({ url })).echo('odd')).toBe('old');
  });

  test('a stream that stays open after its answer is closed', async () => {
    const server = await startOddServer((response, call) =>
      response.writeHead(200, STREAM_TYPE).write(event(resultOf(call, 'done'))),
    );
    expect(await (await connect({ url: server.url })).echo('odd')).toBe('done');
    await expect.poll(() => server.calls()[0].socket.destroyed).toBe(true);
  });

  test.each([
    ['JSON', JSON_TYPE, '{"result":"'],
    ['a stream', STREAM_TYPE, 'data: '],
  ])('an endless reply in %s is refused at the limit, and the next call works', async (_, headers, start) => {
    let written: Promise<number>;
    const { url } = await startOddServer((response) => {
      response.writeHead(200, headers).write(start);
      written = flood(response);
    });
    const { echo } = await connect({ url }, { limits: { maxMessageBytes: 100_000 } });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await written).toBeLessThan(32_000_000);
    expect(await echo()).toBe('hello');
  });

  test('the limit counts the bytes of each event, not of the stream', async () => {
    const note = event({ jsonrpc: '2.0', method: 'notifications/message', params: { data: 'x'.repeat(500) } });
    let answer = 'small';
    const { url } = await startOddServer((response, call) =>
      response.writeHead(200, STREAM_TYPE).end(note.repeat(10) + event(resultOf(call, answer))),
    );
    const { echo } = await connect({ url }, { limits: { maxMessageBytes: 1000 } });
    expect(await echo('odd')).toBe('small');
    answer = '€'.repeat(400);
    await expect(echo('odd')).rejects.toMatchObject({ code: 'TOO_LARGE' });
  });

  test('an abort tells the server and frees the socket', async () => {
    const server = await startOddServer((response) => response.writeHead(200, STREAM_TYPE).flushHeaders());
    const { echo } = await connect({ url: server.url });
    const abort = new AbortController();
    const failure = failureOf(echo('odd', { signal: abort.signal }));
    await expect.poll(() => server.calls().length).toBe(1);
    abort.abort();
    expect((await failure).code).toBe('ABORTED');
    await expect.poll(() => server.requests.at(-1).message.method).toBe('notifications/cancelled');
    await expect.poll(() => server.calls()[0].socket.destroyed).toBe(true);
  });

  test('a silent reply outlives the idle time of the pool', async () => {
    const { url } = await startOddServer((response, call) =>
      setTimeout(() => response.writeHead(200, JSON_TYPE).end(JSON.stringify(resultOf(call, 'late'))), 1300),
    );
    expect(await (await connect({ url })).echo('odd')).toBe('late');
  });
});

describe('failures', () => {
  test.each([
    [500, {}, 'database is down', 'SERVER_ERROR', /HTTP 500.*database is down/],
    [503, {}, '<html><title>Maintenance</title><p>long page', 'SERVER_ERROR', /HTTP 503.*\(Maintenance\)/],
    [429, { 'retry-after': '7' }, '', 'SERVER_ERROR', /retry after 7 s/],
    [403, {}, '', 'SERVER_ERROR', /HTTP 403.*credentials/],
    [504, {}, '', 'OUTCOME_UNKNOWN', /HTTP 504.*may have run/],
    [200, { 'content-type': 'text/html' }, '<title>Sign in</title>', 'INVALID_RESULT', /text\/html: Sign in/],
  ])('HTTP %i fails one call, which is sent once', async (status, headers, body, code, message) => {
    const server = await startOddServer((response) => response.writeHead(status, headers).end(body));
    const { echo } = await connect({ url: server.url });
    const error = await failureOf(echo('odd'));
    expect(error).toMatchObject({ code, cause: { status } });
    expect(error.message).toMatch(message);
    expect(await echo()).toBe('hello');
    expect(server.calls()).toHaveLength(2);
    expect(server.sessions.size).toBe(1);
  });

  test.each([
    [400, () => null],
    [404, (call) => call.id],
  ])('a JSON-RPC error under HTTP %i answers the call', async (status, idOf) => {
    const error = { code: -32602, message: 'That session is not found in the calendar' };
    const server = await startOddServer((response, call) =>
      response
        .writeHead(status, JSON_TYPE)
        .end(
          JSON.stringify({ jsonrpc: '2.0', id: idOf(call), error: idOf(call) ? error : { ...error, message: 'No' } }),
        ),
    );
    const { echo } = await connect({ url: server.url });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'SERVER_ERROR', cause: { code: -32602 } });
    expect(server.calls()).toHaveLength(1);
  });

  test('a server that is not running is named', async () => {
    const server = await startMcpServer();
    server.stop();
    const error = await failureOf(connect({ url: server.url }));
    expect(error.code).toBe('CONNECT_FAILED');
    expect(error.message).toMatch(`Could not reach ${server.origin}: connect ECONNREFUSED`);
  });

  test.each([
    [404, /HTTP 404.*Check the path/],
    [200, /not in MCP \(text\/html: Home\)/],
  ])('a web page with status %i in place of a server is named', async (status, message) => {
    const { origin } = await startRecorder((_, response) =>
      response.writeHead(status, { 'content-type': 'text/html' }).end('<title>Home</title>'),
    );
    const error = await failureOf(connect({ url: origin }));
    expect(error.code).toBe('CONNECT_FAILED');
    expect(error.message).toMatch(message);
  });
});

describe('no double writes', () => {
  test.each([
    ['before its head', (response) => response.destroy()],
    ['by a reset', (response) => response.socket.resetAndDestroy()],
    ['within its JSON', (response) => response.writeHead(200, JSON_TYPE).write('{"js', () => response.destroy())],
    ['by an early end of its stream', (response) => response.writeHead(200, STREAM_TYPE).end(': bye\n\n')],
    ['where it cannot be resumed', (response) => response.writeHead(200, STREAM_TYPE).end('id: 1\ndata:\n\n')],
  ])('a reply that is cut %s leaves the outcome unknown', async (_, cut) => {
    const server = await startOddServer(cut);
    const { echo } = await connect({ url: server.url });
    await expect(echo('odd')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await echo()).toBe('hello');
    expect(server.calls().map(textIn)).toEqual(['odd', 'hello']);
  });

  test('a cut reply is resumed from its last whole event, however often', async () => {
    let call;
    const resumedFrom = [];
    const server = await startMcpServer((request, response) => {
      const from = request.headers['last-event-id'];
      if (!isCall(request) && !from) return false;
      call ??= request.message;
      if (from) resumedFrom.push(from);
      const parts = ['id: a\ndata:\n\nid: half\ndata: {', ': nothing new\n\n', event(resultOf(call, 'resumed'), 'b')];
      response.writeHead(200, STREAM_TYPE).write(parts[resumedFrom.length], () => response.destroy());
      return true;
    });
    expect(await (await connect({ url: server.url })).echo()).toBe('resumed');
    expect(resumedFrom).toEqual(['a', 'a']);
    expect(server.calls()).toHaveLength(1);
  });

  test.each([
    ['a network that is down', (response) => response.destroy()],
    ['HTTP 503', (response) => response.writeHead(503).end()],
    ['HTTP 409', (response) => response.writeHead(409).end()],
  ])('a cut reply is resumed after %s', async (_, refuse) => {
    let tries = 0;
    const server = await startMcpServer((request, response) => {
      if (isCall(request))
        return response.writeHead(200, { ...STREAM_TYPE, connection: 'close' }).end('id: é€\ndata:\n\n');
      if (Buffer.from(request.headers['last-event-id'] ?? '', 'latin1').toString() !== 'é€') return false;
      if (++tries < 3) return refuse(response);
      return response.writeHead(200, STREAM_TYPE).end(event(resultOf(server.calls()[0].message, 'resumed')));
    });
    expect(await (await connect({ url: server.url })).echo()).toBe('resumed');
    expect(server.calls()).toHaveLength(1);
  });

  /** A server whose reply to a call is `chunks`, and which answers it on a resumed stream. */
  const startPolledServer = async (chunks) => {
    const server = await startMcpServer(async (request, response) => {
      if (request.headers['last-event-id'])
        return response.writeHead(200, STREAM_TYPE).end(event(resultOf(server.calls()[0].message, 'resumed')));
      if (!isCall(request)) return false;
      response.writeHead(200, STREAM_TYPE);
      for (const chunk of chunks) await new Promise((resolve) => response.write(chunk, () => setTimeout(resolve, 2)));
      return response.end();
    });
    return { ...server, resumedFrom: () => server.requests.flatMap(({ headers }) => headers['last-event-id'] ?? []) };
  };

  test.each([
    [['id: 1\nretry: 50\n\n']],
    [['retry: 50\r\nid:1\r\n\r\n']],
    [['retry: 50\rid: 1\r\r']],
    ['\ufeffid: 0\r\n\r\nid: 1\r\n\r\n'.split('')],
    [['id: 1\n\n: still here\n\ndata:\n\n']],
    [['id: 1\n\nid: 2\0\n\nidle: 3\n\n']],
    [['id: 1\n\nid: unfinished\n']],
  ])('an id counts in an event with no data: %j', async (chunks) => {
    const server = await startPolledServer(chunks);
    expect(await (await connect({ url: server.url })).echo()).toBe('resumed');
    expect([server.resumedFrom(), server.calls().length]).toEqual([['1'], 1]);
  });

  test.each(['id: 1\n\nid:\n\n', 'id: 1\n\nid\n\n', 'id: 1\nretry: 50\n', 'id: 1\r'])(
    'an empty id, or one in an unfinished event, leaves nothing to resume from: %j',
    async (reply) => {
      const server = await startPolledServer([reply]);
      await expect((await connect({ url: server.url })).echo()).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
      expect(server.resumedFrom()).toEqual([]);
    },
  );

  test('sockets that the server has closed while they were idle cost no call', async () => {
    const server = await startMcpServer();
    const { echo } = await connect({ url: server.url });
    for (let round = 0; round < 20; round++) {
      await Promise.all([echo(), echo(), echo()]);
      for (const socket of server.sockets) socket.destroy();
    }
    expect(server.calls()).toHaveLength(60);
  });

  test('sockets are reused while they are warm, and dropped when they are not', async () => {
    const server = await startMcpServer();
    const { echo } = await connect({ url: server.url });
    for (let call = 0; call < 20; call++) await echo();
    expect(new Set(server.calls().map(({ socket }) => socket)).size).toBeLessThan(5);
    server.server.keepAliveTimeout = 0;
    await echo();
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test("an extension's request is not sent again when a reused socket is cut", async () => {
    const isUnlock = ({ message }) => message?.method === 'vault/unlock';
    const server = await startMcpServer((request) => isUnlock(request) && request.socket.destroy());
    const { manager, echo } = await connect({ url: server.url });
    await echo();
    await expect(manager.request('remote', 'vault/unlock')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(server.requests.filter(isUnlock)).toHaveLength(1);
  });

  test('a server that hangs up on every reused socket gets a new one for each call', async () => {
    const used = new WeakSet();
    const server = await startMcpServer(({ socket }) => (used.has(socket) ? socket.destroy() : void used.add(socket)));
    const { echo } = await connect({ url: server.url });
    for (const text of ['a', 'b', 'c']) expect(await echo(text)).toBe(text);
    expect(server.calls()).toHaveLength(3);
  });

  test.each([
    [404, ''],
    [400, '{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}'],
    [400, 'Invalid or missing session ID'],
    [400, '{"error":"Mcp-Session-Id is invalid"}'],
    [400, '{"error":"invalid_session"}'],
    [401, 'Unauthorized: No valid session ID provided'],
    [404, '{"jsonrpc":"2.0","id":ID,"error":{"code":-32603,"message":"Session not found"}}'],
  ])('calls that meet HTTP %i %s for a forgotten session share one new one', async (status, body) => {
    let forgotten;
    const server = await startMcpServer(
      ({ headers, message }, response) =>
        forgotten &&
        headers['mcp-session-id'] === forgotten &&
        response.writeHead(status).end(body.replace(':ID', `:${message?.id}`)),
    );
    const { echo } = await connect({ url: server.url, headers: { Authorization: 'Bearer the-key' } });
    [forgotten] = server.sessions;
    expect(await Promise.all(['a', 'b', 'c'].map((text) => echo(text)))).toEqual(['a', 'b', 'c']);
    expect(server.sessions.size).toBe(2);
  });

  test('a call to a server that was killed in mid-stream fails at once, and ran once', async () => {
    const COUNT_FILE = `${tempDir()}/count`;
    const { url } = await startHttpServer(fixture('unruly-server.mjs'), ['drop-stream', '--http'], { COUNT_FILE });
    const { manager, echo } = await connect({ url });
    await expect(manager.executeTool('drop')).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    expect(await echo()).toBe('hello');
    expect(linesOf(COUNT_FILE)).toHaveLength(1);
  });
});

describe('the stream of notifications', () => {
  const CHANGED = { jsonrpc: '2.0', method: 'notifications/tools/list_changed' };

  async function startNotifier(refuse = (_response): unknown => undefined) {
    const streams = [];
    const server = await startMcpServer(({ method, headers }, response) => {
      if (method !== 'GET' || refuse(response)) return method === 'GET';
      if (!server.sessions.has(headers['mcp-session-id'])) return response.writeHead(404).end();
      response.writeHead(200, STREAM_TYPE).flushHeaders();
      return streams.push(response);
    });
    const { logger, warnings } = recordingLogger();
    const { manager, echo } = await connect({ url: server.url }, { logger });
    await expect.poll(() => streams.length).toBe(1);
    return { ...server, streams, echo, warnings, names: () => Object.keys(manager.toolsManager.getTools()) };
  }

  test('is restored through failures, and a change that fell between is found', async () => {
    let failures = 0;
    const server = await startNotifier((response) => failures-- > 0 && response.writeHead(503).end());
    failures = 3;
    server.tools.push('unannounced');
    server.streams[0].destroy();
    await expect.poll(server.names).toContain('unannounced');
    server.tools.push('announced');
    server.streams[1].write(event(CHANGED));
    await expect.poll(server.names).toContain('announced');
  });

  test.each([event(CHANGED, 'seven'), 'id: seven\n\n'])('is resumed from its last event, %j', async (last) => {
    const server = await startNotifier();
    server.streams[0].end(last);
    await expect.poll(() => server.streams[1]?.req.headers['last-event-id']).toBe('seven');
  });

  test('shows that the session is gone before a call has to', async () => {
    const server = await startNotifier();
    server.sessions.clear();
    server.streams[0].end();
    await expect.poll(() => server.warnings().join()).toMatch('no longer knows the session');
    expect(await server.echo()).toBe('hello');
    expect(server.calls()).toHaveLength(1);
  });

  test.each([404, 405])('is asked for once if the server answers %i', async (status) => {
    const server = await startMcpServer(({ method }, response) => method === 'GET' && response.writeHead(status).end());
    const { logger, entries } = recordingLogger();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers());
    const { echo } = await connect({ url: server.url }, { logger });
    await expect.poll(() => JSON.stringify(entries)).toContain('The stream of notifications failed');
    await vi.advanceTimersByTimeAsync(500);
    vi.useRealTimers();
    expect(await echo()).toBe('hello');
    expect(server.requests.filter(({ method }) => method === 'GET')).toHaveLength(1);
    expect(server.sessions.size).toBe(1);
  });
});

describe('closing', () => {
  test('ends the session and every socket', async () => {
    const server = await startMcpServer(
      ({ method }, response) => method === 'GET' && response.writeHead(200, STREAM_TYPE).write(': open\n\n'),
    );
    const { manager } = await connect({ url: server.url });
    await manager.close();
    expect(server.sessions.size).toBe(0);
    await expect.poll(() => server.sockets.size).toBe(0);
  });

  test('is not held up by a server that ignores it', async () => {
    const server = await startMcpServer((request) => request.method === 'DELETE' || isCall(request));
    const { manager, echo } = await connect({ url: server.url });
    const failure = failureOf(echo());
    await expect.poll(() => server.calls().length).toBe(1);
    await manager.close();
    expect((await failure).code).toBe('CLOSED');
    expect(server.requests.slice(-2).map(({ method, message }) => message?.method ?? method)).toEqual([
      'notifications/cancelled',
      'DELETE',
    ]);
    await expect.poll(() => server.sockets.size).toBe(0);
  });
});
