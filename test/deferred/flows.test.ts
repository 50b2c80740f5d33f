import { confirmationRules, ServerManager } from 'mcp-patchbay';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { describe, expect, test } from 'vitest';
import { FLOWS } from './flows.mjs';
import { shop, statesOf } from './support.js';

const REFUND = [['refund', { amount: 5 }]];
const allowLook = confirmationRules([{ action: 'allow', tool: 'look' }]);

describe.each(Object.entries(FLOWS))('%s', (name, { ask, answer }) => {
  /** A graph takes a call that it cannot find for a new one, and asks about that. The others tell the model. */
  const isRefusal = ({ requests, text }) => text.includes('NOT_FOUND') || (name.startsWith('Lang') && requests === 1);

  test('an approval runs the stored call, and a repeated one runs nothing again', async () => {
    const { open, sent } = await shop();
    const { requests, saved } = await ask(await open(), REFUND);
    expect([requests, sent()]).toEqual([1, []]);
    const manager = await open();
    for (const chatUser of ['ann', 'bob'])
      expect(await answer(manager, saved, [true], { chatUser })).toMatchObject({ requests: 0, text: 'refund 1' });
    expect(sent()).toEqual([{ amount: 5 }]);
    expect(await manager.deferredCalls.list()).toMatchObject([
      { state: 'completed', toolCallId: 'call_0', decision: { by: 'ann' } },
    ]);
  });

  test('a rejection is stored and reaches the model, and cannot be turned into an approval', async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const { saved } = await ask(manager, REFUND);
    expect((await answer(manager, saved, ['Too much.'])).text).toContain('Too much.');
    expect(await manager.deferredCalls.list()).toMatchObject([{ state: 'denied', decision: { reason: 'Too much.' } }]);
    expect([(await answer(manager, saved, [true])).text, sent()]).toEqual([
      expect.stringMatching(/DENIED.*Too much/),
      [],
    ]);
  });

  test("an edited history runs nothing, and nor does another tenant's or one that no store knows", async () => {
    const { open, sent } = await shop();
    const manager = await open({ tenant: 'acme' });
    const { saved } = await ask(manager, [['refund', { account: 'account-1' }]]);
    const attempts = [
      [manager, saved.replaceAll('account-1', 'account-2')],
      [await open({ tenant: 'other' }), saved],
      [await (await shop()).open({ tenant: 'acme' }), saved],
    ];
    for (const [source, history] of attempts) expect(await answer(source, history, [true])).toSatisfy(isRefusal);
    expect([sent(), (await statesOf(manager))[0]]).toEqual([[], 'pending']);
  });

  test('conversations that are exactly alike, ids included, each run their own call once', async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const first = await ask(manager, REFUND);
    expect((await answer(manager, first.saved, [true])).text).toBe('refund 1');
    const [second, third] = [await ask(manager, REFUND), await ask(manager, REFUND)];
    expect((await answer(manager, first.saved, [true])).text).toBe('refund 1');
    expect(await statesOf(manager)).toEqual(['completed', 'pending', 'pending']);
    for (let round = 0; round < 2; round++) {
      expect((await answer(manager, second.saved, [true])).text).toBe('refund 2');
      expect((await answer(manager, third.saved, [true])).text).toBe('refund 3');
    }
    expect(sent()).toHaveLength(3);
  });

  test('each call of a step gets its own answer, and an allowed one runs once', async () => {
    const { open, sent } = await shop();
    const manager = await open({ confirmation: [allowLook, 'defer'] });
    const calls = [
      ['refund', { amount: 1 }],
      ['look', { amount: 2 }],
      ['refund', { amount: 3 }],
      ['refund', { amount: 'all' }],
    ];
    const { requests, saved } = await ask(manager, calls);
    expect(requests).toBe(2);
    expect((await answer(manager, saved, ['No.', true])).requests).toBe(0);
    expect(
      sent()
        .map(({ amount }) => amount)
        .sort((a, b) => a - b),
    ).toEqual([2, 3]);
  });

  test('middleware and plugins see each call once, and the stored call is what middleware made', async () => {
    const { open, sent } = await shop();
    const seen = [];
    const manager = await open({
      middleware: (call, next) => (seen.push('middleware'), next({ ...call, args: { amount: seen.length } })),
      confirmation: [{ requestConfirmation: async () => void seen.push('plugin') }, allowLook, 'defer'],
    });
    expect(await ask(manager, [['look', {}]])).toMatchObject({ requests: 0, text: 'look 1' });
    await answer(manager, (await ask(manager, REFUND)).saved, [true]);
    expect([seen, sent()]).toEqual([
      ['middleware', 'plugin', 'middleware', 'plugin'],
      [{ amount: 1 }, { amount: 3 }],
    ]);
  });

  test('a middleware that lets one call through at a time does not block a step', async () => {
    const { open, sent } = await shop();
    let last = Promise.resolve();
    const middleware = (call, next) => (last = last.catch(() => {}).then(() => next(call)));
    const manager = await open({ middleware, confirmation: [allowLook, 'defer'] });
    const { text } = await ask(
      manager,
      [1, 2, 3].map((amount) => ['look', { amount }]),
    );
    expect([text.split('|').sort(), sent().length]).toEqual([['look 1', 'look 2', 'look 3'], 3]);
  });

  test("with approveInChat: false, only the inbox's decision counts, whichever adapter gets the answer", async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const options = { approveInChat: ({ args }) => args.amount < 5 };
    const { saved } = await ask(manager, REFUND, options);
    const [{ id }] = await manager.deferredCalls.list();
    await answer(manager, saved, ['No.'], options);
    await answer(manager, saved, [true]);
    const early = await answer(manager, saved, [true], options);
    expect([sent(), await statesOf(manager)]).toEqual([[], ['pending']]);
    // A graph goes on waiting. The others tell the model.
    expect([early.requests, early.text.includes(id)]).toEqual(name.startsWith('Lang') ? [1, false] : [0, true]);
    await manager.deferredCalls.approve(id, { by: 'lead' });
    expect((await answer(manager, early.requests ? early.saved : saved, [true], options)).text).toBe('refund 1');

    const small = await ask(manager, [['refund', { amount: 4 }]], options);
    expect((await answer(manager, small.saved, [true], options)).text).toBe('refund 2');
  });

  test('a call that the inbox has run gives its result, and one that it has denied gives the reason', async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const { saved } = await ask(
      manager,
      [1, 2].map((amount) => ['refund', { amount }]),
    );
    const [first, second] = (await manager.deferredCalls.list()).sort((a, b) => a.args.amount - b.args.amount);
    await manager.deferredCalls.approve(first.id, { always: true });
    await manager.deferredCalls.run(first.id);
    await manager.deferredCalls.deny(second.id, { reason: 'Twice.' });
    const { text } = await answer(manager, saved, [true, true]);
    expect([text, sent()]).toEqual([expect.stringMatching(/^(?=.*refund 1)(?=.*DENIED.*Twice)/), [{ amount: 1 }]]);
  });

  test("through use_tool_from_server and a toolset, another user's toolset runs nothing", async () => {
    const { open, sent } = await shop();
    const contexts = [];
    const interceptors = ({ context }, next) => (contexts.push(context), next());
    const manager = await open({ confirmation: 'allow', interceptors });
    let clock = 0;
    const bind = { account: ({ context }) => context, amount: () => ++clock };
    const agentOf = (context, more = {}) =>
      new ServerManager(
        manager.toolset({ context, confirmation: 'defer', overrides: [{ tool: 'refund', bind }], ...more }),
      );
    const input = { server_name: 'shop', tool_name: 'refund', tool_input: { account: 'bob' } };
    const { requests, saved } = await ask(agentOf('ann'), [['use_tool_from_server', input]]);
    expect([requests, saved.includes('"ann')]).toEqual([1, false]);
    for (const other of [
      agentOf('bob'),
      agentOf('ann', { overrides: [] }),
      agentOf('ann', { exclude: [{ tool: 'refund' }] }),
    ])
      expect(await answer(other, saved, [true])).toSatisfy(isRefusal);
    expect(sent()).toEqual([]);
    expect((await answer(agentOf('ann'), saved, [true])).text).toBe('refund 1');
    expect([sent(), contexts]).toEqual([[{ account: 'ann', amount: 1 }], ['ann']]);
  });

  test('a bound value that differs in each request passes only for the same chatUser', async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const toolsetOf = (account, context?) =>
      manager.toolset({ context, overrides: [{ tool: 'refund', bind: { account } }] });
    const { saved } = await ask(toolsetOf('request-1'), REFUND, { chatUser: 'ann' });
    for (const options of [{ chatUser: 'bob' }, {}])
      expect(await answer(toolsetOf('request-2'), saved, [true], options)).toSatisfy(isRefusal);
    const token = ({ context }) => `${context} ${crypto.randomUUID()}`;
    const signed = await ask(toolsetOf(token, 'ann'), [['refund', {}]]);
    expect([await answer(toolsetOf(token, 'bob'), signed.saved, [true]), sent()]).toEqual([
      expect.toSatisfy(isRefusal),
      [],
    ]);
    await answer(toolsetOf('request-3'), saved, [true], { chatUser: 'ann' });
    expect(sent()).toEqual([{ amount: 5, account: 'request-1' }]);
  });

  test('what finds a call is dropped with the call', async () => {
    const { open, store } = await shop();
    const manager = await open({ deferredCalls: { maxCalls: 2 } });
    for (let amount = 0; amount < 5; amount++)
      await answer(manager, (await ask(manager, [['refund', { amount }]])).saved, ['No.']);
    expect(await store.listKeys('deferred-request/')).toHaveLength(2);
  });

  test("a program's call asks for no approval in the chat, and the model is told its id", async () => {
    const manager = await (await shop()).open();
    const { requests, text } = await ask(new CodeMode(manager), [
      ['run_code', { code: 'await tools.shop.refund({})' }],
    ]);
    expect([requests, text]).toEqual([0, expect.stringContaining((await manager.deferredCalls.list())[0].id)]);
  });
});
