import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { connect as connectSocket } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';

export const JSON_TYPE = { 'content-type': 'application/json' };
export const STREAM_TYPE = { 'content-type': 'text/event-stream' };
export const event = (message, id = '') => `${id && `id: ${id}\n`}data: ${JSON.stringify(message)}\n\n`;
export const resultOf = ({ id }, text) => ({ jsonrpc: '2.0', id, result: { content: [{ type: 'text', text }] } });
export const isCall = ({ message }) => message?.method === 'tools/call';

/** Starts a server on loopback, which keeps its open sockets in a set and is closed when the test ends. */
export async function listen(server) {
  const sockets = new Set<import('node:net').Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(stop);
  const { port } = server.address();
  return { server, sockets, stop, port, origin: `http://127.0.0.1:${port}` };
}

/** An HTTP server that records each request, and gives `handle` its body, parsed as `message` if it is JSON. */
export async function startRecorder(handle, create = createServer) {
  const requests = [];
  const server = create(async (request, response) => {
    const body = await text(request);
    const { method, url, headers, socket } = request;
    const seen = { method, url, headers, socket, body, message: body.startsWith('{') ? JSON.parse(body) : undefined };
    requests.push(seen);
    await handle(seen, response);
  });
  return { ...(await listen(server)), requests, calls: () => requests.filter(isCall) };
}

/** The answer of a handshake-era server whose tools return their `text`. */
export function answerTo(message, tools = ['echo']) {
  const { id, method, params } = message;
  if (id === undefined || !method) return undefined;
  if (method === 'tools/call') return resultOf(message, params.arguments.text ?? 'done');
  const result = {
    initialize: {
      protocolVersion: '2025-11-25',
      capabilities: { tools: { listChanged: true } },
      serverInfo: { name: 'scripted', version: '1' },
    },
    'tools/list': { tools: tools.map((name) => ({ name, inputSchema: { type: 'object' } })) },
    'resources/subscribe': {},
  }[method];
  return { jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'Method not found' } }) };
}

/** A Streamable HTTP server with sessions. `intercept` sees each request first, and takes it by returning a value. */
export async function startMcpServer(intercept = (_request, _response): unknown => undefined, create = createServer) {
  const sessions = new Set();
  const tools = ['echo'];
  const recorder = await startRecorder(async (request, response) => {
    if (await intercept(request, response)) return;
    const { method, message, headers } = request;
    if (method === 'GET') return response.writeHead(405).end();
    const session = message?.method === 'initialize' ? randomUUID() : headers['mcp-session-id'];
    if (message?.method === 'initialize') sessions.add(session);
    if (!sessions.has(session)) return response.writeHead(session ? 404 : 400).end();
    if (method === 'DELETE') return response.writeHead(sessions.delete(session) ? 200 : 404).end();
    const answer = answerTo(message, tools);
    response.writeHead(answer ? 200 : 202, { ...JSON_TYPE, 'mcp-session-id': session }).end(JSON.stringify(answer));
  }, create);
  return { ...recorder, sessions, tools, url: `${recorder.origin}/mcp` };
}

/** An HTTP+SSE server. `intercept` is also given the stream of the request's session. */
export async function startSseServer(intercept = (_request, _response, _stream): unknown => undefined) {
  const streams = [];
  const recorder = await startRecorder(async (request, response) => {
    const session = /session=(\d+)/.exec(request.url)?.[1];
    const stream = streams[session];
    if (await intercept(request, response, stream)) return;
    if (request.method === 'GET') {
      response.writeHead(200, STREAM_TYPE).write(`event: endpoint\ndata: /messages?session=${streams.length}\n\n`);
      return streams.push(response);
    }
    response.writeHead(stream ? 202 : session ? 404 : 405).end();
    const answer = answerTo(request.message);
    if (answer) stream?.write(event(answer));
  });
  return { ...recorder, streams, url: `${recorder.origin}/sse` };
}

export async function startWebSocketServer(intercept = (_message, _socket, _text): unknown => undefined, options = {}) {
  const listening = await listen(createServer());
  const upgrades = [];
  new WebSocketServer({ server: listening.server, ...options }).on('connection', (socket, request) => {
    upgrades.push(request);
    socket.on('error', () => {});
    socket.on('message', (data: Buffer) => {
      const message = JSON.parse(data.toString());
      const answer = !intercept(message, socket, data.toString()) && answerTo(message);
      if (answer) socket.send(JSON.stringify(answer));
    });
  });
  return { ...listening, upgrades, url: `ws://127.0.0.1:${listening.port}/mcp` };
}

/** Writes without end, as fast as the reader takes it. Resolves to the bytes written when the reader hangs up. */
export function flood(response) {
  const chunk = Buffer.alloc(64 * 1024, 'x');
  let bytes = 0;
  const pour = () => {
    do bytes += chunk.length;
    while (response.write(chunk));
  };
  response.on('drain', pour);
  pour();
  return once(response, 'close').then(() => bytes);
}

/** A proxy to which every host name means this machine. It wants the user ann, if `password` is given. */
export async function startProxy(password = '', create = createServer) {
  const tunnels = [];
  const admits = (headers) => !password || headers['proxy-authorization'] === `Basic ${btoa(`ann:${password}`)}`;
  const proxy = await startRecorder(({ method, url, headers, body }, response) => {
    if (!admits(headers)) return response.writeHead(407).end();
    const { port, pathname, search } = new URL(url);
    const { 'proxy-authorization': _, ...passed } = headers;
    const target = { host: '127.0.0.1', port, path: pathname + search, method, headers: passed, agent: false };
    forward(target, (reply) => reply.on('error', () => {}).pipe(response.writeHead(reply.statusCode, reply.headers)))
      .on('error', () => response.destroy())
      .end(body);
  }, create);
  proxy.server.on('connect', ({ url, headers }, client) => {
    client.on('error', () => {});
    if (!admits(headers)) return client.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    tunnels.push(url);
    const server = connectSocket(Number(url.split(':')[1]), '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    client.pipe(server.on('error', () => client.destroy())).pipe(client);
  });
  return { ...proxy, tunnels, urlWith: (typed) => proxy.origin.replace('//', `//ann:${encodeURIComponent(typed)}@`) };
}
