import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { createClientManager } from 'mcp-patchbay';
import { checkTransportPlugin } from 'mcp-patchbay/testing';
import { expect, onTestFinished, test } from 'vitest';
import { ServiceDirectory, TcpTransportPlugin } from '../../examples/tcp-transport.js';

const ID = 9007199254740993n;
const RESULTS = {
  initialize: {
    protocolVersion: '2025-11-25',
    capabilities: { tools: {} },
    serverInfo: { name: 'echo', version: '1' },
  },
  'tools/list': { tools: [{ name: 'echo', inputSchema: { type: 'object' } }] },
};

/** A server that copies a call's arguments into its result as text, so that it rounds nothing. */
async function startEcho() {
  const lines = [];
  const listener = createServer((socket) => {
    createInterface({ input: socket })
      .on('error', () => socket.destroy())
      .on('line', (line) => {
        lines.push(line);
        const { id, method } = line.endsWith('}') && line.startsWith('{') ? JSON.parse(line) : {};
        if (id === undefined) return;
        const args = /"arguments":(\{.*?\})/.exec(line)?.[1];
        const result = args ? `{"content":[],"structuredContent":${args}}` : JSON.stringify(RESULTS[method] ?? {});
        socket.write(`{"jsonrpc":"2.0","id":${JSON.stringify(id)},"result":${result}}\n`);
      });
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  const directory = new ServiceDirectory();
  directory.ports.set('echo', listener.address().port);
  return { plugin: new TcpTransportPlugin(directory), lines };
}

async function connect(plugin, options = {}) {
  const manager = createClientManager({ transports: [plugin], confirmation: 'allow', ...options });
  onTestFinished(() => manager.close());
  await manager.connectServer('echo', { type: 'tcp', service: 'echo' });
  return manager;
}

test('the TCP example keeps integers exact both ways', async () => {
  const { plugin, lines } = await startEcho();
  const manager = await connect(plugin);
  const args = { id: ID, text: String(ID) };
  expect((await manager.executeTool('echo', args, { bigIntegers: true })).structuredContent).toEqual(args);
  expect(lines.at(-1)).toContain(`{"id":${ID},"text":"${ID}"}`);
  expect((await manager.executeTool('echo', args)).structuredContent).toEqual({ id: String(ID), text: String(ID) });
});

test('the TCP example refuses a line over the limit, and reconnects', async () => {
  const manager = await connect((await startEcho()).plugin, { limits: { maxMessageBytes: 1000 } });
  await expect(manager.executeTool('echo', { text: 'x'.repeat(2000) })).rejects.toThrow('larger than 1000 bytes');
  expect((await manager.executeTool('echo', { text: 'x' })).structuredContent).toEqual({ text: 'x' });
});

test('the contract check passes the TCP example for exact integers', async () => {
  const checking = checkTransportPlugin((await startEcho()).plugin, { service: 'echo' }, { echoTool: 'echo' });
  await expect(checking).resolves.toBeUndefined();
});

const rounded = (message) =>
  JSON.parse(JSON.stringify(message, (_, part) => (typeof part === 'bigint' ? Number(part) : part)));
const copied = (message) => JSON.parse(JSON.stringify(message));
const same = (message) => message;

test.each([
  ['writes with JSON.stringify', copied, same],
  ['rounds what it writes', rounded, same],
  ['turns integers that it reads into text', same, copied],
])('the contract check fails a transport that %s', async (_, outward, inward) => {
  const { plugin } = await startEcho();
  const create = (config, context) => {
    const inner = plugin.create(config, context);
    const outer = {
      start: () => inner.start(),
      send: async (message) => inner.send(outward(message)),
      close: () => inner.close(),
    };
    inner.onmessage = (message) => outer.onmessage(inward(message));
    inner.onclose = () => outer.onclose();
    return outer;
  };
  const checking = checkTransportPlugin({ type: 'tcp', create }, { service: 'echo' }, { echoTool: 'echo' });
  await expect(checking).rejects.toThrow(/contract:\n- Large integers stay exact: [^\n]*$/);
});
