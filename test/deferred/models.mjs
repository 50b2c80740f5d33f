// Scripted models for each framework. Each makes `calls`, a list of [name, input], in reply to a user's message, with the
// ids call_0, call_1 and so on in every conversation. After that it repeats the tool results that it was sent.
import { BaseChatModel } from '@langchain/core/language_models/chat_models';
import { AIMessage } from '@langchain/core/messages';
import { simulateReadableStream } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';

process.env.OPENAI_AGENTS_DISABLE_TRACING = '1';
for (const prefix of ['LANGSMITH', 'LANGCHAIN']) {
  for (const name of ['TRACING', 'TRACING_V2']) delete process.env[`${prefix}_${name}`];
}

export function aiSdkModel(calls) {
  const respond = ({ prompt }) => {
    const last = prompt.at(-1);
    const isAsked = last.role === 'user' && calls.length > 0;
    const text = isAsked ? '' : last.content.map(({ output }) => output?.value ?? output?.reason).join('|');
    const content = isAsked
      ? calls.map(([toolName, input], n) => ({
          type: 'tool-call',
          toolCallId: `call_${n}`,
          toolName,
          input: JSON.stringify(input),
        }))
      : [{ type: 'text', text }];
    const usage = { inputTokens: {}, outputTokens: {} };
    return { content, finishReason: { unified: isAsked ? 'tool-calls' : 'stop' }, usage, warnings: [] };
  };
  const asChunks = (part) =>
    part.type === 'text'
      ? ['start', 'delta', 'end'].map((phase) => ({ type: `text-${phase}`, id: 't', delta: part.text }))
      : part;
  return new MockLanguageModelV3({
    doGenerate: async (request) => respond(request),
    async doStream(request) {
      const { content, ...end } = respond(request);
      return { stream: simulateReadableStream({ chunks: [...content.flatMap(asChunks), { type: 'finish', ...end }] }) };
    },
  });
}

export function langChainModel(calls) {
  return new (class extends BaseChatModel {
    _llmType() {
      return 'scripted';
    }
    bindTools = () => this;
    async _generate(messages) {
      const results = messages.slice(messages.findLastIndex(({ type }) => type !== 'tool') + 1);
      const toolCalls = calls.map(([name, args], n) => ({ id: `call_${n}`, name, args }));
      const content = results.map(({ text }) => text).join('|');
      return { generations: [{ text: '', message: new AIMessage({ content, tool_calls: content ? [] : toolCalls }) }] };
    }
  })({});
}

export function openAIAgentsModel(calls, requests = []) {
  return {
    async getResponse(request) {
      const { Usage } = await import('@openai/agents');
      requests.push(request);
      const results = [request.input].flat().filter(({ type }) => type === 'function_call_result');
      const text = results.map(({ output }) => output.text ?? JSON.stringify(output)).join('|');
      const output = text
        ? [{ type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text }] }]
        : calls.map(([name, input], n) => ({
            type: 'function_call',
            callId: `call_${n}`,
            name,
            arguments: typeof input === 'string' ? input : JSON.stringify(input),
          }));
      return { usage: new Usage(), output };
    },
  };
}
