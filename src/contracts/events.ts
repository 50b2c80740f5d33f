import type { LoggingLevel, Prompt, Resource, ResourceTemplate, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { PatchbayError } from './errors.js';

/** A tool or prompt as its server defines it, except that `name` is the exposed name. */
export type Registered<Definition> = Definition & { readonly server: string; readonly originalName: string };
export type RegisteredTool = Registered<Tool> & {
  /** The `examples` of a toolset's override. They are for search indexes, and not for models. */
  readonly exampleQueries?: readonly string[];
};
export type RegisteredPrompt = Registered<Prompt>;

/** A change to one server's list. At least one of its lists is not empty. */
export interface Change<Item> {
  readonly server: string;
  readonly added: readonly Item[];
  readonly removed: readonly Item[];
  readonly updated: readonly Item[];
}

export interface ToolChange extends Change<RegisteredTool> {
  /** The names of the tools that have just been withheld, because the lock file lacks them or has other definitions. */
  readonly withheld?: readonly string[];
}
export type PromptChange = Change<RegisteredPrompt>;
export type ResourceChange = Change<Resource | ResourceTemplate>;

export type ServerState = 'idle' | 'connecting' | 'ready' | 'failed';

export interface ServerStatus {
  readonly name: string;
  readonly state: ServerState;
  readonly error?: PatchbayError;
}

/** An event of `pool.watch`, in the form that server-sent events take. */
export type TenantEvent =
  | { readonly type: 'tools'; readonly data: ToolChange }
  | { readonly type: 'servers'; readonly data: readonly ServerStatus[] }
  | { readonly type: 'manager'; readonly data: { readonly state: 'open' | 'closed' } };

/** A watched resource has changed: read it again for its contents. */
export interface ResourceUpdate {
  readonly server: string;
  readonly uri: string;
}

/** A finished tool call. It carries no arguments or result, since those may hold secrets. */
export interface CallEvent {
  readonly server: string;
  readonly toolName: string;
  readonly originalName: string;
  readonly tenant?: string;
  readonly context?: unknown;
  readonly durationMs: number;
  /** `tool-error` is a result with `isError`; `failed` is a throw. */
  readonly outcome: 'ok' | 'tool-error' | 'failed';
  readonly error?: PatchbayError;
}

/** A log message that a server sent over MCP. */
export interface ServerLog {
  readonly server: string;
  readonly level: LoggingLevel;
  readonly logger?: string;
  readonly data: unknown;
}
