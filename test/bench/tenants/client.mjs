// An MCP client that can misbehave: it sends any text, and may leave a reply unread or a body unfinished.

import { Agent, request } from 'node:http';

const INFO = { name: 'bench', version: '1' };
const STATELESS_VERSION = '2026-07-28';
const STATELESS_META = {
  'io.modelcontextprotocol/protocolVersion': STATELESS_VERSION,
  'io.modelcontextprotocol/clientInfo': INFO,
  'io.modelcontextprotocol/clientCapabilities': {},
};
/** Only the start of a reply is kept, which is enough to tell its kind. */
const KEPT_BYTES = 2000;

let lastId = 0;
export const rpc = (method, params = {}) => ({ jsonrpc: '2.0', id: ++lastId, method, params });

/** `kind` is `result`, `isError`, `error <code>`, `HTTP <status>`, `unread`, `listening`, `closed` or `unanswered`. */
function outcomeOf(status, text) {
  const detail = /"(?:message|text)":"((?:[^"\\]|\\.){0,160})/.exec(text)?.[1];
  if (status >= 400) return { kind: `HTTP ${status}`, detail };
  const code = /"error":\{"code":(-?\d+)/.exec(text)?.[1];
  if (code) return { kind: `error ${code}`, detail };
  if (text.includes('"isError":true')) return { kind: 'isError', detail };
  return text.includes('"result":') ? { kind: 'result', text } : { kind: 'closed' };
}

/** One tenant's client. It is stateless until `initialize` has been called. */
export class Client {
  #agent;
  #target;
  #headers;
  #onOutcome;
  #open = new Set();
  #writes = [];

  constructor({ port, tenant, path = '/mcp', maxSockets, keepAlive = true, onOutcome }) {
    this.#agent = new Agent({ keepAlive, maxSockets });
    this.#target = { host: '127.0.0.1', port, path, agent: this.#agent };
    this.#onOutcome = onOutcome;
    this.#headers = {
      'x-tenant': tenant,
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
    };
  }

  async initialize() {
    const params = { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: INFO };
    const { kind, detail, session } = await this.#exchange('POST', JSON.stringify(rpc('initialize', params)));
    if (kind !== 'result') throw new Error(`It got no session: ${kind} ${detail ?? ''}`);
    this.#headers['mcp-session-id'] = session;
    await this.#exchange('POST', JSON.stringify({ jsonrpc: '2.0', method: 'notifications/initialized' }));
    return this;
  }

  /** The headers and body of a request, to be posted any number of times. `edit` changes the body's text. */
  prepare(method, params, edit = (text) => text) {
    const isStateless = !this.#headers['mcp-session-id'];
    const message = rpc(method, isStateless ? { ...params, _meta: STATELESS_META } : params);
    const routing = { 'mcp-protocol-version': STATELESS_VERSION, 'mcp-method': method };
    const headers = isStateless ? { ...routing, ...(params?.name && { 'mcp-name': params.name }) } : {};
    return { headers, body: Buffer.from(edit(JSON.stringify(message))) };
  }

  /** Resolves to the outcome. With `isUnread` that is at the headers. With `declaredBytes` the body never ends. */
  async post({ headers, body }, options) {
    const outcome = await this.#exchange('POST', body, { ...options, headers });
    this.#onOutcome?.(outcome);
    return outcome;
  }

  send(method, params, options) {
    return this.post(this.prepare(method, params), options);
  }

  call(name, args = {}, options) {
    return this.send('tools/call', { name, arguments: args }, options);
  }

  batch(messages, options) {
    return this.post({ body: JSON.stringify(messages) }, options);
  }

  /** Resolves when each body so far has been handed to the system, or cut off. */
  sent() {
    return Promise.all(this.#writes.splice(0));
  }

  /** Closes every socket, which is how a stateless client cancels its requests. */
  disconnect() {
    for (const abandon of this.#open) abandon();
    this.#agent.destroy();
  }

  /** Disconnects, and ends the session if there is one. */
  async leave() {
    this.disconnect();
    if (this.#headers['mcp-session-id']) await this.#exchange('DELETE');
    this.#agent.destroy();
  }

  #exchange(method, body, { headers, isUnread, declaredBytes } = {}) {
    return new Promise((resolve) => {
      const length = declaredBytes && { 'content-length': declaredBytes };
      const outgoing = request({ ...this.#target, method, headers: { ...this.#headers, ...headers, ...length } });
      const abandon = () => {
        resolve({ kind: 'unanswered' });
        outgoing.destroy();
      };
      this.#open.add(abandon);
      outgoing.on('close', () => this.#open.delete(abandon));
      outgoing.on('error', ({ code }) => resolve({ kind: 'closed', detail: code }));
      outgoing.on('response', (response) => {
        if (isUnread && response.statusCode === 200) return resolve({ kind: 'unread' });
        let text = '';
        response.on('data', (chunk) => {
          if (text.length < KEPT_BYTES) text += chunk.toString('utf8', 0, KEPT_BYTES);
          if (text.includes('notifications/subscriptions/acknowledged')) resolve({ kind: 'listening' });
        });
        response.on('close', () => {
          const session = response.headers['mcp-session-id'];
          resolve(response.complete ? { ...outcomeOf(response.statusCode, text), session } : { kind: 'closed' });
        });
      });
      const written = new Promise((done) => outgoing.on('close', done)[declaredBytes ? 'write' : 'end'](body, done));
      this.#writes.push(written);
    });
  }
}
