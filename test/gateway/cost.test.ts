import { once } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import { createGateway, gatewayHandlers } from 'mcp-patchbay/gateway';
import { expect, onTestFinished, test } from 'vitest';
import { cpuOf } from '../support/cpu.js';
import { testManager } from '../support/manager.js';
import { never, startPuppet, text } from '../support/puppet.js';
import { envelope, INITIALIZE } from './support.js';

const REPEATS = 100;
const listen = (uri) => ({
  method: 'subscriptions/listen',
  params: { notifications: { toolsListChanged: true, resourceSubscriptions: [uri] }, _meta: envelope() },
});

/** A client on a pair of streams. `request` resolves when its response has come. */
function connect(gateway) {
  const input = new PassThrough();
  const output = new Writable({
    write(chunk, _encoding, done) {
      for (const line of String(chunk).split('\n').filter(Boolean)) {
        const message = JSON.parse(line);
        output.emit(message.method ?? `response ${message.id}`, message);
      }
      done();
    },
  });
  void gateway.serveStreams(input, output);
  let lastId = 0;
  const notify = (message) => input.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const start = (message) => (notify({ id: ++lastId, ...message }), lastId);
  const request = async (method, params?) => {
    const response = once(output, `response ${lastId + 1}`);
    start({ method, params });
    const [{ error }] = await response;
    if (error) throw new Error(error.message);
  };
  /** Sends a cheap request many times, so that its cost is not lost in that of waiting for it. */
  const repeat = (method, params?) => {
    input.write(`${JSON.stringify(Array(30).fill({ jsonrpc: '2.0', id: 'batch', method, params }))}\n`);
    return request(method, params);
  };
  return { output, notify, start, request, repeat };
}

const OPERATIONS = {
  'tasks/list': (client) => client.repeat('tasks/list'),
  'logging/setLevel': (client) => client.repeat('logging/setLevel', { level: 'info' }),
  async 'a second subscription to a resource'(client) {
    await client.request('resources/subscribe', { uri: 'note://0' });
    await client.request('resources/unsubscribe', { uri: 'note://0' });
  },
  async 'a listen stream and its cancellation'(client) {
    const acknowledged = once(client.output, 'notifications/subscriptions/acknowledged');
    const requestId = client.start(listen('note://0'));
    await acknowledged;
    client.notify({ method: 'notifications/cancelled', params: { requestId } });
  },
  async 'a log and a resource update'(client, puppet) {
    puppet.notify('notifications/message', { level: 'info', data: 'Working' });
    puppet.notify('notifications/resources/updated', { uri: 'note://own' });
    await once(client.output, 'notifications/resources/updated');
  },
};

/** The least CPU time of each operation, while each other client has a call, a subscription, a listen stream and a task. */
async function costsAmong(otherClients, tries) {
  let openCalls = 0;
  const answers = { 'tools/call': ({ name }) => (name === 'hang' ? (openCalls++, never()) : text('done')) };
  const resourceTemplates = [{ name: 'note', uriTemplate: 'note://{id}' }];
  const puppet = await startPuppet({ tools: ['hang', 'quick'], resourceTemplates, answers });
  const manager = testManager({ ...gatewayHandlers });
  await manager.connectServer('puppet', puppet.config());
  const gateway = createGateway(manager);
  onTestFinished(() => gateway.close());
  const open = async (uri) => {
    const client = connect(gateway);
    await client.request(INITIALIZE.method, INITIALIZE.params);
    await client.request('resources/subscribe', { uri });
    return client;
  };
  for (let index = 0; index < otherClients; index++) {
    const other = await open(`note://${index}`);
    other.start(listen(`note://${index}`));
    other.start({ method: 'tools/call', params: { name: 'hang' } });
    await other.request('tools/call', { name: 'quick', task: {} });
  }
  await expect.poll(() => openCalls).toBe(otherClients);

  const client = await open('note://own');
  const costs = {};
  for (let round = 0; round < tries; round++) {
    for (const [name, operation] of Object.entries(OPERATIONS)) {
      const cost = await cpuOf(async () => {
        for (let count = 0; count < REPEATS; count++) await operation(client, puppet);
      });
      costs[name] = Math.min(costs[name] ?? Infinity, cost);
    }
  }
  await gateway.close();
  return costs;
}

test('a message costs about the same CPU among thousands of busy clients as among a few', async () => {
  const few = await costsAmong(3, 3);
  const many = await costsAmong(2000, 10);
  expect(Object.keys(OPERATIONS).filter((name) => many[name] > 4 * few[name])).toEqual([]);
});
