import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { Connection } from '../connection/connection.js';
import type { ServerContext } from '../connection/server-context.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { Request } from '../protocol/request.js';
import type { SchemaCheck } from '../schema/checking/schema-check.js';
import { isRecord } from '../support/json/json.js';
import { refusedOutputs } from '../support/secrets/error-results.js';
import { quoted } from '../support/text/text.js';
import { problemIn } from './checks.js';
import { jsonInText, outputAsText } from './text-output.js';

/** Checks a tool's result, in either era. A result that passes a quick check is returned without a promise. */
export function checkedToolResult(
  request: Request,
  { server, connector }: Connection,
  name: string,
  schema: SchemaCheck | undefined,
  result: unknown,
): CallToolResult | Promise<CallToolResult> {
  if (!isRecord(result)) throw invalid(server, name, 'is not an object');
  const content = result.content ?? [];
  const checked = (content === result.content ? result : { ...result, content }) as CallToolResult;
  if (result.isError === true) return checked;
  if (!Array.isArray(content) || !content.every(isContentBlock)) throw invalid(server, name, 'has malformed content');
  const mismatch = schema && problemIn(result.structuredContent, schema, request, server);
  if (!mismatch) return checked;

  return Promise.resolve(mismatch).then(async (problem) => {
    if (!problem) return checked;
    const refusal = (how: string): PatchbayError => {
      const error = invalid(server, name, how);
      if (!connector.isApp) refusedOutputs.set(error, outputAsText(checked));
      return error;
    };
    if ((result.structuredContent ?? null) !== null) throw refusal(`does not match its outputSchema: ${problem}`);
    const json = jsonInText(checked, server.limits.maxMessageValues, request.caller?.wantsBigIntegers);
    if (json === undefined || (await problemIn(json, schema, request, server))) {
      throw refusal('lacks the structuredContent that it promises');
    }
    return { ...checked, structuredContent: json } as CallToolResult;
  });
}

function invalid(server: ServerContext, tool: string, problem: string): PatchbayError {
  return server.error('INVALID_RESULT', `${quoted(tool)} ran, but its result ${problem}.`);
}

/** A block of an unknown type is accepted, since a later protocol version may define it. */
function isContentBlock(block: unknown): boolean {
  if (!isRecord(block)) return false;
  switch (block.type) {
    case 'text':
      return typeof block.text === 'string';
    case 'image':
    case 'audio':
      return typeof block.data === 'string' && typeof block.mimeType === 'string';
    case 'resource':
      return isRecord(block.resource);
    case 'resource_link':
      return typeof block.uri === 'string';
    default:
      return typeof block.type === 'string';
  }
}

const isListOf = (list: unknown, isValid: (item: Record<string, unknown>) => boolean = () => true): boolean =>
  Array.isArray(list) && list.every((item) => isRecord(item) && isValid(item));

/** By method, the minimal shape that the result of a request other than a tool call must have. */
export const RESULT_SHAPES = new Map<string, (result: Record<string, unknown>) => boolean>([
  ['prompts/get', ({ messages }) => isListOf(messages, ({ content }) => isRecord(content))],
  ['resources/read', ({ contents }) => isListOf(contents)],
  ['completion/complete', ({ completion }) => isRecord(completion) && Array.isArray(completion.values)],
]);
