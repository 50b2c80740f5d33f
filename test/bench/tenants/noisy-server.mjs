// The noisy tenant's own server: protocol 2025-11-25 over HTTP, with the lists that an input gives it.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';

export const MB = 1_000_000;
export const tool = (name, more) => ({ name, inputSchema: { type: 'object' }, ...more });

const NEVER = new Promise(() => {});
const SUBSCRIBE_MS = 20;
/** Of a larger request only the ends are looked at, so that the server keeps up with any load. */
const PARSED_BYTES = 500_000;
const OPENING = ['server/discover', 'initialize', 'notifications/initialized', 'resources/list'];
const CAPABILITIES = {
  tools: {},
  resources: { subscribe: true },
  tasks: { cancel: {}, requests: { tools: { call: {} } } },
};

const TEXT = Buffer.alloc(MB, 'x');
const TINY_VALUES = Buffer.alloc(MB - 1, '{},');

/** A result as pieces of JSON, which share one buffer however large it is. */
const repeated = (start, piece, count, end) => [start, ...Array(count).fill(piece), end];

function task(taskId, status) {
  const now = new Date().toISOString();
  return { taskId, status, createdAt: now, lastUpdatedAt: now, ttl: 600_000 };
}

const TOOLS = {
  ok: () => ({ content: [{ type: 'text', text: 'ok' }] }),
  warm: () => ({ content: [] }),
  hang: () => NEVER,
  work: () => ({ task: task(randomUUID(), 'working') }),
  text: ({ megabytes }) => repeated('{"content":[{"type":"text","text":"', TEXT, megabytes, '"}]}'),
  values: ({ megabytes }) => repeated('{"content":[],"structuredContent":{"list":[', TINY_VALUES, megabytes, '{}]}}'),
};

function methodsFor({ tools = [], resourceTemplates = [] }) {
  const own = Object.keys(TOOLS).map((name) =>
    tool(name, name === 'work' && { execution: { taskSupport: 'required' } }),
  );
  return {
    initialize: () => ({
      protocolVersion: '2025-11-25',
      capabilities: CAPABILITIES,
      serverInfo: { name: 'noisy', version: '1' },
    }),
    ping: () => ({}),
    'tools/list': () => ({ tools: [...own, ...tools] }),
    'tools/call': ({ name, arguments: args }) => (TOOLS[name] ?? TOOLS.ok)(args),
    'resources/list': () => ({ resources: [] }),
    'resources/templates/list': () => ({ resourceTemplates }),
    'resources/read': () => ({ contents: [] }),
    'resources/subscribe': () => sleep(SUBSCRIBE_MS, {}),
    'resources/unsubscribe': () => sleep(SUBSCRIBE_MS, {}),
    'tasks/get': ({ taskId }) => task(taskId, 'working'),
    'tasks/result': () => NEVER,
    'tasks/cancel': ({ taskId }) => task(taskId, 'cancelled'),
  };
}

async function readMessage(request) {
  const body = Buffer.concat(await request.toArray());
  if (body.length <= PARSED_BYTES) return JSON.parse(body);
  const ends = body.toString('utf8', 0, 500) + body.toString('utf8', body.length - 500);
  const field = (name) => JSON.parse(RegExp(`"${name}":(\\d+|"[^"]*")`).exec(ends)[1]);
  return { id: field('id'), method: field('method'), params: { name: field('name') } };
}

/** Resolves to its URL. `onRequest` gets each method that arrives, and a call as `name()`. */
export async function startNoisyServer(lists, onRequest) {
  const methods = methodsFor(lists);
  async function handle(request, response) {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await readMessage(request);
    if (!OPENING.includes(method)) onRequest(method === 'tools/call' ? `${params.name}()` : method);
    if (id === undefined) return response.writeHead(202).end();
    const result = await methods[method]?.(params);
    response.setHeader('content-type', 'application/json');
    if (!Array.isArray(result)) {
      const answer = result ? { result } : { error: { code: -32601, message: 'Method not found' } };
      return response.end(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
    }
    await pipeline(Readable.from([`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":`, ...result, '}']), response);
  }
  const server = createServer((request, response) => handle(request, response).catch(() => response.destroy()));
  // It never closes a socket itself, so one that the gateway forgets stays in the count.
  server.keepAliveTimeout = 0;
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
  return `http://127.0.0.1:${server.address().port}/mcp`;
}
