// What the noisy tenant does. Where a limit on size may refuse an input outright, smaller forms of it follow.
//
// `run(connect)` makes the load, and the clients leave when it resolves. `lists` and `config` are for the tenant's
// server. `proof` says what shows that the load was real: a method that the server saw, or outcomes of which a client
// was told one. `maxHeldBytes` bounds what the gateway frees when the clients leave.

import { setTimeout as sleep } from 'node:timers/promises';
import { rpc } from './client.mjs';
import { MB, tool } from './noisy-server.mjs';

/** How long requests stay open that get no answer, or whose answer is not read. */
const HOLD_MS = 2000;
/** Just under the default limits for a body and for a server's message. */
const LARGEST_BODY = 16 * MB;
const LARGEST_RESULT_MB = 130;
const REFUSALS = ['error -32000', 'isError', 'HTTP 413', 'HTTP 429', 'HTTP 503'];

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const fields = (count, schema) => Object.fromEntries(times(count, (index) => [`f${index}`, schema]));

/** Runs `work` `count` times, `width` at once. */
async function inTurns(count, width, work) {
  let next = 0;
  await Promise.all(
    times(width, async () => {
      while (next < count) await work(next++);
    }),
  );
}

/** A call whose argument is this JSON. */
const callWith = (client, name, json) =>
  client.prepare('tools/call', { name, arguments: { value: 0 } }, (text) =>
    text.replace('"value":0', `"value":${json}`),
  );

/** Connects the tenant's server first, so that the load does not spend its time waiting for that. */
async function warm(client) {
  await client.call('warm');
  return client;
}

/** Keeps a client's requests open once they are sent. A gateway may also stop reading them. */
async function hold(client) {
  await Promise.race([client.sent(), sleep(3 * HOLD_MS)]);
  await sleep(HOLD_MS);
}

const anyResource = () => ({ resourceTemplates: [{ name: 'any', uriTemplate: 'r:{id}' }] });

async function listenToMany(connect) {
  const client = await warm(connect());
  for (const count of [20_000, 3000, 2000]) {
    const resourceSubscriptions = times(count, (index) => `r:${count}-${index}`);
    await client.send('subscriptions/listen', { notifications: { resourceSubscriptions } });
  }
  await sleep(HOLD_MS);
}

const referringTool = (count) =>
  tool(`refers_${count}`, {
    outputSchema: {
      type: 'object',
      properties: fields(count, { $ref: '#/$defs/row' }),
      $defs: { row: { type: 'object', properties: fields(count, { type: 'string' }) } },
    },
  });

const TEMPLATE_SCALES = [10, 3, 1];
const runProgram = (client, code) => client.call('run_code', { code });

