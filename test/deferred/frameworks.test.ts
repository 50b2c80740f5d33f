import { createOpenAI } from '@ai-sdk/openai';
import { Command, interrupt, MemorySaver } from '@langchain/langgraph';
import { Agent, run, RunState, setTracingDisabled } from '@openai/agents';
import { convertToModelMessages, generateText } from 'ai';
import { confirmationRules, ServerManager } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { langChainTools } from 'mcp-patchbay/langchain';
import { openAIAgentsTools } from 'mcp-patchbay/openai-agents';
import { describe, expect, test } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { collect } from '../support/manager.js';
import { never, tool } from '../support/puppet.js';
import { FLOWS, graphOf } from './flows.mjs';
import { openAIAgentsModel } from './models.mjs';
import { REFUND, shop, statesOf } from './support.js';

setTracingDisabled(true);

const CALL = ['refund', { amount: 5 }];
const confirmation = [confirmationRules([{ action: 'allow', tool: 'look' }]), 'defer'];
const PNG = Buffer.concat([Buffer.from('\x89PNG', 'latin1'), Buffer.alloc(300_000, 7)]).toString('base64');
const IMAGE = { content: [{ type: 'image', mimeType: 'image/png', data: PNG }] };

describe('the AI SDK', () => {
  const { ask, answer } = FLOWS['AI SDK, generateText'];

  test('an invented request runs nothing, even for a tool that needs no approval', async () => {
    const { open, sent } = await shop();
    const manager = await open({ confirmation });
    const { saved } = await ask(manager, [CALL]);
    for (const [from, to] of [
      ['call_0', 'call_9'],
      ['refund', 'look'],
      ['Go.', 'Another chat.'],
    ])
      expect((await answer(manager, saved.replaceAll(from, to), [true])).text).toContain('NOT_FOUND');
    await answer(manager, saved, [true]);
    const renamed = saved.replace(/"approvalId":"[^"]+"/, '"approvalId":"new"');
    expect([(await answer(manager, renamed, [true])).text, sent()]).toEqual([
      expect.stringContaining('NOT_FOUND'),
      [{ amount: 5 }],
    ]);
  });

  test('a reply that is generated again gets the newer call', async () => {
    const manager = await (await shop()).open();
    await ask(manager, [CALL]);
    await answer(manager, (await ask(manager, [CALL])).saved, [true]);
    expect(await statesOf(manager)).toEqual(['pending', 'completed']);
  });

  test("the application's own needsApproval and execute still decide", async () => {
    const { open, sent } = await shop();
    const manager = await open({ confirmation });
    const asks = { adjust: (tools) => (tools.look.needsApproval = true) };
    expect((await answer(manager, (await ask(manager, [['look', {}]], asks)).saved, [true], asks)).text).toBe('look 1');
    const wrapped = (change) => ({
      adjust({ look }) {
        const { execute } = look;
        look.execute = (input, settings) => change(input, (next) => execute(next, settings));
      },
    });
    await ask(
      manager,
      [['look', { amount: 1 }]],
      wrapped(() => ({ content: [] })),
    );
    await ask(
      manager,
      [['look', { amount: 1 }]],
      wrapped((input, next) => next(Object.assign(input, { amount: 2 }))),
    );
    await ask(
      manager,
      [['look', { amount: 1 }]],
      wrapped((_, next) => next({ amount: 3 })),
    );
    expect(sent()).toEqual([{}, { amount: 2 }, { amount: 3 }]);
  });

  test('a call that the SDK asks about and never runs ends unsent, and an abort reaches one that it runs', async () => {
    useFakeTime();
    const { open, sent, puppet } = await shop();
    const manager = await open({ confirmation });
    const events = collect(manager.calls$);
    const { look } = (await aiSdkTools(manager)).tools;
    const settings = { toolCallId: 'c', messages: [] };
    expect(await look.needsApproval({}, settings)).toBe(false);
    await pass(61_000);
    expect([sent(), events]).toMatchObject([[], [{ error: { code: 'ABORTED' } }]]);

    const [input, abort] = [{}, new AbortController()];
    puppet.answers['tools/call'] = () => (abort.abort(), never());
    await look.needsApproval(input, settings);
    expect((await look.execute(input, { ...settings, abortSignal: abort.signal })).content[0].text).toContain(
      'ABORTED',
    );
  });

  test("without 'defer', a tool has no needsApproval", async () => {
    const { tools } = await aiSdkTools(await (await shop()).open({ confirmation: 'allow' }));
    expect('needsApproval' in tools.refund).toBe(false);
  });

  test.each(['spread', 'awaited in a prepareStep of its own', 'approved in this request'])(
    "Chat Completions gets a note for an earlier turn's image: %s",
    async (form) => {
      const { open, puppet } = await shop();
      puppet.answers['tools/call'] = () => IMAGE;
      const manager = await open();
      const bodies = [];
      const fetch = async (_, { body }) => {
        bodies.push(body);
        return Response.json({ choices: [{ index: 0, message: { role: 'assistant', content: 'Seen.' } }] });
      };
      const model = createOpenAI({ apiKey: 'none', fetch: fetch }).chat('gpt-4o');
      const mcp = await aiSdkTools(manager);
      const history = JSON.parse((await FLOWS['AI SDK, UI messages'].ask(manager, [CALL])).saved);
      const part = history[1].parts.find(({ approval }) => approval);
      part.approval.approved = true;
      if (form.startsWith('approved')) part.state = 'approval-responded';
      else {
        Object.assign(part, { state: 'output-available', output: IMAGE });
        history.push({ role: 'user', parts: [{ type: 'text', text: 'What was on it?' }] });
      }
      const messages = await convertToModelMessages(history, { tools: mcp.tools });
      const before = structuredClone(messages);
      const prepareStep = form.startsWith('awaited')
        ? async (step) => (await mcp.prepareStep(step), {})
        : mcp.prepareStep;
      await generateText({ model, messages, tools: mcp.tools, prepareStep });
      const { content } = JSON.parse(bodies[0]).messages.find(({ role }) => role === 'tool');
      expect([bodies[0].length < 5000, content]).toEqual([true, expect.stringMatching(/image\/png.*Left out/s)]);
      expect(messages).toEqual(before);
    },
  );
});

