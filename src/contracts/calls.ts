import type { CallToolResult, Progress } from '@modelcontextprotocol/sdk/types.js';
import type { RegisteredTool } from './events.js';
import type { ElicitationHandler } from './handlers.js';

export type ToolArguments = Record<string, unknown>;

export interface RequestOptions {
  /** An abort rejects at once and tells the server. */
  readonly signal?: AbortSignal;
  /** The longest silence, in milliseconds, in place of the server's `timeout`. */
  readonly timeout?: number;
  readonly onProgress?: (progress: Progress) => void;
  /** Answers the questions that this request raises, in place of the manager's `onElicitation`, which must be set. */
  readonly onElicitation?: ElicitationHandler;
}

export interface CallOptions extends RequestOptions {
  /** Sent as the request's `_meta`. */
  readonly meta?: Record<string, unknown>;
}

export interface ExecuteOptions extends CallOptions {
  /** Takes the tool's original name on this server, and waits for no other. */
  readonly server?: string;
}

export interface ResourceOptions extends RequestOptions {
  /** Asks this server, whether or not it lists the URI. */
  readonly server?: string;
}

/** A routed call, as middleware sees it. */
export interface ToolCall {
  readonly toolName: string;
  readonly server: string;
  readonly originalName: string;
  readonly tool: RegisteredTool;
  readonly tenant?: string;
  /** The server's transport `type`. */
  readonly transport: string;
  /** Unknown until the server has been connected or read from the cache. */
  readonly protocolVersion?: string;
  readonly signal?: AbortSignal;
  args: ToolArguments;
  /** Sent as the request's `_meta`. */
  meta?: Record<string, unknown>;
}

/** Wraps each tool call. `next` takes the call's `args` and `meta` on to validation, confirmation and the server. */
export type Middleware = (
  call: ToolCall,
  next: (call?: ToolCall) => Promise<CallToolResult>,
) => Promise<CallToolResult>;
