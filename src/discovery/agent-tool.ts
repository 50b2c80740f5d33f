import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { AgentTool } from './types.js';

/** An error's own remedy is for a programmer. These are for a model. */
const ADVICE: Partial<Record<ErrorCode, string>> = {
  TOOL_NOT_FOUND: 'Find the right tool with search_mcp_tools.',
  NOT_FOUND: 'See the servers with list_mcp_servers.',
  INVALID_ARGUMENTS: 'Correct the input and call again.',
  CONNECT_FAILED: 'Use another server, or tell the user.',
  AUTH_REQUIRED: 'Ask the user to log in.',
  DENIED: 'The tool did not run. Do not repeat the call unless the user asks.',
  TIMEOUT: 'Check whether it took effect before you repeat it.',
  OUTCOME_UNKNOWN: 'Check whether it took effect before you repeat it.',
};

export type Work = (args: ToolArguments, options: CallOptions) => string | Promise<string | CallToolResult>;

/** A tool whose failures are results. */
export function agentTool(definition: Omit<AgentTool, 'execute'>, work: Work): AgentTool {
  return {
    ...definition,
    async execute(args, options = {}) {
      try {
        const result = await work(args ?? {}, options);
        return typeof result === 'string' ? { content: [{ type: 'text', text: result }] } : result;
      } catch (error) {
        const lines =
          error instanceof PatchbayError ? [`${error.code}: ${error.message}`, ADVICE[error.code]] : [messageOf(error)];
        return { content: [{ type: 'text', text: lines.filter(Boolean).join('\n') }], isError: true };
      }
    },
  };
}
