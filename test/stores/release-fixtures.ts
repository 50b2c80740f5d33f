import { EmbeddingSearch, EncryptedStore, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { waiting } from '../confirmation/support.js';
import issuer from '../fixtures/issuer-0.2.0.json' with { type: 'json' };
import { callbackFrom, skipAhead } from '../oauth/support.js';
import { recordingLogger, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { crm, embed, keys, ledger, model, oauth, startCrm } from './release-scene.js';
import { unixOnly } from '../support/platform.js';

const DAY_MS = 24 * 60 * 60_000;

/** The issuer, knowing the clients and tokens that it gave to release 0.2.0. */
async function restoreCrm() {
  const server = await startCrm();
  for (const table of ['clients', 'accessTokens', 'refreshTokens']) {
    for (const [key, value] of Object.entries(issuer[table])) server.auth[table].set(key, value);
  }
  return server;
}

/** Tests that each record of release 0.2.0 is used. `restore` gives a store with a fresh copy of them. */
export function describeRelease020(kind: 'folder' | 'redis', restore) {
  async function open(tenant, { laterMs = 0 } = {}) {
    const plain = await restore();
    skipAhead(issuer.writtenAt + laterMs - Date.now());
    const { logger, warnings } = recordingLogger();
    const store = tenant === 'vault' ? new EncryptedStore(plain, { keys }) : plain;
    const confirmation = { requestConfirmation: async ({ approval }) => (await approval.recall()).approved };
    return { options: { store, logger, oauth, confirmation }, store, warnings };
  }

  describe.each([undefined, 'ann', 'vault'])('what release 0.2.0 stored for the tenant %s', (tenant) => {
    it('lists a stdio server without starting it, with its vectors, and calls it without asking', async () => {
      unixOnly('the record is of a server whose cwd is /');
      // In a folder, only the renewal in metadata/ keeps the caches until then.
      const { options, warnings } = await open(tenant, { laterMs: 29 * DAY_MS });
      const embedded = vi.fn(embed);
      const manager = testManager({ ...options, tenant, search: new EmbeddingSearch({ embed: embedded, model }) });
      await manager.connectServer('ledger', { ...ledger, lazy: true });

      expect(await manager.searchTools('balance')).toMatchObject([{ tool: { description: 'Gives the balance.' } }]);
      expect(embedded.mock.calls).toEqual([[['balance']]]);
      expect(manager.getClient('ledger').isConnected()).toBe(false);
      expect([textOf(await manager.executeTool('balance')), warnings()]).toEqual(['42', []]);
    });

    it('lists a remote server without a request, and calls it without a login or a question', async () => {
      const [server, { options, warnings }] = [await restoreCrm(), await open(tenant)];
      const manager = testManager({ ...options, tenant });
      await manager.connectServer('crm', { ...crm, lazy: true });
      expect([Object.keys(await manager.getAllTools()), server.requests]).toEqual([['echo'], []]);

      expect(textOf(await manager.executeTool('echo', { text: 'stored' }))).toBe('stored');
      expect([server.refusals, server.auth.requests, warnings()]).toEqual([0, [], []]);
      server.auth.accessTokens.clear();
      expect(textOf(await manager.executeTool('echo', { text: 'refreshed' }))).toBe('refreshed');
      expect([server.auth.refreshes().length, server.auth.logins]).toEqual([1, []]);
      expect(await manager.approvals.list()).toEqual([
        { server: 'crm', tool: 'echo' },
        { server: 'ledger', tool: 'balance' },
      ]);
    });

    it('begins a login with the client that was registered', async () => {
      const [server, { options }] = [await restoreCrm(), await open(tenant)];
      const manager = testManager({ ...options, tenant });
      await manager.connectServer('crm', { ...crm, lazy: true });
      const clientId = new URL((await manager.beginLogin('crm')).url).searchParams.get('client_id');
      expect(Object.keys(issuer.clients)).toContain(clientId);
      expect(server.auth.requests.filter(({ url }) => url === '/register')).toEqual([]);
    });

    it('completes the login that was begun', async () => {
      const [server, { options }] = [await restoreCrm(), await open(tenant)];
      const manager = testManager({ ...options, tenant });
      await manager.connectServer('crm', { ...crm, lazy: true });
      const callback = await callbackFrom({ url: issuer.loginLinks[kind][tenant ?? ''] });
      expect(await manager.completeLogin(callback)).toEqual({ server: 'crm' });
      await manager.executeTool('echo', { text: 'hi' });
      const token = server.calls().at(-1).headers.authorization.slice('Bearer '.length);
      expect(server.auth.accessTokens.get(token)).toBe(server.auth.logins[0]);
    });
  });

  it.each([undefined, 'cy'])('shows what waits on a replica of release 0.2.0, for the tenant %s', async (tenant) => {
    const { options, store, warnings } = await open(tenant);
    const lists = [WebApprovals, WebQuestions].map((List) => new List({ store, logger: options.logger }));
    onTestFinished(() => Promise.all(lists.map((list) => (list.close(), list.flush()))).then(() => {}));
    expect(await Promise.all(lists.map((list) => waiting(list, 1, tenant)))).toMatchObject([
      [{ server: 'ledger', toolName: 'balance', args: { year: 2026 } }],
      [{ server: 'ledger', message: 'Which year?' }],
    ]);
    expect(warnings()).toEqual([]);
  });

  it('opens the tenants that a pool of release 0.2.0 reloaded and purged, and waits for its open manager', async () => {
    const { options, store, warnings } = await open();
    const pool = testPool(options);
    await Promise.all([pool.get('cy'), pool.get('gone')]);
    expect([pool.size, await store.listKeys('damaged/'), warnings()]).toEqual([2, [], []]);

    await pool.purge('cy');
    expect(warnings()).toEqual([expect.stringContaining('without 1 of the replicas')]);
    expect(await store.listKeys('tenant/"cy"/')).toEqual([]);
  });

  it.each(['ann', 'vault'])('purges and revokes what release 0.2.0 stored for %s, and no more', async (tenant) => {
    const [server, { options, store }] = [await restoreCrm(), await open(tenant)];
    const kindsOf = async (name) => (await store.listKeys(`tenant/"${name}"/`)).map((key) => key.split('/')[2]).sort();
    const [ann, vault] = [await kindsOf('ann'), await kindsOf('vault')];
    await testPool(options).purge(tenant);
    expect([await kindsOf('ann'), await kindsOf('vault')]).toEqual(tenant === 'ann' ? [[], vault] : [ann, []]);
    expect([ann.length, server.auth.refreshTokens.size]).toEqual([10, Object.keys(issuer.refreshTokens).length - 1]);
  });
}
