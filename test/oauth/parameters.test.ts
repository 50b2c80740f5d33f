import { describe, expect, test } from 'vitest';
import { connect, failureOf } from '../remote/connect.js';
import { startMcpServer } from '../remote/servers.js';
import { json, startAuthorizationServer, startProtectedServer } from './provider.js';
import { alterAnswers, loggedIn, paramsOf, METADATA, withBrowser } from './support.js';

/** Answers `error` to each refresh that `isRefused` picks, and gives all the refreshes that it sees. */
function refuseRefreshes(auth, isRefused, error) {
  const seen = [];
  auth.intercept = (request, response) => {
    const params = paramsOf(request);
    if (params.grant_type !== 'refresh_token') return false;
    seen.push(params);
    return isRefused(params) && json(response, error, 400);
  };
  return seen;
}

describe('resource', () => {
  test('is left out of every request with resource: false, which the error suggests', async () => {
    const { url, auth } = await startProtectedServer();
    const issue = auth.accessTokens.set.bind(auth.accessTokens);
    auth.accessTokens.set = (token) => issue(token, { resource: url });
    auth.alterCallback = (params) => {
      if (!auth.logins.at(-1).resource) return;
      params.delete('code');
      params.set('error', 'invalid_target');
    };
    await expect(connect({ url }, withBrowser)).rejects.toThrow('set "oauth.resource" to false');
    const { echo } = await connect({ url, oauth: { resource: false } }, withBrowser);
    auth.accessTokens.clear();
    expect(await echo()).toBe('hello');
    expect(auth.grants.map(({ resource }) => resource)).toEqual([undefined, undefined]);
  });

  test.each([
    { error: 'invalid_target' },
    { error: 'invalid_request' },
    { error: 'invalid_grant', error_description: 'The resource parameter does not match the scopes.' },
  ])('that a refresh is refused for with %j is left out of one retry, and from then on', async (error) => {
    const { auth, echo } = await loggedIn();
    const seen = refuseRefreshes(auth, ({ resource }) => resource, error);
    for (const _ of [1, 2]) {
      auth.accessTokens.clear();
      expect(await echo()).toBe('hello');
    }
    expect(seen.map(({ resource }) => Boolean(resource))).toEqual([true, false, false]);
    expect(auth.logins).toHaveLength(1);
  });

  test('is retried only once', async () => {
    const { auth, echo } = await loggedIn();
    const seen = refuseRefreshes(auth, () => true, { error: 'invalid_target' });
    auth.accessTokens.clear();
    for (const _ of [1, 2]) expect((await failureOf(echo())).code).toBe('AUTH_REQUIRED');
    expect(seen).toHaveLength(2);
  });

  test.each([
    ['/mcp?key=private#part', '/mcp'],
    ['/', ''],
  ])('of a server at %s with no resource metadata is its URL, as "%s"', async (path, canonical) => {
    const metadata = { authorization_response_iss_parameter_supported: false };
    const auth = await startAuthorizationServer({ metadata });
    auth.alterCallback = (params) => params.delete('iss');
    const { origin } = await startMcpServer(async ({ url, headers }, response) => {
      if (url === METADATA) return json(response, await (await fetch(auth.origin + url)).json());
      if (url.includes('.well-known')) return response.writeHead(404).end();
      return !auth.accessTokens.has(headers.authorization?.slice(7)) && response.writeHead(401).end();
    });
    Object.assign(metadata, { issuer: origin });
    const { echo } = await connect({ url: origin + path }, withBrowser);
    auth.accessTokens.clear();
    await echo();
    expect([...auth.logins, ...auth.grants].map(({ resource }) => resource)).toEqual(Array(3).fill(origin + canonical));
  });
});

test('a provider that needs the scope in a refresh is given the one that it granted', async () => {
  const { url, auth } = await startProtectedServer();
  alterAnswers(auth, '/token', (tokens) => ({ ...tokens, scope: 'read' }));
  const { echo } = await connect({ url, oauth: { scope: 'read withheld' } }, withBrowser);
  refuseRefreshes(auth, ({ scope }) => scope !== 'read', { error: 'invalid_request' });
  auth.accessTokens.clear();
  expect(await echo()).toBe('hello');
  expect(auth.logins).toHaveLength(1);
});

describe('offline_access, where the issuer lists it,', () => {
  const metadata = { scopes_supported: ['read', 'offline_access'] };

  test('is added to the scopes of the server', async () => {
    const { url, auth } = await startProtectedServer({ metadata });
    await connect({ url }, withBrowser);
    expect(auth.logins).toMatchObject([{ scope: 'read offline_access', prompt: 'consent' }]);
  });

  test('is not asked for with client credentials', async () => {
    const { url, auth } = await startProtectedServer({ metadata, clients: { robot: { client_secret: 'secret' } } });
    await connect({
      url,
      oauth: { grant: 'client_credentials', clientId: 'robot', clientSecret: 'secret', issuer: auth.origin },
    });
    expect(auth.grants).toMatchObject([{ scope: 'read' }]);
  });
});

test('authorizationParams reach the login page as text, and an empty one removes a default', async () => {
  const { url, auth } = await startProtectedServer({ metadata: { scopes_supported: ['offline_access'] } });
  const authorizationParams = { access_type: 'offline', login_hint: 'a+b@example.com&state=x', prompt: '' };
  await connect({ url, oauth: { authorizationParams } }, withBrowser);
  expect(auth.logins).toMatchObject([{ access_type: 'offline', login_hint: authorizationParams.login_hint }]);
  expect(auth.logins[0]).not.toHaveProperty('prompt');
});

test.each([
  [undefined, 'native'],
  ['https://app.test/callback', 'web'],
])('a client for the redirect URI %s registers as %s, with refresh tokens', async (redirectUri, application_type) => {
  const { url, auth } = await startProtectedServer();
  const decline = () => Promise.reject(new Error('Not now.'));
  await failureOf(connect({ url }, { oauth: { redirectUri, [redirectUri ? 'authorize' : 'openUrl']: decline } }));
  const grant_types = ['authorization_code', 'refresh_token'];
  expect([...auth.clients.values()]).toMatchObject([{ application_type, grant_types }]);
});
