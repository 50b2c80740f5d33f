import { setTimeout as sleep } from 'node:timers/promises';
import {
  Command,
  entrypoint,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  StateGraph,
  task,
} from '@langchain/langgraph';
import { ServerManager } from 'mcp-patchbay';
import { langChainTools } from 'mcp-patchbay/langchain';
import { describe, expect, test } from 'vitest';
import { never, text } from '../support/puppet.js';
import { graphOf } from './flows.mjs';
import { shop, statesOf } from './support.js';

/** As in a database, a read or a later write can overtake the write of an answer. */
class SlowSaver extends MemorySaver {
  async putWrites(config, writes, ...rest) {
    if (writes.some(([, value]) => value?.decisions)) await sleep(40);
    return super.putWrites(config, writes, ...rest);
  }
}

const CALL = ['refund', { amount: 5 }];
const config = { configurable: { thread_id: 't' } };
const resume = (...types) => new Command({ resume: { decisions: types.map((type) => ({ type })) } });

describe.each(['middleware', 'tools', 'node'])('LangGraph, with %s', (kind) => {
  async function paused(calls, options = {}, sourceOf = (manager) => manager) {
    const scene = await shop();
    const manager = await scene.open(options);
    const graph = await graphOf(kind, sourceOf(manager), calls, new SlowSaver());
    const { __interrupt__: interrupts } = await graph.invoke({ messages: ['Go.'] }, config);
    return { ...scene, manager, graph, interrupts };
  }

  test("the interrupt has the shape of LangChain's middleware, and can be answered by its id", async () => {
    const { manager, graph, interrupts, sent } = await paused([CALL, ['refund', { amount: 6 }]]);
    const [{ id, value }] = interrupts;
    const deferredCallId = (await manager.deferredCalls.list()).find(({ args }) => args.amount === 5).id;
    expect(value.actionRequests[0]).toEqual({
      name: 'refund',
      args: { amount: 5 },
      description: expect.any(String),
      deferredCallId,
    });
    expect(value.reviewConfigs).toEqual(
      Array(2).fill({ actionName: 'refund', allowedDecisions: ['approve', 'reject'] }),
    );
    await graph.invoke(
      new Command({ resume: { [id]: { decisions: [{ type: 'reject' }, { type: 'approve' }] } } }),
      config,
    );
    expect(sent()).toEqual([{ amount: 6 }]);
  });

  test('one decision answers one call, and a response that is not understood answers none', async () => {
    const { graph, sent } = await paused([CALL, ['refund', { amount: 6 }]]);
    const asked = async (command) =>
      (await graph.invoke(command, config)).__interrupt__?.[0].value.actionRequests.length;
    const counts = [];
    for (const types of [['edit'], ['approve', 'approve', 'approve'], ['approve']])
      counts.push(await asked(resume(...types)));
    expect([counts, sent()]).toEqual([[2, 2, 1], []]);
    expect([await asked(resume('reject')), sent()]).toEqual([undefined, [{ amount: 5 }]]);
  });

  test('going on with no answer does not give the last answer to the next question', async () => {
    const { graph, sent } = await paused([CALL, ['refund', { amount: 9000 }]]);
    await graph.invoke(resume('approve'), config);
    expect([shownIn(await graph.invoke(null, config)), sent()]).toEqual([[{ amount: 9000 }], []]);
    await graph.invoke(resume('approve'), config);
    expect(sent()).toEqual([{ amount: 5 }, { amount: 9000 }]);
  });

  test('a resume from the old checkpoint runs nothing again', async () => {
    const { graph, sent } = await paused([CALL]);
    const old = (await graph.getState(config)).config;
    for (let round = 0; round < 2; round++)
      expect((await graph.invoke(resume('approve'), old)).messages.at(-1).text).toBe('refund 1');
    await graph.invoke(null, old);
    await graph.invoke(resume('approve'), config);
    expect(sent()).toHaveLength(1);
  });

  test.each(['confirmation', 'middleware', 'interceptors'])(
    "the application's own interrupt() in %s pauses the graph",
    async (hook) => {
      const hooks = {
        confirmation: { requestConfirmation: async () => interrupt('Sure?') === 'yes' },
        middleware: async (call, next) => (interrupt('Sure?'), next(call)),
        interceptors: async (_, next) => (interrupt('Sure?'), next()),
      };
      const viaSearch = ['use_tool_from_server', { server_name: 'shop', tool_name: 'refund' }];
      for (const [call, sourceOf] of [[CALL], [viaSearch, (manager) => new ServerManager(manager)]]) {
        const { graph, interrupts, sent } = await paused(
          [call],
          { confirmation: 'allow', [hook]: hooks[hook] },
          sourceOf,
        );
        expect([interrupts, sent()]).toMatchObject([[{ value: 'Sure?' }], []]);
        const { messages } = await graph.invoke(new Command({ resume: 'yes' }), config);
        expect([messages.at(-1).text, sent().length]).toEqual(['refund 1', 1]);
      }
    },
  );

  test('after a resume is cut short, a call that was sent is not asked about or sent again', async () => {
    const { graph, manager, puppet, sent } = await paused([CALL, ['refund', { amount: 6 }]]);
    puppet.answers['tools/call'] = ({ arguments: { amount } }) => (amount === 6 ? never() : text('done'));
    const abort = new AbortController();
    const cut = graph.invoke(resume('approve', 'approve'), { ...config, signal: abort.signal }).catch(() => {});
    await expect
      .poll(async () => [(await statesOf(manager)).sort(), sent().length])
      .toEqual([['completed', 'running'], 2]);
    abort.abort();
    await cut;
    const { messages } = await graph.invoke(null, config);
    expect([messages.at(-1).text, sent().length]).toEqual([expect.stringMatching(/^done\|OUTCOME_UNKNOWN/), 2]);
  });

  test('rejections that count for nothing let the graph go on, also one by one', async () => {
    const manager = await (await shop()).open();
    const graph = await graphOf(kind, manager, [CALL, CALL], new SlowSaver(), { approveInChat: false });
    await graph.invoke({ messages: ['Go.'] }, config);
    await graph.invoke(resume('reject'), config);
    const { messages } = await graph.invoke(resume('reject'), config);
    expect([messages.at(-1).text.match(/APPROVAL_REQUIRED/g).length, await statesOf(manager)]).toEqual([
      2,
      ['pending', 'pending'],
    ]);
  });

  test('with no checkpointer, the model is told that the call waits', async () => {
    const manager = await (await shop()).open();
    const { messages } = await (await graphOf(kind, manager, [CALL], undefined)).invoke({ messages: ['Go.'] });
    expect(messages.at(-1).text).toContain((await manager.deferredCalls.list())[0].id);
  });
});

