import type { Caller } from './request.js';
import { compareCallers, identityOf, type RequestGroup } from './request-group.js';

/** `input` is an elicitation or a sampling request. */
export type MessageKind = 'input' | 'roots' | 'log' | 'notification';

/** The requests that may have caused a message that carries no request id. No group is empty. */
export interface PossibleCauses {
  /** Pending requests, then open tasks. */
  readonly open: readonly RequestGroup[];
  /** Cancelled requests that the server may still be working on. */
  readonly abandoned: RequestGroup | undefined;
  /** Whether there are further cancelled requests, whose callers are not known. */
  readonly hasUnknown: boolean;
}

/** Decides, for one connection, which caller gets a server's request or notification that names no client request. */
export class Ownership {
  #servesTenants: boolean;
  #servesContexts = false;
  /** A context that is an object is held in a `WeakSet`, since it may be large and the connection outlives its call. */
  #first: { readonly tenant: string | undefined; readonly context: unknown } | undefined;
  /** The kinds of message that the server has sent while no request was open. */
  readonly #sentWhenIdle = new Set<MessageKind>();

  constructor({ isShared = false }: { isShared?: boolean }) {
    this.#servesTenants = isShared;
  }

  /** Records a caller who sends a request. One client object may serve the managers of several tenants. */
  add(caller: Caller): void {
    const [{ tenant }, context] = [caller, identityOf(caller)];
    const first = (this.#first ??= {
      tenant,
      context: Object(context) === context ? new WeakSet([context as object]) : context,
    });
    this.#servesTenants ||= tenant !== first.tenant;
    this.#servesContexts ||=
      first.context instanceof WeakSet ? !first.context.has(context as object) : context !== first.context;
  }

  /**
   * Infers the caller of a message, which may be about a request that was answered long ago. So open requests are never
   * used to choose between tenants. They are used to choose between contexts only until the server has sent this kind
   * of message while idle. With several callers, the result has only the tenant, and the options if all are equal.
   */
  infer(kind: MessageKind, { open, abandoned, hasUnknown }: PossibleCauses): Caller | undefined {
    const newest = open[0]?.newest;
    if (!newest && !abandoned && !hasUnknown && this.#first) this.#sentWhenIdle.add(kind);
    if (!newest || hasUnknown || this.#servesTenants) return undefined;
    if (this.#servesContexts && this.#sentWhenIdle.has(kind)) return undefined;
    const groups = abandoned ? [...open, abandoned] : open;
    const likenesses = groups.flatMap((group) => [group, compareCallers(newest, group.newest!)]);
    if (likenesses.every(({ isSameCaller }) => isSameCaller)) return newest;
    const hasSameHandlers = likenesses.every((likeness) => likeness.hasSameHandlers);
    return { tenant: newest.tenant, host: newest.host, options: hasSameHandlers ? newest.options : {} };
  }
}
