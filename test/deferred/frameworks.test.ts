import { once } from 'node:events';
import { createOpenAI } from '@ai-sdk/openai';
import { Agent, run, RunState, setTracingDisabled } from '@openai/agents';
import { convertToModelMessages, generateText } from 'ai';
import { confirmationRules } from 'mcp-patchbay';
import { aiSdkTools } from 'mcp-patchbay/ai-sdk';
import { openAIAgentsTools } from 'mcp-patchbay/openai-agents';
import { describe, expect, test } from 'vitest';
import { pass, useFakeTime } from '../support/fake-time.js';
import { collect } from '../support/manager.js';
import { never, tool } from '../support/puppet.js';
import { FLOWS } from './flows.mjs';
import { aiSdkModel, openAIAgentsModel } from './models.mjs';
import { REFUND, shop, statesOf } from './support.js';
import { png } from '../support/media.js';

setTracingDisabled(true);

const CALL = ['refund', { amount: 5 }];
const confirmation = [confirmationRules([{ action: 'allow', tool: 'look' }]), 'defer'];
const PNG = png(1280, 720, 300_000);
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

  test.each([
    ['context', (user) => ({ callOptions: { context: user } })],
    ['chatUser', (user) => ({ chatUser: user })],
    ['chatId', (user) => ({ chatId: user })],
  ])('chats that are alike but for their %s each answer their own call', async (_, optionsOf) => {
    const { open, sent } = await shop();
    let account;
    const manager = await open({ middleware: (call, next) => next({ ...call, args: { account } }) });
    const chats = [];
    for (account of ['ann', 'bob']) chats.push((await ask(manager, [CALL], optionsOf(account))).saved);
    await answer(manager, chats[0], [true], optionsOf('ann'));
    await answer(manager, chats[1], ['No.'], optionsOf('bob'));
    expect([sent(), await statesOf(manager)]).toEqual([[{ account: 'ann' }], ['completed', 'denied']]);
  });

  test('an answer that fits two calls with different stored arguments runs neither', async () => {
    const { open, sent } = await shop();
    let amount = 0;
    const manager = await open({ middleware: (call, next) => next({ ...call, args: { amount: ++amount } }) });
    const [{ saved }] = [await ask(manager, [CALL]), await ask(manager, [CALL])];
    expect([(await answer(manager, saved, [true])).text, sent()]).toEqual([expect.stringContaining('"chatId"'), []]);
  });

  test("with a chatId, the user's message may be summarised", async () => {
    const manager = await (await shop()).open();
    const { saved } = await ask(manager, [CALL], { chatId: 'c1' });
    expect((await answer(manager, saved.replace('Go.', 'Summary.'), [true], { chatId: 'c1' })).text).toBe('refund 1');
  });

  test('an abort reaches a confirmation plugin, and stores no call', async () => {
    const abort = new AbortController();
    const plugin = {
      requestConfirmation: ({ signal }) => (setImmediate(() => abort.abort()), once(signal, 'abort').then(() => {})),
    };
    const manager = await (await shop()).open({ confirmation: [plugin, 'defer'] });
    const settings = {
      model: aiSdkModel([CALL]),
      prompt: 'Go.',
      abortSignal: abort.signal,
      ...(await aiSdkTools(manager)),
    };
    await generateText(settings).catch(() => {});
    expect([abort.signal.aborted, await statesOf(manager)]).toEqual([true, []]);
  });

  test('a copy of a tool with a needsApproval of its own runs when that is approved', async () => {
    const { look } = (await aiSdkTools(await (await shop()).open({ confirmation }))).tools;
    const settings = { model: aiSdkModel([['look', {}]]), tools: { look: { ...look, needsApproval: true } } };
    const { content, response } = await generateText({ ...settings, prompt: 'Go.' });
    const { approvalId } = content.find(({ type }) => type === 'tool-approval-request');
    const approval = { role: 'tool', content: [{ type: 'tool-approval-response', approvalId, approved: true }] };
    expect((await generateText({ ...settings, messages: [...response.messages, approval] })).text).toBe('look 1');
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
      expect([bodies[0].length < 5000, content]).toEqual([true, expect.stringMatching(/Left out: image\/png/)]);
      expect(messages).toEqual(before);
    },
  );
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

  test("a rejection is stored while another request waits, and an allowed call keeps its integer's digits", async () => {
    const seen = [];
    const manager = await (await shop()).open({
      confirmation,
      middleware: (call, next) => (seen.push(call.args), next(call)),
    });
    const { agent } = await agentOf(manager, [CALL, CALL, ['look', '{"id":1234567890123456789}']]);
    const { state, interruptions } = await run(agent, 'Go.');
    state.reject(interruptions[0]);
    await run(agent, state);
    expect([(await statesOf(manager)).sort(), seen.at(-1)]).toEqual([
      ['denied', 'pending'],
      { id: 1234567890123456789n },
    ]);
  });

  test('a state that is approved in place, and never serialised, runs its call', async () => {
    const { agent } = await agentOf(await (await shop()).open(), [CALL]);
    const { state, interruptions } = await run(agent, 'Go.');
    state.approve(interruptions[0], { alwaysApprove: true });
    expect((await run(agent, state)).finalOutput).toBe('refund 1');
  });
});
