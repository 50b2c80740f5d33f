import { generateKeyPairSync, verify } from 'node:crypto';
import { inspect } from 'node:util';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect, echoOf, failureOf } from '../remote/connect.js';
import { startMcpServer, startRecorder, startSseServer } from '../remote/servers.js';
import { recordingLogger } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { reservePort } from '../support/ports.js';
import { browse, startAuthorizationServer, startProtectedServer } from './provider.js';
import { withBrowser } from './support.js';

const freeUri = async (host = '127.0.0.1') => `http://${host}:${await reservePort()}/done`;

describe('a login by a person', () => {
  test.each([
    ['http', startMcpServer],
    ['sse', startSseServer],
  ])('over %s registers a client, uses PKCE, and closes its port', async (type, start) => {
    const server = await startProtectedServer({ start });
    const { logger, entries } = recordingLogger();
    const { echo } = await connect({ type, url: server.url }, { ...withBrowser, logger });
    expect(await echo()).toBe('hello');
    expect(server.auth.logins).toMatchObject([{ code_challenge_method: 'S256', scope: 'read', resource: server.url }]);
    await expect(fetch(server.auth.logins[0].redirect_uri)).rejects.toThrow('fetch failed');
    expect(inspect(entries)).not.toMatch(/(access|refresh|code)-\w{8}-/);
  });

  test('with nobody to ask says how to log in, and then login() connects', async () => {
    const server = await startProtectedServer();
    const manager = testManager({ oauth: { interactive: false, openUrl: browse } });
    const error = await failureOf(manager.initializeFromConfig({ 'my notes': { url: server.url } }));
    expect(error.message).toMatch('Run `patchbay login \'my notes\'`, or call manager.login("my notes")');
    expect(server.auth.clients.size).toBe(0);
    await manager.login('my notes');
    expect(await echoOf(manager)()).toBe('hello');
  });

  test('is not started by default without a terminal, or with oauth: false', async () => {
    const { url, auth } = await startProtectedServer();
    await expect(connect({ url, oauth: false }, withBrowser)).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect(auth.requests).toEqual([]);
    await expect(connect({ url })).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect(auth.logins).toEqual([]);
  });

  test('is still what is required when the authorization server is down', async () => {
    const { url, auth } = await startProtectedServer();
    auth.stop();
    await expect(connect({ url })).rejects.toThrow(/ECONNREFUSED.*patchbay login remote/);
  });

  test('stops the timeouts while it waits', async () => {
    const { url } = await startProtectedServer();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'], shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    let delay = 0;
    const openUrl = (request) => vi.advanceTimersByTimeAsync(delay).then(() => browse(request));
    const { echo } = await connect({ url }, { oauth: { openUrl } });
    delay = 22_000;
    expect(await echo('scope:write', { timeout: 20_000 })).toBe('scope:write');
  });

  test('is given up after loginTimeout, or when the manager closes', async () => {
    const { url } = await startProtectedServer();
    const asked = [];
    const openUrl = (request) => asked.push(request);
    await expect(connect({ url }, { oauth: { openUrl, loginTimeout: 20 } })).rejects.toThrow('Nobody logged in');
    const manager = testManager({ oauth: { openUrl } });
    const failure = failureOf(manager.connectServer('remote', { url }));
    await expect.poll(() => asked.length).toBe(2);
    await manager.close();
    expect((await failure).code).toBe('CLOSED');
    expect(asked[1].signal.aborted).toBe(true);
    await expect(fetch(new URL(asked[1].url).searchParams.get('redirect_uri'))).rejects.toThrow('fetch failed');
  });

  test('outlasts stray requests to its port', async () => {
    const { url } = await startProtectedServer();
    const statuses = [];
    async function openUrl(request) {
      const callback = new URL(request.url).searchParams.get('redirect_uri');
      for (const stray of ['/favicon.ico', '?code=other&state=other']) {
        statuses.push((await fetch(new URL(stray, callback))).status);
      }
      await browse(request);
    }
    await connect({ url }, { oauth: { openUrl } });
    expect(statuses).toEqual([400, 400]);
  });

  test.each([
    ['is denied', (params) => [params.delete('code'), params.set('error', 'access_denied')], /access_denied/],
    ['names another issuer', (params) => params.set('iss', 'https://other.test'), /Issuer mismatch/],
  ])('whose callback %s asks once and redeems nothing', async (_, alterCallback, message) => {
    const { url, auth } = await startProtectedServer();
    auth.alterCallback = alterCallback;
    const error = await failureOf(connect({ url }, withBrowser));
    expect(error.code).toBe('AUTH_REQUIRED');
    expect(error.message).toMatch(message);
    expect([auth.logins.length, auth.grants.length]).toEqual([1, 0]);
  });

  test.each([
    [{ metadata: { authorization_endpoint: 'file:///tmp/program' } }, /needs HTTPS/],
    [{ metadata: { authorization_endpoint: undefined } }, /no login page/],
    [{ metadata: { token_endpoint: undefined } }, /no valid "token_endpoint"/],
    [{ metadata: { code_challenge_methods_supported: ['plain'] } }, /S256/],
    [{ metadata: { registration_endpoint: undefined } }, /set "oauth.clientId"/],
    [{ resourceMetadata: { resource: 'https://other.test/mcp' } }, /does not match/],
  ])('opens no page if the metadata is unfit: %j', async (options, message) => {
    const { url } = await startProtectedServer(options);
    const opened = [];
    await expect(connect({ url }, { oauth: { openUrl: (request) => opened.push(request) } })).rejects.toThrow(message);
    expect(opened).toEqual([]);
  });

  test('at a server with no OAuth names the other remedies', async () => {
    const locked = await startRecorder((_, response) => response.writeHead(401).end());
    await expect(connect({ url: locked.origin }, withBrowser)).rejects.toThrow('API key');
    const { manager } = await connect({ url: (await startMcpServer()).url }, withBrowser);
    await expect(manager.login('remote')).rejects.toThrow('does not ask for a login');
  });

  test("sends the server's headers to no other origin", async () => {
    const server = await startProtectedServer();
    await connect({ url: server.url, headers: { 'x-gateway': 'gateway-key' } }, withBrowser);
    expect(server.requests.every(({ headers }) => headers['x-gateway'])).toBe(true);
    expect(server.auth.requests.some(({ headers }) => headers['x-gateway'])).toBe(false);
  });
});

