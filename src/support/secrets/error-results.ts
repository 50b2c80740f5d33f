import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { publicMessageOf } from './public-message.js';

/** Kept beside the results, which are written to browsers and checkpoints. */
const withheldErrors = new WeakMap<CallToolResult, unknown>();

/** An error as a model reads it. */
export function describeError(error: unknown): string {
  return error instanceof PatchbayError ? `${error.code}: ${publicMessageOf(error)}` : publicMessageOf(error);
}

/** A failed result, with the `text` that tells a model of `error`. */
export function errorResult(text: string, error: unknown): CallToolResult {
  const result: CallToolResult = { content: [{ type: 'text', text }], isError: true };
  if (publicMessageOf(error) !== messageOf(error)) withheldErrors.set(result, error);
  return result;
}

/** The error behind a result that leaves out some of the error's text. */
export function withheldErrorOf(result: CallToolResult): unknown {
  return withheldErrors.get(result);
}