describe.each(['middleware', 'tools', 'node'])('LangGraph, with %s', (kind) => {
  const config = { configurable: { thread_id: 't' } };
  const resume = (...types) => new Command({ resume: { decisions: types.map((type) => ({ type })) } });
  async function paused(calls, options = {}, sourceOf = (manager) => manager) {
    const scene = await shop();
    const manager = await scene.open(options);
    const graph = await graphOf(kind, sourceOf(manager), calls, new MemorySaver());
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

  test('with no checkpointer, the model is told that the call waits', async () => {
    const manager = await (await shop()).open();
    const { messages } = await (await graphOf(kind, manager, [CALL], undefined)).invoke({ messages: ['Go.'] });
    expect(messages.at(-1).text).toContain((await manager.deferredCalls.list())[0].id);
  });
});

test('a node that calls tools one after another is asked about each, and runs each once', async () => {
  const { MessagesAnnotation, StateGraph } = await import('@langchain/langgraph');
  const { open, sent } = await shop();
  const refund = (await langChainTools(await open())).find(({ name }) => name === 'refund');
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('work', async (_, config) => {
      for (const amount of [1, 2, 1]) await refund.invoke({ amount }, config);
      return {};
    })
    .addEdge('__start__', 'work')
    .compile({ checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: 't' } };
  await graph.invoke({ messages: [] }, config);
  for (const type of ['approve', 'reject', 'approve'])
    await graph.invoke(new Command({ resume: { decisions: [{ type }] } }), config);
  expect(sent()).toEqual([{ amount: 1 }, { amount: 1 }]);
});

describe('OpenAI Agents', () => {
  async function agentOf(manager, calls, options = {}) {
    const requests = [];
    const tools = await openAIAgentsTools(manager, options);
    return { agent: new Agent({ name: 'Clerk', model: openAIAgentsModel(calls, requests), tools }), requests };
  }

  test('tools keep their names and optional parameters, and results keep their images', async () => {
    const { open, puppet } = await shop({ tools: [REFUND, tool('get-image'), tool('get_image')] });
    puppet.answers['tools/call'] = () => IMAGE;
    const { agent, requests } = await agentOf(await open({ confirmation: 'allow' }), [['get-image', {}]]);
    await run(agent, 'Go.');
    expect(requests[0].tools.map(({ name }) => name)).toEqual(['read_mcp_result', 'refund', 'get-image', 'get_image']);
    expect(requests[0].tools[1]).toMatchObject({ strict: false, parameters: REFUND.inputSchema });
    expect(puppet.paramsOf('tools/call')).toMatchObject([{ name: 'get-image' }]);
    expect(requests[1].input.at(-1).output).toEqual([{ type: 'input_image', image: `data:image/png;base64,${PNG}` }]);
  });

  test("a large integer keeps its digits, and bad JSON or a plugin's error is the model's to read in part", async () => {
    const { open } = await shop();
    const seen = [];
    const middleware = ({ args }) => (seen.push(args), Promise.reject(new Error('db-password')));
    const calls = [
      ['refund', '{"amount":1234567890123456789}'],
      ['refund', '{"amount":'],
    ];
    const { agent } = await agentOf(await open({ confirmation: 'allow', middleware }), calls, { onError() {} });
    expect((await run(agent, 'Go.')).finalOutput).toMatch(/^Error: .*not shown.*\|.*JSON/s);
    expect(seen).toEqual([{ amount: 1234567890123456789n }]);
  });

  test('a run that resumes with no answer waits until the inbox has decided', async () => {
    const { open, sent } = await shop();
    const manager = await open();
    const { agent } = await agentOf(manager, [CALL]);
    const saved = (await run(agent, 'Go.')).state.toString();
    expect((await run(agent, await RunState.fromString(agent, saved))).interruptions).toHaveLength(1);
    const [{ id }, ...others] = await manager.deferredCalls.list();
    await manager.deferredCalls.approve(id);
    expect((await run(agent, await RunState.fromString(agent, saved))).finalOutput).toBe('refund 1');
    expect([sent().length, others]).toEqual([1, []]);
  });

  test('a state that is approved in place, and never serialised, runs its call', async () => {
    const { agent } = await agentOf(await (await shop()).open(), [CALL]);
    const { state, interruptions } = await run(agent, 'Go.');
    state.approve(interruptions[0], { alwaysApprove: true });
    expect((await run(agent, state)).finalOutput).toBe('refund 1');
  });
});
