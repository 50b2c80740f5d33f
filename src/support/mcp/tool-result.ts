import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { stringifyExactly } from '../json/exact-json.js';
import { isRecord, isString } from '../json/json.js';
import { snapshot } from '../json/snapshot.js';

const RESULT_KEYS = ['content', 'structuredContent', 'isError', '_meta'];
const BLOCK_TYPES: unknown[] = ['text', 'image', 'audio', 'resource', 'resource_link'];

/**
 * Turns what a tool's function returned into a result, and throws if that is not JSON. `parse` is given for a tool with
 * an `outputSchema`, and gets the structured content.
 */
export async function toToolResult(returned: unknown, parse?: (output: unknown) => unknown): Promise<CallToolResult> {
  if (isResult(returned, parse !== undefined)) {
    const { isError, structuredContent: given } = returned;
    return asJson({ ...returned, structuredContent: parse && !isError ? await parse(given) : given }) as CallToolResult;
  }
  const value = asJson(parse ? await parse(returned) : returned);
  if (value === undefined) return { content: [] };
  const content = [{ type: 'text' as const, text: isString(value) ? value : stringifyExactly(value) }];
  return isRecord(value) ? { content, structuredContent: value } : { content };
}

/** The test is strict, since the application's own objects, such as a message or a page, may have a `content` too. */
function isResult(value: unknown, hasOutputSchema: boolean): value is CallToolResult {
  if (!isRecord(value) || !Array.isArray(value.content)) return false;
  if (!value.content.every((block) => isRecord(block) && BLOCK_TYPES.includes(block.type))) return false;
  // Whatever else a server has added to it, a failure that the method passes on must not turn into a success.
  if (value.isError === true) return true;
  if (hasOutputSchema && value.structuredContent === undefined) return false;
  return Object.keys(value).every((key) => RESULT_KEYS.includes(key));
}

const asJson = (value: unknown): unknown => snapshot({ value }, 'The contents', 'result').value;
