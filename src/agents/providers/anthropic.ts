import { isRecord, isString } from '../../support/json/json.js';
import { listOf } from '../../schema/reading.js';
import { PDF } from '../media/inspect.js';
import { isText, type ReplyPart } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import type { AdapterOptions } from '../options.js';
import type { ToolSource } from '../toolbox.js';
import { adapter, callOf, type ProviderTools, TOOL_SEARCH_RULES, type ToolSearchOptions } from './adapter.js';

type ImageType = 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';
type AnthropicBlock =
  | { type: 'text'; text: string }
  | { type: 'image'; source: { type: 'base64'; media_type: ImageType; data: string } }
  | { type: 'document'; source: { type: 'base64'; media_type: 'application/pdf'; data: string } };

type AnthropicTool = { name: string; description: string; input_schema: ParametersSchema; defer_loading?: boolean };
type AnthropicSearchTool = { type: 'tool_search_tool_bm25_20251119'; name: 'tool_search_tool_bm25' };
type AnthropicToolResult = {
  type: 'tool_result';
  tool_use_id: string;
  content: AnthropicBlock[];
  is_error: boolean;
};

const SEARCH_TOOL: AnthropicSearchTool = { type: 'tool_search_tool_bm25_20251119', name: 'tool_search_tool_bm25' };

/** For the Messages API: `run(message.content)` gives the content of the next user message. */
export function anthropicTools(
  source: ToolSource,
  options: ToolSearchOptions,
): ProviderTools<AnthropicTool | AnthropicSearchTool, AnthropicToolResult>;
export function anthropicTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<AnthropicTool, AnthropicToolResult>;
export function anthropicTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<AnthropicTool | AnthropicSearchTool, AnthropicToolResult> {
  const tools = adapter<AnthropicTool | AnthropicSearchTool, AnthropicToolResult>(source, options, {
    provider: 'anthropic',
    rules: TOOL_SEARCH_RULES,
    search: { name: SEARCH_TOOL.name, definition: SEARCH_TOOL },
    history: {
      member: 'messages',
      isResult: ({ type }) => type === 'tool_result',
      note: (text) => ({ type: 'text', text }),
    },
    define: ({ name, description, parameters }) => ({ name, description, input_schema: parameters }),
    callIn: ({ type, id, name, input }) => (type === 'tool_use' ? callOf(id, name, input) : undefined),
    answer: (replies) =>
      replies.map(({ id, parts, isError }) => ({
        type: 'tool_result',
        tool_use_id: id,
        content: parts.map(blockOf),
        is_error: isError,
      })),
  });
  return { ...tools, fit: (request) => withFoundTools(tools.fit(request)) };
}

/** The API refuses a request that lacks a tool which an earlier search found, so one that is gone gets a stand-in. */
function withFoundTools<Request extends { messages?: unknown; tools?: unknown }>(request: Request): Request {
  const membersOf = (list: unknown[], key: string): unknown[] =>
    list.filter(isRecord).flatMap((item) => item[key] ?? []);
  const results = membersOf(membersOf(listOf(request.messages), 'content'), 'content');
  const found = new Set(membersOf(membersOf(results, 'tool_references'), 'tool_name').filter(isString));
  const tools = listOf(request.tools);
  for (const name of membersOf(tools, 'name')) found.delete(name as string);
  const types = membersOf(tools, 'type').map(String);
  // A toolset, such as one of the API's own MCP connector, has tools whose names are not in the request.
  if (found.size === 0 || types.some((type) => type.includes('toolset'))) return request;
  const standIns = Array.from(found, (name) => ({
    name,
    description: 'This tool is no longer available.',
    input_schema: { type: 'object', properties: {} },
    defer_loading: true,
  }));
  // At least one tool must not be deferred.
  const hasSearch = types.some((type) => type.startsWith('tool_search'));
  return { ...request, tools: [...(hasSearch ? [] : [{ ...SEARCH_TOOL }]), ...tools, ...standIns] };
}

function blockOf(part: ReplyPart): AnthropicBlock {
  if (isText(part)) return part;
  const { mimeType, data } = part;
  return mimeType === PDF
    ? { type: 'document', source: { type: 'base64', media_type: PDF, data } }
    : { type: 'image', source: { type: 'base64', media_type: mimeType as ImageType, data } };
}
