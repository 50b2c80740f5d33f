import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { StdioTransportPlugin, WebSocketTransportPlugin } from '../../src/index.js';
import { callOf, requestOf, startTransport } from '../remote/context.js';
import { startWebSocketServer } from '../remote/servers.js';
import { nodeServer } from '../support/index.js';
import { SERVER } from './support.js';

const isShared = true;

test('the stderr of a shared child that crashes goes to the logger, and into no error', async () => {
  const child = await startTransport(new StdioTransportPlugin(), nodeServer(SERVER), { isShared });
  await child.transport.send(requestOf(1, 'tools/call', { name: 'die', arguments: { pieces: ['salary of ann'] } }));
  await expect.poll(() => child.errors[0]?.message).toMatch('exited with code 7');
  const late = await child.transport.send(callOf(2)).catch((error) => error);
  expect(late.code).toBe('CONNECT_FAILED');
  expect(inspect([child.errors, late], { depth: 9 })).not.toMatch('salary');
  expect(child.warnings().join()).toMatch(/code 7.*salary of ann/s);
});

test('a shared child that is closed is no crash', async () => {
  const args = ['-e', 'console.error("up"); console.log(`{"jsonrpc":"2.0","method":"up"}`); process.stdin.resume()'];
  const child = await startTransport(new StdioTransportPlugin(), { command: process.execPath, args }, { isShared });
  await expect.poll(() => child.received).toHaveLength(1);
  await child.transport.close();
  expect(child.warnings()).toEqual([]);
});

test('the reason with which a shared WebSocket is closed goes to the logger, and into no error', async () => {
  const { url } = await startWebSocketServer((_, socket) => socket.close(1011, 'salary of ann') ?? true);
  const { transport, errors, warnings } = await startTransport(new WebSocketTransportPlugin(), { url }, { isShared });
  await transport.send(callOf(1));
  await expect.poll(() => errors[0]?.message).toMatch('code 1011');
  expect(inspect(errors, { depth: 9 })).not.toMatch('salary');
  expect(warnings().join()).toMatch('salary of ann');
});
