import { listOf } from '../../schema/reading.js';
import { isRecord } from '../../support/json/json.js';
import { PDF } from '../media/inspect.js';
import { dataUrl, isMedia, isText, type MediaPart, type ReplyPart, type ModelReply, textOf } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import type { AdapterOptions } from '../options.js';
import type { ToolSource } from '../toolbox.js';
import { adapter, callOf, type ProviderTools, TOOL_SEARCH_RULES, type ToolSearchOptions } from './adapter.js';

type OpenAIFunction = { name: string; description: string; parameters: ParametersSchema };
type Attachment = { filename: string; file_data: string };

type OpenAIChatTool = { type: 'function'; function: OpenAIFunction };
type ChatPart =
  | { type: 'text'; text: string }
  | { type: 'image_url'; image_url: { url: string } }
  | { type: 'file'; file: Attachment };
type OpenAIChatMessage =
  { role: 'tool'; tool_call_id: string; content: string } | { role: 'user'; content: ChatPart[] };

type OpenAIResponsesTool = OpenAIFunction & { type: 'function'; strict: false; defer_loading?: boolean };
type OpenAISearchTool = { type: 'tool_search' };
type ResponsesPart =
  | { type: 'input_text'; text: string }
  | { type: 'input_image'; image_url: string; detail: 'auto' }
  | ({ type: 'input_file' } & Attachment);
type OpenAIResponsesOutput = { type: 'function_call_output'; call_id: string; output: string | ResponsesPart[] };

/** Begins the user message that carries the media of a turn's results. */
const ATTACHMENTS_LABEL = 'Output of the tool call';

/** Neither API has a flag for a failed call. */
export const flaggedText = ({ parts, isError }: ModelReply): string => `${isError ? 'Error: ' : ''}${textOf(parts)}`;
const attachment = (part: MediaPart): Attachment => ({ filename: 'result.pdf', file_data: dataUrl(part) });

/** For Chat Completions: `run(message.tool_calls)` gives the messages to append. */
export function openAIChatTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<OpenAIChatTool, OpenAIChatMessage> {
  return adapter(source, options, {
    provider: 'openai',
    history: {
      member: 'messages',
      isResult: ({ content }) =>
        listOf(content)
          .slice(0, 1)
          .some((part) => isRecord(part) && String(part.text).startsWith(ATTACHMENTS_LABEL)),
      note: (text) => ({ type: 'text', text }),
    },
    define: ({ name, description, parameters }) => ({ type: 'function', function: { name, description, parameters } }),
    callIn: ({ id, function: called }) => (isRecord(called) ? callOf(id, called.name, called.arguments) : undefined),
    answer(replies) {
      const messages: OpenAIChatMessage[] = [];
      // A tool message holds only text, and nothing may come between one turn's tool messages.
      const media: ChatPart[] = [];
      for (const reply of replies) {
        const attached = reply.parts.filter(isMedia).map(chatPart);
        const lines = [flaggedText(reply), attached.length > 0 && '[Its attachments follow in the next user message.]'];
        messages.push({ role: 'tool', tool_call_id: reply.id, content: lines.filter(Boolean).join('\n') });
        if (attached.length > 0) {
          media.push({ type: 'text', text: `${ATTACHMENTS_LABEL} ${reply.id}, not from the user:` }, ...attached);
        }
      }
      return media.length > 0 ? [...messages, { role: 'user', content: media }] : messages;
    },
  });
}

function chatPart(part: MediaPart): ChatPart {
  return part.mimeType === PDF
    ? { type: 'file', file: attachment(part) }
    : { type: 'image_url', image_url: { url: dataUrl(part) } };
}

/** For the Responses API: `run(response.output)` gives the items to append to the input. */
export function openAIResponsesTools(
  source: ToolSource,
  options: ToolSearchOptions,
): ProviderTools<OpenAIResponsesTool | OpenAISearchTool, OpenAIResponsesOutput>;
export function openAIResponsesTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<OpenAIResponsesTool, OpenAIResponsesOutput>;
export function openAIResponsesTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<OpenAIResponsesTool | OpenAISearchTool, OpenAIResponsesOutput> {
  return adapter<OpenAIResponsesTool | OpenAISearchTool, OpenAIResponsesOutput>(source, options, {
    provider: 'openai',
    rules: TOOL_SEARCH_RULES,
    search: { name: 'tool_search', definition: { type: 'tool_search' } },
    history: {
      member: 'input',
      isResult: ({ type }) => type === 'function_call_output',
      note: (text) => responsesPart({ type: 'text', text }),
    },
    // Strict mode would make every optional parameter a required one.
    define: ({ name, description, parameters }) => ({ type: 'function', name, description, parameters, strict: false }),
    callIn: (item) => (item.type === 'function_call' ? callOf(item.call_id, item.name, item.arguments) : undefined),
    answer: (replies) =>
      replies.map((reply) => ({
        type: 'function_call_output',
        call_id: reply.id,
        output: reply.parts.every(isText) ? flaggedText(reply) : reply.parts.map(responsesPart),
      })),
  });
}

export function responsesPart(part: ReplyPart): ResponsesPart {
  if (isText(part)) return { type: 'input_text', text: part.text };
  return part.mimeType === PDF
    ? { type: 'input_file', ...attachment(part) }
    : { type: 'input_image', image_url: dataUrl(part), detail: 'auto' };
}
