// The process under test: a pool with a plain gateway at /mcp and one in code mode at /code.

import { subscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { TenantPool } from '../../../dist/src/index.js';
import { CodeMode } from '../../../dist/src/code-mode/index.js';
import { createGateway, gatewayHandlers } from '../../../dist/src/gateway/index.js';
import { BlockMeter } from './block-meter.mjs';
import { serveParent } from './child.mjs';

const REPORT_MS = 100;

/** A tenant named `quiet-7` gets the server that is stored under `quiet`. */
const configs = new Map();
const pool = new TenantPool({
  ...gatewayHandlers,
  confirmation: 'allow',
  servers: (tenant) => ({ own: configs.get(tenant.split('-')[0]) }),
  // In memory, what tenants have stored would stay on the heap.
  stateDir: process.env.STATE_DIR,
  // The only limits that differ from the defaults, so that managers close within a run. A busy one never does.
  maxTenants: 10,
  idleTimeout: 1000,
});
const source = { pool, tenantOf: (request) => request.headers['x-tenant'] };
const gateways = {
  '/mcp': createGateway(source),
  '/code': createGateway(source, { tools: (manager) => new CodeMode(manager) }),
};
const server = createServer((request, response) => gateways[request.url].handle(request, response));

const sockets = { clients: 0, servers: 0 };
const blocks = new BlockMeter();
let peaks = {};
const raise = (name, value) => (peaks[name] = Math.max(peaks[name] ?? 0, value));

function countSocket(side, socket) {
  raise(side, ++sockets[side]);
  socket.once('close', () => sockets[side]--);
}

/** Sent as it goes, so that the figures outlast a process that dies. */
function report() {
  const { heapUsed, rss } = process.memoryUsage();
  process.send({ peaks: { ...sockets, ...peaks, heap: heapUsed, rss, ...blocks.take() } });
  peaks = {};
}

server.on('connection', (socket) => countSocket('clients', socket));
subscribe('net.client.socket', ({ socket }) => countSocket('servers', socket));
setInterval(report, REPORT_MS);

serveParent({
  async listen() {
    await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');
    return server.address().port;
  },
  setServer: ({ tenant, config }) => void configs.set(tenant, config),
  sockets: () => sockets.clients + sockets.servers,
  managers: () => pool.size,
  /** The bytes of objects and buffers that outlast a full collection, which does not count as a block. */
  heldBytes() {
    report();
    // The second collection frees the buffers that the first one found dead.
    globalThis.gc();
    globalThis.gc();
    blocks.restart();
    const { heapUsed, external } = process.memoryUsage();
    return heapUsed + external;
  },
});
