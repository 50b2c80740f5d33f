import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';

export interface TaskStatus {
  readonly status: 'working' | 'input_required' | 'completed' | 'failed' | 'cancelled';
  readonly statusMessage?: string;
  /** In ISO 8601, as the server gave them. */
  readonly createdAt?: string;
  readonly lastUpdatedAt?: string;
  /** How long after its creation the server keeps the task, or `null` if it gives no limit. */
  readonly ttlMs: number | null;
  readonly pollIntervalMs?: number;
}

/** The argument of `resumeTask`. It is plain JSON. Keep it as private as a session id. */
export interface TaskReference {
  readonly version: 1;
  readonly id: string;
  readonly server: string;
  /** The server's own name for the tool. */
  readonly tool: string;
  /** A hash of the tenant, the id, the tool, and the server's address, folder and settings. */
  readonly owner: string;
  readonly createdAt?: string;
  /** The result as JSON text, if the tool answered at once and the server has no task. */
  readonly result?: string;
}

/** A tool call that goes on in the background. */
export interface TaskHandle {
  readonly id: string;
  /** Replays the latest status. It never errors, and completes when the task ends or is no longer followed. */
  readonly status$: Observable<TaskStatus>;
  /** Settles as `executeTool` would. */
  result(): Promise<CallToolResult>;
  /** Asks the server to stop, and resolves when it has answered. `result()` then rejects with `ABORTED`. */
  cancel(): Promise<void>;
  toJSON(): TaskReference;
}
