// Stands in for a model, so that the example needs no key. It knows a few requests, and calls one tool for each.
import { randomUUID } from 'node:crypto';
import { type LanguageModel, simulateReadableStream } from 'ai';

type Model = Extract<LanguageModel, { specificationVersion: 'v3' }>;
type Prompt = Parameters<Model['doStream']>[0]['prompt'];
type Chunk = Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer Part> ? Part : never;

export const SUGGESTIONS = [
  'List my orders',
  'Refund $24 of order 1001',
  'Refund $180 of order 1002',
  'Show me an image',
  'Run a slow job',
  'Ask me a question',
];

const SCRIPT: [request: RegExp, tool: string, input: (...numbers: number[]) => object, answer: string][] = [
  [/refund \$?(\d+)\D+(\d+)/i, 'refund_order', (amount, order) => ({ order, amount }), 'The refund is on its way.'],
  [/orders/i, 'list_orders', () => ({}), 'Those are your orders. I can refund any of them.'],
  [/image/i, 'get-tiny-image', () => ({}), 'That is the image that the server sent.'],
  [/slow/i, 'trigger-long-running-operation', () => ({ duration: 8, steps: 8 }), 'The job has finished.'],
  [/question/i, 'trigger-elicitation-request', () => ({}), 'The server has your answer.'],
];

function* reply(prompt: Prompt): Generator<Chunk> {
  const asked = prompt.findLast((message) => message.role === 'user')?.content ?? [];
  const text = asked.map((part) => (part.type === 'text' ? part.text : '')).join(' ');
  const [request, toolName = '', input, answer = ''] = SCRIPT.find(([pattern]) => pattern.test(text)) ?? [];
  const last = prompt.at(-1);
  const output = last?.role === 'tool' && last.content.findLast((part) => part.type === 'tool-result')?.output;
  if (!request || !input) {
    yield* say('I am a scripted model, and know only requests like the suggestions below.');
  } else if (!output) {
    const numbers = request.exec(text)!.slice(1).map(Number);
    yield { type: 'tool-call', toolCallId: randomUUID(), toolName, input: JSON.stringify(input(...numbers)) };
  } else if (output.type === 'execution-denied') {
    yield* say('All right, I have not done that.');
  } else {
    yield* say(output.type === 'error-text' ? 'That did not go through. The reason is above.' : answer);
  }
  const usage = { inputTokens: {}, outputTokens: {} } as Extract<Chunk, { type: 'finish' }>['usage'];
  yield {
    type: 'finish',
    usage,
    finishReason: { unified: request && !output ? 'tool-calls' : 'stop', raw: undefined },
  };
}

function* say(text: string): Generator<Chunk> {
  yield { type: 'text-start', id: 'text' };
  for (const delta of text.split(/(?= )/)) yield { type: 'text-delta', id: 'text', delta };
  yield { type: 'text-end', id: 'text' };
}

export const scriptedModel: Model = {
  specificationVersion: 'v3',
  provider: 'scripted',
  modelId: 'scripted',
  supportedUrls: {},
  doGenerate: () => Promise.reject(new Error('The scripted model only streams.')),
  doStream: async ({ prompt }) => ({
    stream: simulateReadableStream({ chunks: [...reply(prompt)], chunkDelayInMs: 25 }),
  }),
};
