import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { DeferredCall } from '../../contracts/deferred-call.js';
import { aborted } from '../../contracts/errors.js';
import { ignore, onAbort, untilAborted } from '../../support/async/waiting.js';
import type { ApprovalHooks } from '../../support/mcp/internals.js';

/** A framework may never run a call that it has asked about, as when its stream fails. */
const MAX_HOLD_MS = 60_000;

type Start = (signal: AbortSignal | undefined, hooks?: Omit<ApprovalHooks, 'toolCallId'>) => Promise<CallToolResult>;

/**
 * A framework asks whether a call needs approval before it runs the call, and only the call's own path can tell. So the
 * call starts at that question and, if it is allowed, is held after confirmation until the framework runs it.
 * Middleware and confirmation plugins then see it once.
 */
export class HeldCall {
  /** Resolves when the call is held or has ended. */
  readonly ready: Promise<void>;
  deferred: DeferredCall | undefined;
  readonly #result: Promise<CallToolResult>;
  readonly #cancel = new AbortController();
  #state: 'starting' | 'held' | 'dropped' | 'released' = 'starting';
  #release = ignore;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly start: Start) {
    const released = new Promise<void>((resolve) => (this.#release = resolve));
    let onHeld = ignore;
    const held = new Promise<void>((resolve) => (onHeld = resolve));
    this.#result = start(this.#cancel.signal, {
      onDeferred: (call) => (this.deferred ??= call),
      onAllowed: () => {
        if (this.#state === 'starting') {
          this.#state = 'held';
          this.#timer = setTimeout(() => this.drop(), MAX_HOLD_MS).unref();
          onHeld();
        }
        return untilAborted(released, this.#cancel.signal, aborted);
      },
    });
    this.ready = Promise.race([held, this.#result.then(ignore, ignore)]);
  }

  get isHeld(): boolean {
    return this.#state === 'held';
  }

  /** Lets the call go on. One that was dropped starts afresh. */
  send(signal: AbortSignal | undefined): Promise<CallToolResult> {
    if (this.#state === 'dropped') return this.start(signal);
    this.#state = 'released';
    clearTimeout(this.#timer);
    const stopWatching = onAbort(signal, () => this.#cancel.abort(signal?.reason));
    this.#release();
    return this.#result.finally(stopWatching);
  }

  /** Ends the call unsent, if it is held. */
  drop(): void {
    if (this.#state !== 'held') return;
    this.#state = 'dropped';
    clearTimeout(this.#timer);
    this.#cancel.abort();
  }
}
