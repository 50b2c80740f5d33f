import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import type { ServerWithTools } from '../support/mcp/providers.js';

/** A tool as an agent is offered it. */
export interface AgentTool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: Tool['inputSchema'];
  /** Never rejects: a failure is an `isError` result that says what to do next. */
  execute(args?: ToolArguments, options?: CallOptions): Promise<CallToolResult>;
}

/** `tools` has exposed names. */
export interface ServerSummary extends ServerWithTools {
  readonly active: boolean;
}
