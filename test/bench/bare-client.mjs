// JSON-RPC with no checks, timeouts or events: the limit that any client approaches.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Agent, request } from 'node:http';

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

function overHttp({ url }) {
  const agent = new Agent({ keepAlive: true });
  const { hostname, port, pathname: path } = new URL(url);
  const headers = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };
  return {
    exchange: (message) =>
      new Promise((resolve, reject) => {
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

export async function openBare(config) {
  const { exchange, close } = config.url ? overHttp(config) : overStdio(config);
  let lastId = 0;
  const ask = (method, params) => exchange({ jsonrpc: '2.0', id: ++lastId, method, params });
  await ask('initialize', {
    protocolVersion: '2025-11-25',
    capabilities: {},
    clientInfo: { name: 'bare', version: '1' },
  });
  return {
    toolCount: (await ask('tools/list')).result.tools.length,
    call: async (name, args) => (await ask('tools/call', { name, arguments: args })).result.content[0].text,
    close,
  };
}
