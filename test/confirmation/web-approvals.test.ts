import { MemoryStore, WebApprovals } from 'mcp-patchbay';
import { firstValueFrom, lastValueFrom } from 'rxjs';
import { expect, test, vi } from 'vitest';
import { recordingLogger } from '../support/index.js';
import { collect } from '../support/manager.js';
import { confirmationOf, managerWith, outcomeOf, waiting } from './support.js';

async function setUp(options, managerOptions) {
  const approvals = new WebApprovals(options);
  return { approvals, ...(await managerWith({ confirmation: approvals, ...managerOptions })) };
}

test('streams waiting calls and takes each answer by id', async () => {
  const { approvals, manager, calls } = await setUp();
  const lists = collect(approvals.watch());
  const first = outcomeOf(manager.executeTool('write', { path: 'a' }));
  await waiting(approvals, 1);
  const second = outcomeOf(manager.executeTool('write', { path: 'b' }));
  const [a, b] = await waiting(approvals, 2);
  expect(JSON.parse(JSON.stringify(a))).toMatchObject({ server: 'files', toolName: 'write', args: { path: 'a' } });
  expect(calls).toEqual([]);

  await approvals.answer(b.id, 'once');
  expect(await second).toBe('ran');
  await approvals.answer(a.id, 'no');
  expect(await first).toBe('DENIED');
  expect(calls.map((call) => call.arguments)).toEqual([{ path: 'b' }]);
  expect(lists).toEqual([[], [a], [a, b], [a], []]);
  await expect(approvals.answer(a.id, 'once')).rejects.toMatchObject({ code: 'NOT_FOUND' });
});

test('an answer that is not one of the three leaves the call waiting', async () => {
  const { approvals, manager } = await setUp();
  void outcomeOf(manager.executeTool('write'));
  const [{ id }] = await waiting(approvals, 1);
  for (const answer of ['yes', true, undefined]) {
    await expect(approvals.answer(id, answer)).rejects.toMatchObject({ code: 'INVALID_ARGUMENTS' });
  }
  expect(approvals.pending()).toHaveLength(1);
});

test('denies on timeout', async () => {
  const { approvals, manager } = await setUp({ timeout: 20 });
  await expect(manager.executeTool('write')).rejects.toMatchObject({
    code: 'DENIED',
    message: expect.stringMatching(/Nobody answered/),
  });
  expect(approvals.pending()).toEqual([]);
});

test.each([
  ['the caller aborts', (_, controller) => controller.abort()],
  ['the server is removed', (manager) => manager.removeClient('files')],
  ['the manager closes', (manager) => manager.close()],
])('withdraws the request when %s', async (_, giveUp) => {
  const { approvals, manager, calls } = await setUp();
  const controller = new AbortController();
  const outcome = outcomeOf(manager.executeTool('write', {}, { signal: controller.signal }));
  await waiting(approvals, 1);
  await giveUp(manager, controller);
  expect(await outcome).not.toBe('ran');
  expect(approvals.pending()).toEqual([]);
  expect(calls).toEqual([]);
});

test('"always" covers waiting and later calls of that tool until it changes', async () => {
  const { approvals, manager, replaceTools } = await setUp();
  const outcomes = ['write', 'write', 'read'].map((name) => outcomeOf(manager.executeTool(name)));
  const list = await waiting(approvals, 3);
  await approvals.answer(list.find(({ toolName }) => toolName === 'write').id, 'always');
  expect(approvals.pending()).toMatchObject([{ toolName: 'read' }]);
  await approvals.answer(approvals.pending()[0].id, 'always');
  expect(await Promise.all(outcomes)).toEqual(['ran', 'ran', 'ran']);
  expect(await outcomeOf(manager.executeTool('write'))).toBe('ran');

  const changed = firstValueFrom(manager.toolChanges$);
  await replaceTools([{ name: 'write', description: 'Uploads a file.' }, { name: 'read' }]);
  await changed;
  expect(await outcomeOf(manager.executeTool('read'))).toBe('ran');
  void outcomeOf(manager.executeTool('write'));
  const [{ changes }] = await waiting(approvals, 1);
  expect(changes).toEqual([{ path: 'description', before: 'Writes a file.', after: 'Uploads a file.' }]);
});

