// Authorization servers that behave as users of other clients have reported of real ones.
import { describe, expect, test } from 'vitest';
import { connect, failureOf } from '../remote/connect.js';
import { reservePort } from '../support/ports.js';
import { json, startProtectedServer } from './provider.js';
import { alterAnswers, loggedIn, METADATA, paramsOf, skipAhead, withBrowser } from './support.js';

const SECRET_METHODS = { token_endpoint_auth_methods_supported: ['client_secret_basic', 'client_secret_post'] };
const OFFLINE = { scopes_supported: ['read', 'write', 'offline_access'] };

/** A server with a client that was registered by hand, and the config for it. */
async function startWithClient({ secret = 'app-secret', path = '/callback', ...options } = {}) {
  const redirectUri = `http://127.0.0.1:${await reservePort()}${path}`;
  const clients = { app: { client_secret: secret, redirect_uris: [redirectUri] } };
  const { url, auth } = await startProtectedServer({ ...options, clients });
  return { auth, config: { url, oauth: { clientId: 'app', clientSecret: secret, issuer: auth.origin, redirectUri } } };
}

/** Connects, and calls a tool once the first token has stopped working. */
async function logInAndRefresh(config, auth) {
  const { echo } = await connect(config, withBrowser);
  auth.accessTokens.clear();
  return { text: await echo(), logins: auth.logins.length, refreshes: auth.refreshes().length };
}
const WORKS = { text: 'hello', logins: 1, refreshes: 1 };

describe('a token endpoint', () => {
  test.each([
    ['unless it is asked for JSON, as GitHub does', ({ accept }) => accept !== 'application/json'],
    ['always', () => true],
  ])('may answer with a form %s', async (_, isForm) => {
    const { url, auth } = await startProtectedServer();
    auth.intercept = ({ url, headers }, response) => {
      if (url !== '/token' || !isForm(headers)) return;
      const [writeHead, end] = [response.writeHead.bind(response), response.end.bind(response)];
      response.writeHead = (status) => writeHead(status, { 'content-type': 'application/x-www-form-urlencoded' });
      response.end = (text) => end(new URLSearchParams(JSON.parse(text)).toString());
    };
    expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
  });

  test('may give the lifetime as text, as Entra does', async () => {
    const { url, auth } = await startProtectedServer();
    alterAnswers(auth, '/token', (tokens) => ({ ...tokens, expires_in: '3600' }));
    const { echo } = await connect({ url }, withBrowser);
    skipAhead(3_600_000);
    await echo();
    expect(auth.refreshes()).toHaveLength(1);
  });

  test("may put the user's tokens in authed_user, as Slack does", async () => {
    const { url, auth } = await startProtectedServer();
    alterAnswers(auth, '/token', (tokens) => ({ ok: true, authed_user: { id: 'U1', ...tokens, token_type: 'user' } }));
    expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
  });

  test('may be at a path with a last slash, and redirect from the one without, as Django does', async () => {
    const metadata = {};
    const { url, auth } = await startProtectedServer({ metadata });
    Object.assign(metadata, { token_endpoint: `${auth.origin}/token/` });
    auth.intercept = (request, response) => {
      if (request.url === '/token') return response.writeHead(301, { location: '/token/' }).end();
      if (request.url === '/token/') request.url = '/token';
    };
    expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
  });

  test('may grant other scopes to a refresh that names none, as Entra does', async () => {
    const { auth, echo } = await loggedIn();
    alterAnswers(auth, '/token', (tokens) => {
      if (auth.grants.at(-1).scope === 'read') return { ...tokens, scope: 'read' };
      auth.accessTokens.delete(tokens.access_token);
      return { ...tokens, scope: 'User.Read' };
    });
    for (const _ of [1, 2]) {
      auth.accessTokens.clear();
      expect(await echo()).toBe('hello');
    }
  });

  test('may narrow the scopes for good, and refuse to grant the others again', async () => {
    const { auth, echo } = await loggedIn({ resourceMetadata: { scopes_supported: ['read', 'write'] } });
    alterAnswers(auth, '/token', (tokens) => ({ ...tokens, scope: 'read' }));
    const narrow = auth.intercept;
    auth.intercept = (request, response) =>
      paramsOf(request).scope ? json(response, { error: 'invalid_scope' }, 400) : narrow(request, response);
    for (const _ of [1, 2]) {
      auth.accessTokens.clear();
      expect(await echo()).toBe('hello');
    }
    expect(auth.requests.filter((request) => paramsOf(request).scope === 'read write' && request.body)).toHaveLength(1);
  });
});

