import { AsyncResource } from 'node:async_hooks';
import type { RequestOptions } from '../contracts/calls.js';

/** Who made a request. */
export interface Caller {
  readonly tenant: string | undefined;
  /** Its context, handlers and callbacks. */
  readonly options: RequestOptions;
  /** Its async context. Absent if this stands for several callers. */
  readonly scope?: AsyncResource;
  readonly wantsBigIntegers?: boolean;
}

/** A request that the server may be working on. */
export interface Cause {
  /** `undefined` if it is no longer known. */
  readonly caller: Caller | undefined;
  /** `undefined` if it was abandoned. */
  readonly request: unknown;
}

export const currentScope = (): AsyncResource => new AsyncResource('mcp-patchbay', { requireManualDestroy: true });

/** A socket keeps the async context of whoever opened it, which must not reach anyone else's callback. */
const NO_CALLERS_SCOPE = currentScope();

export function runAs<T>(caller: Caller | undefined, callback: () => T): T {
  return (caller?.scope ?? NO_CALLERS_SCOPE).runInAsyncScope(callback);
}

/** The options in which two requests must agree before one may get what the other caused. */
const CALLER_OPTIONS = [
  'context',
  'capabilities',
  'onElicitation',
  'onElicitationComplete',
  'onSampling',
  'roots',
  'onLog',
  'onNotification',
] as const;

/**
 * Whose a server's request or log is: a caller's only if every request that could have caused it is that caller's.
 * If they are only of one tenant, the result names the tenant and nothing more.
 */
export function ownerOf(causes: readonly Cause[]): Caller | undefined {
  const newest = causes.findLast(({ request }) => request)?.caller;
  if (!newest) return undefined;
  const { tenant, options } = newest;
  const all = (agrees: (caller: Caller) => boolean): boolean => causes.every(({ caller }) => caller && agrees(caller));
  if (!all((caller) => caller.tenant === tenant)) return undefined;
  const hasIdentity = typeof options.context === 'object' && options.context !== null;
  if (all((caller) => caller === newest || (hasIdentity && caller.options.context === options.context))) return newest;
  const isAlike = all((caller) => CALLER_OPTIONS.every((option) => caller.options[option] === options[option]));
  return { tenant, options: isAlike ? options : {} };
}
