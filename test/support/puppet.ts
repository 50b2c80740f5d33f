import { EventEmitter, once } from 'node:events';
import { onTestFinished, vi } from 'vitest';
import { WebSocketServer } from 'ws';

export const tool = (name, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });
export const text = (value) => ({ content: [{ type: 'text', text: value }] });
export const form = (message) => ({ message, requestedSchema: { type: 'object', properties: {} } });
export const never = () => new Promise(() => {});

/** The server's end of the in-memory transport, in the shape of a WebSocket. */
function asSocket(transport) {
  const socket = new EventEmitter();
  socket.send = (json) => transport.send(JSON.parse(json)).catch(() => {});
  socket.terminate = () => transport.close();
  transport.onmessage = (message) => socket.emit('message', JSON.stringify(message));
  transport.onclose = () => socket.emit('close');
  return socket;
}

/**
 * An MCP server on a loopback WebSocket, or in memory on fake time, which the test steers. A tool answers `<label>:<tool>`.
 * `answers` replaces the answer to a method, and gets the params and the request's id; one that throws gives an error
 * response. With `era: 'stateless'` it speaks 2026-07-28.
 */
export class Puppet {
  tools = [];
  prompts = [];
  resources = [];
  resourceTemplates = [];
  answers = {};
  era = 'handshake';
  /** In addition to tools, prompts and resources. */
  capabilities = {};
  /** Every message that it has received. */
  received = [];
  sockets = new Set();
  connections = 0;
  label = 'puppet';
  url = '';
  #asked = new Map();
  #gate = Promise.resolve();
  #server;

  static async start({ tools = ['echo'], ...fields } = {}) {
    const puppet = Object.assign(new Puppet(), fields);
    puppet.setTools(tools);
    if (vi.isFakeTimers()) return puppet;
    puppet.#server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
    puppet.#server.on('connection', (socket) => puppet.#serve(socket));
    await once(puppet.#server, 'listening');
    puppet.url = `ws://127.0.0.1:${puppet.#server.address().port}`;
    return puppet;
  }

  config(more = {}) {
    if (this.#server) return { type: 'websocket', url: this.url, ...more };
    const connect = (transport) => (this.#serve(asSocket(transport)), transport.start());
    return { type: 'in-memory', server: { connect }, ...more };
  }

  paramsOf(method) {
    return this.received.filter((message) => message.method === method).map(({ params }) => params);
  }

  /** Changes the list without saying so. */
  setTools(tools) {
    this.tools = tools.map((entry) => (typeof entry === 'string' ? tool(entry) : entry));
  }

  announceTools(tools) {
    this.setTools(tools);
    this.notify('notifications/tools/list_changed');
  }

  notify(method, params) {
    for (const socket of this.sockets) socket.send(JSON.stringify({ jsonrpc: '2.0', method, params }));
  }

  /** Sends a request to the client, and resolves to the whole response. */
  ask(method, params) {
    const id = `ask-${this.#asked.size}`;
    for (const socket of this.sockets) socket.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }));
    return new Promise((resolve) => this.#asked.set(id, resolve));
  }

  /** Answers nothing until the returned function is called. */
  hold() {
    let release;
    this.#gate = new Promise((resolve) => (release = resolve));
    return release;
  }

  drop() {
    for (const socket of this.sockets) socket.terminate();
  }

  stop() {
    this.drop();
    this.#server?.close();
  }

  #serve(socket) {
    this.connections++;
    this.sockets.add(socket);
    socket.on('close', () => this.sockets.delete(socket));
    socket.on('error', () => {});
    socket.on('message', async (data) => {
      const message = JSON.parse(data);
      this.received.push(message);
      const { id, method, params } = message;
      if (!method) return this.#asked.get(id)?.(message);
      if (id === undefined) return;
      await this.#gate;
      const reply = (body) => socket.send(JSON.stringify({ jsonrpc: '2.0', id, ...body }));
      try {
        reply({
          result: await (this.answers[method] ? this.answers[method](params, id) : this.#answer(method, params, id)),
        });
      } catch ({ code = -32603, message: reason, data }) {
        reply({ error: { code, message: reason, data } });
      }
    });
  }

  #answer(method, params, id) {
    const { label, tools, prompts, resources, resourceTemplates } = this;
    const changing = { listChanged: true };
    const lists = { tools: changing, prompts: changing, resources: { ...changing, subscribe: true } };
    const capabilities = { ...lists, ...this.capabilities };
    if (method === 'initialize' && this.era === 'stateless') {
      throw { code: -32022, message: 'Unsupported protocol version', data: { supported: ['2026-07-28'] } };
    }
    const answers = {
      initialize: () => ({
        protocolVersion: params.protocolVersion,
        capabilities,
        serverInfo: { name: label, version: '1' },
      }),
      'server/discover': () =>
        this.era === 'stateless' ? { supportedVersions: ['2026-07-28'], capabilities } : undefined,
      'subscriptions/listen': () => {
        const _meta = { 'io.modelcontextprotocol/subscriptionId': id };
        this.notify('notifications/subscriptions/acknowledged', { notifications: params.notifications, _meta });
        return never();
      },
      'tools/list': () => ({ tools }),
      'prompts/list': () => ({ prompts }),
      'resources/list': () => ({ resources }),
      'resources/templates/list': () => ({ resourceTemplates }),
      'tools/call': () => text(`${label}:${params.name}`),
      'prompts/get': () => ({ messages: [{ role: 'user', content: text(`${label}:${params.name}`).content[0] }] }),
      'resources/read': () => ({ contents: [{ uri: params.uri, text: label }] }),
    };
    return answers[method]?.() ?? {};
  }
}

/** A puppet that is stopped when the test ends. */
export async function startPuppet(options) {
  const puppet = await Puppet.start(options);
  onTestFinished(() => puppet.stop());
  return puppet;
}
