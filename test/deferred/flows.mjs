// Each framework's approval flow behind one interface. `ask(source, calls, options)` starts a conversation, and
// `answer(source, saved, answers, options)` goes on with it: `true` approves a request, and a text rejects it. Both give
// { requests, saved, text }. `saved` is a text that holds all of the conversation's state.
import { deserialize, serialize } from 'node:v8';
import { aiSdkModel, langChainModel, openAIAgentsModel } from './models.mjs';

function aiSdk(viaUi) {
  async function send(source, messages, calls, { adjust, ...options } = {}) {
    const [ai, { aiSdkTools }] = await Promise.all([import('ai'), import('mcp-patchbay/ai-sdk')]);
    const mcp = await aiSdkTools(source, options);
    adjust?.(mcp.tools);
    const settings = { model: aiSdkModel(calls), stopWhen: ai.stepCountIs(5), ...mcp };
    if (!viaUi) {
      const { content, response, text } = await ai.generateText({ ...settings, messages });
      const requests = content.filter(({ type }) => type === 'tool-approval-request').length;
      return { requests, text, saved: JSON.stringify([...messages, ...response.messages]) };
    }
    const result = ai.streamText({ ...settings, messages: await ai.convertToModelMessages(messages, mcp) });
    let message = messages[1];
    for await (message of ai.readUIMessageStream({ message, stream: result.toUIMessageStream() }));
    const requests = message.parts.filter(({ state }) => state === 'approval-requested').length;
    return { requests, text: await result.text, saved: JSON.stringify([messages[0], message]) };
  }
  const verdict = (answer) => (answer === true ? { approved: true } : { approved: false, reason: answer });
  const parts = [{ type: 'text', text: 'Go.' }];
  return {
    ask: (source, calls, options) =>
      send(source, [viaUi ? { role: 'user', parts } : { role: 'user', content: 'Go.' }], calls, options),
    answer(source, saved, answers, options) {
      const messages = JSON.parse(saved);
      if (viaUi) {
        for (const [at, part] of messages[1].parts.filter(({ approval }) => approval).entries())
          Object.assign(part, { state: 'approval-responded', approval: { ...part.approval, ...verdict(answers[at]) } });
      } else {
        const content = messages[1].content
          .filter(({ approvalId }) => approvalId)
          .map(({ approvalId }, at) => ({ type: 'tool-approval-response', approvalId, ...verdict(answers[at]) }));
        messages.push({ role: 'tool', content });
      }
      return send(source, messages, [], options);
    },
  };
}

/** `kind` is 'middleware', 'tools' (in createAgent) or 'node' (in a ToolNode of a graph). */
export async function graphOf(kind, source, calls, checkpointer, options) {
  const { langChainMiddleware, langChainTools } = await import('mcp-patchbay/langchain');
  const model = langChainModel(calls);
  if (kind !== 'node') {
    const { createAgent } = await import('langchain');
    const mcp =
      kind === 'tools'
        ? { tools: await langChainTools(source, options) }
        : { middleware: [langChainMiddleware(source, options)] };
    return createAgent({ model, checkpointer, ...mcp }).graph;
  }
  const { MessagesAnnotation, StateGraph } = await import('@langchain/langgraph');
  const { ToolNode, toolsCondition } = await import('@langchain/langgraph/prebuilt');
  return new StateGraph(MessagesAnnotation)
    .addNode('model', async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addNode('tools', new ToolNode(await langChainTools(source, options)))
    .addEdge('__start__', 'model')
    .addConditionalEdges('model', toolsCondition)
    .addEdge('tools', 'model')
    .compile({ checkpointer });
}

function langGraph(kind) {
  async function send(source, { thread, checkpoints }, input, calls, options) {
    const { MemorySaver } = await import('@langchain/langgraph');
    const saver = Object.assign(new MemorySaver(), checkpoints && deserialize(Buffer.from(checkpoints, 'latin1')));
    const graph = await graphOf(kind, source, calls, saver, options);
    const { messages, __interrupt__: interrupts = [] } = await graph.invoke(input, {
      configurable: { thread_id: thread },
    });
    if (interrupts.length > 1) throw new Error('A step must have one interrupt.');
    const state = serialize({ storage: saver.storage, writes: saver.writes }).toString('latin1');
    const requests = interrupts[0]?.value.actionRequests.length ?? 0;
    return { requests, text: messages.at(-1).text, saved: JSON.stringify({ thread, checkpoints: state }) };
  }
  return {
    ask: (source, calls, options) =>
      send(source, { thread: crypto.randomUUID() }, { messages: ['Go.'] }, calls, options),
    async answer(source, saved, answers, options) {
      const { Command } = await import('@langchain/langgraph');
      const decisions = answers.map((answer) =>
        answer === true ? { type: 'approve' } : { type: 'reject', message: answer },
      );
      return send(source, JSON.parse(saved), new Command({ resume: { decisions } }), [], options);
    },
  };
}

function openAIAgents() {
  async function send(source, calls, options, inputFor) {
    const [sdk, { openAIAgentsTools }] = await Promise.all([
      import('@openai/agents'),
      import('mcp-patchbay/openai-agents'),
    ]);
    sdk.setTracingDisabled(true);
    const agent = new sdk.Agent({
      name: 'Clerk',
      model: openAIAgentsModel(calls),
      tools: await openAIAgentsTools(source, options),
    });
    const { interruptions, state, output } = await sdk.run(agent, await inputFor(sdk, agent));
    return { requests: interruptions.length, text: output.at(-1)?.content?.[0].text ?? '', saved: state.toString() };
  }
  return {
    ask: (source, calls, options) => send(source, calls, options, () => 'Go.'),
    answer: (source, saved, answers, options) =>
      send(source, [], options, async ({ RunState }, agent) => {
        const state = await RunState.fromString(agent, saved);
        for (const [at, item] of state.getInterruptions().entries()) {
          if (answers[at] === true) state.approve(item);
          else if (answers[at]) state.reject(item, { message: answers[at] });
        }
        return state;
      }),
  };
}

export const FLOWS = {
  'AI SDK, generateText': aiSdk(false),
  'AI SDK, UI messages': aiSdk(true),
  'LangChain, middleware': langGraph('middleware'),
  'LangChain, tools': langGraph('tools'),
  'LangGraph, ToolNode': langGraph('node'),
  'OpenAI Agents': openAIAgents(),
};
