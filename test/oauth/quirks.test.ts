import { expect, test } from 'vitest';
import { connect } from '../remote/connect.js';
import { startProtectedServer } from './provider.js';
import { alterAnswers, METADATA, withBrowser } from './support.js';

async function startQuirky(path, change) {
  const server = await startProtectedServer();
  alterAnswers(server.auth, path, change);
  return server;
}

test.each([
  ['null members in its tokens', '/token', (tokens) => ({ ...tokens, scope: null, id_token: null })],
  ['no token type', '/token', (tokens) => ({ ...tokens, token_type: undefined })],
  ['a list for the scope', '/token', (tokens) => ({ ...tokens, scope: ['read', 'write'] })],
  ['null members in a registration', '/register', (client) => ({ ...client, client_secret: null, logo_uri: null })],
  ['only an id for a registration', '/register', ({ client_id }) => ({ client_id })],
  ['null members in its metadata', METADATA, (metadata) => ({ ...metadata, scopes_supported: null })],
  ['malformed members that are not used', METADATA, (metadata) => ({ ...metadata, op_tos_uri: 7, jwks_uri: '/k' })],
  ['no list of PKCE methods', METADATA, (metadata) => ({ ...metadata, code_challenge_methods_supported: undefined })],
  ['no response types', METADATA, (metadata) => ({ ...metadata, response_types_supported: undefined })],
])('a login and a refresh work with an authorization server that gives %s', async (_, path, change) => {
  const { url, auth } = await startQuirky(path, change);
  const { echo } = await connect({ url }, withBrowser);
  auth.accessTokens.clear();
  expect(await echo()).toBe('hello');
  expect([auth.logins.length, auth.refreshes().length]).toEqual([1, 1]);
});

test('an issuer may differ from its address by a last slash, and by nothing else', async () => {
  let ending = '/';
  const { url, auth } = await startQuirky(METADATA, (metadata) => ({ ...metadata, issuer: metadata.issuer + ending }));
  auth.alterCallback = (params) => params.set('iss', auth.origin + ending);
  expect(await (await connect({ url }, withBrowser)).echo()).toBe('hello');
  ending = '/other';
  await expect(connect({ url }, withBrowser)).rejects.toThrow('Issuer mismatch');
});

test('a resource may have a last slash that the URL lacks', async () => {
  const resourceMetadata = {};
  const { url, auth } = await startProtectedServer({ resourceMetadata });
  Object.assign(resourceMetadata, { resource: `${url}/` });
  // The mock server takes only tokens for its own spelling.
  await connect({ url }, withBrowser).catch(() => {});
  expect(auth.logins).toMatchObject([{ resource: `${url}/` }]);
});
