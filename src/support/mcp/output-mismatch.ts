import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';

/** In the `_meta` of a result that does not fit its tool's `outputSchema`, it says how. */
export const OUTPUT_MISMATCH_KEY = 'mcp-patchbay/outputMismatch';

/** For a reader who relies on `structuredContent` unless the result is an error, as typed code and MCP clients do. */
export function mismatchAsError(result: CallToolResult): CallToolResult {
  const isMismatch = result.structuredContent === undefined && result._meta?.[OUTPUT_MISMATCH_KEY] !== undefined;
  return isMismatch ? { ...result, isError: true } : result;
}
