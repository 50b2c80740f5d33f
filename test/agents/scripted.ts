import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { createAgent, FakeToolCallingModel } from 'langchain';

for (const prefix of ['LANGSMITH', 'LANGCHAIN']) {
  for (const name of ['TRACING', 'TRACING_V2']) delete process.env[`${prefix}_${name}`];
}

/** A model for the AI SDK that makes one of `calls` at each step. */
export function scriptedModel(calls, provider?) {
  const requests = [];
  const respond = (request) => {
    const [toolName, input] = calls[requests.push(request) - 1] ?? [];
    const content = toolName
      ? [{ type: 'tool-call', toolCallId: `c${requests.length}`, toolName, input: JSON.stringify(input) }]
      : [];
    const usage = { inputTokens: {}, outputTokens: {} };
    return { content, finishReason: { unified: toolName ? 'tool-calls' : 'stop' }, usage, warnings: [] };
  };
  const doStream = async (request) => {
    const { content, ...end } = respond(request);
    return { stream: simulateReadableStream({ chunks: [...content, { type: 'finish', ...end }] }) };
  };
  const doGenerate = async (request) => respond(request);
  return { model: new MockLanguageModelV3({ provider, doGenerate, doStream }), requests };
}

/** The same for LangChain. */
export function scriptedChatModel(calls) {
  const toolCalls = [...calls.map(([name, args], step) => [{ id: `c${step}`, name, args }]), []];
  return new FakeToolCallingModel({ toolCalls });
}

/** The tool messages of a LangChain agent that makes `calls`. */
export async function runAgent(calls, settings) {
  const agent = createAgent({ model: scriptedChatModel(calls), ...settings });
  const { messages } = await agent.invoke({ messages: 'Go.' }, { recursionLimit: 50 });
  return messages.filter(({ type }) => type === 'tool');
}
