import type { ToolArguments } from './calls.js';
import type { PluginHost } from './context.js';
import type { RegisteredTool } from './events.js';

/** One field of a tool's definition that differs from what was approved. A missing side is `undefined`. */
export interface DefinitionChange {
  /** Such as `description` or `inputSchema.properties.path.type`. */
  readonly path: string;
  readonly before: unknown;
  readonly after: unknown;
}

/** The stored "always" for one tool of one server, for one tenant. It is tied to the tool's definition. */
export interface ApprovalMemory {
  /** `changes` is not empty if an earlier definition was approved. A store that cannot be read approves nothing. */
  recall(): Promise<{ approved: boolean; changes: readonly DefinitionChange[] }>;
  /** A store that cannot be written gets a warning, and the question comes again next time. */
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

/** One stored "always". */
export interface StandingApproval {
  /** Absent for an approval from release 0.1.0 whose server is not registered. */
  readonly server?: string;
  /** The server's own name for the tool. */
  readonly tool: string;
}

/** One manager's, and so one tenant's, stored approvals. */
export interface StandingApprovals {
  list(): Promise<StandingApproval[]>;
  /** Forgets one tool's approval, or with no `tool` all of a server's. It says whether there was any. */
  revoke(approval: { readonly server?: string; readonly tool?: string }): Promise<boolean>;
}
