import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import * as sdk2 from '@modelcontextprotocol/client';
import { StdioClientTransport as Stdio2 } from '@modelcontextprotocol/client/stdio';
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as Stdio1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { createGateway, gatewayHandlers, serveGateway } from 'mcp-patchbay/gateway';
import { onTestFinished, vi } from 'vitest';
import { nodeServer, projectRoot, recordingLogger, tempDir } from '../support/index.js';
import { testManager } from '../support/manager.js';

const INFO = { name: 'host', version: '1.0.0' };
const LISTS = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };

export const PATCHBAY = join(projectRoot, 'dist/src/cli/main.js');
export const APPS = { extensions: { 'io.modelcontextprotocol/ui': { mimeTypes: ['text/html;profile=mcp-app'] } } };
export const TASKS = { extensions: { 'io.modelcontextprotocol/tasks': {} } };

export const rawServer = (args = [], more = {}) =>
  nodeServer(join(projectRoot, 'test/gateway/raw-server.mjs'), args, more);

export function serveArguments(mcpServers, ...flags) {
  const folder = tempDir();
  writeFileSync(join(folder, 'mcp.json'), JSON.stringify({ mcpServers }));
  return ['serve', '--config', join(folder, 'mcp.json'), '--state-dir', join(folder, 'state'), ...flags];
}

/** A gateway on a free loopback port, in this process. Its servers may still be starting. */
export async function startGateway(servers = {}, { search = false, ...http } = {}) {
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ ...gatewayHandlers, logger });
  const started = manager.initializeFromConfig(servers);
  started.catch(() => {});
  const gateway = await serveGateway(manager, { search, logger, http: { port: 0, token: false, ...http } });
  onTestFinished(() => gateway.close());
  return { ...gateway, manager, started, warnings };
}

/** The official client of an era, 1.x or 2.x, connected to `{ url }` or `{ command, args }` and hearing of changes. */
export async function connectHost(era, target, options = {}) {
  const { onElicitation, onSampling, roots, modes = { form: {}, url: {} }, headers } = options;
  const capabilities = {
    ...(onElicitation && { elicitation: modes }),
    ...(onSampling && { sampling: {} }),
    ...(roots && { roots: { listChanged: true } }),
    ...options.capabilities,
  };
  const isStateless = era === 'stateless';
  const client = isStateless
    ? new sdk2.Client(INFO, { capabilities, versionNegotiation: { mode: { pin: '2026-07-28' } } })
    : new Client1(INFO, { capabilities });
  const notifications = [];
  client.fallbackNotificationHandler = async (notification) => void notifications.push(notification);
  for (const [method, schema, handler] of [
    ['elicitation/create', ElicitRequestSchema, onElicitation],
    ['sampling/createMessage', CreateMessageRequestSchema, onSampling],
    ['roots/list', ListRootsRequestSchema, roots && (() => ({ roots: roots() }))],
  ]) {
    if (handler) client.setRequestHandler(isStateless ? method : schema, ({ params }) => handler(params));
  }

  // The 1.x client opens its stream for notifications after `connect` has resolved.
  let streamOpened;
  const listening = new Promise((resolve) => (streamOpened = resolve));
  const fetchAndTell = (url, init) => fetch(url, init).finally(() => init.method === 'GET' && streamOpened());
  const [Http, Stdio] = isStateless ? [sdk2.StreamableHTTPClientTransport, Stdio2] : [Http1, Stdio1];
  const transport = target.url
    ? new Http(new URL(target.url), { requestInit: { headers }, fetch: fetchAndTell })
    : new Stdio({ ...target, stderr: 'ignore' });
  onTestFinished(() => client.close());
  await client.connect(transport);
  if (isStateless) await client.listen(LISTS);
  else if (target.url) await listening;

  return {
    client,
    transport,
    heard: (ending) => notifications.filter(({ method }) => method.endsWith(ending)),
    toolNames: async () => (await client.listTools()).tools.map(({ name }) => name),
    call: (name, args = {}, options = {}) => {
      const params = { name, arguments: args };
      return isStateless ? client.callTool(params, options) : client.callTool(params, undefined, options);
    },
    /** Resolves to the function that ends the subscription. */
    watch: async (uri) => {
      if (isStateless) return (await client.listen({ resourceSubscriptions: [uri] })).close;
      await client.subscribeResource({ uri });
      return () => client.unsubscribeResource({ uri });
    },
  };
}

/** One raw POST. Unlike `fetch`, it can set any header. */
export function post(url, message, headers = {}) {
  const defaults = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  return new Promise((resolve, reject) => {
    request(url, { method: 'POST', agent: false, headers: { ...defaults, ...headers } }, async (response) => {
      const body = await text(response);
      const json = body.includes('{') ? JSON.parse(body.slice(body.indexOf('{'))) : {};
      resolve({ status: response.statusCode, headers: response.headers, ...json });
    })
      .on('error', reject)
      .end(typeof message === 'string' ? message : JSON.stringify({ jsonrpc: '2.0', id: 1, ...message }));
  });
}

export const INITIALIZE = {
  method: 'initialize',
  params: { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: INFO },
};

export const envelope = (capabilities = {}, more = {}) => ({
  'io.modelcontextprotocol/protocolVersion': '2026-07-28',
  'io.modelcontextprotocol/clientCapabilities': capabilities,
  ...more,
});

/** One raw request of the stateless era, with the headers that it needs. */
export function postStateless(url, method, params = {}, { capabilities = {}, headers = {} } = {}) {
  const name = params.name ?? params.uri ?? params.taskId;
  const routing = { 'mcp-protocol-version': '2026-07-28', 'mcp-method': method, ...(name && { 'mcp-name': name }) };
  return post(url, { method, params: { ...params, _meta: envelope(capabilities) } }, { ...routing, ...headers });
}

/** Serves a request listener or an Express application on a free loopback port, and gives the URL of `/mcp`. */
export async function listenOn(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/mcp`;
}

/** A gateway in this process, and a client that writes and reads its lines as they are. */
export async function connectLines(servers, managerOptions = {}, options = {}) {
  const { logger } = recordingLogger();
  const manager = testManager({ ...gatewayHandlers, ...managerOptions });
  await manager.initializeFromConfig(servers);
  const gateway = createGateway(manager, { logger, ...options });
  onTestFinished(() => gateway.close());
  const [input, output] = [new PassThrough(), new PassThrough()];
  const closed = gateway.serveStreams(input, output);
  const lines = [];
  const messages = [];
  const reader = createInterface({ input: output }).on('line', (line) => {
    lines.push(line);
    messages.push(JSON.parse(line));
  });
  let lastId = 0;
  const send = (message) => input.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const answerTo = (id) =>
    vi.waitUntil(() => messages.find((message) => message.id === id && !message.method), {
      timeout: 30_000,
      interval: 10,
    });
  const request = (method, params?) => {
    send({ id: ++lastId, method, params });
    return answerTo(lastId);
  };
  return { manager, input, output, reader, closed, lines, messages, send, answerTo, request };
}
