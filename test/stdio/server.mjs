// An MCP server whose tools misbehave on request. Its argument, if any, names a way of logging to stdout, or of
// writing messages.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, closeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const write = (text) => process.stdout.write(text);
const json = JSON.stringify;
const reply = (id, text) => ({ jsonrpc: '2.0', id, result: { content: [{ type: 'text', text: String(text) }] } });
const STUBBORN = `process.on('SIGTERM', () => {}); setTimeout(() => {}, 60_000); process.send('ready')`;
const OPENINGS = {
  'id first': (id) => `{"jsonrpc":"2.0","id":${id},"result":{"text":"`,
  'id last': () => '{"result":{"text":"',
  lines: (id) => `{"jsonrpc":"2.0","id":${id},"result":[`,
  'not JSON': () => '',
};

const LOGGERS = {
  'echoes each line': { received: (_, line) => write(`${line}\n`) },
  'quotes each line': { received: (_, line) => write(`<-- ${line}\n`) },
  'quotes with no line break': { received: (_, line) => write(`got ${line} `) },
  'cuts quotes short': { received: (_, line) => write(`got ${line.slice(0, line.lastIndexOf(':') + 1)}`) },
  'prints them pretty': { received: (message) => write(`${json(message, null, 2)}\n`) },
  'merges them into a record': { received: (message) => write(`${json({ level: 30, ...message })}\n`) },
  'adds an outcome to them': { received: (call) => call.params && write(`${json({ ...call, result: {} })}\n`) },
  'prints arguments': { received: ({ params }) => write(`${params?.arguments?.text}\n`) },
  'quotes its own first': { sending: (message) => write(`--> ${json(message)}\n`) },
  'quotes its own after': { sent: (message) => write(`--> ${json(message)}\n`) },
  'abridges its own': { sending: (message) => message.result && write(`--> ${json({ ...message, result: {} })}\n`) },
  'nests a wrong answer': { sending: ({ id }) => write(`${json({ level: 30, last: reply(id, 'wrong') })}\n`) },
  'draws a progress bar': { sending: () => write('\x1b[2K\r[##  ] 50%\r\x1b[32m[') },
};
const logger = LOGGERS[process.argv[2]] ?? {};

const methods = new Map();
const DIALECTS = {
  'writes every member': (message) => ({ id: null, method: '', params: null, result: null, error: null, ...message }),
  'repeats the method in its answers': (message) => ({ method: methods.get(message.id), ...message }),
};
const inDialect = DIALECTS[process.argv[2]] ?? ((message) => message);

function send(message) {
  logger.sending?.(message);
  write(`${json(inDialect(message))}\n`);
  logger.sent?.(message);
}

let onPong;
const TOOLS = {
  pid: () => process.pid,
  id: (_, id) => id,
  env: () => json({ ...process.env, cwd: process.cwd() }),
  async echo({ text }, id) {
    send({ jsonrpc: '2.0', method: 'notifications/message', params: { level: 'info', data: 'echoing' } });
    // Under the id of the call itself, so that the client's answer looks like the answer to the call.
    send({ jsonrpc: '2.0', id, method: 'ping' });
    await new Promise((resolve) => (onPong = resolve));
    return text;
  },
  big({ bytes }, id) {
    const { result } = reply(id, `"},"id":-1}`.padEnd(bytes, 'x'));
    write(`${json({ result, jsonrpc: '2.0', id })}\n`);
  },
  async endless({ opening, blocks = Infinity }, id) {
    write(OPENINGS[opening](id));
    const block = opening === 'lines' ? `"${'x'.repeat(1020)}",\n`.repeat(256) : 'x'.repeat(256 * 1024);
    for (let left = blocks; left > 0; left--) if (!write(block)) await once(process.stdout, 'drain');
  },
  async die({ pieces }) {
    for (const piece of pieces) await new Promise((done) => process.stderr.write(piece, done)).then(() => sleep(30));
    process.exit(7);
  },
  async spawn({ detached }) {
    const child = spawn(process.execPath, ['-e', STUBBORN], { detached, stdio: ['ignore', 1, 2, 'ipc'] });
    await once(child, 'message');
    return child.pid;
  },
  deafen() {
    process.stdin.pause();
    closeSync(0);
    setTimeout(() => {}, 60_000);
    return process.pid;
  },
};

const METHODS = {
  initialize: () => ({
    protocolVersion: '2025-11-25',
    capabilities: { tools: {}, logging: {} },
    serverInfo: { name: 'awkward', version: '1.0.0' },
  }),
  'tools/list': () => ({ tools: Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: 'object' } })) }),
};

if (process.env.SPAWN_FILE) appendFileSync(process.env.SPAWN_FILE, `${process.pid}\n`);
createInterface({ input: process.stdin })
  .on('close', () => process.exit(0))
  .on('line', async (line) => {
    const message = JSON.parse(line);
    const { id, method, params } = message;
    logger.received?.(message, line);
    if (method === undefined) return onPong();
    if (id === undefined) return;
    methods.set(id, method);
    if (method !== 'tools/call') return send({ jsonrpc: '2.0', id, result: METHODS[method]?.() ?? {} });
    const text = await TOOLS[params.name](params.arguments, id);
    if (text !== undefined) send(reply(id, text));
  });
