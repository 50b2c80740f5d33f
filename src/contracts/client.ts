import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplate,
  ServerCapabilities,
  Tool,
} from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { CallOptions, RequestOptions, ToolArguments } from './calls.js';
import type { ResourceUpdate } from './events.js';

/** What a manager gives the `callTool` of a client object. */
export interface ClientCallOptions extends Pick<CallOptions, 'context' | 'signal' | 'onProgress'> {
  /** The tenant of the manager that made the call. */
  readonly tenant?: string;
}

/** The minimum that a manager needs from a client. Any such object can be registered. */
export interface McpClientLike {
  readonly name: string;
  connect(): Promise<void>;
  disconnect(): Promise<void>;
  isConnected(): boolean;
  listTools(): Promise<Tool[]>;
  callTool(name: string, args: ToolArguments, options: ClientCallOptions): Promise<CallToolResult>;
}

/** A client for one server, with the server's own tool names. Lists are cached, and it connects on demand. */
export interface McpClient extends McpClientLike {
  /** The script's real path or URL, if the server was registered by script. */
  readonly serverScript: string | undefined;
  /** From the config, else from the server. */
  readonly description: string | undefined;
  /** The server's advice on how to use it. */
  readonly instructions: string | undefined;
  /** Such as `2025-11-25`. Unknown until the server has been connected or read from the cache. */
  readonly protocolVersion: string | undefined;
  /** The server's capabilities. Unknown until `protocolVersion` is known. */
  readonly capabilities: ServerCapabilities | undefined;
  /** The settings of the protocol extensions that the server supports, by their ids. */
  readonly extensions: Readonly<Record<string, object>> | undefined;
  callTool(name: string, args?: ToolArguments | object, options?: CallOptions): Promise<CallToolResult>;
  getTools(): Promise<Record<string, Tool>>;
  listPrompts(): Promise<Prompt[]>;
  getPrompt(name: string, args?: Record<string, string>, options?: RequestOptions): Promise<GetPromptResult>;
  listResources(): Promise<Resource[]>;
  listResourceTemplates(): Promise<ResourceTemplate[]>;
  readResource(uri: string, options?: RequestOptions): Promise<ReadResourceResult>;
  /** Subscribes while it is observed, also across reconnects. It never errors, and completes when the server is removed. */
  watchResource(uri: string): Observable<ResourceUpdate>;
  complete(request: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult>;
}
