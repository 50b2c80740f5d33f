// JSON-RPC with no checks, timeouts or events: the limit that any client approaches.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';

const INFO = { name: 'bare', version: '1' };
const STATELESS_VERSION = '2026-07-28';
const STATELESS_META = {
  'io.modelcontextprotocol/protocolVersion': STATELESS_VERSION,
  'io.modelcontextprotocol/clientInfo': INFO,
  'io.modelcontextprotocol/clientCapabilities': {},
};

function overStdio({ command, args }) {
  // The others pass on few variables too, and one such as NODE_EXTRA_CA_CERTS would slow the server's start.
  const child = spawn(command, args, { env: { PATH: process.env.PATH }, stdio: ['pipe', 'pipe', 'inherit'] });
  const waiting = new Map();
  let unfinished = '';
  child.stdout.setEncoding('utf8').on('data', (chunk) => {
    const lines = chunk.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      const message = JSON.parse(line);
      waiting.get(message.id)(message);
      waiting.delete(message.id);
    }
  });
  return {
    exchange: (message) =>
      new Promise((resolve) => {
        waiting.set(message.id, resolve);
        child.stdin.write(`${JSON.stringify(message)}\n`);
      }),
    close() {
      child.stdin.end();
      return once(child, 'exit');
    },
  };
}

function overHttp({ url }, isStateless) {
  const agent = new Agent({ keepAlive: true });
  const { hostname, port, pathname: path } = new URL(url);
  const common = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  const statelessHeaders = ({ method, params: { name } }) => ({
    ...common,
    'mcp-protocol-version': STATELESS_VERSION,
    'mcp-method': method,
    ...(name && { 'mcp-name': name }),
  });
  return {
    exchange: (message) =>
      new Promise((resolve, reject) => {
        const headers = isStateless ? statelessHeaders(message) : common;
        const outgoing = request({ hostname, port, path, method: 'POST', headers, agent }, (response) => {
          let body = '';
          response.setEncoding('utf8').on('data', (chunk) => (body += chunk));
          // A streamed reply is one event, whose data is the only JSON in it.
          response.on('end', () => resolve(JSON.parse(body.slice(body.indexOf('{')))));
        });
        outgoing.on('error', reject).end(JSON.stringify(message));
      }),
    close: () => agent.destroy(),
  };
}

export async function openBare(config, { isStateless } = {}) {
  const { exchange, close } = config.url ? overHttp(config, isStateless) : overStdio(config);
  let lastId = 0;
  const ask = (method, params) => {
    if (isStateless) params._meta = STATELESS_META;
    return exchange({ jsonrpc: '2.0', id: ++lastId, method, params });
  };
  if (!isStateless) await ask('initialize', { protocolVersion: '2025-11-25', capabilities: {}, clientInfo: INFO });
  return {
    toolCount: (await ask('tools/list', {})).result.tools.length,
    call: async (name, args) => (await ask('tools/call', { name, arguments: args })).result.content[0].text,
    close,
  };
}
