#!/usr/bin/env node
// A server on the official 2.x SDK that speaks exactly one protocol era, with the same features in either.
//
//   node era-server.mjs stateless|handshake [--http] [--journal FILE] [--name NAME] [--ttl MS] [--scope public|private]
//                       [--untyped] [--start-after FILE]
//
// With --http it prints its URL. The journal gets a line for its start, each message's method and each cancelled wait.
// --start-after answers nothing until that file exists.
// --untyped leaves `resultType` out of tool results on stdio.

import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, existsSync } from 'node:fs';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { serveStdio, StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { createFeatures } from './features.mjs';

const text = { type: 'string' };
const flag = { type: 'boolean' };
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    http: flag,
    ids: flag,
    untyped: flag,
    journal: text,
    name: text,
    ttl: text,
    scope: text,
    'start-after': text,
  },
});
const isStateless = positionals[0] === 'stateless';
const record = (line) => options.journal && appendFileSync(options.journal, `${line}\n`);

/** Connections that outlast a request, and how to end each listen stream. */
const connections = new Set();
const listens = new Map();
let statelessHttp;

const newServer = createFeatures({
  ...options,
  isStateless,
  record,
  notify(event, notification) {
    statelessHttp?.bus.publish(event);
    for (const server of connections) server.notification(notification).catch(() => {});
  },
  dropListens() {
    for (const drop of listens.values()) drop();
  },
});

function connection() {
  const server = newServer();
  connections.add(server);
  return server;
}

async function serveStandardStreams() {
  const transport = new StdioServerTransport();
  const send = transport.send.bind(transport);
  transport.send = (message) => {
    if (options.untyped && message.result?.content) delete message.result.resultType;
    return send(message);
  };
  if (isStateless) serveStdio(connection, { transport, legacy: 'reject' });
  else await connection().connect(transport);
  const deliver = transport.onmessage;
  transport.onmessage = (message) => {
    const { id, method, params } = message;
    if (method) record(method);
    if (options.ids && method && id !== undefined) record(`id of ${method}: ${id}`);
    if (method === 'notifications/cancelled') listens.delete(params.requestId);
    if (method === 'subscriptions/listen') {
      listens.set(id, () => {
        listens.delete(id);
        deliver({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: id } });
        void transport.send({ jsonrpc: '2.0', id, result: { resultType: 'complete' } });
      });
    }
    deliver(message);
  };
}

async function serveHttp() {
  const sessions = new Map();
  const openSession = async () => {
    const transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await connection().connect(transport);
    return transport;
  };
  if (isStateless) statelessHttp = createMcpHandler(newServer, { legacy: 'reject' });
  const serve = async (request, response) => {
    const body = request.method === 'POST' ? await json(request) : undefined;
    record(body ? (body.method ?? 'answer') : request.method);
    if (body?.method === 'subscriptions/listen') listens.set(response, () => response.destroy());
    if (isStateless) return toNodeHandler(statelessHttp)(request, response, body);
    const transport = sessions.get(request.headers['mcp-session-id']) ?? (await openSession());
    return transport.handleRequest(request, response, body);
  };
  const server = createServer((request, response) => serve(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  console.log(`http://127.0.0.1:${server.address().port}/mcp`);
}

record(`start ${process.pid}`);
while (options['start-after'] && !existsSync(options['start-after'])) await sleep(20);
await (options.http ? serveHttp() : serveStandardStreams());
