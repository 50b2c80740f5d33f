import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import {
  HttpTransportPlugin,
  InMemoryTransportPlugin,
  SseTransportPlugin,
  StdioTransportPlugin,
  WebSocketTransportPlugin,
} from 'mcp-patchbay';
import { checkTransportPlugin } from 'mcp-patchbay/testing';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { ServiceDirectory, TcpTransportPlugin } from '../../examples/tcp-transport.js';
import { fixture, linesOf, nodeServer, projectRoot, startHttpServer, tempDir } from '../support/index.js';

const timeout = 20_000;
const newServer = () => new McpServer({ name: 'empty', version: '1.0.0' });

async function listen(server, cleanUp) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => socket.destroy())));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const drop = () => [server.close(), sockets.forEach((socket) => socket.destroy())];
  cleanUp(drop);
  const { port } = server.address();
  return { drop, port, address: `127.0.0.1:${port}` };
}

/** Each listens, gives `connect` the server's transport of each connection, and returns the way to reach it. */
const LISTENERS = {
  async 'in-memory'(connect) {
    let latest;
    const config = { server: { connect: (transport) => connect((latest = transport)) } };
    return { plugin: new InMemoryTransportPlugin(), config, drop: () => latest.close() };
  },

  async http(connect, cleanUp) {
    const sessions = new Map();
    const handle = async (request, response) => {
      let transport = sessions.get(request.headers['mcp-session-id']);
      if (!transport) {
        const onsessioninitialized = (id) => void sessions.set(id, transport);
        transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
        await connect(transport);
      }
      await transport.handleRequest(request, response);
    };
    const { address, drop } = await listen(createServer(handle), cleanUp);
    return { plugin: new HttpTransportPlugin(), config: { url: `http://${address}/mcp` }, drop };
  },

  async sse(connect, cleanUp) {
    const sessions = new Map();
    const handle = (request, response) => {
      if (request.method === 'POST')
        return sessions.get(request.url.split('=')[1]).handlePostMessage(request, response);
      const transport = new SSEServerTransport('/messages', response);
      sessions.set(transport.sessionId, transport);
      return connect(transport);
    };
    const server = createServer((request, response) => void handle(request, response).catch(() => {}));
    const { address, drop } = await listen(server, cleanUp);
    return { plugin: new SseTransportPlugin(), config: { url: `http://${address}/sse` }, drop };
  },

  async websocket(connect, cleanUp) {
    const server = createServer();
    new WebSocketServer({ server }).on('connection', (socket) => {
      const send = async (message) => socket.send(JSON.stringify(message));
      const transport = { send, start: async () => {}, close: async () => socket.close() };
      socket.on('message', (data: Buffer) => transport.onmessage(JSON.parse(data.toString())));
      socket.on('close', () => transport.onclose()).on('error', () => socket.terminate());
      void connect(transport);
    });
    const { address, drop } = await listen(server, cleanUp);
    return { plugin: new WebSocketTransportPlugin(), config: { url: `ws://${address}` }, drop };
  },

  async 'the TCP example'(connect, cleanUp) {
    const server = createTcpServer((socket) => {
      const transport = new StdioServerTransport(socket, socket);
      socket.on('close', () => transport.close());
      transport.onclose = () => socket.destroy();
      void connect(transport);
    });
    const { port, drop } = await listen(server, cleanUp);
    const directory = new ServiceDirectory();
    directory.ports.set('greeter', port);
    return { plugin: new TcpTransportPlugin(directory), config: { service: 'greeter' }, drop };
  },
};

const connectSdk = (transport) => newServer().connect(transport);

describe.concurrent.each(Object.entries(LISTENERS))('the contract holds for %s', (_, start) => {
  test("on the SDK's server", async ({ onTestFinished: cleanUp }) => {
    const { plugin, config, drop } = await start(connectSdk, cleanUp);
    await expect(checkTransportPlugin(plugin, config, { dropConnection: drop, timeout })).resolves.toBeUndefined();
  });

  test("on the checker's server", async ({ onTestFinished: cleanUp }) => {
    let server;
    const { plugin, config, drop } = await start((transport) => server.connect(transport), cleanUp);
    const options = { serve: (given) => (server = given), dropConnection: drop, timeout };
    await expect(checkTransportPlugin(plugin, config, options)).resolves.toBeUndefined();
  });
});

test('the contract holds for stdio', async () => {
  const SPAWN_FILE = join(tempDir(), 'pids');
  const config = nodeServer(fixture('fast-server.mjs'), [], { env: { SPAWN_FILE } });
  const dropConnection = () => process.kill(Number(linesOf(SPAWN_FILE).at(-1)), 'SIGKILL');
  const checking = checkTransportPlugin(new StdioTransportPlugin(), config, { dropConnection, timeout });
  await expect(checking).resolves.toBeUndefined();
});

test('the contract holds for http on a server that is not built on the SDK', async () => {
  const { url, child } = await startHttpServer(fixture('unruly-server.mjs'), ['ok', '--http']);
  const options = { dropConnection: () => child.kill() && once(child, 'exit'), timeout };
  await expect(checkTransportPlugin(new HttpTransportPlugin(), { url }, options)).resolves.toBeUndefined();
});

test("the contract holds for the SDK's stdio transport", async () => {
  const create = (config) => new StdioClientTransport(config);
  const checking = checkTransportPlugin({ type: 'sdk', create }, nodeServer(fixture('fast-server.mjs')), { timeout });
  await expect(checking).resolves.toBeUndefined();
});

test("the SDK's HTTP transport breaks only the rule of a repeated close", async () => {
  const { config } = await LISTENERS.http(connectSdk, onTestFinished);
  const plugin = { type: 'sdk', create: ({ url }) => new StreamableHTTPClientTransport(new URL(url)) };
  const { message } = await checkTransportPlugin(plugin, config, { timeout }).catch((error) => error);
  expect(message.match(/(?<=^- )[^:]+/gm)).toEqual(['close() calls onclose once, and may be repeated']);
});

test('the TCP example calls a tool through its injected plugin', async () => {
  const args = ['--import', 'tsx', 'examples/tcp-transport.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: projectRoot });
  expect(stdout).toContain('Hello over TCP');
});
