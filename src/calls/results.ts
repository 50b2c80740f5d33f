import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { ServerContext } from '../connection/server-context.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { Check } from '../schema/checking/validators.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';

/** Checks a tool's result, in either era. It is a promise only if the schema's check is one. */
export function checkedToolResult(
  server: ServerContext,
  name: string,
  checkOutput: Check | undefined,
  result: unknown,
): CallToolResult | Promise<CallToolResult> {
  const invalid = (problem: string): PatchbayError =>
    server.error('INVALID_RESULT', `${quoted(name)} ran, but its result ${problem}.`);
  if (!isRecord(result)) throw invalid('is not an object');
  const content = result.content ?? [];
  const checked = (content === result.content ? result : { ...result, content }) as CallToolResult;
  if (result.isError === true) return checked;
  if (!Array.isArray(content) || !content.every(isContentBlock)) throw invalid('has malformed content');
  if (!checkOutput) return checked;

  const conclude = (problem: string | undefined): CallToolResult => {
    if (!problem) return checked;
    if (result.structuredContent === undefined) throw invalid('lacks the structuredContent that it promises');
    throw invalid(`does not match its outputSchema: ${problem}`);
  };
  const problem = checkOutput(result.structuredContent);
  return typeof problem === 'object' ? problem.then(conclude) : conclude(problem);
}

/** A type that this release does not know is passed on. */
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

/** The least that callers rely on in the results of the other requests, by method. */
export const RESULT_SHAPES = new Map<string, (result: Record<string, unknown>) => boolean>([
  ['prompts/get', ({ messages }) => isListOf(messages, ({ content }) => isRecord(content))],
  ['resources/read', ({ contents }) => isListOf(contents)],
  ['completion/complete', ({ completion }) => isRecord(completion) && Array.isArray(completion.values)],
]);
