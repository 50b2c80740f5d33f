import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { ModelMessage, ToolResultPart } from 'ai';
import { listOf } from '../schema/reading.js';
import { isRecord } from '../support/json/json.js';
import { fitHistory } from './media/history.js';
import { PDF } from './media/inspect.js';
import { isMedia, isText, textOf } from './replies.js';
import type { ToolOffer } from './toolbox.js';

type Output = ToolResultPart['output'];
type ContentItem = Extract<Output, { type: 'content' }>['value'][number];

/** The SDK renders a history's results, and resumed calls, before a step shows the model. That step renders them again. */
const renderedWithoutMedia = new WeakMap<Output, CallToolResult>();

/** A result as the model is shown it. */
export function modelOutput(offer: ToolOffer, result: CallToolResult, toolCallId: string): Output {
  // The SDK renders a history's results again at each turn. With the call's id as salt, all replicas do so alike.
  const { parts, isError } = offer.reply(result, { salt: toolCallId });
  if (parts.every(isText)) {
    const output: Output = { type: isError ? 'error-text' : 'text', value: textOf(parts) };
    const mayHaveMedia = listOf(result.content).some((block) => isRecord(block) && block.type !== 'text');
    if (mayHaveMedia && offer.profile.media.types.length === 0) renderedWithoutMedia.set(output, result);
    return output;
  }
  const texts = parts.map((part) =>
    isText(part) ? part : { type: 'text' as const, text: `[Attached: ${part.mimeType}.]` },
  );
  const media = parts.filter(isMedia).map(({ mimeType, data }) => ({
    type: mimeType === PDF ? ('file-data' as const) : ('image-data' as const),
    data,
    mediaType: mimeType,
  }));
  return withOneText([...texts, ...media]);
}

/** For models before Gemini 3, the SDK sends one function response for each text part, so there must be exactly one. */
function withOneText(items: readonly ContentItem[]): Output {
  const text = items.flatMap((item) => (item.type === 'text' ? item.text : [])).join('\n');
  const media = items.filter(({ type }) => type !== 'text');
  return media.length > 0
    ? { type: 'content', value: [{ type: 'text', text }, ...media] }
    : { type: 'text', value: text };
}

/** Gives their media back to the results that were rendered without it. */
function renderAgain(messages: readonly ModelMessage[], offer: ToolOffer): void {
  for (const part of messages.flatMap((message) => (message.role === 'tool' ? message.content : []))) {
    const result = part.type === 'tool-result' && renderedWithoutMedia.get(part.output);
    if (!result) continue;
    // In place, because the SDK gives this same object to the application as the result of a resumed call.
    Object.assign(part.output, modelOutput(offer, result, part.toolCallId));
    renderedWithoutMedia.delete(part.output);
  }
}

/** Replaces, in `messages` itself, those in which the media of our results does not suit the step's model. */
export function fitResults(messages: ModelMessage[], offer: ToolOffer, isOurs: (toolName: string) => boolean): void {
  if (offer.profile.media.types.length > 0) renderAgain(messages, offer);
  const fitted = fitHistory(messages, offer.profile.media, {
    isResult: ({ type, toolName, output }) =>
      type === 'tool-result' && isRecord(output) && output.type === 'content' && isOurs(String(toolName)),
    note: (text) => ({ type: 'text', text }),
    tidy: (part) => ({ ...part, output: withOneText((part.output as { value: ContentItem[] }).value) }),
  });
  for (const [index, message] of fitted.entries()) messages[index] = message;
}
