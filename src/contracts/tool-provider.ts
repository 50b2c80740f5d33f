import type { CallToolResult, ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { CallOptions, ToolArguments } from './calls.js';
import type { RegisteredTool, ServerStatus, ToolChange } from './events.js';
import type { ListKind } from './protocol.js';
import type { SearchOptions, SearchResult } from './search.js';

/** Identifies the tool to call. Any `RegisteredTool` can be used, even after a round trip through JSON. */
export type ToolReference = Pick<RegisteredTool, 'name' | 'server' | 'originalName'>;

/** What is known of a server. What the server declares is `undefined` until it is connected or read from the cache. */
export interface ServerDetails extends ServerStatus {
  /** From the config, else from the server. */
  readonly description: string | undefined;
  readonly instructions: string | undefined;
  readonly protocolVersion: string | undefined;
  readonly capabilities: ServerCapabilities | undefined;
  /** The lists that differ from caller to caller. No event announces their changes, and they must not be shared. */
  readonly perCallerLists: readonly ListKind[];
}

export interface ToolScope {
  /** Only this server's tools. */
  readonly server?: string;
  /**
   * By default, the tools for models. `'app'` is for those that an MCP App's view may call. A tool that is only for
   * views has no exposed name, so its `name` is the original one.
   */
  readonly audience?: 'model' | 'app';
}

export interface ReadScope extends ToolScope {
  /**
   * Any object that identifies one caller. If a server's `headers` function is asynchronous, `tools` cannot tell who is
   * calling, so it returns the private lists that `listTools` last returned for this object.
   */
  readonly reader?: object;
}

export interface WaitScope {
  /** Wait for this server alone, and reject if it cannot list. A failed server is connected again. */
  readonly server?: string;
  /** Resolve after this long, even if a server is still starting. */
  readonly waitMs?: number;
  readonly signal?: AbortSignal;
}

export interface ResolveScope extends ToolScope {
  /** With `server`: which name wins if one tool's exposed name is another's original name. By default, `'exposed'`. */
  readonly prefer?: 'exposed' | 'original';
  /** With `false`, it rejects if the tool is not known yet, and starts no unlisted server. */
  readonly wait?: boolean;
  readonly signal?: AbortSignal;
}

/**
 * All that an adapter, a `ServerManager` or code mode needs of a `ClientManager`. It hands out no client, so an object
 * that wraps a provider decides which tools can be seen and called through it.
 */
export interface ToolProvider {
  readonly tenant: string | undefined;
  /** One event for each change to one server's tools. It completes when the manager closes. */
  readonly toolChanges$: Observable<ToolChange>;
  /** Replays the state of each server, and emits all of them after each change. */
  readonly servers$: Observable<readonly ServerStatus[]>;
  /** Every server, or the one that is named, in the order of registration. */
  servers(scope?: Pick<ToolScope, 'server'>): readonly ServerDetails[];
  /** The tools that are known now. It has no side effect, and gives the same object for a tool until that changes. */
  tools(scope?: ReadScope): readonly RegisteredTool[];
  /** Like `tools`, but it fetches the caller's private lists. It does not wait for unlisted servers. */
  listTools(scope?: ReadScope): Promise<readonly RegisteredTool[]>;
  /** Resolves when the servers' tools are known and named. It starts the lazy servers that are not cached. */
  whenListed(scope?: WaitScope): Promise<void>;
  /**
   * The tool with this exposed name, `<server>__<tool>` name or, with `server`, original name. If it is not known, this
   * waits for the pending lists, and rejects with `TOOL_NOT_FOUND` if they do not have it.
   */
  resolveTool(name: string, scope?: ResolveScope): Promise<RegisteredTool>;
  searchTools(query: string, options?: SearchOptions): Promise<SearchResult[]>;
  /** Takes an exposed name, or a tool that this provider gave. */
  executeTool(
    tool: string | ToolReference,
    args?: ToolArguments | object,
    options?: CallOptions,
  ): Promise<CallToolResult>;
}
