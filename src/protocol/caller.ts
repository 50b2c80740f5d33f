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

export type MessageKind = 'question' | 'roots' | 'log' | 'notification';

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

/** Decides whose a server's questions and notifications are, on one connection. */
export class Ownership {
  #servesTenants: boolean;
  #servesContexts = false;
  #first: { readonly tenant: string | undefined; readonly context: unknown } | undefined;
  /** The kinds of message that the server has sent after it had answered every request. */
  readonly #sentLate = new Set<MessageKind>();

  constructor({ isShared = false }: { isShared?: boolean }) {
    this.#servesTenants = isShared;
  }

  /** Takes note of a caller who sends a request. One client object may serve the managers of several tenants. */
  add({ tenant, options: { context } }: Caller): void {
    this.#first ??= { tenant, context };
    this.#servesTenants ||= tenant !== this.#first.tenant;
    this.#servesContexts ||= context !== this.#first.context;
  }

  /**
   * The owner of a message that names no request. It may be about one that was answered long ago, so the open requests
   * decide nothing between tenants, nor between contexts once the server has been seen to speak that late.
   */
  infer(kind: MessageKind, causes: readonly Cause[]): Caller | undefined {
    if (causes.length === 0 && this.#first) this.#sentLate.add(kind);
    return this.#servesTenants || (this.#servesContexts && this.#sentLate.has(kind)) ? undefined : ownerOf(causes);
  }
}

/** The caller of all these requests. If they have several, the result names their tenant and nothing more. */
export function ownerOf(causes: readonly Cause[]): Caller | undefined {
  const newest = causes.findLast(({ request }) => request)?.caller;
  if (!newest || causes.some(({ caller }) => !caller)) return undefined;
  const { tenant, options } = newest;
  const all = (agrees: (caller: Caller) => boolean): boolean => causes.every(({ caller }) => agrees(caller!));
  const hasIdentity = typeof options.context === 'object' && options.context !== null;
  if (all((caller) => caller === newest || (hasIdentity && caller.options.context === options.context))) return newest;
  const isAlike = all((caller) => CALLER_OPTIONS.every((option) => caller.options[option] === options[option]));
  return { tenant, options: isAlike ? options : {} };
}
