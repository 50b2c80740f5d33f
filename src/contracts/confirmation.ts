import type { ToolArguments } from './calls.js';
import type { PluginHost } from './context.js';
import type { DefinitionChange } from './definition-change.js';
import type { RegisteredTool } from './events.js';

/** One or more patterns, in which `*` is any text and `?` any one character. */
export type Globs = string | readonly string[];

export type ToolHints = Record<'readOnlyHint' | 'destructiveHint' | 'idempotentHint' | 'openWorldHint', boolean>;

/** The conditions of a confirmation rule, or of a toolset's `include` or `exclude`. A tool must meet all that are given. */
export interface ToolSelector {
  /** Globs (`*` and `?`) on the server's name. */
  readonly server?: Globs;
  /** Globs on the server's own name for the tool. `deny`, `ask`, `exclude` and overrides also match the exposed name. */
  readonly tool?: Globs;
  /** The tools of a server that is not one of `trustedServers` count as having no annotations. */
  readonly annotations?: Partial<ToolHints>;
}

/** One tenant's stored "always allow" for one tool of one server. It covers only the approved definition. */
export interface ApprovalMemory {
  /** `changes` lists the differences if an earlier definition was approved. Unapproved if the store cannot be read. */
  recall(): Promise<{ approved: boolean; changes: readonly DefinitionChange[] }>;
  /** If the store cannot be written, it logs a warning, and the next call needs confirmation again. */
  remember(): Promise<void>;
  forget(): Promise<void>;
}

export interface ConfirmationRequest {
  /** The exposed name. */
  readonly toolName: string;
  /** A copy of what will be sent: changing it changes nothing. */
  readonly args: ToolArguments;
  readonly server: string;
  readonly originalName: string;
  readonly tool: RegisteredTool;
  /** Aborts when the caller gives up, the server is removed or the manager closes. */
  readonly signal: AbortSignal;
  readonly tenant?: string;
  readonly context?: unknown;
  readonly approval: ApprovalMemory;
  readonly host: PluginHost;
}

export interface ConfirmationPlugin {
  /** `true` allows, `false` or a throw denies, and `undefined` asks the next plugin. If all pass, the call is denied. */
  requestConfirmation(request: ConfirmationRequest): Promise<boolean | undefined>;
}

/** One stored "always allow". */
export interface StandingApproval {
  /** Absent for an approval from release 0.1.0 whose server is not registered. */
  readonly server?: string;
  /** The server's own name for the tool. */
  readonly tool: string;
}

/** The stored approvals of one manager, and so of one tenant. */
export interface StandingApprovals {
  list(): Promise<StandingApproval[]>;
  /** Forgets one tool's approval or, without `tool`, all of a server's. Resolves to whether there was any. */
  revoke(approval: { readonly server?: string; readonly tool?: string }): Promise<boolean>;
}
