import { createHash } from 'node:crypto';
import { FileStore, MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { user } from '../cli/support.js';
import { recordingLogger, tempDir } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { startProtectedServer } from './provider.js';
import { callbackFrom } from './support.js';
import { redirectUri } from './two-replicas.js';

/** One server with accounts. Logins are numbered from 1, and a login of release 0.2.0 is "old". */
async function startAccounts(store = new MemoryStore()) {
  const server = await startProtectedServer();
  const { auth, url } = server;
  const { logger, warnings } = recordingLogger();
  const options = { store, logger, oauth: { redirectUri, authorize: callbackFrom, interactive: false } };
  const entries = (names, config = {}) =>
    Object.fromEntries(names.map((name) => [name, { url, lazy: true, ...config }]));
  async function open(names, config = {}) {
    const manager = testManager(options);
    await manager.applyConfig(entries(names, config));
    return manager;
  }
  /** The account that a call runs as, or the code of its failure. */
  function accountOf(manager, name) {
    const account = () => auth.accessTokens.get(server.calls().at(-1).headers.authorization.slice(7));
    const called = manager.executeTool('echo', { text: 'hi' }, { server: name });
    return called.then(
      () => auth.logins.indexOf(account()) + 1 || 'old',
      ({ code }) => code,
    );
  }
  async function storeOldLogin(prefix = '') {
    const idOf = (...parts) => createHash('sha256').update(JSON.stringify(parts)).digest('hex');
    const endpoints = { token_endpoint: `${auth.origin}/token`, revocation_endpoint: `${auth.origin}/revoke` };
    const authority = { issuer: auth.origin, resource: url };
    const tokens = { accessToken: 'old-token', refreshToken: 'old-refresh', client: { client_id: 'old-client' } };
    const grant = { ...tokens, authority: { ...authority, metadata: { issuer: auth.origin, ...endpoints } } };
    const write = (key, value) => store.set(prefix + key, JSON.stringify({ version: 1, value }));
    await write(`oauth-server/${idOf(url, '', true)}`, authority);
    await write(`oauth-tokens/${idOf(auth.origin, url, '', true)}`, grant);
    auth.clients.set('old-client', {});
    auth.accessTokens.set('old-token', { resource: url });
    auth.refreshTokens.set('old-refresh', { resource: url });
  }
  return { auth, url, options, warnings, entries, open, accountOf, storeOldLogin };
}

const BOTH = ['work', 'personal'];

describe('two entries with one URL', () => {
  test('each keep their own account, through a restart and a refresh', async () => {
    const { auth, open, accountOf } = await startAccounts();
    const first = await open(BOTH);
    await first.login('work');
    expect(await accountOf(first, 'personal')).toBe('AUTH_REQUIRED');
    await first.login('personal');
    for (const manager of [first, await open(BOTH)]) {
      expect([await accountOf(manager, 'work'), await accountOf(manager, 'personal')]).toEqual([1, 2]);
      auth.accessTokens.clear();
    }
    expect(auth.refreshes()).toHaveLength(2);
  });

  test('log out one at a time', async () => {
    const { auth, open, accountOf } = await startAccounts();
    const manager = await open(BOTH);
    for (const name of BOTH) await manager.login(name);
    await manager.logout('work');
    auth.accessTokens.clear();
    const later = await open(BOTH);
    expect([await accountOf(later, 'work'), await accountOf(later, 'personal')]).toEqual(['AUTH_REQUIRED', 2]);
  });

  test('complete their logins on another replica in any order, and a purge revokes both with the secret', async () => {
    const { auth, options, entries, accountOf } = await startAccounts();
    auth.clients.set('app', { client_secret: 'app-secret', redirect_uris: [redirectUri] });
    const servers = () =>
      entries(BOTH, { oauth: { clientId: 'app', clientSecret: 'app-secret', issuer: auth.origin } });
    const pools = [1, 2].map(() => testPool({ ...options, servers }));
    const [a, b] = await Promise.all(pools.map((pool) => pool.get('ann')));
    const callbacks = [
      await callbackFrom(await a.beginLogin('work')),
      await callbackFrom(await a.beginLogin('personal')),
    ];
    for (const callback of callbacks.reverse()) await b.completeLogin(callback);
    expect([await accountOf(a, 'work'), await accountOf(a, 'personal')]).toEqual([1, 2]);
    await pools[0].purge('ann');
    const revocations = auth.requests.filter(({ url }) => url === '/revoke');
    expect(revocations.map(({ headers }) => headers.authorization)).toEqual(
      Array(2).fill(`Basic ${btoa('app:app-secret')}`),
    );
    expect(auth.refreshTokens.size).toBe(0);
  });

  test('do not share the token that one assertion earned', async () => {
    const { auth, url, options } = await startAccounts();
    const manager = testManager(options);
    for (const name of BOTH)
      await manager.connectServer(name, { url, oauth: { issuer: auth.origin, assertion: () => `jwt-of-${name}` } });
    expect(auth.grants.map(({ assertion }) => assertion)).toEqual(['jwt-of-work', 'jwt-of-personal']);
  });
});

test('one name has a login for each of its URLs', async () => {
  const { url, open, accountOf } = await startAccounts();
  await (await open(['notes'], { url: `${url}?account=work` })).login('notes');
  const other = await open(['notes'], { url: `${url}?account=personal` });
  expect(await accountOf(other, 'notes')).toBe('AUTH_REQUIRED');
  await other.login('notes');
  expect(await accountOf(await open(['notes'], { url: `${url}?account=work` }), 'notes')).toBe(1);
});

describe('a login that does not say whose it is', () => {
  test('goes to the only entry with its URL, on every replica, and to none that is added later', async () => {
    const { auth, open, accountOf, storeOldLogin } = await startAccounts();
    await storeOldLogin();
    const replicas = await Promise.all([open(['work']), open(['work'])]);
    expect(await Promise.all(replicas.map((manager) => accountOf(manager, 'work')))).toEqual(['old', 'old']);
    auth.accessTokens.clear();
    const later = await open(BOTH);
    expect([await accountOf(later, 'personal'), await accountOf(later, 'work')]).toEqual(['AUTH_REQUIRED', 'old']);
  });

  test('goes to neither of two entries, even when one is later used alone', async () => {
    const { open, accountOf, storeOldLogin, warnings } = await startAccounts();
    await storeOldLogin();
    expect(await accountOf(await open(BOTH), 'work')).toBe('AUTH_REQUIRED');
    expect(warnings().join()).toMatch('shared a login with "personal"');
    expect(await accountOf(await open(['personal']), 'personal')).toBe('AUTH_REQUIRED');
  });

  test('does not go to an entry whose twin is disabled', async () => {
    const { options, entries, accountOf, storeOldLogin } = await startAccounts();
    await storeOldLogin();
    const manager = testManager(options);
    await manager.applyConfig({ ...entries(['work']), ...entries(['personal'], { disabled: true }) });
    expect(await accountOf(manager, 'work')).toBe('AUTH_REQUIRED');
  });

  test.each([
    [['work'], 0],
    [BOTH, 1],
  ])('with the entries %j, a call with --server work exits with %i', async (names, code) => {
    const folder = tempDir();
    const { entries, storeOldLogin } = await startAccounts(new FileStore(folder));
    await storeOldLogin();
    const { run } = user(entries(names));
    expect(await run(['call', 'echo', 'text=hi', '--server', 'work', '--state-dir', folder])).toMatchObject({ code });
  });

  test('goes to no entry once another has logged in', async () => {
    const { open, accountOf, storeOldLogin } = await startAccounts();
    await storeOldLogin();
    await (await open(['work'])).login('work');
    expect(await accountOf(await open(['personal']), 'personal')).toBe('AUTH_REQUIRED');
  });

  test('is revoked by a logout', async () => {
    const { auth, open, accountOf, storeOldLogin } = await startAccounts();
    await storeOldLogin();
    await (await open(['work'])).logout('work');
    expect(auth.refreshTokens.size).toBe(0);
    expect(await accountOf(await open(['work']), 'work')).toBe('AUTH_REQUIRED');
  });

  test('is revoked by a purge', async () => {
    const { auth, options, entries, storeOldLogin } = await startAccounts();
    await storeOldLogin('tenant/"ann"/');
    await testPool({ ...options, servers: () => entries(BOTH) }).purge('ann');
    expect(auth.refreshTokens.size).toBe(0);
  });
});
