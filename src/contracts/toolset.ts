import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { ExecuteOptions, ToolArguments } from './calls.js';
import type { Globs, ToolSelector } from './confirmation.js';
import type { RegisteredTool } from './events.js';
import type { McpProvider } from './mcp-provider.js';
import type { ClientManagerOptions, ListOptions } from './options.js';
import type { ToolReference } from './tool-provider.js';
import type { TypedTools } from './typed.js';

/** What a bound parameter's function knows of a call. */
export interface BindContext<Context = unknown> {
  readonly tenant: string | undefined;
  /** The call's `context`, or else the toolset's. */
  readonly context: Context;
}

/** A JSON value, or a function that gives one for each call and may be async. With `undefined`, the call is denied. */
export type BoundValue<Context = unknown> = ((call: BindContext<Context>) => unknown) | {} | null | undefined;

/** Changes how a toolset shows and calls the tools that match `server` and `tool`. */
export interface ToolOverride<Context = unknown> extends Pick<ToolSelector, 'server' | 'tool'> {
  /** The name in this toolset. It needs one exact `server` and `tool`. */
  readonly name?: string;
  readonly description?: string;
  /** Queries that should find the tool. Search indexes them, and no model is shown them. */
  readonly examples?: readonly string[];
  /** The parameters that the host fills in. They leave the tool's schema, and no caller can replace them. */
  readonly bind?: Readonly<Record<string, BoundValue<Context>>>;
}

export interface ToolsetOptions<Context = unknown> {
  /** A tool must match one of these. By default, all tools do. An empty list gives none. */
  readonly include?: readonly ToolSelector[];
  /** A tool that matches one of these is left out, even if it is included. */
  readonly exclude?: readonly ToolSelector[];
  /** The servers whose annotations the selectors believe. By default, those of the parent toolset, or none. */
  readonly trustedServers?: Globs;
  readonly overrides?: readonly ToolOverride<Context>[];
  /** The `context` of each request that gives none. */
  readonly context?: Context;
  /** Asked before the manager's own. Both must allow a call. */
  readonly confirmation?: ClientManagerOptions['confirmation'];
}

/**
 * A live view of some of a manager's tools, and of the servers that have them. To a toolset, every other tool and server
 * does not exist. It starts nothing and needs no closing. `Context` is the type of the `context` that a toolset of it
 * inherits.
 */
export interface Toolset<Context = unknown> extends McpProvider {
  /** Replays the current tools, and emits all of them after each change. */
  readonly tools$: Observable<readonly RegisteredTool[]>;
  /** By exposed name. A lazy server with no catalogue is started to learn its tools. */
  getAllTools(options?: ListOptions): Promise<Record<string, RegisteredTool>>;
  /** A result with `isError` is returned whole. Other failures reject with a `PatchbayError`. */
  executeTool(
    tool: string | ToolReference,
    args?: ToolArguments | object,
    options?: ExecuteOptions,
  ): Promise<CallToolResult>;
  /** The same tools, under the types that `patchbay types` prints. */
  typed<Tools>(): TypedTools<Tools>;
  /** Some of these tools. It cannot show a tool that this one hides, or unbind a parameter. */
  toolset<OwnContext = Context>(options?: ToolsetOptions<OwnContext>): Toolset<NoInfer<OwnContext>>;
}
