import { createHash } from 'node:crypto';
import { MemoryStore } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startProtectedServer } from './provider.js';

// The keys and records of version 1, spelled out. Never change them: every release must open them.
test('uses stored tokens of version 1', async () => {
  const server = await startProtectedServer();
  const [issuer, resource] = [server.auth.origin, server.url];
  const idOf = (...parts) =>
    createHash('sha256')
      .update(JSON.stringify([...parts, '', true]))
      .digest('hex');
  const store = new MemoryStore();
  const put = (key, value) => store.set(key, JSON.stringify({ version: 1, value }));
  await put(`oauth-server/${idOf(server.url)}`, { issuer, resource });
  await put(`oauth-tokens/${idOf(issuer, resource)}`, { authority: { issuer, resource }, accessToken: 'stored-token' });
  server.auth.accessTokens.set('stored-token', { resource });

  const manager = testManager({ store, oauth: { interactive: false } });
  await manager.connectServer('remote', { url: server.url });
  expect([textOf(await manager.executeTool('echo', { text: 'hi' })), server.refusals]).toEqual(['hi', 0]);
});
