import { MemoryStore } from 'mcp-patchbay';
import { describe, expect, test } from 'vitest';
import { echoOf } from '../remote/connect.js';
import { testPool } from '../support/manager.js';
import { logIn, redirectUri, sharing, twoReplicas } from './two-replicas.js';

describe('purge', () => {
  test("revokes a tenant's tokens from its records alone, and no other tenant's", async () => {
    const store = new MemoryStore();
    const { a, pools, auth } = await twoReplicas({ newStore: sharing(store) });
    await pools[0].use('bob', logIn);
    const bobs = [...auth.refreshTokens.keys()];
    await logIn(a);
    await Promise.all(pools.map((pool) => pool.close()));
    await testPool({ store, servers: () => Promise.reject(new Error('No such user.')) }).purge('ann');
    expect([...auth.refreshTokens.keys()]).toEqual(bobs);
    expect(await store.listKeys('tenant/"ann"/oauth')).toEqual([]);
  });

  test('identifies a pre-registered client, with its secret while the config has it', async () => {
    const config = { oauth: { clientId: 'app', clientSecret: 'app-secret' } };
    const { pools, auth } = await twoReplicas({ config, oauth: { confirmIssuer: () => true } });
    auth.clients.set('app', { client_secret: 'app-secret', redirect_uris: [redirectUri] });
    for (const tenant of ['ann', 'bob']) await pools[0].use(tenant, logIn);
    await pools[1].purge('ann');
    Object.assign(config, { disabled: true, oauth: false });
    await pools[1].purge('bob');
    const [withConfig, without] = auth.requests.filter(({ url }) => url === '/revoke');
    expect(withConfig.headers.authorization).toBe(`Basic ${btoa('app:app-secret')}`);
    expect(without.body).toMatch('client_id=app');
  });

  test('deletes the tokens even if the issuer is down', async () => {
    const store = new MemoryStore();
    const { a, pools, auth } = await twoReplicas({ newStore: sharing(store) });
    await logIn(a);
    auth.stop();
    await pools[1].purge('ann');
    expect(await store.listKeys('tenant/"ann"/oauth')).toEqual([]);
  });
});

describe("a guard's refusal", () => {
  test.each(['/resource', '/.well-known/oauth-authorization-server', '/register', '/token'])(
    'of %s fails the login and says why',
    async (path) => {
      const guard = { allowRequest: ({ url }) => new URL(url).pathname !== path };
      const { a, server, auth } = await twoReplicas({ guard });
      await expect(logIn(a)).rejects.toThrow(/guard/);
      expect([...server.requests, ...auth.requests].filter(({ url }) => url === path)).toEqual([]);
    },
  );

  test('of the metadata is the reason that the server failed with', async () => {
    const { a } = await twoReplicas({ guard: { allowRequest: ({ url }) => new URL(url).pathname !== '/resource' } });
    expect(a.getFailedConnections()).toEqual({ remote: expect.stringMatching(/guard/) });
  });

  test('of a refresh keeps the login', async () => {
    let isAllowed = true;
    const guard = { allowRequest: ({ url }) => isAllowed || new URL(url).pathname !== '/token' };
    const { a, auth } = await twoReplicas({ guard });
    await logIn(a);
    auth.accessTokens.clear();
    isAllowed = false;
    await expect(echoOf(a)()).rejects.toThrow(/guard/);
    isAllowed = true;
    expect(await echoOf(a)()).toBe('hello');
  });
});
