// The server "ledger", as a process of the stateless era. It prints its URL. A client's query gives the `state` to
// serve, as JSON, and the file in which to `record` its requests.

import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { handlersOf, settingsOf } from './servers.mjs';

function newServer({ requestInfo }) {
  const query = new URL(requestInfo.url).searchParams;
  const record = (request) =>
    query.has('record') && appendFileSync(query.get('record'), `${JSON.stringify(request)}\n`);
  const handlers = handlersOf('ledger', JSON.parse(query.get('state')), record);
  const { server } = new McpServer({ name: 'ledger', version: '1.0.0' }, settingsOf('ledger'));
  for (const [method, handler] of Object.entries(handlers)) {
    if (!method.endsWith('/ping')) server.setRequestHandler(method, ({ params }) => handler(params));
  }
  server.fallbackRequestHandler = async ({ method, params }) => handlers[method](params);
  return server;
}

const handle = toNodeHandler(createMcpHandler(newServer, { legacy: 'reject' }));
const server = createServer((request, response) => void handle(request, response));
await once(server.listen(0, '127.0.0.1'), 'listening');
console.log(`http://127.0.0.1:${server.address().port}/mcp`);
