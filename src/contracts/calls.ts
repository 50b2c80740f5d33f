import type {
  CallToolResult,
  ClientCapabilities,
  LoggingLevel,
  Progress,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import type { RegisteredTool, ServerLog } from './events.js';
import type { ServerRequestHandlers } from './handlers.js';

export type ToolArguments = Record<string, unknown>;

/** A handler here answers what this request raises, in place of the manager's. */
export interface RequestOptions extends ServerRequestHandlers {
  /** An abort rejects at once and tells the server. */
  readonly signal?: AbortSignal;
  /** The longest silence, in milliseconds, in place of the server's `timeout`. */
  readonly timeout?: number;
  /** Any value. Hooks, handlers and events see it, and the server never does. */
  readonly context?: unknown;
  /** Sent as the request's `_meta`. */
  readonly meta?: Record<string, unknown>;
  /** Gives an integer that a number cannot hold as a `bigint`, and not as a string of its digits. */
  readonly bigIntegers?: boolean;
  readonly onProgress?: (progress: Progress) => void;
  /** Hears the server's log messages that are surely about this request, from `logLevel` up. */
  readonly onLog?: (log: ServerLog) => void;
  readonly logLevel?: LoggingLevel;
  /** Hears the notifications that are surely about this request, and that the manager has no use for. */
  readonly onNotification?: (notification: { method: string; params: Record<string, unknown> }) => void;
  /** What this caller can do, where it speaks for another client. By default, what its handlers imply. */
  readonly capabilities?: ClientCapabilities;
}

export interface CallOptions extends RequestOptions {}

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
  readonly context?: unknown;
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

/** A request that is about to be sent, as an interceptor sees it. */
export interface InterceptedRequest {
  /** Such as `tools/call` or `resources/read`. */
  readonly method: string;
  /** A copy of what will be sent, under the server's own names: changing it changes nothing. */
  readonly params: Record<string, unknown>;
  readonly server: string;
  readonly tenant?: string;
  readonly context?: unknown;
  /** Aborts when the caller gives up, the server is removed or the manager closes. */
  readonly signal: AbortSignal;
}

/**
 * Wraps each request that a caller sends, after confirmation. `next` sends it, and gives the checked result.
 * A tool call is confirmed again at each further `next`.
 */
export type Interceptor = (request: InterceptedRequest, next: () => Promise<Result>) => Result | Promise<Result>;
