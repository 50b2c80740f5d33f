import {
  BlobResourceContentsSchema,
  type CallToolResult,
  type CompleteResult,
  CompleteResultSchema,
  ContentBlockSchema,
  type GetPromptResult,
  type ReadResourceResult,
  TextResourceContentsSchema,
  type Tool,
} from '@modelcontextprotocol/sdk/types.js';
import type { ZodType } from 'zod';
import type { Fields } from '../../rpc/messages.js';
import { stringifyAtAnyDepth } from '../../support/json/deep-json.js';
import { isRecord } from '../../support/json/json.js';
import { withoutFaults } from '../catalogue/definitions.js';
import type { EraRules } from '../session/exchange.js';
import { endToEndMeta } from '../session/meta.js';

// Formats servers' results for a client. The official clients reject a whole result for one invalid part, after the tool
// has run, so that part is repaired. Everything else passes unchanged.

const MAX_COMPLETIONS = 100;

const BLOCK_SCHEMAS = new Map<unknown, ZodType>(ContentBlockSchema.options.map((one) => [one.shape.type.value, one]));

export function formatToolResult(given: CallToolResult, era: EraRules, schema?: Tool['outputSchema']): Fields {
  const result = forwardedFields(given);
  const { content, isError, structuredContent: data } = result;
  result.content = (Array.isArray(content) ? content : [content ?? []].flat()).map(repairBlock);
  if (isError === null) delete result.isError;
  else if (isError !== undefined) result.isError = isError === true || isError === 'true';
  if (data === null && !schema) delete result.structuredContent;
  else if (data !== undefined) result.structuredContent = era.formatStructuredContent(data, schema);
  return result;
}

export function formatPrompt({ description, messages, ...rest }: GetPromptResult): Fields {
  return {
    ...forwardedFields(rest),
    ...(typeof description === 'string' && { description }),
    messages: messages.map((message) => ({
      ...message,
      role: message.role === 'assistant' ? 'assistant' : 'user',
      content: repairBlock(message.content),
    })),
  };
}

export function formatContents({ contents, ...rest }: ReadResourceResult, uri: string): Fields {
  return { ...forwardedFields(rest), contents: contents.map((item) => repairResource(item, uri)) };
}

export function formatCompletion({ completion, ...rest }: CompleteResult): Fields {
  const values = completion.values.slice(0, MAX_COMPLETIONS).map(asText);
  const more = values.length < completion.values.length && { hasMore: true };
  const shown = withoutFaults(CompleteResultSchema.shape.completion, { ...completion, values, ...more });
  return { ...forwardedFields(rest), completion: shown };
}

/** A result without the fields that belong to the server's era and connection. */
export function forwardedFields(result: Fields): Fields {
  const { resultType: _type, ttlMs: _ttl, cacheScope: _scope, _meta, ...shown } = result;
  const meta = endToEndMeta(result);
  if (meta) shown._meta = meta;
  return shown;
}

const asText = (value: unknown): string => (typeof value === 'string' ? value : stringifyAtAnyDepth(value));

/** A block that cannot be repaired, such as one of an unknown type, becomes its JSON as text. */
function repairBlock(block: unknown): unknown {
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
  if (isRecord(resource)) return { ...block, resource: repairResource(resource, '') };
  return typeof data === 'string' ? { ...block, data: standardBase64(data) } : block;
}

function repairResource(contents: Fields, requestedUri: string): object {
  const { uri, text, blob, ...rest } = contents;
  const named = { uri: typeof uri === 'string' ? uri : requestedUri, ...rest };
  if (typeof blob === 'string' && typeof text !== 'string')
    return withoutFaults(BlobResourceContentsSchema, { ...named, blob: standardBase64(blob) });
  return withoutFaults(TextResourceContentsSchema, { ...named, text: asText(text ?? '') });
}

/** Some servers send a data URL, or use the URL-safe alphabet. */
function standardBase64(data: string): string {
  return Buffer.from(data.replace(/^data:[^,]*,/, ''), 'base64').toString('base64');
}
