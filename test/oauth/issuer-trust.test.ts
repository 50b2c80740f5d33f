import { generateKeyPairSync } from 'node:crypto';
import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, test, vi } from 'vitest';
import { connect, echoOf, failureOf } from '../remote/connect.js';
import { testManager } from '../support/manager.js';
import { reservePort } from '../support/ports.js';
import { browse, startAuthorizationServer, startProtectedServer } from './provider.js';
import { callbackFrom } from './support.js';

const APP = { clientId: 'app', clientSecret: 'app-secret' };
const privateKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({
  type: 'pkcs8',
  format: 'pem',
});
const hasProof = ({ headers, body }) => Boolean(headers.authorization) || /client_secret=[^&]|assertion=/.test(body);

async function start() {
  const redirectUri = `http://127.0.0.1:${await reservePort()}/callback`;
  const clients = { app: { client_secret: 'app-secret', redirect_uris: [redirectUri] } };
  const metadata = {};
  const server = await startProtectedServer({ clients, metadata });
  Object.assign(metadata, { device_authorization_endpoint: `${server.auth.origin}/device` });
  const store = new MemoryStore();
  const optionsWith = (confirmIssuer?) => ({ store, oauth: { openUrl: browse, redirectUri, confirmIssuer } });
  return { url: server.url, auth: server.auth, store, optionsWith };
}

describe('an issuer that only the server has named', () => {
  test.each([
    ['a secret in the code flow', APP],
    ['a secret in the device flow', { ...APP, grant: 'device_code' }],
    ['a secret for client credentials', { ...APP, grant: 'client_credentials' }],
    ['a signature', { clientId: 'app', privateKey, algorithm: 'ES256', grant: 'client_credentials' }],
    ['an assertion', { assertion: () => 'signed-jwt' }],
  ])('does not get %s, unless the answer is true', async (_, oauth) => {
    const { url, auth, optionsWith } = await start();
    for (const confirmIssuer of [undefined, () => false, () => 'no']) {
      const error = await failureOf(connect({ url, oauth }, optionsWith(confirmIssuer)));
      expect(error).toMatchObject({
        code: 'AUTH_REQUIRED',
        message: expect.stringContaining(`set "oauth.issuer" to "${auth.origin}"`),
      });
    }
    expect([auth.logins, auth.requests.filter(({ method }) => method === 'POST')]).toEqual([[], []]);
  });

  test('is confirmed once for all managers on a store, until a logout', async () => {
    const { url, auth, optionsWith } = await start();
    const confirmIssuer = vi.fn(async () => true);
    await connect({ url, oauth: APP }, { ...optionsWith(confirmIssuer), tenant: 'ann' });
    expect(confirmIssuer.mock.calls).toMatchObject([[{ issuer: auth.origin, server: 'remote', tenant: 'ann' }]]);

    const { manager, echo } = await connect({ url, oauth: APP }, { ...optionsWith(), tenant: 'ann' });
    for (const lost of [[auth.accessTokens], [auth.accessTokens, auth.refreshTokens]]) {
      for (const tokens of lost) tokens.clear();
      expect(await echo()).toBe('hello');
    }
    expect(auth.logins).toHaveLength(2);
    await manager.logout('remote');
    expect(auth.refreshTokens.size).toBe(0);
    await expect(manager.login('remote')).rejects.toThrow('have not confirmed');
  });

  test('is confirmed where a web login begins, and not again where it ends', async () => {
    const { url, optionsWith } = await start();
    const [first, second] = [() => true, undefined].map((confirmIssuer) => {
      const { store, oauth } = optionsWith(confirmIssuer);
      return testManager({ store, oauth: { ...oauth, interactive: false } });
    });
    for (const manager of [first, second])
      await failureOf(manager.initializeFromConfig({ remote: { url, oauth: APP } }));
    await expect(second.beginLogin('remote')).rejects.toThrow('have not confirmed');
    await second.completeLogin(await callbackFrom(await first.beginLogin('remote')));
    expect(await echoOf(second)()).toBe('hello');
  });

  test('does not get a secret that was added after a login without one', async () => {
    const { url, auth, optionsWith } = await start();
    delete auth.clients.get('app').client_secret;
    await connect({ url, oauth: { clientId: 'app' } }, optionsWith());
    const { manager, echo } = await connect({ url, oauth: APP }, optionsWith());
    auth.accessTokens.clear();
    expect(await echo()).toBe('hello');
    await expect(manager.login('remote')).rejects.toThrow('have not confirmed');
    await manager.logout('remote');
    expect([auth.refreshTokens.size, auth.requests.filter(hasProof)]).toEqual([0, []]);
  });

  test('still refreshes the login of an earlier release, which recorded no confirmation', async () => {
    const { url, auth, store, optionsWith } = await start();
    const set = store.set.bind(store);
    const asBefore = (key, value) => (['isIssuerUnconfirmed', 'authMethod'].includes(key) ? undefined : value);
    store.set = (key, text, ...rest) => set(key, JSON.stringify(JSON.parse(text), asBefore), ...rest);
    await connect(
      { url, oauth: APP },
      optionsWith(() => true),
    );
    auth.accessTokens.clear();
    await connect({ url, oauth: APP }, { store });
    expect(auth.refreshes()).toHaveLength(1);
  });
});

test.each([
  ['secret', APP],
  ['assertion', { assertion: () => 'signed-jwt' }],
])('the issuer of a stored login gets no %s once the config names another', async (_, oauth) => {
  const { url, auth, optionsWith } = await start();
  await connect({ url, oauth: { ...oauth, issuer: auth.origin } }, optionsWith());
  auth.accessTokens.clear();
  auth.requests.length = 0;
  const manager = testManager(optionsWith(() => true));
  const { origin: issuer } = await startAuthorizationServer();
  await failureOf(manager.initializeFromConfig({ remote: { url, oauth: { ...oauth, issuer } } }));
  await manager.logout('remote');
  expect(auth.requests.map(({ url }) => url)).toContain('/revoke');
  expect(auth.requests.filter(hasProof)).toEqual([]);
});
