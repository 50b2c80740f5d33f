import type {
  CallToolResult,
  ClientCapabilities,
  LoggingLevel,
  Progress,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import type { MiddlewareHost } from './context.js';
import type { RegisteredTool, ServerLog } from './events.js';
import type { ServerRequestHandlers } from './handlers.js';

export type ToolArguments = Record<string, unknown>;

/** A handler given here overrides the manager's, for the server's requests that this request causes. */
export interface RequestOptions extends ServerRequestHandlers {
  /** Aborting rejects the request at once, and sends the server a cancellation. */
  readonly signal?: AbortSignal;
  /** Overrides the server's `timeout`: the milliseconds allowed without a response or a progress notification. */
  readonly timeout?: number;
  /** Any value. Hooks, handlers, events and a client object's `callTool` see it. It is never sent to a server. */
  readonly context?: unknown;
  /** Sent as the request's `_meta`. */
  readonly meta?: Record<string, unknown>;
  /** Returns an integer that a number cannot hold as a `bigint`, instead of a string of its digits. */
  readonly bigIntegers?: boolean;
  readonly onProgress?: (progress: Progress) => void;
  /** Receives the server's log messages that certainly belong to this request, from `logLevel` up. */
  readonly onLog?: (log: ServerLog) => void;
  readonly logLevel?: LoggingLevel;
  /** Receives the notifications that certainly belong to this request, and that the manager does not handle itself. */
  readonly onNotification?: (notification: { method: string; params: Record<string, unknown> }) => void;
  /** The capabilities to declare, for a caller that relays for another client. By default, those of its handlers. */
  readonly capabilities?: ClientCapabilities;
}

export interface CallOptions extends RequestOptions {}

export interface ExecuteOptions extends CallOptions {
  /** Calls this server's tool by its original name, without waiting for other servers. */
  readonly server?: string;
}

export interface ResourceOptions extends RequestOptions {
  /** Sends the request to this server, whether or not it lists the URI. */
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

/** Wraps each tool call. `next` passes the call's `args` and `meta` on to validation, confirmation and the server. */
export interface Middleware {
  (call: ToolCall, next: (call?: ToolCall) => Promise<CallToolResult>): Promise<CallToolResult>;
  /** Called as each manager that has this middleware is made. A pool has one for each tenant, and one for its shared servers. */
  attach?(host: MiddlewareHost): void;
}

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
 * Wraps each request that a caller sends, after confirmation. `next` sends it, and resolves to the checked result. If
 * `next` is called again for a tool call, the call is confirmed again.
 */
export type Interceptor = (request: InterceptedRequest, next: () => Promise<Result>) => Result | Promise<Result>;
