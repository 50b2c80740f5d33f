import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, test, vi } from 'vitest';
import {
  HttpTransportPlugin,
  InMemoryTransportPlugin,
  SseTransportPlugin,
  StdioTransportPlugin,
  WebSocketTransportPlugin,
} from '../../src/index.js';
import { withBigInts } from '../../src/support/json/exact-json.js';
import { linesOf, tempDir } from '../support/index.js';
import { connect } from './connect.js';
import { callOf, cancelOf, requestOf, startTransport } from './context.js';
import {
  event,
  JSON_TYPE,
  resultOf,
  STREAM_TYPE,
  startMcpServer,
  startRecorder,
  startSseServer,
  startWebSocketServer,
} from './servers.js';

const _meta = { 'io.modelcontextprotocol/protocolVersion': '2026-07-28' };
const ABORTED = { name: 'PatchbayError', code: 'ABORTED' };
const outcomeOf = (sending) => sending.catch((error) => error.code);

async function startHttp(config = {}, overrides = {}, intercept = (_request, _response): unknown => undefined) {
  const server = await startRecorder((request, response) => {
    if (intercept(request, response)) return;
    response.writeHead(200, JSON_TYPE).end(JSON.stringify(resultOf(request.message, 'done')));
  });
  return { server, ...(await startTransport(new HttpTransportPlugin(), { url: server.origin, ...config }, overrides)) };
}

describe('a request of 2026-07-28 over HTTP', () => {
  const encoded = (text) => `=?base64?${Buffer.from(text).toString('base64')}?=`;

  test.each([
    ['server/discover', {}, undefined],
    ['tools/call', { name: 'get weather' }, 'get weather'],
    ['prompts/get', { name: 'météo' }, encoded('météo')],
    ['prompts/get', { name: ' a\r\nb' }, encoded(' a\r\nb')],
    ['prompts/get', { name: '=?base64?YQ==?=' }, encoded('=?base64?YQ==?=')],
    ['resources/read', { uri: 'file:///a', name: 'other' }, 'file:///a'],
    ['tasks/get', { taskId: 't1' }, 't1'],
    ['tasks/update', { taskId: 't1' }, 't1'],
    ['tasks/cancel', { taskId: 't1' }, 't1'],
  ])('%s %j has its version, method and name in headers', async (method, params, name) => {
    const { ask, server } = await startHttp();
    await ask(requestOf(1, method, { ...params, _meta }));
    const { headers } = server.requests[0];
    expect(headers).toMatchObject({ 'mcp-protocol-version': '2026-07-28', 'mcp-method': method });
    expect(headers['mcp-name']).toBe(name);
  });

  test('carries the headers of its arguments, which displace no other', async () => {
    const { ask, server } = await startHttp({ headers: { authorization: 'Bearer the-key' } });
    const headers = { 'Mcp-Param-Region': 'eu', 'Mcp-Name': 'forged', Authorization: 'forged' };
    await ask(requestOf(1, 'tools/call', { name: 'echo', _meta }), { headers });
    await ask(requestOf(2, 'tools/call', { name: 'echo', _meta }));
    const [first, second] = server.requests.map((request) => request.headers);
    expect(first).toMatchObject({ 'mcp-param-region': 'eu', 'mcp-name': 'echo', authorization: 'Bearer the-key' });
    expect(second['mcp-param-region']).toBeUndefined();
  });

  test('is cancelled by closing its stream, with no notice', async () => {
    const { transport, server } = await startHttp({}, {}, () => true);
    const abort = new AbortController();
    const sending = transport.send(requestOf(1, 'tools/list', { _meta }), { requestSignal: abort.signal });
    await expect.poll(() => server.requests).toHaveLength(1);
    abort.abort();
    await Promise.all([sending, transport.send(cancelOf(1))]);
    await expect.poll(() => server.sockets.size).toBe(0);
    expect(server.requests).toHaveLength(1);
  });

  test('is not resumed when its stream is cut', async () => {
    const { ask, server } = await startHttp({}, {}, (_, response) =>
      response.writeHead(200, STREAM_TYPE).end('id: 1\ndata:\n\n'),
    );
    expect(await ask(requestOf(1, 'tools/list', { _meta }))).toMatchObject({
      error: { data: { code: 'OUTCOME_UNKNOWN' } },
    });
    expect(server.requests).toHaveLength(1);
  });

  test('leaves no trace in a handshake that follows', async () => {
    const { ask, server } = await startHttp();
    await ask(requestOf(1, 'server/discover', { _meta }));
    await ask(requestOf(2, 'initialize'));
    expect(Object.keys(server.requests[1].headers).filter((name) => name.startsWith('mcp-'))).toEqual([]);
  });
});

