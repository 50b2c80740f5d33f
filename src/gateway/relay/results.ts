import {
  AudioContentSchema,
  BlobResourceContentsSchema,
  type CallToolResult,
  type CompleteResult,
  CompleteResultSchema,
  EmbeddedResourceSchema,
  type GetPromptResult,
  ImageContentSchema,
  type ReadResourceResult,
  ResourceLinkSchema,
  TextContentSchema,
  TextResourceContentsSchema,
  type Tool,
} from '@modelcontextprotocol/sdk/types.js';
import type { ZodType } from 'zod';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord } from '../../support/json/json.js';
import { needsWrapping, withoutFaults } from '../catalogue/definitions.js';
import type { Fields } from '../session/json-rpc.js';
import { endToEndMeta } from '../session/meta.js';

// Results as a client is shown them. The official clients reject a whole result for one part that they dislike, after
// the tool has run, so that part is repaired. Everything else passes unchanged.

const MAX_COMPLETIONS = 100;

const BLOCK_SCHEMAS = new Map<unknown, ZodType>([
  ['text', TextContentSchema],
  ['image', ImageContentSchema],
  ['audio', AudioContentSchema],
  ['resource', EmbeddedResourceSchema],
  ['resource_link', ResourceLinkSchema],
]);

export function shownToolResult(given: CallToolResult, isStateless: boolean, schema: Tool['outputSchema']): Fields {
  const result = shownEnvelope(given);
  const { content, isError, structuredContent: data } = result;
  result.content = (Array.isArray(content) ? content : [content ?? []].flat()).map(shownBlock);
  if (isError === null) delete result.isError;
  else if (isError !== undefined) result.isError = isError === true || isError === 'true';
  if (data === null && !schema) delete result.structuredContent;
  if (result.structuredContent === undefined) return result;
  // The handshake era takes only an object as structured content.
  const mustWrap = !isStateless && (!isRecord(data) || needsWrapping(schema));
  result.structuredContent = mustWrap ? { result: data } : data;
  return result;
}

export function shownMessages({ description, messages, ...rest }: GetPromptResult): Fields {
  return {
    ...shownEnvelope(rest),
    ...(typeof description === 'string' && { description }),
    messages: messages.map((message) => ({
      ...message,
      role: message.role === 'assistant' ? 'assistant' : 'user',
      content: shownBlock(message.content),
    })),
  };
}

export function shownContents({ contents, ...rest }: ReadResourceResult, uri: string): Fields {
  return { ...shownEnvelope(rest), contents: contents.map((item) => shownResource(item, uri)) };
}

export function shownCompletion({ completion, ...rest }: CompleteResult): Fields {
  const values = completion.values.slice(0, MAX_COMPLETIONS).map(asText);
  const more = values.length < completion.values.length && { hasMore: true };
  const shown = withoutFaults(CompleteResultSchema.shape.completion, { ...completion, values, ...more });
  return { ...shownEnvelope(rest), completion: shown };
}

/** Without the fields that belong to the server's era and connection. */
export function shownEnvelope(result: Fields): Fields {
  const { resultType: _type, ttlMs: _ttl, cacheScope: _scope, _meta, ...shown } = result;
  const meta = endToEndMeta(result);
  if (meta) shown._meta = meta;
  return shown;
}

const asText = (value: unknown): string => (typeof value === 'string' ? value : stringifyExactly(value));

/** A block that no repair would make acceptable, such as one of an unknown type, becomes its JSON as text. */
function shownBlock(block: unknown): unknown {
  if (!isRecord(block)) return { type: 'text', text: asText(block) };
  const { type, text, annotations, _meta } = block;
  if (type === 'text' && typeof text === 'string' && annotations === undefined && _meta === undefined) return block;
  const schema = BLOCK_SCHEMAS.get(type);
  if (schema?.safeParse(block).success) return block;
  const repaired = schema && withoutFaults(schema, withRequiredFields(block));
  return schema?.safeParse(repaired).success ? repaired : { type: 'text', text: asText(block) };
}

function withRequiredFields(block: Fields): Fields {
  const { type, name, uri, resource, data } = block;
  if (type === 'resource_link') return { ...block, name: typeof name === 'string' ? name : uri };
  if (isRecord(resource)) return { ...block, resource: shownResource(resource, '') };
  return typeof data === 'string' ? { ...block, data: standardBase64(data) } : block;
}

function shownResource(contents: Fields, requestedUri: string): object {
  const { uri, text, blob, ...rest } = contents;
  const named = { uri: typeof uri === 'string' ? uri : requestedUri, ...rest };
  if (typeof blob === 'string' && typeof text !== 'string')
    return withoutFaults(BlobResourceContentsSchema, { ...named, blob: standardBase64(blob) });
  return withoutFaults(TextResourceContentsSchema, { ...named, text: asText(text ?? '') });
}

/** Servers also send a data URL, or the URL-safe alphabet. */
function standardBase64(data: string): string {
  return Buffer.from(data.replace(/^data:[^,]*,/, ''), 'base64').toString('base64');
}
