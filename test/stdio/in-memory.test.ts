import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { McpServer as NewMcpServer } from '@modelcontextprotocol/server';
import { expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';

function serverOf(Kind, text = 'hello') {
  const server = new Kind({ name: 'local', version: '1.0.0' });
  server.registerTool('say', {}, () => ({ content: [{ type: 'text', text }] }));
  return server;
}

test.each([
  ['1.x', McpServer],
  ['2.x', NewMcpServer],
])('a server of SDK %s is called, and connected again after it closes', async (_, Kind) => {
  const [manager, server] = [testManager(), serverOf(Kind)];
  await manager.connectServer('local', { type: 'in-memory', server });
  await server.close();
  expect(textOf(await manager.executeTool('say'))).toBe('hello');
});

test('the message limit holds', async () => {
  const manager = testManager({ limits: { maxMessageBytes: 2000 } });
  await manager.connectServer('local', { type: 'in-memory', server: () => serverOf(McpServer, 'x'.repeat(2000)) });
  await expect(manager.executeTool('say')).rejects.toMatchObject({ code: 'TOO_LARGE' });
});

test('something that is no server is refused', async () => {
  const connecting = testManager().connectServer('local', { type: 'in-memory', server: {} });
  await expect(connecting).rejects.toMatchObject({ code: 'INVALID_CONFIG' });
});