test('a node that calls tools one after another is asked about each, and runs each once', async () => {
  const { open, sent } = await shop();
  const refund = (await langChainTools(await open())).find(({ name }) => name === 'refund');
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('work', async (_, config) => {
      for (const amount of [1, 2, 1]) await refund.invoke({ amount }, config);
      return {};
    })
    .addEdge('__start__', 'work')
    .compile({ checkpointer: new SlowSaver() });
  await graph.invoke({ messages: [] }, config);
  for (const type of ['approve', 'reject', 'approve'])
    await graph.invoke(new Command({ resume: { decisions: [{ type }] } }), config);
  expect(sent()).toEqual([{ amount: 1 }, { amount: 1 }]);
});

async function refundTool() {
  const { open, sent } = await shop();
  return { refund: (await langChainTools(await open())).find(({ name }) => name === 'refund'), sent };
}

const nodeGraph = (work, checkpointer = new SlowSaver()) =>
  new StateGraph(MessagesAnnotation).addNode('work', work).addEdge('__start__', 'work').compile({ checkpointer });

const shownIn = ({ __interrupt__: interrupts = [] }) =>
  interrupts.flatMap(({ value }) => value.actionRequests.map(({ args }) => args));

test.each(['another of its calls', 'a question of its own'])(
  'where a node races a call against %s, only what was shown takes the answer',
  async (rival) => {
    const { refund, sent } = await refundTool();
    let [runs, stragglers] = [0, undefined];
    const graph = nodeGraph(async () => {
      const isFirstRun = runs++ === 0;
      const call = (id, amount) => refund.invoke({ type: 'tool_call', id, name: 'refund', args: { amount } });
      const small = async () =>
        rival.includes('own') ? interrupt({ actionRequests: [{ args: { amount: 1 } }] }) : call('a', 1);
      const large = () => call('b', 9000);
      const [first, second] = isFirstRun ? [small(), large] : [large(), small];
      const racing = [first, Promise.allSettled([first]).then(second)];
      stragglers = Promise.allSettled(racing);
      await Promise.all(racing);
      return {};
    });
    const send = (input) => graph.invoke(input, config).finally(() => stragglers);
    expect(shownIn(await send({ messages: [] }))).toEqual([{ amount: 1 }]);
    let state = await send(resume('approve'));
    expect(sent()).not.toContainEqual({ amount: 9000 });
    for (let round = 0; state.__interrupt__ && round < 5; round++) state = await send(resume('reject'));
    expect([state.__interrupt__, sent().filter(({ amount }) => amount === 9000)]).toEqual([undefined, []]);
  },
);

