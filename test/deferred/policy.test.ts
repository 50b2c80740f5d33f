import { ContainerModule } from 'inversify';
import { confirmationRules, ServerManager, TOKENS } from 'mcp-patchbay';
import { anthropicTools } from 'mcp-patchbay/agents';
import { CodeMode } from 'mcp-patchbay/code-mode';
import { serveGateway } from 'mcp-patchbay/gateway';
import { expect, onTestFinished, test } from 'vitest';
import { connectHost } from '../gateway/support.js';
import { codeOf, ERAS } from '../support/eras.js';
import { recordingLogger, textOf } from '../support/index.js';
import { collect, testManager } from '../support/manager.js';
import { approved, defer, errorOf, REFUND, shop, statesOf, wrapStore } from './support.js';

const rules = (action, tool) => confirmationRules([{ action, tool }]);

test('only valid calls that no plugin decides are deferred', async () => {
  const { open, sent } = await shop({ tools: [REFUND, 'look', 'wipe'] });
  const manager = await open({ confirmation: [rules('allow', 'look'), rules('deny', 'wipe'), 'defer'] });
  const calls = [['look'], ['wipe'], ['refund', { amount: 'all' }], ['refund']] as const;
  const codes = await Promise.all(calls.map(([name, args]) => codeOf(manager.executeTool(name, args))));
  expect(codes).toEqual(['ok', 'DENIED', 'INVALID_ARGUMENTS', 'APPROVAL_REQUIRED']);
  expect(await codeOf(manager.getClient('shop').callTool('refund'))).toBe('APPROVAL_REQUIRED');
  expect(await codeOf(manager.startTask('refund'))).toBe('APPROVAL_REQUIRED');
  expect([sent().length, await statesOf(manager)]).toEqual([1, ['pending', 'pending', 'pending']]);
});

test.each([[['defer', 'allow']], [['prompt', 'defer']], [['defer', rules('allow', '*')]]])(
  "'defer' is refused where it or what follows would never apply: %j",
  (confirmation) => expect(() => testManager({ confirmation })).toThrow(/'defer'/),
);

test('a bound plugin can allow a call without its being deferred', async () => {
  const plugin = new ContainerModule(
    ({ bind }) => void bind(TOKENS.Confirmation).toConstantValue(rules('allow', 'look')),
  );
  const manager = await (await shop()).open({ modules: [plugin] });
  expect([await codeOf(manager.executeTool('look')), await codeOf(manager.executeTool('refund'))]).toEqual([
    'ok',
    'APPROVAL_REQUIRED',
  ]);
});

test('"always" can be given by a process with no servers, and ends with the definition', async () => {
  const { open, store, puppet } = await shop();
  const manager = await open();
  const [id, other] = [await defer(manager), await defer(manager)];
  await testManager({ store }).deferredCalls.approve(id, { always: true });
  expect(textOf(await manager.executeTool('refund'))).toBe('refund 1');
  expect((await manager.deferredCalls.get(other)).state).toBe('pending');
  expect(await manager.approvals.list()).toEqual([{ server: 'shop', tool: 'refund' }]);
  puppet.setTools([{ ...REFUND, description: 'New.' }]);
  await manager.updateTools('shop');
  expect((await manager.deferredCalls.get(await defer(manager))).changes).toEqual([
    { path: 'description', after: 'New.' },
  ]);
});

test('the first decision stands, and a later "always" grants nothing', async () => {
  const manager = await (await shop()).open();
  const { deferredCalls } = manager;
  const [yes, no] = [await defer(manager), await defer(manager)];
  const first = await deferredCalls.approve(yes, { by: 'first' });
  expect(await deferredCalls.approve(yes, { by: 'second', always: true })).toEqual(first);
  expect(await codeOf(deferredCalls.deny(yes))).toBe('INVALID_ARGUMENTS');
  await deferredCalls.deny(no, { reason: 'Over the limit.' });
  for (const failing of [deferredCalls.approve(no, { always: true }), deferredCalls.run(no)].map(errorOf))
    expect(await failing).toMatchObject({
      code: 'DENIED',
      message: 'The call to "refund" was denied: Over the limit.',
    });
  expect([await statesOf(manager), await manager.approvals.list()]).toEqual([['approved', 'denied'], []]);
  expect(await codeOf(deferredCalls.approve(yes, { alway: true }))).toBe('INVALID_CONFIG');
});

