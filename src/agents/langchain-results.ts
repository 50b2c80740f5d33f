import { type BaseMessage, type ContentBlock, ToolMessage } from '@langchain/core/messages';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { isString } from '../support/json/json.js';
import { fitHistory } from './media/history.js';
import { PDF } from './media/inspect.js';
import type { ProviderProfile } from './provider-profiles.js';
import { responsesPart } from './providers/openai.js';
import { isText, type ReplyPart, textOf } from './replies.js';
import type { ToolOffer } from './toolbox.js';

/** OpenAI's package takes the blocks of the Responses API, and Bedrock's those from before LangChain 1. */
type BlockFormat = 'standard' | 'openai' | 'legacy';

export interface LangChainProfile extends ProviderProfile {
  readonly blocks: BlockFormat;
}

export type LangChainOffer = ToolOffer<LangChainProfile>;

export function toolMessage(id: string, name: string, result: CallToolResult, offer: LangChainOffer): ToolMessage {
  const status = result.isError ? 'error' : 'success';
  return new ToolMessage({ tool_call_id: id, name, status, content: contentOf(result, offer), artifact: result });
}

export function contentOf(result: CallToolResult, offer: LangChainOffer): string | ContentBlock[] {
  return blocksOf(offer.reply(result).parts, offer.profile);
}

function blocksOf(parts: readonly ReplyPart[], { blocks }: LangChainProfile): string | ContentBlock[] {
  if (parts.every(isText)) return textOf(parts);
  if (blocks === 'openai') return parts.map(responsesPart);
  return parts.map((part) => {
    if (isText(part)) return part;
    const { mimeType, data } = part;
    const type = mimeType === PDF ? 'file' : 'image';
    return blocks === 'legacy' ? { type, source_type: 'base64', mime_type: mimeType, data } : { type, mimeType, data };
  });
}

function formatOf(blocks: readonly ContentBlock[]): BlockFormat {
  if (blocks.some(({ type }) => type.startsWith('input_'))) return 'openai';
  return blocks.some((block) => 'source_type' in block) ? 'legacy' : 'standard';
}

/** The reverse of `blocksOf`, or `undefined` if a block is not one of ours. */
function partsOf(blocks: readonly ContentBlock[]): ReplyPart[] | undefined {
  const parts = blocks.map(
    ({ text, mime_type, mimeType = mime_type, data, image_url, file_data }): ReplyPart | undefined => {
      if (isString(text)) return { type: 'text', text };
      if (isString(mimeType) && isString(data)) return { type: 'media', mimeType, data };
      const url = [image_url, file_data].find(isString) ?? '';
      const [start, type] = /^data:([^;,]+);base64,/.exec(url) ?? [];
      return start && type ? { type: 'media', mimeType: type, data: url.slice(start.length) } : undefined;
    },
  );
  return parts.every((part) => part !== undefined) ? parts : undefined;
}

/** The messages with our results' media as this model takes it. Earlier turns may have had another model. */
export function fitResults(
  messages: BaseMessage[],
  profile: LangChainProfile,
  isOurs: (toolName: string) => boolean,
): BaseMessage[] {
  const hasOurBlocks = (message: BaseMessage): message is ToolMessage =>
    ToolMessage.isInstance(message) &&
    Array.isArray(message.content) &&
    Boolean(message.artifact) &&
    isOurs(message.name ?? '');
  const plain = messages.map((message) => ({ isResult: hasOurBlocks(message), content: message.content }));
  const fitted = fitHistory(plain, profile.media, {
    isResult: ({ isResult }) => isResult === true,
    note: (text) => ({ type: 'text', text }),
  });
  return messages.map((message, index) => {
    if (!hasOurBlocks(message)) return message;
    const blocks = fitted[index]!.content as ContentBlock[];
    if (blocks === message.content && formatOf(blocks) === profile.blocks) return message;
    const parts = partsOf(blocks);
    const { id, name, tool_call_id, status, artifact, metadata, additional_kwargs, response_metadata } = message;
    const content = parts ? blocksOf(parts, profile) : blocks;
    return new ToolMessage({
      id,
      name,
      tool_call_id,
      status,
      artifact,
      metadata,
      additional_kwargs,
      response_metadata,
      content,
    });
  });
}