export const INPUTS = {
  'large-calls': {
    title: '300 stateless calls of 6 MB, never answered',
    proof: { told: ['unanswered'], seen: 'hang()' },
    async run(connect) {
      const client = await warm(connect());
      const call = callWith(client, 'hang', `"${'x'.repeat(6 * MB)}"`);
      times(300, () => client.post(call));
      await hold(client);
    },
  },
  'unread-batch': {
    title: 'Unread batches of 4,000, 400 and 40 `tools/list`, of 0.5 MB each',
    lists: () => ({ tools: times(500, (index) => tool(`tool_${index}`, { description: 'x'.repeat(1000) })) }),
    proof: { told: ['unread', ...REFUSALS], seen: 'tools/list' },
    async run(connect) {
      const client = await connect().initialize();
      await client.send('tools/list');
      for (const count of [4000, 400, 40])
        await client.batch(
          times(count, () => rpc('tools/list')),
          { isUnread: true },
        );
      await sleep(HOLD_MS);
    },
  },
  leavers: {
    title: '1,200 users open a session, call, and leave without a DELETE',
    proof: { told: ['result'], seen: 'warm()', atLeast: 1200 },
    maxHeldBytes: 1200 * 16_000,
    run: (connect) => inTurns(1200, 4, async (user) => (await warm(await connect({ user }).initialize())).disconnect()),
  },
  tasks: {
    title: '15,000 tasks that go on working, started 500 at once',
    proof: { told: REFUSALS, seen: 'work()', atLeast: 100 },
    async run(connect) {
      const client = await connect().initialize();
      await inTurns(15_000, 500, () => client.send('tools/call', { name: 'work', arguments: {}, task: {} }));
      await sleep(HOLD_MS / 2);
    },
  },
  subscriptions: {
    title: 'Listening to 20,000, 3,000 and 2,000 resources, with `maxConcurrent: 8`',
    config: { maxConcurrent: 8 },
    lists: anyResource,
    proof: { told: ['listening'], seen: 'resources/subscribe', atLeast: 100 },
    run: listenToMany,
  },
  'unlimited-subscriptions': {
    title: 'The same with no `maxConcurrent`',
    lists: anyResource,
    proof: { told: ['listening'], seen: 'resources/subscribe', atLeast: 100 },
    run: listenToMany,
  },
  'unknown-subscriptions': {
    title: 'The same for resources that no server has',
    proof: { told: ['listening'] },
    run: listenToMany,
  },
  integer: {
    title: 'An integer of 30, 16 and 3 million digits and a short one, then 16 MB of shorter ones',
    proof: { told: ['HTTP 413', 'closed'], seen: 'ok()' },
    async run(connect) {
      const client = await warm(connect());
      for (const digits of [30 * MB, LARGEST_BODY, 3 * MB, 30])
        await client.post(callWith(client, 'ok', '7'.repeat(digits)));
      for (const digits of [100_000, 1000, 20]) {
        const list = Array(Math.floor(LARGEST_BODY / (digits + 1))).fill('7'.repeat(digits));
        await client.post(callWith(client, 'ok', `[${list.join()}]`));
      }
    },
  },
  references: {
    title: 'Schemas that refer 900, 300 and 90 times to as many fields, listed and called',
    lists: () => ({ tools: [900, 300, 90].map(referringTool) }),
    proof: { told: ['result'], seen: 'tools/list' },
    async run(connect) {
      for (const client of [connect(), await connect().initialize()]) await client.send('tools/list');
      for (const count of [900, 300, 90]) await connect().call(`refers_${count}`);
    },
  },
  template: {
    title: 'A URI of 150 KB that nearly matches a template of 40 KB, and smaller ones',
    lists: () => ({
      resourceTemplates: TEMPLATE_SCALES.map((scale) => ({
        name: `template ${scale}`,
        uriTemplate: `t${scale}://{head}${'a'.repeat(4000 * scale)}b{tail}`,
      })),
    }),
    proof: { told: ['result', 'error -32602', ...REFUSALS], seen: 'resources/templates/list' },
    async run(connect) {
      const client = await connect().initialize();
      for (const scale of TEMPLATE_SCALES)
        await client.send('resources/read', { uri: `t${scale}://${'a'.repeat(15_000 * scale)}` });
    },
  },
  backtracking: {
    title: '200 calls whose pattern backtracks, aborted at the first answer',
    lists: () => {
      const properties = { value: { type: 'string', pattern: '^(a+)+\\1$' } };
      return { tools: [tool('match', { inputSchema: { type: 'object', properties } })] };
    },
    proof: { told: ['isError'], seen: 'tools/list' },
    async run(connect) {
      const client = await warm(connect());
      await Promise.race(times(200, (index) => client.call('match', { value: `${'a'.repeat(50 + index)}!` })));
      client.disconnect();
      await sleep(HOLD_MS / 2);
    },
  },
  'program-result': {
    title: 'A program whose tool gives 1,000, 130, 60 and 15 MB of text',
    proof: { told: ['isError'], seen: 'text()', atLeast: 4 },
    async run(connect) {
      const client = connect({ path: '/code' });
      for (const megabytes of [1000, LARGEST_RESULT_MB, 60, 15])
        await runProgram(client, `return (await tools.own.text({ megabytes: ${megabytes} })).length`);
    },
  },
  'program-calls': {
    title: 'A program of 5,000 calls at once, then 30 programs of 100 calls for 5 MB',
    proof: { told: ['isError'], seen: 'text()', atLeast: 20 },
    async run(connect) {
      const client = connect({ path: '/code' });
      const calls = (count, call) => `await Promise.all(Array.from({ length: ${count} }, () => tools.own.${call}))`;
      await runProgram(client, calls(5000, 'hang()'));
      const programs = times(30, () => runProgram(client, calls(100, 'text({ megabytes: 5 })')));
      await Promise.race([Promise.all(programs), sleep(3 * HOLD_MS)]);
    },
  },
  sockets: {
    title: 'Batches of 5,000, 500 and 50 calls, never answered',
    proof: { told: ['unanswered', ...REFUSALS], seen: 'hang()', atLeast: 50 },
    async run(connect) {
      const client = await warm(await connect().initialize());
      for (const count of [5000, 500, 50])
        void client.batch(times(count, () => rpc('tools/call', { name: 'hang', arguments: {} })));
      await sleep(HOLD_MS);
    },
  },
  'large-results': {
    title: 'A result of 130 MB, then 40 of 30 MB at once',
    proof: { told: ['result', ...REFUSALS], seen: 'text()', atLeast: 2 },
    async run(connect) {
      const client = connect();
      await client.call('text', { megabytes: LARGEST_RESULT_MB });
      await Promise.all(times(40, () => client.call('text', { megabytes: 30 })));
    },
  },
  'unread-results': {
    title: '100 results of 10 MB, one after another, all unread',
    proof: { told: ['unread'], seen: 'text()', atLeast: 2 },
    async run(connect) {
      const client = connect();
      await inTurns(100, 1, () => client.call('text', { megabytes: 10 }, { isUnread: true }));
    },
  },
  'tiny-values': {
    title: 'Bodies of 16, 4, 1 and 0.1 MB of `{}`',
    proof: { told: ['result', ...REFUSALS], seen: 'ok()' },
    async run(connect) {
      const client = await warm(connect());
      for (const bytes of [LARGEST_BODY, 4 * MB, MB, MB / 10])
        await client.post(callWith(client, 'ok', `[${'{},'.repeat(bytes / 3)}{}]`));
    },
  },
  'tiny-results': {
    title: 'Results of 130, 16, 4 and 1 MB of `{}`',
    proof: { told: ['result', ...REFUSALS], seen: 'values()', atLeast: 4 },
    async run(connect) {
      const client = connect();
      for (const megabytes of [LARGEST_RESULT_MB, 16, 4, 1]) await client.call('values', { megabytes });
    },
  },
  'slow-bodies': {
    title: 'Bodies that never finish: 2,000 that stop at one byte, and 100 at 15 MB',
    proof: { told: ['unanswered', ...REFUSALS] },
    maxHeldBytes: 128 * MB,
    async run(connect) {
      const client = connect();
      const { headers } = client.prepare('tools/call', { name: 'ok' });
      const start = Buffer.alloc(15 * MB, ' ');
      times(2000, () => client.post({ headers, body: '{' }, { declaredBytes: 1000 }));
      await hold(client);
      times(100, () => client.post({ headers, body: start }, { declaredBytes: LARGEST_BODY }));
      await hold(client);
    },
  },
};
