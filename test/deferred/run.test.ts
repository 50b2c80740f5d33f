import { AsyncLocalStorage } from 'node:async_hooks';
import { expect, test } from 'vitest';
import { codeOf, ERAS } from '../support/eras.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { textOf } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { never, text } from '../support/puppet.js';
import { approved, defer, errorOf, REFUND, shop, statesOf } from './support.js';

test('a process with another policy runs an approved call without asking', async () => {
  const { open, store } = await shop();
  const id = await approved(await open());
  expect(await codeOf(testManager({ store }).deferredCalls.run(id))).toBe('NOT_FOUND');
  expect(textOf(await (await open({ confirmation: 'prompt' })).deferredCalls.run(id))).toBe('refund 1');
});

test.each(ERAS)('%s: retryTools does not send it again after a lost connection', async (era) => {
  const { open, puppet, sent } = await shop({ era });
  const manager = await open({ config: { retryTools: ['*'] } });
  puppet.answers['tools/call'] = () => (puppet.drop(), never());
  const id = await approved(manager);
  for (let run = 0; run < 2; run++) expect(await codeOf(manager.deferredCalls.run(id))).toBe('OUTCOME_UNKNOWN');
  expect([sent().length, await statesOf(manager)]).toEqual([1, ['unknown']]);
});

test.each([
  ['one after another', async (_, next) => (await next(), next())],
  ['at once', async (_, next) => (await Promise.all([next(), next()]))[1]],
])("an interceptor's further calls of next, %s, get the first answer", async (_, interceptors) => {
  const { open, sent } = await shop();
  const manager = await open({ interceptors });
  expect([textOf(await manager.deferredCalls.run(await approved(manager))), sent().length]).toEqual(['refund 1', 1]);
});

test('interceptors see the call once, and what they return is what later runs give', async () => {
  const seen = [];
  const interceptors = async ({ method, params, context }, next) => {
    seen.push([method, params.name, params.arguments, context]);
    return text(`${textOf(await next())}, checked`);
  };
  const manager = await (await shop()).open({ interceptors });
  const id = await approved(manager);
  const results = await Promise.all([1, 2].map(() => manager.deferredCalls.run(id, { context: 'lead' })));
  expect(results.map(textOf)).toEqual(['refund 1, checked', 'refund 1, checked']);
  expect(seen).toEqual([['tools/call', 'refund', { amount: 5 }, 'lead']]);
});

test('a call that an interceptor refuses can be run again, and its late next sends nothing', async () => {
  const { open, sent } = await shop();
  let late;
  const manager = await open({
    interceptors: (_, next) => (late ? next() : ((late = next), Promise.reject(new Error('Too many.')))),
  });
  const id = await approved(manager);
  await expect(manager.deferredCalls.run(id)).rejects.toThrow('Too many.');
  expect([await codeOf(late()), await statesOf(manager)]).toEqual(['ABORTED', ['approved']]);
  expect([textOf(await manager.deferredCalls.run(id)), sent().length]).toEqual(['refund 1', 1]);
});

test('a call that an interceptor gives up on while it waits for a slot is sent only by the next run', async () => {
  const { open, puppet, sent } = await shop();
  let givesUp = false;
  const interceptors = (_, next) => (givesUp ? (next().catch(() => {}), Promise.reject(new Error('Slow.'))) : next());
  const manager = await open({ interceptors, config: { maxConcurrent: 1 } });
  const [first, second] = [await approved(manager, { amount: 1 }), await approved(manager, { amount: 2 })];
  const release = puppet.hold();
  const running = manager.deferredCalls.run(first);
  await expect.poll(sent).toHaveLength(1);
  givesUp = true;
  await expect(manager.deferredCalls.run(second)).rejects.toThrow('Slow.');
  givesUp = false;
  release();
  await running;
  await manager.deferredCalls.run(second);
  expect(sent()).toEqual([{ amount: 1 }, { amount: 2 }]);
});

