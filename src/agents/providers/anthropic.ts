import { isText, type ReplyPart, PDF } from '../replies.js';
import type { ParametersSchema } from '../schema/index.js';
import type { AdapterOptions } from '../options.js';
import type { ToolSource } from '../toolbox.js';
import { adapter, callOf, type ProviderTools } from './adapter.js';

type ImageType = 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';
type AnthropicBlock =
  | { type: 'text'; text: string }
  | { type: 'image'; source: { type: 'base64'; media_type: ImageType; data: string } }
  | { type: 'document'; source: { type: 'base64'; media_type: 'application/pdf'; data: string } };

type AnthropicTool = { name: string; description: string; input_schema: ParametersSchema };
type AnthropicToolResult = {
  type: 'tool_result';
  tool_use_id: string;
  content: AnthropicBlock[];
  is_error: boolean;
};

/** For the Messages API: `run(message.content)` gives the content of the next user message. */
export function anthropicTools(
  source: ToolSource,
  options?: AdapterOptions,
): ProviderTools<AnthropicTool, AnthropicToolResult> {
  return adapter(source, options, {
    provider: 'anthropic',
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
}

function blockOf(part: ReplyPart): AnthropicBlock {
  if (isText(part)) return part;
  const { mimeType, data } = part;
  return mimeType === PDF
    ? { type: 'document', source: { type: 'base64', media_type: PDF, data } }
    : { type: 'image', source: { type: 'base64', media_type: mimeType as ImageType, data } };
}