test("a node's own later question does not get the answers to a call", async () => {
  const { refund, sent } = await refundTool();
  const graph = nodeGraph(async () => {
    await refund.invoke({ amount: 1 });
    return { messages: [interrupt('Which address?')] };
  });
  await graph.invoke({ messages: [] }, config);
  await graph.invoke(resume('edit'), config);
  expect((await graph.invoke(resume('approve'), config)).__interrupt__).toMatchObject([{ value: 'Which address?' }]);
  const { messages } = await graph.invoke(new Command({ resume: 'Home.' }), config);
  expect([messages.at(-1).text, sent()]).toEqual(['Home.', [{ amount: 1 }]]);
});

test.each(['a subgraph', 'a task of the functional API', 'two such tasks'])(
  'a call in %s is asked about and run',
  async (place) => {
    const { refund, sent } = await refundTool();
    const call = task('call', (amount: number) => refund.invoke({ amount }));
    const amounts = place.startsWith('two') ? [1, 2] : [1];
    const graph =
      place === 'a subgraph'
        ? nodeGraph(nodeGraph(async () => (await refund.invoke({ amount: 1 }), {}), null))
        : entrypoint({ name: 'main', checkpointer: new SlowSaver() }, async () => ({
            results: await Promise.all(amounts.map((amount) => call(amount))),
          }));
    const shown = [];
    let state = await graph.invoke({ messages: [] }, config);
    for (let round = 0; state.__interrupt__ && round < 5; round++) {
      shown.push(...shownIn(state));
      state = await graph.invoke(resume('approve'), config);
      expect(shown).toEqual(expect.arrayContaining(sent()));
    }
    expect(
      sent()
        .map(({ amount }) => amount)
        .sort((a, b) => a - b),
    ).toEqual(amounts);
  },
);

test.each([
  ['a node', 'async'],
  ['a node', 'sync'],
  ['a node', 'exit'],
  ['a subgraph', 'async'],
  ['a subgraph', 'sync'],
  ['tasks', 'async'],
  ['tasks', 'sync'],
  ['tasks', 'exit'],
])("one call's approval is not repeated for the next in %s, with the durability %s", async (place, durability) => {
  const { refund, sent } = await refundTool();
  const call = (amount: number) => refund.invoke({ amount });
  const inTurn = (step) => async () => (await step(1), await step(9000), {});
  const graph = {
    'a node': () => nodeGraph(inTurn(call)),
    'a subgraph': () => nodeGraph(nodeGraph(inTurn(call), null)),
    tasks: () => entrypoint({ name: 'main', checkpointer: new SlowSaver() }, inTurn(task('call', call))),
  }[place]();
  const send = (input) => graph.invoke(input, { ...config, durability });
  await send({ messages: [] });
  await send(resume('approve'));
  for (let round = 0; round < 2; round++)
    expect([shownIn(await send(null)), sent()]).toEqual([[{ amount: 9000 }], [{ amount: 1 }]]);
  await send(resume('approve'));
  expect(sent()).toEqual([{ amount: 1 }, { amount: 9000 }]);
});
