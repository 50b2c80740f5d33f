import { expect, test } from 'vitest';
import { failureOf } from '../remote/connect.js';
import { startMcpServer } from '../remote/servers.js';
import { testManager } from '../support/manager.js';

test.each([
  [{ oauth: { clientID: 'app' } }, /"oauth.clientID".*"clientId"/],
  [{ oauth: { scopes: 'read' } }, /"oauth.scopes".*"scope"/],
  [{ type: 'sse', oauth: { isuer: 'https://login.test' } }, /"oauth.isuer".*"issuer"/],
  [{ oauth: { dpop: 'yes' } }, /"oauth.dpop" to be true or false/],
  [{ oauth: true }, /"oauth" to be an object, or false/],
  [{ header: { 'x-key': 'key' } }, /"header".*"headers"/],
])('%j is refused when it is registered', async (fields, message) => {
  const server = await startMcpServer();
  const error = await failureOf(testManager().connectServer('remote', { url: server.url, lazy: true, ...fields }));
  expect(error).toMatchObject({ code: 'INVALID_CONFIG', message: expect.stringMatching(message) });
  expect(server.requests).toEqual([]);
});