test('what arrives on the stream of a request names that request', async () => {
  const log = { jsonrpc: '2.0', method: 'notifications/message', params: { data: 'note' } };
  const { ask, received } = await startHttp({}, {}, ({ message }, response) =>
    response.writeHead(200, STREAM_TYPE).end(event(log) + event(resultOf(message, 'done'))),
  );
  await ask(callOf('a'));
  await ask(callOf(0));
  expect(received.map(({ extra }) => extra.relatedRequestId)).toEqual(['a', 'a', 0, 0]);
});

describe('every transport', () => {
  /** Answers with the request's own text as the result, so that no server parses the numbers. */
  const mirror = (text) => `{"jsonrpc":"2.0","id":1,"result":${text}}`;
  const MIRROR = `require('readline').createInterface(process.stdin).on('line', (text) => console.log((${mirror.toString()})(text)))`;

  describe.each([
    [
      'stdio',
      async () => startTransport(new StdioTransportPlugin(), { command: process.execPath, args: ['-e', MIRROR] }),
    ],
    ['http', () => startHttp({}, {}, ({ body }, response) => response.writeHead(200, JSON_TYPE).end(mirror(body)))],
    [
      'sse',
      async () => {
        const { url } = await startSseServer(
          ({ body }, response, stream) => stream?.write(`data: ${mirror(body)}\n\n`) && response.writeHead(202).end(),
        );
        return startTransport(new SseTransportPlugin(), { url });
      },
    ],
    [
      'websocket',
      async () => {
        const { url } = await startWebSocketServer((_, socket, text) => socket.send(mirror(text)) ?? true);
        return startTransport(new WebSocketTransportPlugin(), { url });
      },
    ],
    [
      'in-memory',
      () => {
        const answer = { jsonrpc: '2.0', id: 1, result: { params: { n: 1234567890123456789n } } };
        const connectEnd = (end) => Object.assign(end, { onmessage: () => end.send(answer) }).start();
        return startTransport(new InMemoryTransportPlugin(), { server: { connect: connectEnd } });
      },
    ],
  ])('%s', (_, start) => {
    test('carries a large integer exactly', async () => {
      const answer = await (await start()).ask(requestOf(1, 'mirror', { n: 1234567890123456789n }));
      expect(withBigInts(answer as object)).toMatchObject({ result: { params: { n: 1234567890123456789n } } });
    });

    test('refuses what JSON cannot carry, and what is already cancelled, and goes on', async () => {
      const { transport, ask, received } = await start();
      const cycle = { cycle: undefined };
      cycle.cycle = cycle;
      await expect(transport.send(requestOf(1, 'mirror', cycle))).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
      const requestSignal = AbortSignal.abort();
      await expect(transport.send(callOf(1), { requestSignal })).rejects.toMatchObject(ABORTED);
      await ask(requestOf(1, 'mirror'));
      expect(received).toHaveLength(1);
    });
  });
});

