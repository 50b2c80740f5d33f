import { Container } from 'inversify';
import { ClientManager, clientManagerModule, MemoryStore, TOKENS, WebApprovals } from 'mcp-patchbay';
import { expect, onTestFinished, test, vi } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { confirmationOf, managerWith, outcomeOf, toolServer, waiting } from './support.js';

/** A manager's host, as its confirmation plugin gets it. */
async function hostOf(options) {
  const requestConfirmation = vi.fn(async () => true);
  const { manager } = await managerWith({ ...options, confirmation: { requestConfirmation } });
  await manager.executeTool('write');
  const [request] = requestConfirmation.mock.calls[0];
  return { manager, request, host: request.host };
}

test("gives a plugin the tenant's part of the store, and keeps the store out of a serialized request", async () => {
  const store = Object.assign(new MemoryStore(), { password: 'hunter2' });
  const { host, request } = await hostOf({ store, tenant: 'acme', limits: { maxListItems: 7 } });
  await host.store.set('own', 'value');
  expect([await store.get('tenant/"acme"/own'), host.tenant, host.limits.maxListItems]).toEqual(['value', 'acme', 7]);
  expect(JSON.stringify((await hostOf({ store })).request) + JSON.stringify(request)).not.toContain('hunter2');
});

test("makes close() wait for a plugin's background work, and logs its failure", async () => {
  const { logger, warnings } = recordingLogger();
  const { manager, host } = await hostOf({ logger });
  const events = [];
  const turns = async (count) => {
    for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
  };
  host.waitUntil(Promise.reject(new Error('The queue is down.')));
  host.waitUntil(turns(200).then(() => host.waitUntil(turns(200).then(() => events.push('flushed')))));
  await manager.close();
  events.push('closed');
  expect([events, warnings()]).toEqual([['flushed', 'closed'], [expect.stringContaining('The queue is down.')]]);
});

test('tells a plugin that its tenant has been purged', async () => {
  const store = new MemoryStore();
  const [ann, bob] = [await hostOf({ store, tenant: 'ann' }), await hostOf({ store, tenant: 'bob' })];
  expect(await ann.host.isPurged()).toBe(false);
  await testPool({ store }).purge('ann');
  expect([await ann.host.isPurged(), await bob.host.isPurged()]).toEqual([true, false]);
});

test("gives a shared server's confirmation the calling tenant's host", async () => {
  const tenants = [];
  const confirmation = { requestConfirmation: async ({ host }) => tenants.push(host.tenant) > 0 };
  const pool = testPool({ confirmation, sharedServers: { s: toolServer([{ name: 'pay' }]).config } });
  for (const tenant of ['ann', 'bob']) await pool.use(tenant, (manager) => manager.executeTool('pay'));
  expect(tenants).toEqual(['ann', 'bob']);
});

test("gives a shared server's elicitation the calling tenant's host", async () => {
  const puppet = await startPuppet();
  const elicitations = [{ mode: 'url', elicitationId: 'p', url: 'https://example.com', message: 'Pay.' }];
  puppet.answers['tools/call'] = () => Promise.reject({ code: -32042, message: 'Pay.', data: { elicitations } });
  const onElicitation = vi.fn(() => ({ action: 'decline' }));
  const pool = testPool({ onElicitation, sharedServers: { s: puppet.config() } });
  for (const tenant of ['ann', 'bob']) await outcomeOf(pool.use(tenant, (manager) => manager.executeTool('echo')));
  expect(onElicitation.mock.calls.map(([, { host }]) => host.tenant)).toEqual(['ann', 'bob']);
});

test('is the same object for an injected plugin, a transport and a search index', async () => {
  const hosts = [];
  const container = new Container();
  const transports = [{ type: 'own', create: (_, { host }) => Promise.reject(new Error(hosts.push(host))) }];
  const search = { createIndex: ({ host }) => (hosts.push(host), { update() {}, search: () => [] }) };
  container.load(clientManagerModule({ transports, search, logger: recordingLogger().logger }));
  const manager = container.get(ClientManager);
  onTestFinished(() => manager.close());
  await manager.applyConfig({ s: { type: 'own' } });
  await manager.searchTools('anything');
  expect([hosts.length >= 2, new Set([...hosts, container.get(TOKENS.Host)]).size]).toEqual([true, 1]);
});

test("a closed manager's waiting call has left a slow store", async () => {
  const store = new MemoryStore();
  const remove = store.delete.bind(store);
  store.delete = (key) => new Promise((resolve) => setTimeout(resolve, 20)).then(() => remove(key));
  const approvals = new WebApprovals({ store });
  const { manager } = await managerWith({ confirmation: approvals, tenant: 'acme' });
  const outcome = outcomeOf(manager.executeTool('write'));
  await waiting(approvals, 1, 'acme');
  await manager.close();
  expect([await store.listKeys(''), await outcome]).toEqual([[], 'CLOSED']);
});

test('a call that waits builds no list of the others while nobody reads it', async () => {
  await using approvals = new WebApprovals({ maxPending: 1000 });
  const freeze = vi.spyOn(Object, 'freeze');
  onTestFinished(() => freeze.mockRestore());
  for (let call = 0; call < 500; call++) void approvals.requestConfirmation(confirmationOf());
  await new Promise(setImmediate);
  const listsBuilt = () => freeze.mock.calls.filter(([list]) => Array.isArray(list) && list.length > 0).length;
  expect([listsBuilt(), approvals.pending().length, listsBuilt()]).toEqual([0, 500, 1]);
});
