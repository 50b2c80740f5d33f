import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { CallOptions } from './calls.js';
import type { DeferredCall } from './deferred-call.js';

/** The limit on a decision's `by` and `reason`. */
export const MAX_DECISION_CHARS = 10_000;

export interface DenyOptions {
  /** Who decides. Take it from the login. */
  readonly by?: string;
  /** The caller of `run`, and so a model, is told the reason for a denial. */
  readonly reason?: string;
}

export interface ApproveOptions extends DenyOptions {
  /** Also allows later calls to this tool, with any arguments. */
  readonly always?: boolean;
}

/** The deferred calls of one tenant, in every process that has the store. Any other id is `NOT_FOUND`. */
export interface DeferredCalls {
  /** The stored calls in every state, oldest first. */
  list(): Promise<DeferredCall[]>;
  get(id: string): Promise<DeferredCall>;
  /** Emits the list once it has been read, and after each change. It never errors, and completes on `close()`. */
  watch(): Observable<readonly DeferredCall[]>;
  /** Runs nothing. The first decision stands: repeating it changes nothing, and the opposite one rejects. */
  approve(id: string, options?: ApproveOptions): Promise<DeferredCall>;
  deny(id: string, options?: DenyOptions): Promise<DeferredCall>;
  /** Sends an approved call, at most once. Every later or concurrent `run` gives the first one's result. */
  run(id: string, options?: CallOptions): Promise<CallToolResult>;
}

export interface DeferredCallsOptions {
  /** How long a call can be decided and run, in milliseconds. By default, a day. */
  readonly timeout?: number;
  /** The limit on one tenant's stored calls. Ended calls make room for new ones. By default, 2,000. */
  readonly maxCalls?: number;
  /** The limit on the size of those calls together, without their results. By default, 64 MiB. */
  readonly maxBytes?: number;
  /** Picks, from a call's `context`, the JSON data that is stored and listed with it. By default, none is. */
  showContext?(this: void, context: unknown): unknown;
}
