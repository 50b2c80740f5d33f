import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, test, vi } from 'vitest';
import { connect, failureOf, startClientProcess } from '../remote/connect.js';
import { tempDir } from '../support/index.js';
import { json, startAuthorizationServer, startProtectedServer } from './provider.js';
import { loggedIn, skipAhead, unreliableStore, withBrowser } from './support.js';

describe('refresh', () => {
  test('a stored token goes with the very first request', async () => {
    const { server, url, store } = await loggedIn();
    server.refusals = 0;
    await connect({ url }, { store });
    expect(server.refusals).toBe(0);
  });

  test('calls that meet an expired token share one, and each runs once', async () => {
    const { auth, echo } = await loggedIn();
    auth.accessTokens.clear();
    const texts = Array.from({ length: 20 }, (_, index) => `call ${index}`);
    expect(await Promise.all(texts.map((text) => echo(text)))).toEqual(texts);
    expect(auth.refreshes()).toHaveLength(1);
  });

  test('comes before the expiry that the token was given', async () => {
    const { server, auth, echo } = await loggedIn();
    server.refusals = 0;
    skipAhead(3590_000);
    await Promise.all([echo(), echo()]);
    expect([auth.refreshes().length, server.refusals]).toEqual([1, 0]);
  });

  test('five processes with an expired single-use refresh token all go on, with one refresh', async () => {
    const server = await startProtectedServer();
    const { url, auth } = server;
    const stateDir = tempDir();
    await (await connect({ url }, { ...withBrowser, stateDir })).manager.close();
    const clients = await Promise.all(Array.from({ length: 5 }, () => startClientProcess({ url }, { stateDir })));
    for (const round of [1, 2]) {
      // The first refresh is answered only when all five have been refused.
      const allRefused = server.refusals + 5;
      auth.intercept = ({ url }) =>
        url === '/token' && vi.waitUntil(() => server.refusals >= allRefused, 20_000).then(() => false);
      auth.accessTokens.clear();
      expect(await Promise.all(clients.map((client) => client.echo('hello')))).toEqual(Array(5).fill('hello'));
      expect(auth.refreshes()).toHaveLength(round);
    }
    expect(await Promise.all(clients.map((client) => client.end()))).toEqual(Array(5).fill(0));
    expect(auth.logins).toHaveLength(1);
  });

  test('a token that another manager saved, and that has expired too, is refreshed in its turn', async () => {
    const { url, auth, store, echo } = await loggedIn();
    const other = await connect({ url }, { store });
    auth.accessTokens.clear();
    await other.echo();
    auth.accessTokens.clear();
    expect(await echo()).toBe('hello');
    expect(auth.refreshes()).toHaveLength(2);
  });

  test.each([
    ['answers 503', (response) => response.writeHead(503).end('busy')],
    ['answers 500 with a code of its own', (response) => json(response, { error: 'internal_error' }, 500)],
    ['answers 429', (response) => json(response, { error: 'rate_limited' }, 429)],
    ['is behind a gateway that answers 401', (response) => response.writeHead(401).end('<title>Sign in</title>')],
    ['hangs up', (response) => response.destroy()],
  ])('keeps the tokens if the authorization server %s', async (_, fail) => {
    const { auth, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = (_, response) => fail(response);
    await expect(echo()).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
    auth.intercept = () => false;
    expect(await echo()).toBe('hello');
    expect(auth.logins).toHaveLength(1);
  });

  test("that is refused in the server's own words asks for a login", async () => {
    const { auth, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = ({ url }, response) => url === '/token' && json(response, { message: 'Expired' }, 401);
    await expect(echo()).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
  });

  test('that fails early leaves the old token in use', async () => {
    const { auth, echo } = await loggedIn();
    auth.intercept = (_, response) => response.writeHead(503).end();
    skipAhead(3590_000);
    expect(await echo()).toBe('hello');
  });

  test('that is refused is not tried again, and a login elsewhere is picked up', async () => {
    const { url, auth, store, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.refreshTokens.clear();
    for (const _ of [1, 2]) await expect(echo()).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect(auth.refreshes()).toHaveLength(1);
    await connect({ url }, { ...withBrowser, store });
    expect(await echo()).toBe('hello');
  });

  test('that is refused discards only the token that failed', async () => {
    // With no lock, as in a store that has lost it, another manager's refresh can come in between.
    const store = Object.assign(new MemoryStore(), { withLock: (_, work) => work() });
    const { url, auth, echo } = await loggedIn({ store });
    const other = await connect({ url }, { store });
    auth.accessTokens.clear();
    auth.intercept = async () => {
      auth.intercept = () => false;
      await other.echo();
    };
    expect(await echo()).toBe('hello');
    expect(auth.refreshes()).toHaveLength(2);
  });

  test('that is under way at a close is still saved', async () => {
    const { url, auth, store, manager, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = () => manager.close();
    await failureOf(echo());
    await expect.poll(() => auth.refreshes().length).toBe(1);
    await connect({ url }, { store });
    expect(auth.refreshes()).toHaveLength(1);
  });

  test('a server that refuses every token ends in an error, after one login', async () => {
    const { url, auth } = await startProtectedServer();
    auth.accessTokens.set = () => auth.accessTokens;
    await expect(connect({ url }, withBrowser)).rejects.toThrow('refuses a token that was just issued');
    expect(auth.logins).toHaveLength(1);
  });

  test("a token that the authorization server's error quotes is not shown", async () => {
    const { auth, echo } = await loggedIn();
    auth.accessTokens.clear();
    auth.intercept = ({ body }, response) => json(response, { error: 'server_error', error_description: body }, 500);
    expect((await failureOf(echo())).message).toMatch('refresh_token=[redacted]');
  });
});

describe('keys', () => {
  test('two resources of one issuer have their own tokens', async () => {
    const first = await loggedIn();
    const second = await startProtectedServer();
    second.auth = first.auth;
    await expect(connect({ url: second.url }, { store: first.store })).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect(second.requests.some(({ headers }) => headers.authorization)).toBe(false);
  });

  test('a new issuer gets a new client and nothing of the old', async () => {
    const server = await startProtectedServer();
    const { echo } = await connect({ url: server.url }, withBrowser);
    const [oldClient] = server.auth.clients.keys();
    server.auth = await startAuthorizationServer();
    expect(await echo()).toBe('hello');
    expect(server.auth.requests.map(({ url, body }) => url + body).join()).not.toMatch(RegExp(`refresh-|${oldClient}`));
  });

  test('a key that the server requires is stored with its tokens', async () => {
    const resourceMetadata = { dpop_bound_access_tokens_required: true };
    const { server, url, store } = await loggedIn({ resourceMetadata });
    await (await connect({ url }, { store })).echo();
    const proofs = [server.auth.requests.at(-1), server.calls()[0]].map(({ headers }) => headers.dpop.split('.')[0]);
    expect(proofs[1]).toBe(proofs[0]);
    expect(server.calls()[0].headers.authorization).toMatch(/^DPoP /);
  });

  test('logout revokes the grant, also for other managers', async () => {
    const { url, auth, store, manager, echo } = await loggedIn();
    const other = await connect({ url }, { store });
    await manager.logout('remote');
    expect(auth.refreshTokens.size).toBe(0);
    await expect(echo()).rejects.toThrow(/login|no tool/i);
    auth.accessTokens.clear();
    await expect(other.echo()).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect(auth.refreshes()).toEqual([]);
  });
});

describe('step-up', () => {
  test('calls that lack a scope share one login, which keeps the scopes that it had', async () => {
    const { url, auth } = await startProtectedServer();
    const { echo } = await connect({ url }, withBrowser);
    await Promise.all(['write', 'write', 'admin'].map((scope) => echo(`scope:${scope}`)));
    expect(auth.logins).toHaveLength(3);
    expect(auth.logins[2].scope.split(' ').sort()).toEqual(['admin', 'read', 'write']);
  });

  test('with nobody to ask fails that call, and the next login includes the scope', async () => {
    const { auth, manager, echo } = await loggedIn();
    await expect(echo('scope:write')).rejects.toThrow('It needs a login with the scope "write"');
    expect(await echo()).toBe('hello');
    await manager.login('remote');
    expect(await echo('scope:write')).toBe('scope:write');
    expect(auth.logins[1].scope).toBe('read write');
  });

  test('a scope that is withheld is asked for once', async () => {
    const { url, auth } = await startProtectedServer();
    const { echo } = await connect({ url }, withBrowser);
    auth.alterCallback = () => Object.assign(auth.logins.at(-1), { scope: 'read' });
    for (const _ of [1, 2]) await expect(echo('scope:write')).rejects.toThrow('was not granted');
    expect(auth.logins).toHaveLength(2);
  });
});

describe('a store that is down', () => {
  test('breaks no connected server, and gets the new tokens when it is back', async () => {
    const { url, auth, store, manager, warnings, echo } = await loggedIn({ store: unreliableStore() });
    store.isDown = true;
    await manager.reinitializeAll();
    for (const _ of [1, 2]) {
      auth.accessTokens.clear();
      expect(await echo()).toBe('hello');
    }
    await manager.reinitializeAll();
    expect(await echo()).toBe('hello');
    expect(warnings().join()).toMatch('connection refused');

    store.isDown = false;
    skipAhead(10_000);
    await echo();
    auth.accessTokens.clear();
    expect(await (await connect({ url }, { store })).echo()).toBe('hello');
    expect(auth.logins).toHaveLength(1);
  });

  test('delays a refresh only once if it hangs', async () => {
    const { auth, store, echo } = await loggedIn({ store: unreliableStore(true) });
    store.isDown = true;
    auth.accessTokens.clear();
    expect(await echo('hello', { timeout: 8000 })).toBe('hello');
  });

  test('makes a logout say that it is incomplete', async () => {
    const { store, manager } = await loggedIn({ store: unreliableStore() });
    store.isDown = true;
    await expect(manager.logout('remote')).rejects.toThrow('may still hold the tokens');
  });
});
