import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import type { ServerStatus } from '../contracts/events.js';

/** A tool as an agent is offered it. */
export interface AgentTool {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: Tool['inputSchema'];
  /** Never rejects: a failure is an `isError` result that says what to do next. */
  execute(args?: ToolArguments, options?: CallOptions): Promise<CallToolResult>;
}

export interface ServerSummary extends ServerStatus {
  readonly description: string | undefined;
  /** The exposed names of the tools that are known so far. */
  readonly tools: readonly string[];
  readonly active: boolean;
}
