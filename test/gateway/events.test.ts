import { EventsClientExtension } from '@modelcontextprotocol/client/ext/events';
import { McpServer } from '@modelcontextprotocol/server';
import { EventsExtension } from '@modelcontextprotocol/server/ext/events';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { testManager, testPool } from '../support/manager.js';
import { never, startPuppet } from '../support/puppet.js';
import { serveOver } from '../support/sdk-servers.js';
import { ERA_PAIRS, inEra, officialClient } from './extension-support.js';
import { connectLines, postStateless, startGateway } from './support.js';
import { serve } from './toolset-support.js';

const EVENTS = 'io.modelcontextprotocol/events';
const ID = 'io.modelcontextprotocol/subscriptionId';
const EVENT = 'notifications/events/event';

const eventType = (name: string) => ({ name, delivery: ['poll', 'push'], inputSchema: {}, payloadSchema: {} });

/** A server whose streams stay open. `emit` sends an event on the stream that was opened at that place in order. */
async function eventServer(names = ['tick'], more = {}) {
  const streams: number[] = [];
  const puppet = await startPuppet({
    capabilities: { extensions: { [EVENTS]: { listChanged: true } } },
    answers: {
      'events/list': () => ({ events: names.map(eventType) }),
      'events/stream': (_params, id) => (streams.push(id), never()),
    },
    ...more,
  });
  const emit = (place: number, data: object = {}) =>
    puppet.notify(EVENT, { name: 'tick', eventId: '1', timestamp: 'now', data, _meta: { [ID]: streams[place] } });
  const opened = (count: number) => expect.poll(() => streams.length).toBe(count);
  return Object.assign(puppet, { streams, emit, opened });
}

test.each(['push', 'poll'] as const)(
  'the official client gets each official server’s events by %s',
  async (delivery) => {
    const start = async (name: string) => {
      const events = new EventsExtension({ defaultNextPollMs: 20 });
      const inputSchema = z.object({ region: z.string().meta({ 'x-mcp-header': 'Region' }) });
      const tick = events.registerEvent('tick', {
        emitOnly: true,
        inputSchema,
        payloadSchema: z.object({ from: z.string() }),
      });
      const { config } = await serveOver(
        'stateless',
        () => new McpServer({ name, version: '1.0.0' }, { extensions: [events] }),
      );
      return { config, emit: () => tick.emit({ data: { from: name } }) };
    };
    const [a, b] = [await start('a'), await start('b')];
    const gateway = await startGateway({ a: a.config, b: b.config });
    await gateway.started;
    const events = new EventsClientExtension({ pollIntervalFloorMs: 20 });
    await officialClient('stateless', gateway, { extensions: [events] });
    const names = (await events.list()).events.map(({ name }) => name);
    expect(names).toEqual(['tick', 'b__tick']);
    const subscriptions = await Promise.all(
      names.map((name) => events.subscribe({ name, arguments: { region: 'eu' }, delivery })),
    );
    await b.emit();
    await a.emit();
    for (const [index, subscription] of subscriptions.entries()) {
      const { value } = await subscription[Symbol.asyncIterator]().next();
      expect(value).toMatchObject({ name: names[index], data: { from: 'ab'[index] } });
      await subscription.cancel();
    }
  },
);

