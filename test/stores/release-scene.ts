// The servers and options with which release 0.2.0 wrote the fixtures `state-0.2.0` and `redis-0.2.0.json`.
// The records' keys are hashes of these, so never change them or write the fixtures again.
import { Server, Socket } from 'node:net';
import { onTestFinished, vi } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';

const [ISSUER_PORT, CRM_PORT] = [14_731, 14_732];

const LEDGER_PROGRAM = `
require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} }, serverInfo: { name: 'l', version: '1' } },
    'tools/list': { tools: [{ name: 'balance', description: 'Gives the balance.', inputSchema: { type: 'object' } }] },
    'tools/call': { content: [{ type: 'text', text: '42' }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: 'Method not found' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
});`;

/** It has no script file and runs in the root folder, so it is the same server on every machine. */
export const ledger = { command: 'node', args: ['-e', LEDGER_PROGRAM], cwd: '/' };
export const crm = { url: `http://127.0.0.1:${CRM_PORT}/mcp` };
export const oauth = { redirectUri: 'https://app.test/callback', interactive: false };
/** The records of the tenant "vault" are encrypted with these. */
export const keys = [Buffer.alloc(32, 'fixture').toString('base64')];
export const model = 'lengths';
export const embed = (texts) => texts.map((text) => [1, text.length]);

/** Starts `crm` and its issuer on free ports. In this process they seem to be on the ports that the records name. */
export async function startCrm() {
  const [address, connect] = [Reflect.get(Server.prototype, 'address'), Reflect.get(Socket.prototype, 'connect')];
  const realPorts = new Map();
  const naming = vi.spyOn(Server.prototype, 'address').mockImplementation(function () {
    const port = [ISSUER_PORT, CRM_PORT][realPorts.size];
    realPorts.set(port, address.call(this).port);
    return { ...address.call(this), port };
  });
  const connecting = vi.spyOn(Socket.prototype, 'connect').mockImplementation(function (...args) {
    // `net.connect` passes its arguments on in one array.
    const [options] = args.flat();
    if (realPorts.has(Number(options.port))) options.port = realPorts.get(Number(options.port));
    return connect.apply(this, args);
  });
  onTestFinished(() => connecting.mockRestore());
  return startProtectedServer().finally(() => naming.mockRestore());
}
