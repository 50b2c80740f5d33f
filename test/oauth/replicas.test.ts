import { FileStore, MemoryStore } from 'mcp-patchbay';
import { firstValueFrom } from 'rxjs';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect, echoOf, failureOf } from '../remote/connect.js';
import { isCall, startMcpServer } from '../remote/servers.js';
import { tempDir } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { startProtectedServer } from './provider.js';
import { alterAnswers, callbackFrom, loggedIn, skipAhead, unreliableStore } from './support.js';
import { logIn, redirectUri, sharing, twoReplicas } from './two-replicas.js';

const stateOf = async (manager) => (await firstValueFrom(manager.servers$))[0].state;
const sessionsOf = (server) => server.requests.filter(({ message }) => message?.method === 'initialize').length;

describe('beginLogin and completeLogin', () => {
  test('begin on one replica and end on the other, from a relative URL', async () => {
    const { a, b, server } = await twoReplicas();
    const link = await a.beginLogin('remote');
    expect(link).toEqual({ url: expect.stringContaining(`${server.auth.origin}/authorize?`) });
    const { pathname, search } = new URL(await callbackFrom(link));
    expect(await b.completeLogin(pathname + search)).toEqual({ server: 'remote' });
    expect(await echoOf(b)()).toBe('hello');
  });

  test('take a callback once, however many replicas get it', async () => {
    const { a, b, auth } = await twoReplicas();
    const callback = await callbackFrom(await a.beginLogin('remote'));
    const outcomes = await Promise.allSettled([a, b, a, b].map((manager) => manager.completeLogin(callback)));
    expect(outcomes.filter(({ status }) => status === 'fulfilled')).toHaveLength(1);
    await expect(a.completeLogin(callback)).rejects.toThrow('No login is waiting');
    expect(auth.grants).toHaveLength(1);
  });

  test("refuse another tenant's callback, and leave it usable", async () => {
    const { a, pools, auth } = await twoReplicas();
    const callback = await callbackFrom(await a.beginLogin('remote'));
    const error = await failureOf(pools[1].use('bob', (manager) => manager.completeLogin(callback)));
    expect([error.code, auth.grants]).toEqual(['AUTH_REQUIRED', []]);
    await a.completeLogin(callback);
  });

  test('refuse a callback after loginTimeout, and leave no record of the login', async () => {
    const store = new MemoryStore();
    const { a } = await twoReplicas({ newStore: sharing(store), oauth: { loginTimeout: 1000 } });
    const callback = await callbackFrom(await a.beginLogin('remote'));
    const pending = () => store.listKeys('tenant/"ann"/oauth-login/');
    expect(JSON.parse(await store.get((await pending())[0]))).toMatchObject({ version: 1 });
    skipAhead(1000);
    await expect(a.completeLogin(callback)).rejects.toThrow('expired');
    await expect.poll(pending).toEqual([]);
  });

  test.each([
    ['is denied', (params) => [params.delete('code'), params.set('error', 'access_denied')], 'access_denied'],
    ['names another issuer', (params) => params.set('iss', 'https://other.test'), 'Issuer mismatch'],
    ['has no state', (params) => params.delete('state'), 'no "state"'],
  ])('redeem nothing if the callback %s', async (_, alterCallback, message) => {
    const { a, auth } = await twoReplicas();
    auth.alterCallback = alterCallback;
    await expect(logIn(a)).rejects.toThrow(message);
    expect(auth.grants).toEqual([]);
  });

  test('give no tokens to another server that has taken the name meanwhile', async () => {
    const { a, auth } = await twoReplicas();
    const callback = await callbackFrom(await a.beginLogin('remote'));
    await a.applyConfig({ remote: { url: (await startProtectedServer()).url } });
    await expect(a.completeLogin(callback)).rejects.toThrow('has changed since');
    expect(auth.grants).toEqual([]);
  });

  test('reuse a client, but not one whose last login never came back', async () => {
    const { a, auth } = await twoReplicas();
    await logIn(a);
    await logIn(a);
    expect(auth.clients.size).toBe(1);
    auth.clients.clear();
    expect(await callbackFrom(await a.beginLogin('remote'))).toBeNull();
    expect(await logIn(a)).toEqual({ server: 'remote' });
  });

  test('ask for the scope that a call lacked', async () => {
    const { a, b } = await twoReplicas();
    await logIn(a);
    await expect(echoOf(a)('scope:write')).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    await logIn(b);
    expect(await echoOf(a)('scope:write')).toBe('scope:write');
  });

  test('say what they lack: a redirect URI, or the store', async () => {
    await expect((await loggedIn()).manager.beginLogin('remote')).rejects.toThrow('needs "oauth.redirectUri"');
    const store = unreliableStore();
    const { a } = await twoReplicas({ newStore: sharing(store) });
    const callback = await callbackFrom(await a.beginLogin('remote'));
    store.isDown = true;
    await expect(a.beginLogin('remote')).rejects.toThrow('needs the store');
    await expect(a.completeLogin(callback)).rejects.toMatchObject({ code: 'CONNECT_FAILED' });
    store.isDown = false;
    await a.completeLogin(callback);
  });
});