describe.each(['a notice', 'its signal'])('a request that %s cancels before it is written is dropped', (how) => {
  const LARGE = 'x'.repeat(200_000);

  /** Sends a call, and gives the way to cancel it, which resolves to how its `send` ended. */
  function sendCall(transport, id, text = LARGE) {
    const abort = new AbortController();
    const outcome = outcomeOf(transport.send(callOf(id, text), { requestSignal: abort.signal }));
    return () => {
      if (how === 'its signal') abort.abort();
      void transport.send(cancelOf(id));
      return outcome;
    };
  }

  /** Cancels 300 calls to a server that is not reading. Only those that the system had taken may reach it. */
  async function cancelMany(transport, resumeReading, seenMethods) {
    const cancels = Array.from({ length: 300 }, (_, id) => sendCall(transport, id));
    await new Promise(setImmediate);
    const outcomes = Promise.all(cancels.map((cancel) => cancel()));
    const last = transport.send(requestOf('last', 'ping'));
    resumeReading();
    await last;
    await expect.poll(seenMethods).toContain('ping');
    const written = (await outcomes).filter((outcome) => outcome !== 'ABORTED').length;
    const repeated = (method) => Array.from({ length: written }, () => method);
    return { written, expected: [...repeated('tools/call'), ...repeated('notifications/cancelled'), 'ping'] };
  }

  test('while a child does not read', async () => {
    const [go, seen] = ['go', 'seen'].map((name) => join(tempDir(), name));
    const script = `const fs = require('fs'), [, go, seen] = process.argv;
      while (!fs.existsSync(go)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      require('readline').createInterface(process.stdin).on('line', (line) => fs.appendFileSync(seen, JSON.parse(line).method + '\\n'));`;
    writeFileSync(seen, '');
    const config = { command: process.execPath, args: ['-e', script, go, seen] };
    const { transport } = await startTransport(new StdioTransportPlugin(), config);
    const { written, expected } = await cancelMany(
      transport,
      () => writeFileSync(go, ''),
      () => linesOf(seen),
    );
    expect(written).toBeLessThan(10);
    expect(linesOf(seen)).toEqual(expected);
  });

  test('while a WebSocket does not read', async () => {
    const seen = [];
    const { url, upgrades } = await startWebSocketServer(({ method }) => seen.push(method));
    const { transport } = await startTransport(new WebSocketTransportPlugin(), { url });
    upgrades[0].socket.pause();
    const { written, expected } = await cancelMany(
      transport,
      () => upgrades[0].socket.resume(),
      () => seen,
    );
    expect(written).toBeLessThan(100);
    expect(seen).toEqual(expected);
  });

  const authOf = (authorizer) => ({ auth: { authorizer: () => authorizer } });

  test.each([
    ['a socket', () => [{}, {}], 0],
    ['its headers', (wait) => [{ headers: wait }, {}], 0],
    ['a token', (wait) => [{}, authOf(async (_, send) => send(await wait()))], 0],
    ['a login', (wait) => [{}, authOf(async (_, send) => send({ 'x-refuse': '1' }).then(wait).then(send))], 1],
  ])('while HTTP waits for %s', async (reason, setup, refusals) => {
    let proceed;
    let isWaiting = false;
    const gate = new Promise((resolve) => (proceed = resolve));
    const [config, overrides] = setup(() => ((isWaiting = true), gate));
    const refuse = ({ headers }, response) => headers['x-refuse'] && response.writeHead(401).end();
    const { transport, ask, server } = await startHttp(config, overrides, refuse);
    const cancel = sendCall(transport, 1, 'small');
    if (reason !== 'a socket') await vi.waitUntil(() => isWaiting);
    expect(await cancel()).toBe('ABORTED');
    proceed({});
    await ask(requestOf(2, 'ping'));
    const methods = server.requests.map(({ message }) => message.method);
    expect(methods.filter((method) => method !== 'ping')).toHaveLength(refusals);
  });
});

test('a call that times out while it waits for its headers is freed', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  let gate;
  const { url } = await startMcpServer();
  const { echo } = await connect({ url, headers: () => gate ?? {} });
  gate = new Promise(() => {});
  collectGarbage();
  const before = process.memoryUsage().heapUsed;
  const call = () => outcomeOf(echo(Buffer.alloc(500_000, 'x').toString(), { timeout: 50 }));
  expect(new Set(await Promise.all(Array.from({ length: 100 }, call)))).toEqual(new Set(['TIMEOUT']));
  await new Promise(setImmediate);
  collectGarbage();
  expect(process.memoryUsage().heapUsed - before).toBeLessThan(10_000_000);
  gate = undefined;
});
