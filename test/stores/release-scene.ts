// The servers and options with which release 0.2.0 wrote the fixtures `state-0.2.0` and `redis-0.2.0.json`.
// The records' keys are hashes of these, so never change them or write the fixtures again.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { Server } from 'node:net';
import { expect, onTestFinished, vi } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';

/** Below those of `reservePort` and of the system. */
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

/** Starts `crm` and its issuer. Test files take turns at the ports, by holding the UDP port of the same number. */
export async function startCrm() {
  const takeTurn = async () => {
    const turn = createSocket('udp4').bind(CRM_PORT, '127.0.0.1');
    const isOurs = await once(turn, 'listening').then(Boolean, () => false);
    if (isOurs) onTestFinished(() => void turn.close());
    else turn.close();
    return isOurs;
  };
  await expect.poll(takeTurn, { timeout: 50_000 }).toBe(true);
  const ports = [ISSUER_PORT, CRM_PORT];
  const listen = vi.spyOn(Server.prototype, 'listen').mockImplementation(function () {
    if (ports.length === 0) throw new Error('The scene has only two ports.');
    return realListen.call(this, ports.shift(), '127.0.0.1');
  });
  return startProtectedServer().finally(() => listen.mockRestore());
}

const realListen = Reflect.get(Server.prototype, 'listen');
