import type { DefinitionChange } from './definition-change.js';

/**
 * A call starts as `pending`, and is then `approved`, `denied` or `expired`. An approved one is `running`, and ends as
 * `completed` (it has a result, which may have `isError`), `failed` or `unknown` (it may or may not have run).
 */
export type DeferredCallState =
  'pending' | 'approved' | 'denied' | 'expired' | 'running' | 'completed' | 'failed' | 'unknown';

export interface DeferredDecision {
  readonly approved: boolean;
  readonly by?: string;
  readonly reason?: string;
  /** In epoch milliseconds. */
  readonly at: number;
}

/** A stored call. Its text comes from a server or a model: escape it. */
export interface DeferredCall {
  readonly id: string;
  readonly state: DeferredCallState;
  readonly server: string;
  /** The exposed name. */
  readonly toolName: string;
  readonly originalName: string;
  /** A copy of what will be sent, with a toolset's bound values. */
  readonly args: Record<string, unknown>;
  /** In epoch milliseconds. */
  readonly createdAt: number;
  /** After this time, in epoch milliseconds, the call cannot be decided or started. */
  readonly expiresAt: number;
  readonly decision?: DeferredDecision;
  /** How the tool differs from a definition that was approved with "always". */
  readonly changes?: readonly DefinitionChange[];
  /** What the option `showContext` picks from the call's `context`. */
  readonly context?: unknown;
  /** The model's id for the call, if a framework's approval request stands for it. */
  readonly toolCallId?: string;
}
