import { WebApprovals, WebQuestions } from 'mcp-patchbay';
import { firstValueFrom } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { startWorker } from '../stores/contract.js';
import { recordingLogger } from '../support/index.js';
import { collect } from '../support/manager.js';
import { confirmationOf, managerWith, outcomeOf, waiting } from './support.js';

/** A `WebApprovals` or `WebQuestions` that is closed when the test ends. */
export function open(Kind, options) {
  const requests = new Kind({ logger: recordingLogger().logger, ...options });
  onTestFinished(() => {
    requests.close();
    return requests.flush();
  });
  return requests;
}

export const listOf = (requests, tenant) => firstValueFrom(requests.watch(tenant));

/** What replicas promise on any store. `openStores` gives three handles on one empty store. */
export function replicaContract(openStores) {
  async function setUp(options, Kind = WebApprovals) {
    const stores = await openStores();
    const [a, b, c] = stores.map((store) => open(Kind, { store, ...options }));
    const hostOn = (confirmation, tenant = 'acme') => managerWith({ confirmation, store: stores[0], tenant });
    return { a, b, c, hostOn, store: stores[0] };
  }

  test('a call waits on one replica, is seen on a second and is answered on a third', async () => {
    const { a, b, c, hostOn, store } = await setUp();
    const { manager, calls } = await hostOn(a);
    const lists = collect(b.watch('acme'));
    for (const [answer, expected] of [
      ['once', 'ran'],
      ['no', 'DENIED'],
    ]) {
      const outcome = outcomeOf(manager.executeTool('write', { answer }));
      const [call] = await waiting(b, 1, 'acme');
      expect([call]).toEqual(await waiting(a, 1, 'acme'));
      await c.answer(call.id, answer, 'acme');
      expect([await outcome, await listOf(b, 'acme')]).toEqual([expected, []]);
      await expect(b.answer(call.id, 'once', 'acme')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    }
    expect(calls.map((call) => call.arguments)).toEqual([{ answer: 'once' }]);
    expect(lists.flat().map(({ args }) => args.answer)).toEqual(['once', 'no']);
    await a.flush();
    expect((await store.listKeys?.('tenant/"acme"/pending')) ?? []).toEqual([]);
  });

  test('of answers given at once, exactly one succeeds, and it is the one that counts', async () => {
    const { a, b, c } = await setUp();
    const answers = ['once', 'no', 'no', 'once'];
    for (const replicas of [
      [b, c, b, c],
      [c, c, b, b],
      [b, c, a, a],
    ]) {
      const verdict = a.requestConfirmation(confirmationOf());
      const [{ id }] = await waiting(b, 1);
      const results = await Promise.all(replicas.map((replica, at) => outcomeOf(replica.answer(id, answers[at]))));
      expect(results.toSorted((x, y) => x.localeCompare(y))).toEqual(['NOT_FOUND', 'NOT_FOUND', 'NOT_FOUND', 'ran']);
      expect(await verdict).toBe(answers[results.indexOf('ran')] === 'once');
    }
  });

  test("no tenant sees or answers another's call, and each one's records lie under its prefix", async () => {
    const { a, b, store } = await setUp();
    const tenants = ['acme', 'Acme', 'acme"/', '*', undefined];
    for (const [owner, tenant] of tenants.entries()) {
      void a.requestConfirmation(confirmationOf({ tenant, args: { owner } }));
      const [{ id, args }] = await waiting(b, 1, tenant);
      expect(args).toEqual({ owner });
      for (const other of tenants.filter((candidate) => candidate !== tenant)) {
        await expect(b.answer(id, 'once', other)).rejects.toMatchObject({ code: 'NOT_FOUND' });
      }
      const strays = (await store.listKeys?.(''))?.filter((key) => !key.startsWith('tenant/')) ?? [];
      expect(tenant === undefined ? [] : strays).toEqual([]);
    }
  });

  test('"always" is stored when the answer resolves, and releases that tool on every replica', async () => {
    const { a, b, c, hostOn } = await setUp();
    const [onA, onB] = [await hostOn(a), await hostOn(b)];
    const twins = [onA, onA, onB].map(({ manager }) => outcomeOf(manager.executeTool('write')));
    void outcomeOf(onB.manager.executeTool('read'));
    const list = await waiting(c, 4, 'acme');
    await c.answer(list.find(({ toolName }) => toolName === 'write').id, 'always', 'acme');
    expect(await outcomeOf(onB.manager.executeTool('write'))).toBe('ran');
    expect(await Promise.all(twins)).toEqual(['ran', 'ran', 'ran']);
    expect(await waiting(c, 1, 'acme')).toMatchObject([{ toolName: 'read' }]);
  });

  test('a call that is withdrawn leaves every list, and frees its place under maxPending', async () => {
    const { a, b } = await setUp({ maxPending: 1 });
    const controller = new AbortController();
    const verdict = a.requestConfirmation(confirmationOf({ signal: controller.signal }));
    const [{ id }] = await waiting(b, 1);
    await expect(b.requestConfirmation(confirmationOf())).rejects.toThrow(/maxPending/);
    controller.abort();
    await expect(b.answer(id, 'once')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    expect([await verdict, await waiting(b, 0)]).toEqual([false, []]);
    await a.flush();
    void b.requestConfirmation(confirmationOf());
    expect(await waiting(a, 1)).toHaveLength(1);
  });

  test('shows the picked context, and a bigint as its digits', async () => {
    const { a, b, hostOn } = await setUp({ showContext: ({ chat }) => ({ chat }) });
    const { manager } = await hostOn(a);
    void outcomeOf(manager.executeTool('write', { ids: [9_007_199_254_740_993n] }, { context: { chat: 7 } }));
    expect(await waiting(b, 1, 'acme')).toMatchObject([{ args: { ids: ['9007199254740993'] }, context: { chat: 7 } }]);
  });

  test('a question is checked and answered on another replica', async () => {
    const { a, b } = await setUp({ showContext: ({ chat }) => ({ chat }) }, WebQuestions);
    const requestedSchema = { type: 'object', properties: { age: { type: 'integer' } } };
    const source = { server: 'shop', tenant: 'acme', signal: new AbortController().signal, context: { chat: 7 } };
    const result = a.handler({ message: 'Age?', requestedSchema }, source);
    const [question] = await waiting(b, 1, 'acme');
    expect(question).toMatchObject({ server: 'shop', message: 'Age?', requestedSchema, context: { chat: 7 } });
    const accept = (age, tenant) => outcomeOf(b.answer(question.id, { action: 'accept', content: { age } }, tenant));
    expect([await accept(30, 'other'), await accept('old', 'acme')]).toEqual(['NOT_FOUND', 'INVALID_ARGUMENTS']);
    expect(await accept(31, 'acme')).toBe('ran');
    expect(await result).toEqual({ action: 'accept', content: { age: 31 } });
  });
}

/** What replicas in separate processes promise besides. `openStore` gives a handle, and the place that workers open. */
export function processContract(openStore) {
  test("a killed process's question leaves, and a living one's stays and is answered", async () => {
    const { store, place } = await openStore();
    const questions = open(WebQuestions, { store });
    const living = startWorker(place, 'ask');
    const [staying] = await waiting(questions, 1, 'acme');
    const killed = startWorker(place, 'ask');
    const [, { id }] = await waiting(questions, 2, 'acme');
    killed.child.kill('SIGKILL');
    await killed.exited;

    expect(await waiting(questions, 1, 'acme')).toEqual([staying]);
    await expect(questions.answer(id, { action: 'accept' }, 'acme')).rejects.toMatchObject({ code: 'NOT_FOUND' });
    await questions.answer(staying.id, { action: 'decline' }, 'acme');
    expect([await living.firstLine, await living.exited]).toEqual(['decline', 0]);
  });
}
