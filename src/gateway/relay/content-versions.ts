import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';

// A client rejects a whole message for one block of a type that its protocol version lacks, so such a block becomes
// text. `version` is the one that `initialize` agreed on, or `undefined` for a client that takes every type.

const AUDIO_SINCE = '2025-03-26';
/** This version also brought structured content. */
const LINKS_SINCE = '2025-06-18';
/** This version also allowed a sampling message to have several blocks. */
const SAMPLING_TOOLS_SINCE = '2025-11-25';

export function toolResultFor(version: string | undefined, result: Fields): Fields {
  if (version === undefined || version >= LINKS_SINCE) return result;
  const content = (result.content as Fields[]).map((block) => blockFor(version, block));
  const { structuredContent } = result;
  if (content.length === 0 && structuredContent !== undefined) content.push(text(stringifyExactly(structuredContent)));
  return { ...result, content };
}

export function promptFor(version: string | undefined, prompt: Fields): Fields {
  if (version === undefined || version >= LINKS_SINCE) return prompt;
  const messages = prompt.messages as { content: Fields }[];
  return { ...prompt, messages: messages.map((one) => ({ ...one, content: blockFor(version, one.content) })) };
}

/** For a server's request to the client. Only sampling has content. */
export function requestFor(version: string | undefined, request: RpcNotification): RpcNotification {
  const { method, params } = request;
  const isOlder = version !== undefined && version < SAMPLING_TOOLS_SINCE;
  if (!isOlder || method !== 'sampling/createMessage' || !Array.isArray(params?.messages)) return request;
  const messages = params.messages.filter(isRecord).flatMap((message) =>
    [message.content]
      .flat()
      .filter(isRecord)
      .flatMap((block) => samplingBlocksFor(version, block))
      .map((content) => ({ ...message, content })),
  );
  return { method, params: { ...params, messages } };
}

function blockFor(version: string, block: Fields): Fields {
  const isLacking = block.type === 'resource_link' || (block.type === 'audio' && version < AUDIO_SINCE);
  return isLacking ? asTextBlock(block) : block;
}

function samplingBlocksFor(version: string, block: Fields): Fields[] {
  const { type, content, ...rest } = block;
  // The blocks of a tool's result stand by themselves, so that an image stays one.
  const blocks =
    type === 'tool_result' && Array.isArray(content) ? [{ type, ...rest }, ...content.filter(isRecord)] : [block];
  const types: unknown[] = version < AUDIO_SINCE ? ['text', 'image'] : ['text', 'image', 'audio'];
  return blocks.map((one) => (types.includes(one.type) ? one : asTextBlock(one)));
}

const text = (value: string): Fields => ({ type: 'text', text: value });

function asTextBlock({ annotations, _meta, ...block }: Fields): Fields {
  return { ...text(describe(block)), annotations, _meta };
}

function describe(block: Fields): string {
  const { type, uri, name, title = name, mimeType, description } = block;
  if (type === 'audio')
    return `Audio (${String(mimeType)}) was left out, since this client's protocol version has none.`;
  if (type !== 'resource_link') return stringifyExactly(block);
  const details = [title, mimeType, description].filter((detail) => typeof detail === 'string' && detail !== uri);
  return [`Resource: ${String(uri)}`, ...details].join('\n');
}