test('asks again when the store cannot be read', async () => {
  const store = new MemoryStore();
  const { approvals, manager } = await setUp({}, { store });
  for (const answer of ['always', 'once']) {
    const outcome = outcomeOf(manager.executeTool('write'));
    await approvals.answer((await waiting(approvals, 1))[0].id, answer);
    expect(await outcome).toBe('ran');
    vi.spyOn(store, 'get').mockRejectedValue(new Error('down'));
  }
});

test("one tenant never sees, answers or inherits another's approval", async () => {
  const [approvals, store] = [new WebApprovals({ maxPending: 1 }), new MemoryStore()];
  const tenants = ['a', 'b', '', 'undefined', undefined];
  const lists = tenants.map((tenant) => collect(approvals.watch(tenant)));
  const hosts = await Promise.all(tenants.map((tenant) => managerWith({ confirmation: approvals, store, tenant })));
  const outcomes = hosts.map(({ manager }, owner) => outcomeOf(manager.executeTool('write', { owner })));

  for (const [owner, tenant] of tenants.entries()) {
    const [{ id }] = await waiting(approvals, 1, tenant);
    for (const other of tenants.filter((candidate) => candidate !== tenant)) {
      await expect(approvals.answer(id, 'once', other)).rejects.toMatchObject({ code: 'NOT_FOUND' });
    }
    await approvals.answer(id, owner === 0 ? 'always' : 'no', tenant);
    expect(lists[owner].flat().map(({ args }) => args.owner)).toEqual([owner]);
  }
  expect(await Promise.all(outcomes)).toEqual(['ran', 'DENIED', 'DENIED', 'DENIED', 'DENIED']);
  void outcomeOf(hosts[1].manager.executeTool('write'));
  expect(await waiting(approvals, 1, 'b')).toMatchObject([{ changes: [] }]);
});

test('refuses at once past maxPending', async () => {
  const { approvals, manager } = await setUp({ maxPending: 1 });
  void outcomeOf(manager.executeTool('write'));
  await waiting(approvals, 1);
  await expect(manager.executeTool('read')).rejects.toThrow(/maxPending/);
});

test('a subscriber that answers at once leaves no other with a stale list', async () => {
  const { approvals, manager } = await setUp();
  approvals.watch().subscribe(([first]) => first && void approvals.answer(first.id, 'once'));
  const lists = collect(approvals.watch());
  expect(await outcomeOf(manager.executeTool('write'))).toBe('ran');
  expect(lists.at(-1)).toEqual([]);
});

test('close() denies what waits and completes the streams', async () => {
  const { approvals, manager } = await setUp();
  const last = lastValueFrom(approvals.watch());
  const outcome = outcomeOf(manager.executeTool('write'));
  await waiting(approvals, 1);
  approvals.close();
  expect([await outcome, await outcomeOf(manager.executeTool('write'))]).toEqual(['DENIED', 'DENIED']);
  expect(await last).toEqual([]);
  expect(await lastValueFrom(approvals.watch())).toEqual([]);
});

test.each([{ timeout: 0 }, { timeout: '5s' }, { maxPending: Number.NaN }])('refuses %o', (options) => {
  expect(() => new WebApprovals(options)).toThrow(`needs "${Object.keys(options)[0]}" to be`);
});

const cycle = {};
cycle.self = cycle;

test.each([
  [
    { chat: 7, tags: ['a', null], absent: undefined },
    { chat: 7, tags: ['a', null] },
  ],
  ['chat-7', 'chat-7'],
  [{ request: new Map() }, undefined],
  [{ chat: 7, reply() {} }, undefined],
  [cycle, undefined],
])('shows what showContext picks only if it is JSON (%#)', async (context, shown) => {
  const approvals = new WebApprovals({ showContext: (whole) => whole, logger: recordingLogger().logger });
  void approvals.requestConfirmation(confirmationOf({ context }));
  expect((await waiting(approvals, 1))[0].context).toEqual(shown);
  approvals.close();
});