test('a call whose server is down stays approved', async () => {
  const { open, puppet } = await shop();
  const manager = await open();
  const id = await approved(manager);
  puppet.stop();
  await expect.poll(() => manager.servers()[0].state).not.toBe('ready');
  expect([await codeOf(manager.deferredCalls.run(id)), await statesOf(manager)]).toEqual([
    'CONNECT_FAILED',
    ['approved'],
  ]);
});

test.each(ERAS)(
  '%s: a call that is refused with 401 can be run again, and one that meets a 500 cannot',
  async (era) => {
    const puppet = await startHttpPuppet({ era });
    const manager = testManager({ confirmation: 'defer' });
    puppet.answers['tools/list'] = () => ({ tools: [REFUND] });
    await manager.connectServer('shop', puppet.config({ oauth: false }));
    const id = await approved(manager);
    const codes = [];
    for (const status of [401, 500, 200]) {
      puppet.answers['tools/call'] = (_, { response }) => (response.writeHead(status).end(), never());
      codes.push(await codeOf(manager.deferredCalls.run(id)));
    }
    expect([codes, puppet.paramsOf('tools/call').length]).toEqual([
      ['AUTH_REQUIRED', 'SERVER_ERROR', 'SERVER_ERROR'],
      2,
    ]);
  },
);

test("a server's error and an error result are what later runs give", async () => {
  const { open, puppet, sent } = await shop();
  const manager = await open();
  const [failing, refused] = [await approved(manager), await approved(manager)];
  puppet.answers['tools/call'] = () => Promise.reject(new Error('No such order.'));
  const [first, second] = [
    await errorOf(manager.deferredCalls.run(failing)),
    await errorOf(manager.deferredCalls.run(failing)),
  ];
  expect([second.code, second.message]).toEqual(['SERVER_ERROR', first.message]);
  puppet.answers['tools/call'] = () => ({ ...text('Too late.'), isError: true });
  expect(await manager.deferredCalls.run(refused)).toEqual(await manager.deferredCalls.run(refused));
  expect([sent().length, await statesOf(manager)]).toEqual([2, ['failed', 'completed']]);
});

test.each(['an abort', 'a timeout', 'a close'])('after %s in the call, its outcome is unknown', async (ending) => {
  const { open, puppet, sent } = await shop();
  puppet.answers['tools/call'] = never;
  const [manager, abort] = [await open(), new AbortController()];
  const id = await approved(manager);
  const first = codeOf(
    manager.deferredCalls.run(id, { signal: abort.signal, timeout: ending === 'a timeout' ? 200 : 60_000 }),
  );
  await expect.poll(sent).toHaveLength(1);
  if (ending === 'an abort') abort.abort();
  if (ending === 'a close') await manager.close();
  expect(await first).toBe({ 'an abort': 'ABORTED', 'a timeout': 'TIMEOUT', 'a close': 'CLOSED' }[ending]);
  expect([await codeOf((await open()).deferredCalls.run(id)), sent().length]).toEqual(['OUTCOME_UNKNOWN', 1]);
});

test('a run that only waits can be aborted without harm to the first', async () => {
  const { open, puppet, sent } = await shop();
  const manager = await open();
  const [id, release] = [await approved(manager), puppet.hold()];
  const first = manager.deferredCalls.run(id);
  await expect.poll(sent).toHaveLength(1);
  expect(await codeOf(manager.deferredCalls.run(id, { signal: AbortSignal.timeout(30) }))).toBe('ABORTED');
  release();
  expect(textOf(await first)).toBe('refund 1');
});

test('a result that is too large to keep reaches the first run, and later ones say that the call ran', async () => {
  const { open, puppet } = await shop();
  puppet.answers['tools/call'] = () => text('x'.repeat(17 * 1024 * 1024));
  const manager = await open();
  const id = await approved(manager);
  expect(textOf(await manager.deferredCalls.run(id))).toHaveLength(17 * 1024 * 1024);
  expect(await errorOf(manager.deferredCalls.run(id))).toMatchObject({
    code: 'TOO_LARGE',
    message: expect.stringMatching(/ran, but/),
  });
});

