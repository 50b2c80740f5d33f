import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { WebSocketServer } from 'ws';

export const tool = (name, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });
export const text = (value) => ({ content: [{ type: 'text', text: value }] });
export const never = () => new Promise(() => {});

/**
 * An MCP server on a loopback WebSocket, which the test steers. A tool answers `<label>:<tool>`.
 * `answers` replaces the answer to a method; one that throws gives an error response.
 */
export class Puppet {
  tools = [];
  prompts = [];
  resources = [];
  resourceTemplates = [];
  answers = {};
  /** Every message that it has received. */
  received = [];
  sockets = new Set();
  connections = 0;
  label = 'puppet';
  url = '';
  #gate = Promise.resolve();
  #server = new WebSocketServer({ host: '127.0.0.1', port: 0 });

  static async start({ tools = ['echo'], ...fields } = {}) {
    const puppet = Object.assign(new Puppet(), fields);
    puppet.setTools(tools);
    puppet.#server.on('connection', (socket) => puppet.#serve(socket));
    await once(puppet.#server, 'listening');
    puppet.url = `ws://127.0.0.1:${puppet.#server.address().port}`;
    return puppet;
  }

  config(more = {}) {
    return { type: 'websocket', url: this.url, ...more };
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
    this.#server.close();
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
      if (id === undefined || !method) return;
      await this.#gate;
      const reply = (body) => socket.send(JSON.stringify({ jsonrpc: '2.0', id, ...body }));
      try {
        reply({ result: await (this.answers[method] ? this.answers[method](params) : this.#answer(method, params)) });
      } catch ({ code = -32603, message: reason }) {
        reply({ error: { code, message: reason } });
      }
    });
  }

  #answer(method, params) {
    const { label, tools, prompts, resources, resourceTemplates } = this;
    const changing = { listChanged: true };
    const answers = {
      initialize: () => ({
        protocolVersion: params.protocolVersion,
        capabilities: { tools: changing, prompts: changing, resources: { ...changing, subscribe: true } },
        serverInfo: { name: label, version: '1' },
      }),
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