test("what middleware made of a call is stored, and a middleware's retries are one call", async () => {
  const { open, puppet } = await shop();
  let passes = 0;
  const middleware = async (call, next) => {
    passes++;
    const changed = { ...call, args: { amount: 7 }, meta: { trace: 't1' } };
    return next(changed).catch(() => next(changed));
  };
  const manager = await open({ middleware });
  const events = collect(manager.calls$);
  const id = await approved(manager);
  (await manager.deferredCalls.get(id)).args.amount = 1000;
  await manager.deferredCalls.run(id, { context: 'later' });
  await manager.deferredCalls.run(id);
  expect(puppet.paramsOf('tools/call')).toMatchObject([{ arguments: { amount: 7 }, _meta: { trace: 't1' } }]);
  expect([passes, await statesOf(manager)]).toEqual([1, ['completed']]);
  expect(events).toMatchObject([{ error: { code: 'APPROVAL_REQUIRED' } }, { outcome: 'ok', context: 'later' }]);
});

test("a call's context is stored only as far as showContext picks it", async () => {
  const { open, store } = await shop();
  const { logger, warnings } = recordingLogger();
  const context = { chat: 'c1', accessToken: 'secret-token' };
  const picks = [undefined, ({ chat }) => ({ chat }), () => new Map()];
  for (const showContext of picks) await defer(await open({ logger, deferredCalls: { showContext } }), {}, { context });
  const calls = await (await open()).deferredCalls.list();
  expect(calls.map((call) => call.context)).toEqual([undefined, { chat: 'c1' }, undefined]);
  expect(String(await Promise.all((await store.listKeys('')).map((key) => store.get(key))))).not.toContain(
    'secret-token',
  );
  expect(warnings()).toEqual([expect.stringContaining('showContext')]);
});

test('a caller who gives up while the call is stored leaves none behind', async () => {
  const scene = await shop();
  const abort = new AbortController();
  const store = wrapStore(scene.store, (method, _, proceed) => (method === 'setIfAbsent' && abort.abort(), proceed()));
  const manager = await scene.open({ store });
  expect(await codeOf(manager.executeTool('refund', {}, { signal: abort.signal }))).toBe('ABORTED');
  await manager.close();
  expect(await scene.store.listKeys('deferred-call/')).toEqual([]);
});

test("a toolset's call is stored once with its bound values, and only if no other layer denies it", async () => {
  const { open, sent } = await shop();
  const options = { confirmation: 'defer', overrides: [{ tool: 'refund', bind: { account: 'north' } }] } as const;
  const strict = await open({ confirmation: 'deny' });
  expect([await codeOf(strict.toolset(options).executeTool('refund')), await statesOf(strict)]).toEqual(['DENIED', []]);

  const manager = await open();
  const error = await errorOf(manager.toolset(options).executeTool('refund', { account: 'south' }));
  expect(JSON.stringify(error)).not.toContain('north');
  expect(JSON.parse(JSON.stringify(error)).deferredCallId).toBe(error.deferredCall.id);
  await manager.deferredCalls.approve(error.deferredCall.id, { always: true });
  await manager.deferredCalls.run(error.deferredCall.id);
  await manager.toolset(options).executeTool('refund');
  expect([sent(), await statesOf(manager)]).toEqual([[{ account: 'north' }, { account: 'north' }], ['completed']]);
  expect('deferredCalls' in manager.toolset(options)).toBe(false);
});

test('a plain adapter, a Server Manager and a program tell the model that the call waits, with its id', async () => {
  const { open, sent } = await shop();
  const manager = await open();
  const calls = [
    [manager, 'refund', {}],
    [new ServerManager(manager), 'use_tool_from_server', { server_name: 'shop', tool_name: 'refund' }],
    [new CodeMode(manager), 'run_code', { code: 'await tools.shop.refund({})' }],
  ] as const;
  for (const [source, name, input] of calls) {
    const answer = JSON.stringify(await anthropicTools(source).run([{ type: 'tool_use', id: 't', name, input }]));
    expect(answer).toContain(`waits for approval, with the id ${(await manager.deferredCalls.list()).at(-1).id}`);
  }
  expect([sent(), await statesOf(manager)]).toEqual([[], ['pending', 'pending', 'pending']]);
});

test.each(ERAS)('the gateway tells a %s client that the call waits, with its id', async (era) => {
  const { open, sent } = await shop();
  const manager = await open();
  const gateway = await serveGateway(manager, { http: { port: 0, token: false } });
  onTestFinished(() => gateway.close());
  const result = await (await connectHost(era, gateway)).client.callTool({ name: 'refund', arguments: {} });
  const [{ id }] = await manager.deferredCalls.list();
  expect([result.isError, textOf(result), sent()]).toEqual([
    true,
    expect.stringContaining(`waits for approval, with the id ${id}`),
    [],
  ]);
});