test.each(ERA_PAIRS)(
  'a %s client’s streams from a %s server carry its own ids, until it cancels',
  async (era, serverEra) => {
    const server = await eventServer(['tick'], { era: serverEra });
    const { input, lines, request } = await connectLines({ s: server.config() });
    const ids = ['77', '"77"', '0', '12345678901234567890'];
    const params = JSON.stringify(inEra(era, { name: 'tick' }));
    for (const [place, id] of ids.entries()) {
      input.write(`{"jsonrpc":"2.0","id":${id},"method":"events/stream","params":${params}}\n`);
      await server.opened(place + 1);
    }
    const idsOfEvents = async () => {
      ids.forEach((_, place) => server.emit(place));
      // Its answer follows the events on the same connection.
      await request('tools/call', inEra(era, { name: 'echo' }));
      return lines.splice(0).flatMap((line) => /subscriptionId":([^}]+)/.exec(line)?.[1] ?? []);
    };
    expect(await idsOfEvents()).toEqual(ids);
    input.write('{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":77}}\n');
    await expect
      .poll(() => server.paramsOf('notifications/cancelled'))
      .toMatchObject([{ requestId: server.streams[0] }]);
    expect(await idsOfEvents()).toEqual(ids.slice(1));
  },
);

test('on a server that tenants share, an event reaches its own stream, and one that names none reaches no one', async () => {
  const server = await eventServer();
  const gateway = createGateway({
    pool: testPool({ ...gatewayHandlers, sharedServers: { s: server.config() }, servers: () => ({}) }),
    tenantOf: () => undefined,
  });
  onTestFinished(() => gateway.close());
  const heard = { ann: [], bob: [] };
  for (const [place, tenant] of Object.keys(heard).entries()) {
    const [input, output] = [new PassThrough(), new PassThrough()];
    void gateway.serveStreams(input, output, { tenant });
    createInterface({ input: output }).on('line', (line) => heard[tenant].push(JSON.parse(line).params?.data.to));
    input.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'events/stream', params: { name: 'tick' } })}\n`);
    await server.opened(place + 1);
  }
  server.notify(EVENT, { data: { to: 'anyone' } });
  server.notify(EVENT, { data: { to: 'unknown' }, _meta: { [ID]: 1 } });
  server.emit(1, { to: 'bob' });
  server.emit(0, { to: 'ann' });
  await expect.poll(() => heard).toEqual({ ann: ['ann'], bob: ['bob'] });
});

test('a quiet stream outlasts the timeouts that end a call, and takes none of maxConcurrent', async () => {
  const server = await eventServer();
  server.answers['tools/call'] = never;
  const { send, request, messages } = await connectLines({
    s: server.config({ timeout: 2000, maxTotalTimeout: 2000, maxConcurrent: 1 }),
  });
  send({ id: 'stream', method: 'events/stream', params: { name: 'tick' } });
  await server.opened(1);
  expect((await request('tools/call', { name: 'echo' })).result.content[0].text).toContain('timeout');
  server.emit(0);
  await expect.poll(() => messages.at(-1).method).toBe(EVENT);
  expect(messages.filter(({ id }) => id === 'stream')).toEqual([]);
});

test('a stream ends, with no gap in its events, when the client does not read', async () => {
  const server = await eventServer();
  const { send, reader, messages, answerTo } = await connectLines({ s: server.config() });
  send({ id: 'stream', method: 'events/stream', params: { name: 'tick' } });
  await server.opened(1);
  reader.pause();
  for (let count = 0; count < 30; count++) server.emit(0, { count, padding: 'x'.repeat(100_000) });
  await expect.poll(() => server.paramsOf('notifications/cancelled')).toHaveLength(1);
  reader.resume();
  expect((await answerTo('stream')).error.code).toBe(-32000);
  const counts = messages.filter(({ method }) => method).map(({ params }) => params.data.count);
  expect(counts).toEqual([...counts.keys()]);
});

test('a stream ends when its server’s session is replaced', async () => {
  const server = await eventServer();
  const { send, manager, answerTo } = await connectLines({ s: server.config() });
  send({ id: 'stream', method: 'events/stream', params: { name: 'tick' } });
  await server.opened(1);
  await manager.applyConfig({ s: server.config({ headers: { 'x-key': 'new' } }) });
  expect((await answerTo('stream')).error).toBeDefined();
});

test.each(['events/poll', 'events/subscribe', 'events/unsubscribe'])(
  '%s reaches the owner alone, with no list before it',
  async (method) => {
    const [a, b] = [await eventServer(['tick']), await eventServer(['tick', 'tock'])];
    const { request } = await connectLines({ a: a.config(), b: b.config() });
    const delivery = { mode: 'webhook', url: 'https://hooks.example/in', secret: 'whsec_x' };
    for (const name of ['tock', 'b__tick', 'a__tick']) await request(method, { name, delivery });
    expect((await request(method, { name: 'none', delivery })).error).toMatchObject({
      code: -32023,
      data: { kind: 'event' },
    });
    expect([a.paramsOf(method), b.paramsOf(method)]).toMatchObject([
      [{ name: 'tick', delivery }],
      [{ name: 'tock' }, { name: 'tick' }],
    ]);
  },
);

test('a name goes to no other server while its own fails, or once that is removed', async () => {
  const [a, b] = [await eventServer(), await eventServer()];
  const listed = a.answers['events/list'];
  const failing = () => Promise.reject({ message: 'No disk' });
  const { request, manager } = await connectLines({ a: a.config(), b: b.config() });
  const names = async () => (await request('events/list')).result.events.map(({ name }) => name);
  a.answers['events/list'] = failing;
  expect((await request('events/poll', { name: 'tick' })).error.message).toContain('No disk');
  a.answers['events/list'] = listed;
  expect(await names()).toEqual(['tick', 'b__tick']);
  a.answers['events/list'] = failing;
  expect(await names()).toEqual(['b__tick']);
  await manager.applyConfig({ b: b.config() });
  expect((await request('events/poll', { name: 'tick' })).error.code).toBe(-32023);
  expect(b.paramsOf('events/poll')).toEqual([]);
});

test('a server that the toolset hides is neither listed nor asked, and list changes are not promised', async () => {
  const [hidden, shown] = [await eventServer(['tick', 'secret']), await eventServer()];
  const manager = testManager();
  await manager.initializeFromConfig({ hidden: hidden.config(), shown: shown.config() });
  const { url } = await serve(manager.toolset({ include: [{ server: 'shown' }] }));
  expect((await postStateless(url, 'server/discover')).result.capabilities.extensions[EVENTS]).toEqual({});
  expect((await postStateless(url, 'events/list')).result.events).toEqual([eventType('tick')]);
  for (const name of ['secret', 'hidden__secret']) await postStateless(url, 'events/poll', { name });
  expect(hidden.received.filter(({ method }) => method.startsWith('events/'))).toEqual([]);
});

test('an event type that no server lists goes to none while a server that may have it is down', async () => {
  const capabilities = { extensions: { 'io.modelcontextprotocol/events': {} } };
  const up = await startPuppet({ capabilities, answers: { 'events/list': () => ({ events: [] }) } });
  const down = await startPuppet({ answers: { initialize: () => Promise.reject(new Error('It is down.')) } });
  const { url } = await startGateway({ down: down.config(), up: up.config() });
  const delivery = { mode: 'webhook', url: 'https://host.example/hook', secret: 'for the other server' };
  expect((await postStateless(url, 'events/subscribe', { name: 'mail.received', delivery })).error.code).toBe(-32023);
  expect(up.paramsOf('events/subscribe')).toEqual([]);
});
