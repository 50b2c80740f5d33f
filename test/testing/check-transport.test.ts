import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { checkTransportPlugin } from 'mcp-patchbay/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { ServiceDirectory, startGreeter, TcpTransportPlugin } from '../../examples/tcp-transport.js';
import { InMemoryTransportPlugin } from '../../plugins/transports/in-memory.js';
import {
  HttpTransportPlugin,
  SseTransportPlugin,
  WebSocketTransportPlugin,
} from '../../plugins/transports/remote/index.js';
import { StdioTransportPlugin } from '../../plugins/transports/stdio/plugin.js';
import { fixture, linesOf, nodeServer, projectRoot, startHttpServer, tempDir } from '../support/index.js';

const newServer = () => new McpServer({ name: 'empty', version: '1.0.0' });
const check = (plugin, config, dropConnection) =>
  checkTransportPlugin(plugin, config, { dropConnection, timeout: 20_000 });

async function listen(handle?) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);
  return { server, stop, address: `127.0.0.1:${(server.address() as { port: number }).port}` };
}

describe('the contract holds for', () => {
  test('stdio', async () => {
    const SPAWN_FILE = join(tempDir(), 'pids');
    const config = nodeServer(fixture('fast-server.mjs'), [], { env: { SPAWN_FILE } });
    const checking = check(new StdioTransportPlugin(), config, () =>
      process.kill(Number(linesOf(SPAWN_FILE).at(-1)), 'SIGKILL'),
    );
    await expect(checking).resolves.toBeUndefined();
  });

  test('in-memory', async () => {
    let latest;
    const checking = check(new InMemoryTransportPlugin(), { server: () => (latest = newServer()) }, () =>
      latest.close(),
    );
    await expect(checking).resolves.toBeUndefined();
  });

  test('http', async () => {
    const { url, child } = await startHttpServer(fixture('unruly-server.mjs'), ['ok', '--http']);
    const checking = check(new HttpTransportPlugin(), { url }, () => child.kill() && once(child, 'exit'));
    await expect(checking).resolves.toBeUndefined();
  });

  test('sse', async () => {
    let transport;
    const { address, stop } = await listen((request, response) => {
      if (request.method === 'POST') void transport.handlePostMessage(request, response);
      else void newServer().connect((transport = new SSEServerTransport('/messages', response)));
    });
    const checking = check(new SseTransportPlugin(), { url: `http://${address}/sse` }, stop);
    await expect(checking).resolves.toBeUndefined();
  });

  test('websocket', async () => {
    const { server, address } = await listen();
    const sockets = new WebSocketServer({ server }).on('connection', (socket) => {
      const send = async (message) => socket.send(JSON.stringify(message));
      const transport = { send, start: async () => {}, close: async () => {}, onmessage: (_message) => {} };
      socket.on('message', (data: Buffer) => transport.onmessage(JSON.parse(data.toString())));
      void newServer().connect(transport);
    });
    const drop = () => sockets.clients.forEach((socket) => socket.terminate());
    const checking = check(new WebSocketTransportPlugin(), { url: `ws://${address}` }, drop);
    await expect(checking).resolves.toBeUndefined();
  });

  test('the TCP example', async () => {
    const greeter = await startGreeter();
    onTestFinished(() => greeter.stop());
    const directory = new ServiceDirectory();
    directory.ports.set('greeter', greeter.port);
    const checking = check(new TcpTransportPlugin(directory), { service: 'greeter' }, () => greeter.stop());
    await expect(checking).resolves.toBeUndefined();
  });
});

test('the TCP example calls a tool through its injected plugin', async () => {
  const args = ['--import', 'tsx', 'examples/tcp-transport.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot });
  expect(stdout).toContain('Hello over TCP');
});

describe('a broken plugin is told that', () => {
  const SOUND = {
    deliver: (outer, message) => outer.onmessage(message),
    send: (inner, message) => inner.send(message),
    closed: (outer) => outer.onclose(),
    close: (inner, _outer) => inner.close(),
  };

  function withFault(fault) {
    const { deliver, send, closed, close } = { ...SOUND, ...fault };
    const create = async (config, context) => {
      const inner = await new InMemoryTransportPlugin().create(config, context);
      const outer = {
        start: () => inner.start(),
        send: (message) => send(inner, message),
        close: () => close(inner, outer),
      };
      inner.onmessage = (message) => deliver(outer, message);
      inner.onclose = () => closed(outer);
      return outer;
    };
    return { type: 'broken', create };
  }

  const rewritten = (change) => ({
    deliver: (outer, message) => outer.onmessage(JSON.parse(change(JSON.stringify(message)))),
  });
  const twice = (outer, message) => [outer.onmessage(message), outer.onmessage(message)];
  let first;
  const cached = { type: 'broken', create: (config, context) => (first ??= withFault({}).create(config, context)) };

  test('it is not to blame for a server that ends a line at U+2028', async () => {
    const send = async (inner, message) => JSON.stringify(message).includes('\u2028') || inner.send(message);
    await expect(check(withFault({ send }), { server: newServer }, undefined)).resolves.toBeUndefined();
  });

  test.each([
    ['a "type" string', { create() {} }],
    ['has no start() method', { type: 'broken', create: () => ({}) }],
    ['create() failed: no licence', { type: 'broken', create: () => Promise.reject(new Error('no licence')) }],
    ['for the answer to "initialize"', withFault({ deliver() {} })],
    ['one parsed message at a time', withFault({ deliver: (outer, reply) => outer.onmessage(JSON.stringify(reply)) })],
    ['must return a promise', withFault({ send: (inner, message) => void inner.send(message) })],
    ['Text arrives unchanged', withFault(rewritten((json) => json.replace('é', '?')))],
    ['U+2028 does not end a message', withFault(rewritten((json) => (json.includes('\u2028') ? '{}' : json)))],
    ['arrives whole', withFault(rewritten((json) => (json.length > 9000 ? '{}' : json)))],
    ['the same answer twice', withFault({ deliver: twice })],
    ['An error response', withFault({ deliver: (outer, message) => message.error || outer.onmessage(message) })],
    [
      'leaves its message',
      withFault({ send: (inner, sent) => inner.send(Object.assign(sent, { params: { ...sent.params } })) }),
    ],
    ['for onclose after close()', withFault({ closed() {} })],
    ['onclose was called 3 times', withFault({ close: (inner, outer) => inner.close().then(() => outer.onclose()) })],
    ['an answer that cannot come', withFault({ send: (inner, message) => inner.send(message).catch(() => {}) })],
    ['Text arrives unchanged: send() failed', cached],
    [
      'A lost connection is reported',
      withFault({ closed() {}, send: (inner, sent) => inner.send(sent).catch(() => {}) }),
    ],
  ])('%s', async (complaint, plugin) => {
    let latest;
    const options = { timeout: 300, dropConnection: () => latest.close() };
    const checking = checkTransportPlugin(plugin as never, { server: () => (latest = newServer()) }, options);
    await expect(checking).rejects.toThrow(complaint);
  });
});