describe("a client's secret", () => {
  const refusing = (isRefused, answer, status) => (request, response) =>
    request.url === '/token' && isRefused(request) && json(response, answer, status);
  const isBasic = ({ headers }) => Boolean(headers.authorization);

  test('goes in one place, where the issuer refuses two, as Notion does', async () => {
    const { url, auth } = await startProtectedServer();
    const secret = { client_secret: 'issued', token_endpoint_auth_method: 'client_secret_basic' };
    alterAnswers(auth, '/register', (client) => Object.assign(auth.clients.get(client.client_id), secret));
    const issue = auth.intercept;
    const isTwice = (request) => isBasic(request) && paramsOf(request).client_id;
    const refuse = refusing(isTwice, { error: 'invalid_request' }, 400);
    auth.intercept = (request, response) => refuse(request, response) || issue(request, response);
    expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
    expect(auth.requests.filter(isTwice)).toEqual([]);
  });

  test('goes in the form where only that is listed, as at Todoist', async () => {
    const metadata = { token_endpoint_auth_methods_supported: ['client_secret_post'] };
    const { config, auth } = await startWithClient({ metadata });
    expect(await logInAndRefresh(config, auth)).toEqual(WORKS);
    expect(auth.requests.filter(isBasic)).toEqual([]);
  });

  test.each([
    [401, { error: 'invalid_client' }],
    [401, { error: 'unauthorized_client', error_description: 'Missing client_id' }],
    [400, { error: 'invalid_request', error_description: 'client_id: Field required' }],
    [422, { detail: [{ loc: ['body', 'client_id'], msg: 'Field required' }] }],
  ])('goes in the form once the header is refused with %i %j, and from then on', async (status, answer) => {
    const { config, auth } = await startWithClient({ metadata: SECRET_METHODS });
    auth.intercept = refusing(isBasic, answer, status);
    expect(await logInAndRefresh(config, auth)).toEqual(WORKS);
    expect(auth.requests.filter(isBasic)).toHaveLength(1);
  });

  test('goes as the registration says, though another way was asked for and only that is listed', async () => {
    const { url, auth } = await startProtectedServer({ metadata: { token_endpoint_auth_methods_supported: ['none'] } });
    const secret = { client_secret: 'issued', token_endpoint_auth_method: 'client_secret_post' };
    alterAnswers(auth, '/register', (client) => Object.assign(auth.clients.get(client.client_id), secret));
    expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
    expect(auth.grants.map(({ client_secret }) => client_secret)).toEqual(['issued', 'issued']);
  });

  test('with reserved characters reaches an issuer that does not decode the header', async () => {
    const metadata = { token_endpoint_auth_methods_supported: ['client_secret_basic'] };
    const { config, auth } = await startWithClient({ metadata, secret: 'a+b/c=' });
    const { echo } = await connect(config, withBrowser);
    expect(await echo()).toBe('hello');
    expect(auth.logins).toHaveLength(1);
  });

  test('is not sent again with a code that was refused', async () => {
    const { config, auth } = await startWithClient({ metadata: SECRET_METHODS });
    auth.alterCallback = (params) => params.set('code', 'unknown-code');
    await expect(connect(config, withBrowser)).rejects.toThrow('invalid_grant');
    expect(auth.grants).toHaveLength(1);
  });
});

