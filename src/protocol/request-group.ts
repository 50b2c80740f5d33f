import { LinkedList } from '../support/async/linked-list.js';
import { gatewayClientOf } from '../support/mcp/internals.js';
import type { Caller, Request } from './request.js';

/** Two requests must agree in these options before one may get a message that the other caused. */
const HANDLER_OPTIONS = [
  'context',
  'capabilities',
  'onElicitation',
  'onElicitationComplete',
  'onSampling',
  'roots',
  'onLog',
  'onNotification',
] as const;

/** How similar a set of callers is. Requests with the same object as their identity have the same caller. */
interface Likeness {
  readonly isSameCaller: boolean;
  readonly hasSameHandlers: boolean;
}

const ALIKE: Likeness = { isSameCaller: true, hasSameHandlers: true };

/** A gateway's clients may all have one toolset's `context`, or a new one in each request, so it names them itself. */
export const identityOf = ({ options }: Caller): unknown => gatewayClientOf(options) ?? options.context;

export function compareCallers(one: Caller, other: Caller): Likeness {
  const identity = identityOf(one);
  const sharesIdentity = typeof identity === 'object' && identity !== null && identity === identityOf(other);
  return {
    isSameCaller: one === other || sharesIdentity,
    hasSameHandlers: HANDLER_OPTIONS.every((option) => one.options[option] === other.options[option]),
  };
}

interface Member {
  readonly caller: Caller;
  readonly position: number;
  /** How this member's caller compares with the previous member's. */
  likeness: Likeness;
}

/** A server's request that pauses the timeouts of the members up to `position`, any of which may have caused it. */
interface Hold {
  readonly position: number;
  onAllCancelled(reason: unknown): void;
}

/**
 * Requests that may each have caused a message which names no request. No operation iterates over the members: they all
 * have the same caller exactly if no two neighbours differ, so it is enough to count the neighbours that do.
 */
export class RequestGroup implements Likeness {
  readonly #members = new LinkedList<Member>();
  /** Both lists of holds are ordered by position. */
  readonly #holds = new LinkedList<Hold>();
  /** The holds whose members are all open or cancelled. */
  readonly #cancellableHolds = new LinkedList<Hold>();
  /** When holds ended, by descending position and ascending time. A hold replaces those that covered fewer members. */
  readonly #holdEnds: { readonly position: number; readonly at: number }[] = [];
  #lastPosition = 0;
  #callerChanges = 0;
  #handlerChanges = 0;

  get newest(): Caller | undefined {
    return this.#members.last?.item.caller;
  }

  get isSameCaller(): boolean {
    return this.#callerChanges === 0;
  }

  get hasSameHandlers(): boolean {
    return this.#handlerChanges === 0;
  }

  /** Returns the function that removes the member, to be called once. An abandoned request has only its caller. */
  add(caller: Caller, request?: Request): () => void {
    const position = ++this.#lastPosition;
    const link = this.#members.push({ caller, position, likeness: ALIKE });
    this.#setPredecessor(link.item, link.previous?.item);
    request?.deadline?.addPause(() => this.#heldUntil(position));
    return () => {
      if (link.next) this.#setPredecessor(link.next.item, link.previous?.item);
      this.#setPredecessor(link.item, undefined);
      this.#members.delete(link);
      if (request?.cancelReason) this.#memberCancelled(request.cancelReason);
      else this.#memberFinished(position);
    };
  }

  /**
   * Pauses the timeouts of the current members until the returned function is called. If all of them are cancelled
   * before that, it calls `onAllCancelled`.
   */
  hold(onAllCancelled: Hold['onAllCancelled']): () => void {
    const hold = { position: this.#lastPosition, onAllCancelled };
    const link = this.#holds.push(hold);
    const cancellable = this.#cancellableHolds.push(hold);
    return () => {
      this.#holds.delete(link);
      this.#cancellableHolds.delete(cancellable);
      while ((this.#holdEnds.at(-1)?.position ?? Infinity) <= hold.position) this.#holdEnds.pop();
      this.#holdEnds.push({ position: hold.position, at: performance.now() });
    };
  }

  #setPredecessor(member: Member, predecessor: Member | undefined): void {
    const likeness = predecessor ? compareCallers(member.caller, predecessor.caller) : ALIKE;
    this.#callerChanges += Number(member.likeness.isSameCaller) - Number(likeness.isSameCaller);
    this.#handlerChanges += Number(member.likeness.hasSameHandlers) - Number(likeness.hasSameHandlers);
    member.likeness = likeness;
  }

  #memberCancelled(reason: unknown): void {
    const holds = this.#cancellableHolds;
    const oldest = this.#members.first?.item.position ?? Infinity;
    while (holds.first && holds.first.item.position < oldest) holds.shift()?.onAllCancelled(reason);
  }

  #memberFinished(position: number): void {
    const holds = this.#cancellableHolds;
    while (holds.last && holds.last.item.position >= position) holds.delete(holds.last);
  }

  /** The last time at which a hold paused the member at `position`, or 0. */
  #heldUntil(position: number): number {
    if (this.#holds.last && this.#holds.last.item.position >= position) return performance.now();
    let [low, high] = [0, this.#holdEnds.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.#holdEnds[middle]!.position >= position) low = middle + 1;
      else high = middle;
    }
    return this.#holdEnds[low - 1]?.at ?? 0;
  }
}
