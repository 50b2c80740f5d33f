import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { connect, failureOf } from '../remote/connect.js';
import { testManager } from '../support/manager.js';
import { browse, startProtectedServer } from './provider.js';
import { loggedIn, unreliableStore, withBrowser } from './support.js';

/** Two replicas with their own links to one store. A has refreshed while both links were down. */
async function refreshedDuringOutage() {
  const shared = new MemoryStore();
  const a = await loggedIn({ store: unreliableStore(false, shared) });
  const store = unreliableStore(false, shared);
  const b = { ...(await connect({ url: a.url }, { store })), store };
  const [key] = await shared.listKeys('oauth-tokens/');
  const stored = () => shared.get(key);
  const before = await stored();
  a.store.isDown = b.store.isDown = true;
  a.auth.accessTokens.clear();
  await a.echo();
  return { a, b, auth: a.auth, stored, before };
}

async function expectBothToRefresh({ a, b, auth }) {
  for (const replica of [b, a, b]) {
    expect(await replica.echo()).toBe('hello');
    auth.accessTokens.clear();
  }
  expect(auth.logins).toHaveLength(1);
}

describe('tokens that were refreshed while the store was down', () => {
  test('are saved when it returns, even after their manager has closed', async () => {
    const { a, b, auth, stored, before } = await refreshedDuringOutage();
    await a.manager.close();
    a.store.isDown = b.store.isDown = false;
    await expect.poll(stored).not.toBe(before);
    auth.accessTokens.clear();
    expect(await b.echo()).toBe('hello');
  });

  test('reach a replica that presents the spent token just as the store returns', async () => {
    const replicas = await refreshedDuringOutage();
    const { a, b, auth } = replicas;
    b.store.isDown = false;
    auth.intercept = () => void (a.store.isDown = false);
    expect(await b.echo()).toBe('hello');
    expect(auth.refreshes()[1].refresh_token).toBe(auth.refreshes()[0].refresh_token);
    await expectBothToRefresh(replicas);
  });

  test.each([
    ['during the outage', true],
    ['while only the first was still cut off', false],
  ])("outlast another replica's refused refresh %s", async (_, isDown) => {
    const replicas = await refreshedDuringOutage();
    const { a, b, auth, stored } = replicas;
    b.store.isDown = isDown;
    await failureOf(b.echo());
    a.store.isDown = b.store.isDown = false;
    await expect.poll(stored).toMatch([...auth.refreshTokens.keys()][0]);
    await expectBothToRefresh(replicas);
  });

  test('do not undo a logout elsewhere', async () => {
    const { a, b, stored } = await refreshedDuringOutage();
    b.store.isDown = false;
    await b.manager.logout('remote');
    a.store.isDown = false;
    // The close tries once more to save whatever is unsaved.
    await a.manager.close();
    expect(await stored()).toBeUndefined();
  });
});

test('a login that is saved late does not undo a logout elsewhere, and a later one counts', async () => {
  const shared = new MemoryStore();
  const store = Object.assign(unreliableStore(false, shared), { isDown: true });
  const { url } = await startProtectedServer();
  const cutOff = await connect({ url }, { store, ...withBrowser });
  const other = testManager({ store: shared, oauth: { openUrl: browse, interactive: false } });
  await other.applyConfig({ remote: { url, lazy: true } });
  await other.logout('remote');
  store.isDown = false;
  // A close offers the store all that is unsaved.
  await cutOff.manager.close();
  expect(await shared.listKeys('oauth-tokens/')).toEqual([]);
  await other.login('remote');
  expect(await (await connect({ url }, { store: shared })).echo()).toBe('hello');
});

test('tokens whose write lands after a logout are not used', async () => {
  const { url, store, manager } = await loggedIn();
  const keys = [...(await store.listKeys('oauth-tokens/')), ...(await store.listKeys('oauth-server/'))];
  const texts = await Promise.all(keys.map((key) => store.get(key)));
  await manager.logout('remote');
  await Promise.all(keys.map((key, index) => store.set(key, texts[index])));
  await expect(connect({ url }, { store })).rejects.toMatchObject({ code: 'AUTH_REQUIRED' });
  expect(await store.listKeys('oauth-tokens/')).toEqual([]);
});

test('a login during an outage replaces the older one in the store', async () => {
  const { a, b, auth, stored } = await refreshedDuringOutage();
  await a.manager.login('remote');
  a.store.isDown = b.store.isDown = false;
  await expect.poll(stored).toMatch([...auth.refreshTokens.keys()].at(-1));
});

test('a store that cannot be read is named when a login is asked for', async () => {
  const { url, store } = await loggedIn({ store: unreliableStore() });
  store.isDown = true;
  await expect(connect({ url }, { store })).rejects.toThrow('cannot be read (connection refused)');
});
