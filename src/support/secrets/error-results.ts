import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { publicMessageOf } from './public-message.js';

/** Not a member of the result, since results are sent to browsers and saved in checkpoints. */
const withheldErrors = new WeakMap<CallToolResult, unknown>();

export function describeError(error: unknown): string {
  return error instanceof PatchbayError ? `${error.code}: ${publicMessageOf(error)}` : publicMessageOf(error);
}

export function errorResult(text: string, error: unknown): CallToolResult {
  const result: CallToolResult = { content: [{ type: 'text', text }], isError: true };
  if (publicMessageOf(error) !== messageOf(error)) withheldErrors.set(result, error);
  return result;
}

/** The original error, if the result leaves out some of its text. */
export function withheldErrorOf(result: CallToolResult): unknown {
  return withheldErrors.get(result);
}
