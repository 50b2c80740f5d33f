import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { text, tool } from './puppet.js';

const event = (message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;

/**
 * An MCP server on Streamable HTTP, which the test steers. `answers` replaces the answer to a method. It gets the params
 * and the exchange: the request's `headers`, its `response`, and `notify` and `ask` on its own stream.
 */
export class HttpPuppet {
  era = 'handshake';
  answers = {};
  /** Every message that it has received, with its `headers`. */
  received = [];
  /** The open streams that belong to no call: the handshake era's GET, or `subscriptions/listen`. */
  streams = new Set();
  url = '';
  #asked = new Map();
  #server = createServer((request, response) => this.#serve(request, response).catch(() => response.destroy()));

  static async start(fields = {}) {
    const puppet = Object.assign(new HttpPuppet(), fields);
    await once(puppet.#server.listen(0, '127.0.0.1'), 'listening');
    puppet.url = `http://127.0.0.1:${puppet.#server.address().port}/mcp`;
    return puppet;
  }

  config(more = {}) {
    return { url: this.url, protocol: this.era === 'stateless' ? '2026-07-28' : 'legacy', ...more };
  }

  paramsOf(method) {
    return this.received.filter((message) => message.method === method).map(({ params }) => params);
  }

  notify(method, params, streams = this.streams) {
    for (const stream of streams) stream.write(event({ method, params }));
  }

  /** Sends a request to the client, and resolves to the whole response. */
  ask(method, params, streams = this.streams) {
    const id = `ask-${this.#asked.size}`;
    for (const stream of streams) stream.write(event({ id, method, params }));
    return new Promise((resolve) => this.#asked.set(id, resolve));
  }

  drop() {
    this.#server.closeAllConnections();
  }

  stop() {
    this.#server.close().closeAllConnections();
  }

  async #serve(request, response) {
    response.setHeader('content-type', 'text/event-stream');
    if (request.method === 'GET') return this.#keep(response);
    const { headers } = request;
    const message = await json(request);
    const { id, method, params } = message;
    this.received.push({ ...message, headers });
    if (!method) this.#asked.get(id)?.(message);
    if (!method || id === undefined) return void response.writeHead(202).end();
    const exchange = {
      headers,
      response,
      notify: (...sent) => this.notify(...sent, [response]),
      ask: (...sent) => this.ask(...sent, [response]),
    };
    if (method === 'subscriptions/listen') {
      const _meta = { 'io.modelcontextprotocol/subscriptionId': id };
      this.#keep(response);
      return exchange.notify('notifications/subscriptions/acknowledged', { ...params, _meta });
    }
    try {
      const result = await (this.answers[method] ? this.answers[method](params, exchange) : answerTo(method, params));
      response.end(event({ id, result }));
    } catch ({ code = -32603, message: reason, data }) {
      response.end(event({ id, error: { code, message: reason, data } }));
    }
  }

  #keep(response) {
    this.streams.add(response.on('close', () => this.streams.delete(response)));
    response.flushHeaders();
  }
}

function answerTo(method, params) {
  const changing = { listChanged: true };
  const capabilities = { tools: changing, prompts: changing, resources: changing, logging: {} };
  const results = {
    initialize: { protocolVersion: '2025-11-25', capabilities },
    'server/discover': { supportedVersions: ['2026-07-28'], capabilities },
    'tools/list': { tools: [tool('echo')] },
    'tools/call': text(params?.name),
  };
  return results[method] ?? {};
}

/** One that is stopped when the test ends. */
export async function startHttpPuppet(fields) {
  const puppet = await HttpPuppet.start(fields);
  onTestFinished(() => puppet.stop());
  return puppet;
}