describe('clients', () => {
  test('a pre-registered one with a fixed redirect URI works, and its secret is not stored', async () => {
    const redirectUri = await freeUri('localhost');
    const clients = { known: { client_secret: 'known-secret', redirect_uris: [redirectUri] } };
    const { url, auth } = await startProtectedServer({ clients });
    const store = new MemoryStore();
    const written = [];
    const set = store.set.bind(store);
    store.set = (key, value) => (written.push(value), set(key, value));
    const oauth = { clientId: 'known', clientSecret: 'known-secret', redirectUri, scope: 'mine', issuer: auth.origin };
    await connect({ url, oauth }, { ...withBrowser, store });
    expect(auth.logins).toMatchObject([{ client_id: 'known', redirect_uri: redirectUri, scope: 'mine' }]);
    expect(written.join()).toMatch('access-');
    expect(written.join()).not.toMatch('known-secret');
  });

  test('a fixed redirect URI whose port is taken is named', async () => {
    const { url, origin } = await startProtectedServer();
    await expect(connect({ url, oauth: { redirectUri: `${origin}/done` } }, withBrowser)).rejects.toThrow(
      'Free the port',
    );
  });

  test('a metadata document takes the place of registration', async () => {
    const { url, auth } = await startProtectedServer({ metadata: { client_id_metadata_document_supported: true } });
    const clientMetadataUrl = 'https://app.test/client.json';
    await connect({ url }, { oauth: { openUrl: browse, clientMetadataUrl } });
    expect(auth.logins[0].client_id).toBe(clientMetadataUrl);
    expect(auth.clients.size).toBe(0);
  });

  test('a dynamic one is registered once, and anew if the server has forgotten it', async () => {
    const { url, auth } = await startProtectedServer();
    async function openUrl({ url }) {
      if (!(await fetch(url)).ok) throw new Error('The page shows an error.');
    }
    const { manager } = await connect({ url }, { oauth: { openUrl } });
    await manager.login('remote');
    expect([auth.clients.size, auth.logins.length]).toEqual([1, 2]);
    auth.clients.clear();
    await expect(manager.login('remote')).rejects.toThrow('shows an error');
    await manager.login('remote');
    expect(auth.clients.size).toBe(1);
  });

  test('a web backend takes the callback itself, for each tenant', async () => {
    const { url, auth } = await startProtectedServer();
    const asked = [];
    async function authorize({ url, tenant, server }) {
      asked.push([tenant, server]);
      const { pathname, search } = new URL((await fetch(url, { redirect: 'manual' })).headers.get('location'));
      return pathname + search;
    }
    const options = { store: new MemoryStore(), oauth: { authorize, redirectUri: 'https://app.test/callback' } };
    for (const tenant of ['a', 'b', 'a']) await connect({ url }, { ...options, tenant });
    expect(asked).toEqual([
      ['a', 'remote'],
      ['b', 'remote'],
    ]);
    expect(auth.logins[0].redirect_uri).toBe('https://app.test/callback');
  });

  test("a web backend cannot be handed another login's callback", async () => {
    const { url, auth } = await startProtectedServer();
    const oauth = { authorize: async () => '?code=other&state=other', redirectUri: 'https://app.test/callback' };
    await expect(connect({ url }, { oauth })).rejects.toThrow('another login');
    expect(auth.grants).toEqual([]);
  });

  test.each([
    [{ clientSecret: 'lonely-secret' }, 'oauth.clientId'],
    [{ grant: 'client_credentials', clientId: 'a' }, 'clientSecret'],
    [{ grant: 'password' }, 'oauth.grant'],
    [{ scope: ['read'] }, 'oauth.scope'],
    [{ resource: 'no' }, 'oauth.resource'],
    [{ authorizationParams: 'access_type=offline' }, 'oauth.authorizationParams'],
    [{ authorizationParams: { max_age: 0 } }, 'oauth.authorizationParams'],
    [{ authorizationParams: { state: 'fixed' } }, 'leave out "state"'],
    [{ redirectUri: 'https://app.test/callback' }, 'oauth.authorize'],
  ])('the config %j is refused', async (oauth, field) => {
    const { url } = await startProtectedServer();
    const error = await failureOf(connect({ url, oauth }, withBrowser));
    expect(error.code).toBe('INVALID_CONFIG');
    expect(error.message).toMatch(field);
  });
});

