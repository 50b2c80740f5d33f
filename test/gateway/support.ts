import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import * as sdk2 from '@modelcontextprotocol/client';
import { StdioClientTransport as Stdio2 } from '@modelcontextprotocol/client/stdio';
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as Stdio1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport as Http1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { onTestFinished } from 'vitest';
import { gatewayHandlers, serveGateway } from '../../src/gateway/index.js';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';

const INFO = { name: 'host', version: '1.0.0' };
const LISTS = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };

/** A gateway on a free loopback port, in this process. Its servers may still be starting. */
export async function startGateway(servers = {}, { search = false, ...http } = {}) {
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ ...gatewayHandlers, logger });
  const started = manager.initializeFromConfig(servers);
  started.catch(() => {});
  const gateway = await serveGateway(manager, { search, logger, http: { port: 0, ...http } });
  onTestFinished(() => gateway.close());
  return { ...gateway, manager, started, warnings };
}

/** The official client of an era, 1.x or 2.x, connected to `{ url }` or `{ command, args }` and hearing of changes. */
export async function connectHost(era, target, { onElicitation, modes = { form: {}, url: {} }, headers } = {}) {
  const capabilities = onElicitation ? { elicitation: modes } : {};
  const isStateless = era === 'stateless';
  const client = isStateless
    ? new sdk2.Client(INFO, { capabilities, versionNegotiation: { mode: { pin: '2026-07-28' } } })
    : new Client1(INFO, { capabilities });
  const notifications = [];
  client.fallbackNotificationHandler = async (notification) => void notifications.push(notification);
  if (onElicitation) {
    client.setRequestHandler(isStateless ? 'elicitation/create' : ElicitRequestSchema, ({ params }) =>
      onElicitation(params),
    );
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
