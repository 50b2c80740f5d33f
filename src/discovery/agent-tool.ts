import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { type ErrorCode, PatchbayError } from '../contracts/errors.js';
import { checkOptions } from '../support/options/check.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { describeError, errorResult } from '../support/secrets/error-results.js';

/** A tool in the form that is offered to an agent. */
export interface AgentTool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: Tool['inputSchema'];
  /** The hints by which a host decides what to confirm. */
  readonly annotations?: Tool['annotations'];
  /** Never rejects: a failure is an `isError` result that says what to do next. */
  execute(args?: ToolArguments, options?: CallOptions): Promise<CallToolResult>;
}

/** What a model should do about an error. The remedy in the error's own message is meant for a programmer. */
const ADVICE: Partial<Record<ErrorCode, string>> = {
  TOOL_NOT_FOUND: 'Find the right tool with search_mcp_tools.',
  NOT_FOUND: 'See the servers with list_mcp_servers.',
  INVALID_ARGUMENTS: 'Correct the input and call again.',
  CONNECT_FAILED: 'Use another server, or tell the user.',
  AUTH_REQUIRED: 'Ask the user to log in.',
  APPROVAL_REQUIRED: 'Tell the user, and go on with other work.',
  DENIED: 'The tool did not run. Do not repeat the call unless the user asks.',
  LOCK_MISMATCH: 'The tool did not run, and cannot until a person has reviewed it. Tell the user.',
  OVER_BUDGET: 'The tool did not run. Make fewer or smaller calls at once.',
  TIMEOUT: 'Check whether it took effect before you repeat it.',
  OUTCOME_UNKNOWN: 'Check whether it took effect before you repeat it.',
};

export type ToolHandler = (args: ToolArguments, options: CallOptions) => string | Promise<string | CallToolResult>;

/** Makes a tool that returns its failures as `isError` results. */
export function agentTool(definition: Omit<AgentTool, 'execute'>, handler: ToolHandler): AgentTool {
  return {
    ...definition,
    async execute(args, options = {}) {
      try {
        checkOptions(definition.name, options, REQUEST_RULES, 'INVALID_ARGUMENTS');
        const result = await handler(args ?? {}, options);
        return typeof result === 'string' ? { content: [{ type: 'text', text: result }] } : result;
      } catch (error) {
        const advice = error instanceof PatchbayError ? ADVICE[error.code] : undefined;
        return errorResult([describeError(error), advice].filter(Boolean).join('\n'), error);
      }
    },
  };
}
