import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, isString } from '../../support/json/json.js';
import { snapshot } from '../../support/json/snapshot.js';
import { describeIssues, isZod, type ToolSchema } from './schemas.js';

const RESULT_KEYS = ['content', 'structuredContent', 'isError', '_meta'];
const BLOCK_TYPES: unknown[] = ['text', 'image', 'audio', 'resource', 'resource_link'];

/** Turns what a method returned into a result. It throws if that is not JSON, or does not fit a Zod `outputSchema`. */
export async function resultOf(returned: unknown, outputSchema: ToolSchema | undefined): Promise<CallToolResult> {
  if (isResult(returned, outputSchema !== undefined)) {
    const structuredContent = await parsed(returned.structuredContent, returned.isError ? undefined : outputSchema);
    return asJson({ ...returned, structuredContent }) as CallToolResult;
  }
  const value = asJson(await parsed(returned, outputSchema));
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

async function parsed(value: unknown, schema: ToolSchema | undefined): Promise<unknown> {
  if (!isZod(schema)) return value;
  const outcome = await schema.safeParseAsync(value);
  if (outcome.success) return outcome.data;
  throw new Error(describeIssues(outcome.error.issues));
}

const asJson = (value: unknown): unknown => snapshot({ value }, 'The contents', 'result').value;