describe('with no person', () => {
  const clients = { robot: { client_secret: 'robot-secret' } };
  const confirming = { oauth: { confirmIssuer: () => true } };
  const robot = { grant: 'client_credentials', clientId: 'robot', clientSecret: 'robot-secret' };

  test('client credentials are granted, granted again, and widened', async () => {
    const { url, auth } = await startProtectedServer({ clients });
    const { echo } = await connect({ url, oauth: robot }, confirming);
    auth.accessTokens.clear();
    await Promise.all([echo(), echo(), echo()]);
    await echo('scope:write');
    expect(auth.grants.map(({ scope }) => scope)).toEqual(['read', 'read', 'read write']);
  });

  test('a wrong secret is named', async () => {
    const { url } = await startProtectedServer({ clients });
    const error = await failureOf(connect({ url, oauth: { ...robot, clientSecret: 'mistyped' } }, confirming));
    expect(error.code).toBe('AUTH_REQUIRED');
    expect(error.message).toMatch(/invalid_client.*Check its "oauth" settings/);
  });

  test('the secret goes to no authorization server but the confirmed one, or the one in the config', async () => {
    const server = await startProtectedServer({ clients });
    const { echo } = await connect({ url: server.url, oauth: robot }, confirming);
    const issuer = server.auth.origin;
    server.auth = await startAuthorizationServer({ clients });
    await expect(echo()).rejects.toThrow(`its credentials are for ${issuer}`);
    await expect(connect({ url: server.url, oauth: { ...robot, issuer } })).rejects.toThrow('oauth.issuer');
    expect(server.auth.grants).toEqual([]);
  });

  test('a private key signs in place of a secret', async () => {
    const { url, auth } = await startProtectedServer();
    const keys = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const privateKey = keys.privateKey.export({ type: 'pkcs8', format: 'pem' });
    await connect({ url, oauth: { grant: 'client_credentials', clientId: 'robot', privateKey } }, confirming);
    const [header, claims, signature] = auth.grants[0].client_assertion.split('.');
    expect(
      verify('sha256', Buffer.from(`${header}.${claims}`), keys.publicKey, Buffer.from(signature, 'base64url')),
    ).toBe(true);
  });

  test('an assertion is exchanged', async () => {
    const { url, auth } = await startProtectedServer();
    await connect({ url, oauth: { assertion: async ({ issuer, resource }) => `${issuer} ${resource}` } }, confirming);
    expect(auth.grants).toMatchObject([
      { grant_type: expect.stringMatching(/jwt-bearer$/), assertion: `${auth.origin} ${url}` },
    ]);
  });
});
