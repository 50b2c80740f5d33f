import { describe, expect, test } from 'vitest';
import { hangingCalls, KB, MB } from '../gateway/budget-support.js';
import { startHttpPuppet } from '../support/http-puppet.js';
import { nodeServer, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { form, never, startPuppet, text, tool } from '../support/puppet.js';

const overBudget = (limit) => ({ code: 'OVER_BUDGET', message: expect.stringContaining(`(budget.${limit})`) });
const dropped = { code: 'TOO_LARGE', message: expect.stringMatching(/may have run.*budget\.bytes/) };

const LIST_SERVER = `
  import { createInterface } from 'node:readline';
  for await (const line of createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    const result = {
      initialize: { protocolVersion: '2025-11-25', capabilities: { tools: {} } },
      'tools/list': { tools: [{ name: 'echo', inputSchema: { type: 'object' } }] },
      'tools/call': { content: [], structuredContent: { list: Array(params?.arguments?.count ?? 0).fill(0) } },
    }[method];
    if (result) console.log(JSON.stringify({ jsonrpc: '2.0', id, result }));
  }`;

/** A pool with one server, which is each tenant's own or is shared. */
function poolOn(puppet, kind, options) {
  const configs = { s: puppet.config() };
  const pool = testPool({
    ...(kind === 'shared' ? { sharedServers: configs } : { servers: () => configs }),
    ...options,
  });
  return { pool, call: (user, name, args = {}) => pool.use(user, (manager) => manager.executeTool(name, args)) };
}

describe.each(['own', 'shared'])('on a server that is %s', (kind) => {
  test('a call past the open requests or the bytes is refused before it is sent', async () => {
    const { answers, waiting, finish } = hangingCalls();
    const puppet = await startHttpPuppet({ answers });
    const { call } = poolOn(puppet, kind, { budget: { requests: 2, bytes: MB } });
    const large = { padding: 'x'.repeat(600 * KB) };
    const open = [call('noisy', 'hang', large)];
    await expect(call('noisy', 'hang', large)).rejects.toMatchObject(overBudget('bytes'));
    open.push(call('noisy', 'hang'));
    await expect(call('noisy', 'quick')).rejects.toMatchObject(overBudget('requests'));
    await call('quiet', 'quick', large);
    await expect.poll(() => waiting.length).toBe(2);
    finish();
    await Promise.all(open);
    await call('noisy', 'quick', large);
    expect(puppet.paramsOf('tools/call')).toHaveLength(4);
  });

  test('a call that finds no free socket is refused and not sent, and takes none of another tenant’s', async () => {
    const { answers, waiting, finish } = hangingCalls();
    const puppet = await startHttpPuppet({ answers });
    const { call } = poolOn(puppet, kind, { budget: { sockets: 6 } });
    await call('noisy', 'quick');
    // The tenant's own connection has a stream for notifications too.
    await expect.poll(() => puppet.streams.size).toBe(1);
    const free = kind === 'own' ? 5 : 6;
    const open = Array.from({ length: free }, () => call('noisy', 'hang'));
    await expect.poll(() => waiting.length).toBe(free);
    await expect(call('noisy', 'hang')).rejects.toMatchObject(overBudget('sockets'));
    await call('quiet', 'quick');
    expect(waiting.length).toBe(free);
    const next = call('noisy', 'quick');
    finish();
    await Promise.all([...open, next]);
  });

  test.each(['application/json', 'text/event-stream'])(
    'replies in %s count while they are being read',
    async (type) => {
      const answers = {
        ...hangingCalls().answers,
        'tools/call'({ name }, { response }) {
          if (name === 'quick') return text('x'.repeat(MB));
          response
            .setHeader('content-type', type)
            .write(`${type === 'application/json' ? '' : 'data: '}"${'x'.repeat(1.8 * MB)}`);
          return never();
        },
      };
      const { pool, call } = poolOn(await startHttpPuppet({ answers }), kind, { budget: { bytes: 4 * MB } });
      const stop = new AbortController();
      const endless = () => pool.use('noisy', (manager) => manager.executeTool('hang', {}, { signal: stop.signal }));
      const calls = [endless(), endless(), endless()];
      await expect(Promise.race(calls)).rejects.toMatchObject(dropped);
      expect(textOf(await call('quiet', 'quick'))).toHaveLength(MB);
      stop.abort();
      await Promise.allSettled(calls);
      await expect.poll(() => call('noisy', 'quick').then(() => 'ran', String)).toBe('ran');
    },
  );

  test.each([
    ['HTTP', startHttpPuppet],
    ['a WebSocket', startPuppet],
  ])('a result of tiny values over %s counts as what it takes when it is parsed', async (_transport, start) => {
    const result = ({ arguments: { count } }) => ({ content: [], structuredContent: { list: Array(count).fill({}) } });
    const { call } = poolOn(await start({ answers: { 'tools/call': result } }), kind, { budget: { bytes: MB } });
    await expect(call('u', 'echo', { count: 50_000 })).rejects.toMatchObject(dropped);
    expect((await call('u', 'echo', { count: 500 })).structuredContent.list).toHaveLength(500);
  });

  test('a server’s requests count against the tenant whose call they belong to', async () => {
    const params = form('x'.repeat(300 * KB));
    const refusals = [];
    const askOften = (_params, { ask }) => {
      for (let count = 0; count < 5; count++)
        void ask('elicitation/create', params).then(({ error }) => refusals.push(error));
      return never();
    };
    const puppet = await startHttpPuppet({ answers: { 'tools/call': askOften } });
    let asked = 0;
    const onElicitation = () => (asked++, never());
    poolOn(puppet, kind, { budget: { requests: 3 }, onElicitation })
      .call('u', 'echo')
      .catch(() => {});
    await expect.poll(() => refusals).toMatchObject(Array(3).fill({ message: overBudget('requests').message }));
    expect(asked).toBe(2);
  });
});

test.each([
  ['HTTP', (answers) => startHttpPuppet({ answers }).then((puppet) => puppet.config())],
  ['a WebSocket', (answers) => startPuppet({ answers }).then((puppet) => puppet.config())],
  ['stdio', async () => nodeServer('--input-type=module', ['--eval', LIST_SERVER])],
])(
  'by default, a result of too many values is refused over %s, and the next call works',
  async (_transport, configOf) => {
    const result = ({ arguments: { count } }) => ({ content: [], structuredContent: { list: Array(count).fill(0) } });
    const pool = testPool({ sharedServers: { s: await configOf({ 'tools/call': result }) } });
    const call = (count) => pool.use('u', (manager) => manager.executeTool('echo', { count }));
    await expect(call(600_000)).rejects.toMatchObject({
      code: 'TOO_LARGE',
      message: expect.stringContaining('maxMessageValues'),
    });
    expect((await call(400_000)).structuredContent.list).toHaveLength(400_000);
  },
);

test('a list with no end stops at the budget, and a server’s lists count until it is removed', async () => {
  const page = (name) => [tool(name, { description: 'x'.repeat(300 * KB) })];
  let pages = 0;
  const endless = await startPuppet({
    answers: { 'tools/list': () => ({ tools: page(`t${++pages}`), nextCursor: `${pages}` }) },
  });
  const large = await startPuppet({ tools: page('echo') });
  await testPool({ budget: { bytes: MB } }).use('u', async (manager) => {
    await expect(manager.connectServer('endless', endless.config())).rejects.toThrow('budget.bytes');
    expect(pages).toBeLessThan(10);
    await manager.removeClient('endless');
    await manager.connectServer('large', large.config());
    const args = { padding: 'x'.repeat(800 * KB) };
    await manager.connectServer('small', (await startPuppet({ tools: ['other'] })).config());
    await expect(manager.executeTool('other', args)).rejects.toMatchObject(overBudget('bytes'));
    await manager.removeClient('large');
    expect(textOf(await manager.executeTool('other', args))).toBe('puppet:other');
  });
});

test('a tenant whose manager is closed in the middle of its work gets its whole budget back', async () => {
  const { answers, waiting } = hangingCalls();
  const { pool, call } = poolOn(await startHttpPuppet({ answers }), 'own', {
    budget: { requests: 3, sockets: 6, bytes: MB },
  });
  for (let round = 1; round <= 4; round++) {
    const open = Promise.allSettled([1, 2, 3].map(() => call('u', 'hang', { padding: 'x'.repeat(300 * KB) })));
    await expect.poll(() => waiting.length).toBe(3 * round);
    await pool.evict('u');
    expect((await open).map(({ reason }) => reason.code)).toEqual(Array(3).fill('CLOSED'));
  }
});

test('a manager outside a pool has no budget', async () => {
  const manager = testManager();
  await manager.connectServer('s', (await startPuppet()).config());
  const results = await Promise.all(Array.from({ length: 2500 }, () => manager.executeTool('echo', {})));
  expect(new Set(results.map(textOf))).toEqual(new Set(['puppet:echo']));
});

test.each([
  [{ request: 1 }, '"budget.request"'],
  [{ bytes: '64MB' }, '"budget.bytes"'],
  [{ process: { sockets: 0 } }, '"budget.process.sockets"'],
])('the budget %j is refused', (budget, named) => {
  expect(() => testPool({ budget })).toThrow(named);
});