describe('offline_access', () => {
  test.each([
    ['the server names no scopes', undefined],
    ['the server names only it', ['offline_access']],
  ])('does not take the place of the default scopes where %s', async (_, scopes_supported) => {
    const { url, auth } = await startProtectedServer({ metadata: OFFLINE, resourceMetadata: { scopes_supported } });
    await connect({ url }, withBrowser);
    expect(auth.logins.map(({ scope, prompt }) => [scope, prompt])).toEqual([[undefined, undefined]]);
    expect([...auth.clients.values()][0]).not.toHaveProperty('scope');
  });

  test.each([
    { tenant_region_scope: null },
    { cloud_instance_name: 'microsoftonline.com', msgraph_host: 'graph.microsoft.com' },
    { authorization_endpoint: 'https://login.microsoftonline.com/tenant/oauth2/v2.0/authorize' },
  ])('comes without prompt=consent at Entra, which is known by %j', async (members) => {
    const { config } = await startWithClient({ metadata: { ...OFFLINE, ...members } });
    const pages = [];
    const openUrl = ({ url }) => Promise.reject(new Error(`Page ${pages.push(paramsOf({ url, body: '' }))}.`));
    await failureOf(connect(config, { oauth: { openUrl } }));
    expect(pages.map(({ scope, prompt }) => [scope, prompt])).toEqual([['read offline_access', undefined]]);
  });

  test('is registered for, where a client may ask only for its own scopes', async () => {
    const { url, auth } = await startProtectedServer({ metadata: OFFLINE });
    await connect({ url }, withBrowser);
    expect([[...auth.clients.values()][0].scope, auth.logins[0].scope]).toEqual(Array(2).fill('read offline_access'));
  });

  test('is left out where the registration withholds it', async () => {
    const { url, auth } = await startProtectedServer({ metadata: OFFLINE });
    alterAnswers(auth, '/register', (client) => ({ ...client, scope: 'read' }));
    const { manager } = await connect({ url }, withBrowser);
    await manager.login('remote');
    expect([auth.clients.size, ...auth.logins.map(({ scope }) => scope)]).toEqual([1, 'read', 'read']);
  });

  test('is left out of a second try where the client may not ask for it', async () => {
    const { config, auth } = await startWithClient({ metadata: OFFLINE });
    auth.alterCallback = (params) => {
      if (!auth.logins.at(-1).scope.includes('offline_access')) return;
      params.delete('code');
      params.set('error', 'invalid_scope');
    };
    expect(await logInAndRefresh(config, auth)).toEqual({ ...WORKS, logins: 2 });
  });
});

describe('a refresh that is refused with no error code', () => {
  const refuse = (status, body) => (request, response) =>
    request.url === '/token' && response.writeHead(status).end(body);

  test.each([
    [422, '{"detail":"Expired"}'],
    [403, '{"error":{"message":"Expired"}}'],
    [404, '[{"message":"Expired"}]'],
    [410, ''],
    [400, '<h1>Bad Request</h1>'],
  ])('as %i %s needs a login', async (status, body) => {
    const { auth, manager, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = refuse(status, body);
    await expect(echo()).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    auth.intercept = () => false;
    await manager.login('remote');
    expect(await echo()).toBe('hello');
  });

  test.each([
    [404, '404 page not found'],
    [404, '{"message":"no Route matched with those values"}'],
    [403, '{"message":"Forbidden"}'],
  ])("keeps its token after %i %s, which may be a proxy's", async (status, body) => {
    const { auth, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = refuse(status, body);
    await failureOf(echo());
    auth.intercept = () => false;
    expect(await echo()).toBe('hello');
  });
});

test('a client is registered anew after its login has expired, since AWS purges both', async () => {
  const { url, auth } = await startProtectedServer();
  async function openUrl({ url }) {
    if (!(await fetch(url)).ok) throw new Error('The page shows an error.');
  }
  const { echo } = await connect({ url }, { oauth: { openUrl } });
  for (const records of [auth.clients, auth.accessTokens]) records.clear();
  auth.intercept = (request, response) =>
    paramsOf(request).refresh_token && json(response, { error: 'invalid_grant' }, 400);
  expect(await echo()).toBe('hello');
});

test('an issuer that is listed with a path, and has metadata only at its root, is found, as with Laravel', async () => {
  const [metadata, resourceMetadata] = [{}, {}];
  const { url, auth } = await startProtectedServer({ metadata, resourceMetadata });
  Object.assign(resourceMetadata, { authorization_servers: [`${auth.origin}/mcp`] });
  Object.assign(metadata, { registration_endpoint: `${auth.origin}/oauth/register` });
  auth.intercept = (request, response) => {
    if (request.url === '/register') return response.writeHead(404).end();
    request.url = request.url.replace(/^\/oauth\//, '/');
  };
  expect(await logInAndRefresh({ url }, auth)).toEqual(WORKS);
  expect(auth.requests.map(({ url }) => url)).toContain(METADATA);
});

test.each(['', '/', '/mcp/oauth/callback'])('a login listens at a redirect URI with the path "%s"', async (path) => {
  const { config, auth } = await startWithClient({ path });
  expect(await logInAndRefresh(config, auth)).toEqual(WORKS);
  expect(auth.logins[0].redirect_uri).toBe(config.oauth.redirectUri);
});
