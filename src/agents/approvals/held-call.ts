import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { aborted } from '../../contracts/errors.js';
import { ignore, onAbort, untilAborted } from '../../support/async/waiting.js';
import type { AskedCall } from '../../support/storage/asked-calls.js';

/** A framework may never run a call that it has asked about, as when its stream fails. */
const MAX_HOLD_MS = 60_000;

/** Makes the call. It awaits `onAllowed`, if given, between confirmation and the send. */
type Start = (signal: AbortSignal | undefined, onAllowed?: () => Promise<void>) => Promise<CallToolResult>;

/**
 * A framework asks whether a call needs approval before it runs the call, and only the call's own path can tell. So the
 * call starts at that question and, if it is allowed, is held after confirmation until the framework runs it.
 * Middleware and confirmation plugins then see it once.
 */
export class HeldCall {
  /** Resolves when the call is held or has ended. */
  readonly ready: Promise<void>;
  /** Set if the call was deferred, and the framework should ask for approval. */
  asked: AskedCall | undefined;
  readonly #result: Promise<CallToolResult>;
  readonly #cancel = new AbortController();
  #state: 'starting' | 'held' | 'dropped' | 'released' = 'starting';
  #release = ignore;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly start: Start,
    signal: AbortSignal | undefined,
  ) {
    const released = new Promise<void>((resolve) => (this.#release = resolve));
    let onHeld = ignore;
    const held = new Promise<void>((resolve) => (onHeld = resolve));
    this.#result = start(this.#cancel.signal, () => {
      if (this.#state === 'starting') {
        this.#state = 'held';
        this.#timer = setTimeout(() => this.drop(), MAX_HOLD_MS).unref();
        onHeld();
      }
      return untilAborted(released, this.#cancel.signal, aborted);
    });
    this.ready = Promise.race([held, this.#cancelOn(signal).then(ignore, ignore)]);
  }

  get isHeld(): boolean {
    return this.#state === 'held';
  }

  /** Lets the call go on. One that was dropped starts afresh. */
  send(signal: AbortSignal | undefined): Promise<CallToolResult> {
    if (this.#state === 'dropped') return this.start(signal);
    this.#state = 'released';
    clearTimeout(this.#timer);
    const result = this.#cancelOn(signal);
    this.#release();
    return result;
  }

  /** Ends the call unsent, if it is held. */
  drop(): void {
    if (this.#state !== 'held') return;
    this.#state = 'dropped';
    clearTimeout(this.#timer);
    this.#cancel.abort();
  }

  #cancelOn(signal: AbortSignal | undefined): Promise<CallToolResult> {
    return this.#result.finally(onAbort(signal, () => this.#cancel.abort(signal?.reason)));
  }
}
