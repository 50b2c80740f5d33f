import { createHash } from 'node:crypto';
import { MemoryStore } from 'mcp-patchbay';
import { expect, test } from 'vitest';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { json, startProtectedServer } from './provider.js';

const idOf = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex');

async function storeOf(records) {
  const store = new MemoryStore();
  for (const [key, value] of Object.entries(records)) await store.set(key, JSON.stringify({ version: 1, value }));
  return store;
}

// The keys and records of version 1, spelled out. Never change them: every release must open them.
test('uses stored tokens of version 1', async () => {
  const server = await startProtectedServer();
  const [issuer, resource] = [server.auth.origin, server.url];
  const authority = { issuer, resource };
  const store = await storeOf({
    [`oauth-server/${idOf(server.url, '', true)}`]: authority,
    [`oauth-tokens/${idOf(issuer, resource, '', true)}`]: { authority, accessToken: 'stored-token' },
  });
  server.auth.accessTokens.set('stored-token', { resource });

  const manager = testManager({ store, oauth: { interactive: false } });
  await manager.connectServer('remote', { url: server.url });
  expect([textOf(await manager.executeTool('echo', { text: 'hi' })), server.refusals]).toEqual(['hi', 0]);
});

test('refreshes stored tokens of version 1 that were issued with no resource', async () => {
  const { url, auth } = await startProtectedServer();
  const authority = { issuer: auth.origin };
  const store = await storeOf({
    [`oauth-server/${idOf(url, '', true)}`]: authority,
    [`oauth-tokens/${idOf(auth.origin, url, '', true)}`]: {
      authority,
      client: { client_id: 'stored-client' },
      accessToken: 'expired-token',
      refreshToken: 'stored-refresh',
    },
  });
  auth.clients.set('stored-client', {});
  auth.refreshTokens.set('stored-refresh', { resource: url });
  auth.intercept = ({ body }, response) =>
    body.includes('resource=') && json(response, { error: 'invalid_grant' }, 400);

  await testManager({ store, oauth: { interactive: false } }).connectServer('remote', { url });
  expect(auth.refreshes()).toMatchObject([{ refresh_token: 'stored-refresh' }]);
});

test('logs in with a stored client of version 1', async () => {
  const server = await startProtectedServer();
  const redirectUri = 'https://app.example/callback';
  const client = { client_id: 'stored-client', redirect_uris: [redirectUri] };
  server.auth.clients.set(client.client_id, client);
  const store = await storeOf({ [`oauth-client/${idOf(server.auth.origin, server.url, redirectUri)}`]: client });

  const authorize = async ({ url }) => (await fetch(url, { redirect: 'manual' })).headers.get('location');
  await testManager({ store, oauth: { redirectUri, authorize } }).connectServer('remote', { url: server.url });
  expect(server.auth.logins).toMatchObject([{ client_id: 'stored-client' }]);
});
