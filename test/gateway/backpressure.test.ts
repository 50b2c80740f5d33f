import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { createGateway } from 'mcp-patchbay/gateway';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { connectLines, envelope, INITIALIZE, listenOn, rawServer, startGateway } from './support.js';

const MB = 1024 * 1024;
/** 40 MB of progress and logs. */
const FLOOD = { name: 'flood', arguments: { count: 2000, bytes: 10_000 } };

function postOpen(url, method, params) {
  const headers = { 'content-type': 'application/json', 'mcp-protocol-version': '2026-07-28', 'mcp-method': method };
  const sent = request(url, { method: 'POST', agent: false, headers: { ...headers, 'mcp-name': params.name ?? '' } });
  sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }));
  onTestFinished(() => void sent.destroy());
  return once(sent, 'response').then(([response]) => response);
}

test('a client that stops reading its stream costs a bounded buffer, and then gets the last progress and its result', async () => {
  const { manager, reader, output, send, answerTo, messages } = await connectLines({ raw: rawServer() });
  reader.pause();
  send({ id: 1, method: 'tools/call', params: { ...FLOOD, _meta: { progressToken: 'p' } } });
  await firstValueFrom(manager.calls$);
  expect(output.writableLength).toBeLessThan(2 * MB);

  reader.resume();
  const answer = await answerTo(1);
  expect(textOf(answer.result)).toBe('flooded');
  expect(messages[messages.indexOf(answer) - 1].params.progress).toBe(2000);
  await expect.poll(() => messages.at(-1).params?.data).toMatch(/^\d+ messages were dropped/);
});

test('so does one that stops reading an HTTP response', async () => {
  const manager = testManager();
  await manager.connectServer('raw', rawServer());
  const server = createServer(createGateway(manager).handle);
  const served = once(server, 'request');
  const called = firstValueFrom(manager.calls$);
  const params = { ...FLOOD, _meta: envelope({}, { progressToken: 'p' }) };
  const response = await postOpen(await listenOn(server), 'tools/call', params);
  await called;
  expect((await served)[1].writableLength).toBeLessThan(2 * MB);
  const events = (await text(response)).match(/^data: .*/gm).map((line) => JSON.parse(line.slice('data: '.length)));
  expect(events.slice(-2)).toMatchObject([
    { params: { progress: 2000 } },
    { result: { content: [{ text: 'flooded' }] } },
  ]);
  expect(events.filter(({ method }) => method === 'notifications/message')).toEqual([]);
});

test('a client that writes without reading is no longer read, and loses nothing', async () => {
  const { reader, input, output, send, messages } = await connectLines({ raw: rawServer() });
  reader.pause();
  const padding = 'x'.repeat(1000);
  for (let id = 0; id < 10_000; id++) {
    send({ id: `${id}${padding}`, method: 'ping' });
    if (id % 50 === 0) await new Promise(setImmediate);
  }
  expect(input.isPaused()).toBe(true);
  expect(output.writableLength).toBeLessThan(2 * MB);
  reader.resume();
  await expect.poll(() => messages.length).toBe(10_000);
});

test('requests past the limit of open bytes wait unread until others have ended', async () => {
  const { input, send, messages } = await connectLines(
    { raw: rawServer([], { timeout: 3000 }) },
    {},
    { budget: { bytes: 48 * MB } },
  );
  const params = { name: 'hang', arguments: { padding: 'x'.repeat(8 * MB) } };
  for (let id = 0; id < 10; id++) send({ id, method: 'tools/call', params });
  await expect.poll(() => input.isPaused()).toBe(true);
  expect(input.writableLength + input.readableLength).toBeGreaterThan(8 * MB);
  await expect.poll(() => messages.filter(({ result }) => result?.isError).length).toBe(10);
});

test('thousands of calls that time out on a hung server are each answered, and the session goes on', async () => {
  const { send, messages, request: ask } = await connectLines({ raw: rawServer([], { timeout: 500 }) });
  await ask('initialize', INITIALIZE.params);
  for (let id = 0; id < 4000; id++) send({ id: `hung-${id}`, method: 'tools/call', params: { name: 'hang' } });
  await expect.poll(() => messages.filter(({ result }) => result?.isError).length).toBe(4000);
  expect(textOf((await ask('tools/call', { name: 'who' })).result)).toBe('raw');
});

test('one pair of streams can have only so many listen streams', async () => {
  const { send, answerTo, messages } = await connectLines({}, {}, { budget: { requests: 1000 } });
  const params = { notifications: { toolsListChanged: true }, _meta: envelope() };
  for (let id = 0; id <= 1000; id++) send({ id, method: 'subscriptions/listen', params });
  expect((await answerTo(1000)).error.code).toBe(-32000);
  await expect.poll(() => messages.filter(({ method }) => method?.endsWith('acknowledged')).length).toBe(1000);
});

test('the place of a listen stream is free as soon as its socket has closed', async () => {
  const { url } = await startGateway({}, { maxSessions: 100 });
  const listen = () =>
    postOpen(url, 'subscriptions/listen', { notifications: { toolsListChanged: true }, _meta: envelope() });
  const listenAll = () => Promise.all(Array.from({ length: 100 }, listen));
  const first = await listenAll();
  expect((await listen()).statusCode).toBe(503);
  await Promise.all(first.map((response) => once(response.socket.destroy(), 'close')));
  expect(new Set((await listenAll()).map(({ statusCode }) => statusCode))).toEqual(new Set([200]));
});
