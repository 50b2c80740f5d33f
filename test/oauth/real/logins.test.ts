// Logins to servers that others wrote. PATCHBAY_PYTHON names a Python that has "fastmcp", and with it the official SDK.
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { echoOf, failureOf } from '../../remote/connect.js';
import { recordingLogger } from '../../support/index.js';
import { testManager } from '../../support/manager.js';
import { reservePort } from '../../support/ports.js';
import { skipAhead } from '../support.js';
import { approve, type RealServer, startOidcServer, startProxyServer, startPythonServer } from './servers.js';

const PYTHON = process.env.PATCHBAY_PYTHON;
const lacksPython = !PYTHON && !process.env.PATCHBAY_REQUIRE_PYTHON;
const NEEDS_LOGIN = { code: 'AUTH_REQUIRED' };
const SECRET = 'a+b:c%41 é';

/** A user who has logged in. `tokens` gives the login that their manager has stored last. */
async function logIn({ url }: RealServer, oauth = {}) {
  const store = new MemoryStore();
  const set = store.set.bind(store);
  let grant;
  store.set = (key, value, ...rest) => {
    if (key.includes('oauth-tokens/')) grant = JSON.parse(value).value;
    return set(key, value, ...rest);
  };
  const { logger, warnings } = recordingLogger();
  const manager = testManager({ store, logger, oauth: { openUrl: approve, interactive: false } });
  await failureOf(manager.initializeFromConfig({ remote: { url, oauth } }));
  const login = () => manager.login('remote');
  await login();
  return { manager, login, echo: echoOf(manager), tokens: () => grant, warnings };
}

async function isAccepted({ url }: RealServer, { accessToken }) {
  const response = await fetch(url, { method: 'DELETE', headers: { authorization: `Bearer ${accessToken}` } });
  return response.status !== 401;
}

/** The error with which the issuer refuses a dynamic client's refresh. */
async function refusalOf({ authority, client, refreshToken: refresh_token }) {
  const { client_id, client_secret = '' } = client;
  const body = new URLSearchParams({ grant_type: 'refresh_token', refresh_token, client_id, client_secret });
  return (await (await fetch(authority.metadata.token_endpoint, { method: 'POST', body })).json()).error;
}

// One test goes through a login's whole life, since a Python server takes seconds to start.
test.for([
  { name: 'oidc-provider', start: () => startOidcServer() },
  { name: 'the Python SDK', start: () => startPythonServer(PYTHON, 'sdk'), isPython: true },
  { name: "FastMCP's in-memory provider", start: () => startPythonServer(PYTHON, 'fastmcp'), isPython: true },
  // The proxy revokes only the refresh token. Its access token lasts until the upstream one expires.
  { name: "FastMCP's OIDCProxy", start: () => startProxyServer(PYTHON), isPython: true, keepsAccess: true },
])(
  'at $name a client registers, logs in, refreshes, outlasts each expiry and logs out',
  { timeout: 120_000 },
  async ({ start, isPython, keepsAccess = false }, { skip }) => {
    skip(Boolean(isPython) && lacksPython, 'Set PATCHBAY_PYTHON to a Python that has the package "fastmcp".');
    const server = await start();
    const { manager, login, echo, tokens, warnings } = await logIn(server);
    expect(await echo()).toBe('hello');

    const first = tokens();
    await server.expireAccessTokens();
    expect(await isAccepted(server, first)).toBe(false);
    expect(await echo()).toBe('hello');
    expect(tokens().refreshToken).not.toBe(first.refreshToken);
    await server.expireAccessTokens();
    expect(await echo()).toBe('hello');
    expect(tokens()).toMatchObject({ loggedInAt: first.loggedInAt, refreshCount: 2 });

    for (const end of [server.expireRefreshTokens, server.forgetClients]) {
      await end();
      await server.expireAccessTokens();
      await expect(echo()).rejects.toMatchObject(NEEDS_LOGIN);
      await login();
      expect(await echo()).toBe('hello');
    }

    const last = tokens();
    expect(last.client.client_id).not.toBe(first.client.client_id);
    expect(await isAccepted(server, last)).toBe(true);
    await manager.logout('remote');
    expect([await isAccepted(server, last), await refusalOf(last)]).toEqual([keepsAccess, 'invalid_grant']);
    expect(warnings().filter((warning) => /revoke/.test(warning))).toEqual([]);
  },
);

/** Logs in with a client that was registered by hand, refreshes, and logs out. */
async function useClient(server: RealServer, { client_id, client_secret, redirect_uris }) {
  const oauth = { clientId: client_id, clientSecret: client_secret, redirectUri: redirect_uris[0] };
  const { manager, echo, tokens } = await logIn(server, { ...oauth, issuer: server.issuer });
  await server.expireAccessTokens();
  const [text, before] = [await echo(), await isAccepted(server, tokens())];
  await manager.logout('remote');
  return { text, refreshes: tokens().refreshCount, isAccepted: [before, await isAccepted(server, tokens())] };
}
const WORKS = { text: 'hello', refreshes: 1, isAccepted: [true, false] };

async function clientsOfEachMethod(secret) {
  const redirect_uris = [`http://127.0.0.1:${await reservePort()}/callback`];
  return (['client_secret_post', 'client_secret_basic', 'none'] as const).map((method) => ({
    client_id: `app:${method}`,
    client_secret: method === 'none' ? undefined : secret,
    token_endpoint_auth_method: method,
    redirect_uris,
  }));
}

describe('oidc-provider', () => {
  // It takes only ASCII in a secret.
  const secret = SECRET.replace('é', 'e');

  test('takes a pre-registered client of each method', async () => {
    const clients = await clientsOfEachMethod(secret);
    const server = await startOidcServer(clients);
    for (const client of clients) expect(await useClient(server, client)).toEqual(WORKS);
  });

  test('grants client credentials', async () => {
    const client = { client_id: 'job:1', client_secret: secret, grant_types: ['client_credentials'] };
    const { url, issuer } = await startOidcServer([{ ...client, response_types: [] }]);
    const manager = testManager();
    const oauth = { grant: 'client_credentials', clientId: 'job:1', clientSecret: secret, issuer } as const;
    await manager.connectServer('remote', { url, oauth });
    expect(await echoOf(manager)()).toBe('hello');
  });
});

describe.skipIf(lacksPython)('the Python SDK', () => {
  test('takes a pre-registered client of each method', async () => {
    const server = await startPythonServer(PYTHON, 'sdk');
    for (const client of await clientsOfEachMethod(SECRET)) {
      await server.control('add-client', { ...client, scope: 'tools' });
      expect(await useClient(server, client)).toEqual(WORKS);
    }
  });

  test('is asked for new tokens before the old ones expire, and for a new client once its secret has', async () => {
    const server = await startPythonServer(PYTHON, 'sdk');
    const { login, echo, tokens } = await logIn(server);
    const first = tokens();
    skipAhead(3_590_000);
    expect(await echo()).toBe('hello');
    expect([tokens().refreshCount, await refusalOf(first)]).toEqual([1, 'invalid_grant']);

    await server.control('expire-secrets');
    await server.expireAccessTokens();
    await expect(echo()).rejects.toMatchObject(NEEDS_LOGIN);
    await login();
    expect(await echo()).toBe('hello');
    expect(tokens().client.client_id).not.toBe(first.client.client_id);
  });
});