describe('another replica', () => {
  test.each([
    ['memory', () => sharing(new MemoryStore())],
    ['a state folder', (folder) => () => new FileStore(folder)],
  ])('on %s follows a login, a logout and a change of account', async (_, storesAt) => {
    const { a, b, lastCaller } = await twoReplicas({ newStore: storesAt(tempDir()) });
    await logIn(a);
    await expect.poll(async () => Object.keys(await b.getAllTools()).length).toBe(1);
    await echoOf(b)();
    expect(lastCaller()).toBe(1);

    // The issuer leaves the old access token valid, so only the store can tell B.
    await a.logout('remote');
    await expect.poll(() => echoOf(b)().catch(({ code }) => code)).toBe('AUTH_REQUIRED');
    for (const login of [2, 3]) {
      await logIn(a);
      await expect.poll(() => echoOf(b)().then(lastCaller)).toBe(login);
    }
  });

  test("lists the new account's tools, and lets a call under way finish", async () => {
    const { a, b, server, hooks } = await twoReplicas();
    await logIn(a);
    await expect.poll(() => stateOf(b)).toBe('ready');
    let release;
    hooks.onRequest = (request) => isCall(request) && new Promise((resolve) => (release = resolve));
    const call = echoOf(b)();
    await expect.poll(() => release).toBeDefined();
    server.tools.push('extra');
    await logIn(a);
    await expect.poll(async () => Object.keys(await b.getAllTools()).length).toBe(2);
    release();
    expect(await call).toBe('hello');
  });

  test('keeps its session through a refresh, as does the one that logged in', async () => {
    const { a, b, server, auth } = await twoReplicas();
    await logIn(a);
    await expect.poll(() => stateOf(b)).toBe('ready');
    auth.accessTokens.clear();
    await Promise.all([echoOf(a)(), echoOf(b)()]);
    // A session that the refresh had retired would be replaced for these calls.
    await Promise.all([echoOf(a)(), echoOf(b)()]);
    expect([sessionsOf(server), auth.refreshes().length]).toEqual([2, 1]);
  });

  test.each([
    ['whose refresh is refused', (tokens) => tokens],
    ['that has no refresh token', (tokens) => ({ ...tokens, refresh_token: undefined })],
  ])('shows that a login %s has expired, as does the one that found out', async (_, alter) => {
    const { a, b, auth } = await twoReplicas();
    const statuses = () => Promise.all([a, b].map(async ({ servers$ }) => (await firstValueFrom(servers$))[0]));
    alterAnswers(auth, '/token', alter);
    await logIn(a);
    await expect.poll(() => stateOf(b)).toBe('ready');
    await expect(echoOf(a)('scope:write')).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    expect([await echoOf(a)(), await stateOf(a)]).toEqual(['hello', 'ready']);

    auth.accessTokens.clear();
    auth.refreshTokens.clear();
    skipAhead(3600_000);
    await expect(echoOf(a)()).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
    const needsLogin = { state: 'failed', error: { code: 'AUTH_REQUIRED' } };
    await expect.poll(statuses).toMatchObject([needsLogin, needsLogin]);

    await logIn(b);
    await expect.poll(statuses).toMatchObject([{ state: 'ready' }, { state: 'ready' }]);
    expect(await echoOf(a)()).toBe('hello');
  });

  test('stops waiting for a person who has logged in elsewhere', async () => {
    const [store, asked] = [new MemoryStore(), []];
    const { url } = await startProtectedServer();
    const waiting = connect({ url }, { store, oauth: { openUrl: (request) => asked.push(request) } });
    await expect.poll(() => asked.length).toBe(1);
    await connect({ url }, { store, oauth: { redirectUri, authorize: callbackFrom } });
    expect(await (await waiting).echo()).toBe('hello');
    expect(asked).toMatchObject([{ signal: { aborted: true } }]);
  });

  test('asks nobody to log in after a logout', async () => {
    const [store, authorize] = [new MemoryStore(), vi.fn(callbackFrom)];
    const { url } = await startProtectedServer();
    const a = await connect({ url }, { store, oauth: { redirectUri, authorize } });
    const b = await connect({ url }, { store, oauth: { redirectUri, authorize } });
    await a.manager.logout('remote');
    await expect.poll(() => stateOf(b.manager)).toBe('idle');
    expect(authorize).toHaveBeenCalledOnce();
  });
});