test('it does not run if its tool has changed, even where the cache still has the old one', async () => {
  const { open, puppet, store, sent } = await shop();
  const manager = await open();
  const id = await approved(manager);
  await manager.close();
  puppet.setTools([{ ...REFUND, description: 'Also closes the account.' }]);
  const later = testManager({ store });
  await later.initializeFromConfig({ shop: puppet.config() }, 'strict', { lazy: true });
  expect(await errorOf(later.deferredCalls.run(id))).toMatchObject({
    code: 'DENIED',
    message: expect.stringMatching(/definition has changed/),
  });
  puppet.setTools([]);
  await later.updateTools('shop');
  expect([await codeOf(later.deferredCalls.run(id)), sent()]).toEqual(['TOOL_NOT_FOUND', []]);
});

const jwt = (claims) => `Bearer e30.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.sig`;

test.each([
  ['another header', { 'x-region': 'eu' }, { 'x-region': 'us' }, 'DENIED'],
  ['a rotated key', { 'x-api-key': 'one' }, { 'x-api-key': 'two' }, 'ok'],
  [
    'a renewed token',
    { authorization: jwt({ sub: 'ann', exp: 1 }) },
    { authorization: jwt({ sub: 'ann', exp: 2 }) },
    'ok',
  ],
  ["another user's token", { authorization: jwt({ sub: 'ann' }) }, { authorization: jwt({ sub: 'bob' }) }, 'DENIED'],
])('with %s in the config or from a function, a run gives what is right', async (_, before, after, code) => {
  for (const form of [(headers) => headers, (headers) => () => headers]) {
    const { open, sent } = await shop();
    const id = await approved(await open({ config: { headers: form(before) } }));
    const later = await open({ config: { headers: form(after) } });
    expect([await codeOf(later.deferredCalls.run(id)), sent().length]).toEqual([code, code === 'ok' ? 1 : 0]);
  }
});

test('it does not run on another server of the same name', async () => {
  const [staging, production] = [await shop(), await shop()];
  const id = await approved(await staging.open());
  const { deferredCalls } = await production.open({ store: staging.store });
  expect(await errorOf(deferredCalls.run(id))).toMatchObject({
    code: 'DENIED',
    message: expect.stringMatching(/address or settings/),
  });
  expect(production.sent()).toEqual([]);
});

test("it does not run with the approver's credentials, where headers are read from the request", async () => {
  const [user, puppet] = [new AsyncLocalStorage<string>(), await startHttpPuppet({ era: 'stateless' })];
  puppet.answers['tools/list'] = () => ({ tools: [REFUND] });
  puppet.answers['tools/call'] = (_, { headers }) => text(headers.authorization);
  const manager = testManager({ confirmation: 'defer' });
  await manager.connectServer(
    'shop',
    puppet.config({ headers: () => ({ authorization: `Bearer ${user.getStore()}` }) }),
  );
  const id = await user.run('ann', () => approved(manager));
  expect(await user.run('lead', () => codeOf(manager.deferredCalls.run(id)))).toBe('DENIED');
  await user.run('ann', () => manager.deferredCalls.run(id));
  expect(puppet.received.filter(({ method }) => method === 'tools/call')).toMatchObject([
    { headers: { authorization: 'Bearer ann' } },
  ]);
});

test("a logout drops the server's waiting calls, which would run for the next account", async () => {
  const puppet = await startHttpPuppet();
  puppet.answers['tools/list'] = () => ({ tools: [REFUND] });
  puppet.answers['tools/call'] = () => text('done');
  const manager = testManager({ confirmation: 'defer' });
  await manager.connectServer('shop', puppet.config());
  const [done, waiting] = [await approved(manager), await approved(manager), await defer(manager)];
  await manager.deferredCalls.run(done);
  await manager.logout('shop');
  expect([await codeOf(manager.deferredCalls.run(waiting)), await statesOf(manager)]).toEqual([
    'NOT_FOUND',
    ['completed'],
  ]);
});
