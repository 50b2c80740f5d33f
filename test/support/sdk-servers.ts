import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { WebSocketServer } from 'ws';
import { listen } from '../remote/servers.js';

/**
 * Serves on loopback what `makeServer` makes for each session, from the headers that opened it. `stateless` takes
 * servers of the 2.x SDK, and the other kinds those of 1.x.
 */
export async function serveOver(kind: 'http' | 'sse' | 'websocket' | 'stateless', makeServer) {
  const sessions = new Map();
  const requests = [];
  const handlers = {
    stateless: toNodeHandler(
      createMcpHandler(({ requestInfo }) => makeServer(Object.fromEntries(requestInfo.headers)), { legacy: 'reject' }),
    ),
    async http(request, response) {
      let transport = sessions.get(request.headers['mcp-session-id']);
      if (!transport) {
        transport = new StreamableHTTPServerTransport({
          sessionIdGenerator: randomUUID,
          onsessioninitialized: (id) => void sessions.set(id, transport),
        });
        await makeServer(request.headers).connect(transport);
      }
      await transport.handleRequest(request, response);
    },
    async sse(request, response) {
      if (request.method === 'POST')
        return sessions.get(request.url.split('=')[1]).handlePostMessage(request, response);
      const transport = new SSEServerTransport('/messages', response);
      sessions.set(transport.sessionId, transport);
      await makeServer(request.headers).connect(transport);
    },
  };
  const { server, origin, sockets } = await listen(createServer(handlers[kind]));
  for (const event of ['request', 'upgrade']) server.on(event, (request) => requests.push(request));
  new WebSocketServer({ server }).on('connection', (socket, request) => {
    const transport: Transport = {
      start: async () => {},
      send: async (message) => socket.send(JSON.stringify(message)),
      close: async () => socket.close(),
    };
    socket.on('message', (data: Buffer) => transport.onmessage(JSON.parse(data.toString())));
    socket.on('close', () => transport.onclose());
    void makeServer(request.headers).connect(transport);
  });
  const config = kind === 'stateless' ? { type: 'http' } : { type: kind, protocol: 'legacy' as const };
  return { config: { ...config, url: `${origin}/mcp` }, requests, sockets };
}