test('a logout forgets the approvals of that server, on every replica', async () => {
  let questions = 0;
  async function requestConfirmation({ approval }) {
    if (!(await approval.recall()).approved) questions++;
    await approval.remember();
    return true;
  }
  const { a, b } = await twoReplicas({ confirmation: { requestConfirmation } });
  await logIn(a);
  for (const _ of [1, 2]) await echoOf(a)();
  await a.logout('remote');
  await logIn(b);
  await echoOf(b)();
  expect(questions).toBe(2);
});

test('an ignored login link holds up no other server of the tenant', async () => {
  const [locked, open] = [await startProtectedServer(), await startMcpServer()];
  const servers = () => ({ locked: { url: locked.url }, open: { url: open.url } });
  const pool = testPool({ servers, oauth: { redirectUri, authorize: () => new Promise(() => {}) } });
  const tools = await pool.use('ann', (manager) => manager.getAllTools());
  expect(Object.keys(tools)).toEqual(['echo']);
  expect(await pool.use('ann', (manager) => echoOf(manager)())).toBe('hello');
});

describe('close()', () => {
  async function refreshing() {
    const shared = new MemoryStore();
    const login = await loggedIn({ store: unreliableStore(false, shared) });
    login.auth.accessTokens.clear();
    const answer = await new Promise((arrived) => {
      login.auth.intercept = () => new Promise((answer) => arrived(answer));
      void login.echo().catch(() => {});
    });
    login.auth.intercept = () => false;
    return { ...login, shared, answer };
  }

  test('waits for a refresh under way, so that the store may be closed next', async () => {
    const { url, auth, store, shared, manager, answer } = await refreshing();
    setTimeout(() => answer(), 300);
    await manager.close();
    // From here on, the closed manager cannot reach the store.
    store.isDown = true;
    expect(await (await connect({ url }, { store: shared })).echo()).toBe('hello');
    expect(auth.refreshes()).toHaveLength(1);
  });

  test('does not wait for ever', async () => {
    const { manager, auth } = await refreshing();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldAdvanceTime: true });
    onTestFinished(() => void vi.useRealTimers());
    let isClosed = false;
    void manager.close().then(() => (isClosed = true));
    await vi.advanceTimersByTimeAsync(9000);
    expect(isClosed).toBe(false);
    await vi.advanceTimersByTimeAsync(1500);
    expect([isClosed, auth.refreshes()]).toEqual([true, []]);
  });
});
