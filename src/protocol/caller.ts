import { AsyncResource } from 'node:async_hooks';
import type { RequestOptions } from '../contracts/calls.js';
import type { PluginHost } from '../contracts/context.js';

/** Who made a request. */
export interface Caller {
  readonly tenant: string | undefined;
  /** The caller's manager. On a shared server, that is not the manager that runs the server. */
  readonly host?: PluginHost;
  /** The request's options, with its context, handlers and callbacks. */
  readonly options: RequestOptions;
  /** The caller's async context. Absent if this object stands for several callers. */
  readonly scope?: AsyncResource;
  readonly wantsBigIntegers?: boolean;
}

export const currentScope = (): AsyncResource => new AsyncResource('mcp-patchbay', { requireManualDestroy: true });

/** A socket's events run in the async context of whoever opened it, which other callers' callbacks must not see. */
const NEUTRAL_SCOPE = currentScope();

/** Runs a callback in a caller's async context, or in one that belongs to no caller. */
export function runAs<T>(caller: Caller | undefined, callback: () => T): T {
  return (caller?.scope ?? NEUTRAL_SCOPE).runInAsyncScope(callback);
}
