import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { publicMessageOf } from './public-message.js';

/** Not a member of the result, since results are sent to browsers and saved in checkpoints. */
const withheldErrors = new WeakMap<CallToolResult, unknown>();

/** What a tool gave whose result was refused, for a model to read. Not a member of the error, since errors are logged. */
export const refusedOutputs = new WeakMap<object, readonly string[]>();

/** The content of a result that tells a model of an error. */
export function errorContent(text: string, error: unknown): CallToolResult['content'] {
  const output = refusedOutputs.get(error as object) ?? [];
  const advice = output.length > 0 ? ['Do not repeat the call for that. What it gave follows.'] : [];
  return [text, ...advice, ...output].map((each) => ({ type: 'text', text: each }));
}

export function describeError(error: unknown): string {
  return error instanceof PatchbayError ? `${error.code}: ${publicMessageOf(error)}` : publicMessageOf(error);
}

export function errorResult(text: string, error: unknown): CallToolResult {
  const result: CallToolResult = { content: errorContent(text, error), isError: true };
  if (publicMessageOf(error) !== messageOf(error)) withheldErrors.set(result, error);
  return result;
}

/** The original error, if the result leaves out some of its text. */
export function withheldErrorOf(result: CallToolResult): unknown {
  return withheldErrors.get(result);
}
