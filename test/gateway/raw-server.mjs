// A handshake-era stdio server with no SDK, which can therefore send what an SDK would not.
//
//   node raw-server.mjs [NAME] [--start-after FILE]

import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';

const { values, positionals } = parseArgs({ allowPositionals: true, options: { 'start-after': { type: 'string' } } });
const [name = 'raw'] = positionals;
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
const reply = (text) => ({ content: [{ type: 'text', text }] });
let declared;
let level;

const TOOLS = {
  who: () => reply(name),
  declared: () => reply(JSON.stringify(declared)),
  /** The request's own line. */
  line: (_, { line }) => reply(line),
  /** Answers with this JSON text as its result, or as its error. */
  say: ({ result }, { id }) => void process.stdout.write(`{"jsonrpc":"2.0","id":${id},"result":${result}}\n`),
  fail: ({ error }, { id }) => void send({ id, error }),
  level: () => reply(level),
  hang() {},
  /** Sends this request under the call's own id, and answers with what comes back. */
  ask: ({ method, params }, { id }) => void send({ id, method, params }),
  notify({ method, params, afterMs }) {
    if (afterMs) setTimeout(send, afterMs, { method, params });
    else send({ method, params });
    return reply('sent');
  },
  flood({ count, bytes }, { params }) {
    const text = 'x'.repeat(bytes);
    for (let progress = 1; progress <= count; progress++) {
      const { progressToken } = params._meta;
      send({ method: 'notifications/progress', params: { progressToken, progress, message: text } });
      send({ method: 'notifications/message', params: { level: 'info', data: text } });
    }
    return reply('flooded');
  },
};

const METHODS = {
  initialize({ params }) {
    declared = params.capabilities;
    const capabilities = {
      tools: {},
      prompts: {},
      resources: {},
      logging: {},
      extensions: { [`example.com/${name}`]: { on: true } },
    };
    return { protocolVersion: '2025-11-25', capabilities, serverInfo: { name, version: '1.0.0' } };
  },
  'logging/setLevel'({ params }) {
    ({ level } = params);
    return {};
  },
  'tools/list': () => ({ tools: Object.keys(TOOLS).map((tool) => ({ name: tool, inputSchema: { type: 'object' } })) }),
  'tools/call': (request) => TOOLS[request.params.name](request.params.arguments, request),
  'prompts/list': () => ({ prompts: [{ name: 'say' }] }),
  'prompts/get': (request) => TOOLS.say(request.params.arguments, request),
  'resources/list': () => ({ resources: [] }),
  'resources/templates/list': () => ({ resourceTemplates: [{ name: 'say', uriTemplate: 'say:{result}' }] }),
  'resources/read': (request) => TOOLS.say({ result: decodeURIComponent(request.params.uri.slice(4)) }, request),
  [`${name}/echo`]: ({ params }) => ({ from: name, params }),
};

while (values['start-after'] && !existsSync(values['start-after'])) await sleep(20);
for await (const line of createInterface({ input: process.stdin })) {
  const request = { ...JSON.parse(line), line };
  const { id, method } = request;
  if (id === undefined) continue;
  const result = method ? METHODS[method]?.(request) : reply(JSON.stringify(request.result));
  if (result) send({ id, result });
  else if (!METHODS[method]) send({ id, error: { code: -32601, message: 'Method not found' } });
}
