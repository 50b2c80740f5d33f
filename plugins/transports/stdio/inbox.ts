import { isDeepStrictEqual } from 'node:util';
import { isResponse } from '../../../src/plugin/index.js';
import type { Envelope } from './json-walker.js';
import type { RpcId, RpcMessage } from './messages.js';
import { Scanner } from './scanner.js';
import { fingerprintOf, type SentMessages } from './sent-messages.js';

/** How long a message that follows other text on its line is held, in case it proves to be a logged copy. */
const HOLD_MS = 100;
/** Replaces `HOLD_MS` if text also follows the message, and the previous message had a line to itself. */
const MID_LINE_HOLD_MS = 1000;
/** After this many holds in a row that found no copy, assume that the child ends its logs with no line break. */
const MAX_NEEDLESS_WAITS = 3;
const MAX_LATEST_BARE = 8;

interface InboxListener {
  firstObject(value: object): void;
  message(message: RpcMessage): void;
  /** An oversized value is being skipped. `id` is given once, when it proves to be the response to that request. */
  oversize(id: RpcId | undefined, hasEnded: boolean): void;
  isTooCostly?(text: string): boolean;
  skipped?(text: string, parseError?: string): void;
}

interface Arrival {
  readonly message: RpcMessage;
  readonly isBare: boolean;
  isLoggedCopy?: boolean;
}

/**
 * Extracts the real messages from a child's stdout, in order. A message is "bare" if it starts its line. One that is
 * not may be real, after a log with no line break, or it may be a copy inside a log. It is held briefly, and dropped if
 * the same message arrives bare.
 */
export class Inbox {
  readonly #scanner: Scanner;
  /** A message that may be a logged copy, and all that came after it, to keep their order. */
  #held: Arrival[] = [];
  readonly #possibleCopies = new Map<string, Arrival[]>();
  /** The latest bare requests and notifications. A logged copy may still follow each. */
  readonly #latestBare: RpcMessage[] = [];
  /** Whether the last real message started its line. If it did not, the next such message is not held. */
  #lastWasBare: boolean | undefined;
  #needlessWaits = 0;
  #hasSeenObject = false;
  #cancelRelease: (() => void) | undefined;
  #cancelSettling: (() => void) | undefined;

  constructor(
    private readonly sent: SentMessages,
    private readonly listener: InboxListener,
    maxMessageBytes: number,
  ) {
    this.#scanner = new Scanner(
      {
        message: (message, isBare, isAmidText) => this.#admit(message, isBare, isAmidText),
        otherObject: (value) => this.#noteObject(value),
        oversize: (envelope, hasEnded) => listener.oversize(this.#claim(envelope), hasEnded),
        isTooCostly: listener.isTooCostly?.bind(listener),
        skipped: listener.skipped?.bind(listener),
      },
      maxMessageBytes,
    );
  }

  push(chunk: Buffer): void {
    const before = this.#scanner.undecidedEnd;
    this.#scanner.push(chunk);
    this.#releaseTrusted();
    const undecidedEnd = this.#scanner.undecidedEnd;
    // The timer restarts only on progress, so that trailing white space cannot delay a message for ever.
    if (undecidedEnd === before) return;
    this.#cancelSettling?.();
    this.#cancelSettling = undecidedEnd === undefined ? undefined : afterPendingReads(() => this.#settle());
  }

  flush(): void {
    this.#cancelSettling?.();
    this.#scanner.settle();
    this.#release();
  }

  #settle(): void {
    this.#scanner.settle();
    this.#releaseTrusted();
  }

  /** Delivers messages that were held only to the end of their chunk, in case a bare copy was in the same chunk. */
  #releaseTrusted(): void {
    if (this.#held.length > 0 && !this.#cancelRelease) this.#release();
  }

  #noteObject(value: object): void {
    if (this.#hasSeenObject) return;
    this.#hasSeenObject = true;
    this.listener.firstObject(value);
  }

  #admit(message: RpcMessage, isBare: boolean, isAmidText: boolean): void {
    if (this.sent.isEcho(message, isBare) || (!isBare && this.#isLateCopy(message))) {
      return this.listener.skipped?.(JSON.stringify(message));
    }
    this.#noteObject(message);
    if (isBare && !isResponse(message) && this.#latestBare.push(message) > MAX_LATEST_BARE) this.#latestBare.shift();
    if (isBare && this.#held.length === 0) return this.#deliver(message, isBare);
    const isTrusted = isBare || this.#lastWasBare === false || this.#needlessWaits >= MAX_NEEDLESS_WAITS;
    const holdMs = isAmidText && this.#lastWasBare ? MID_LINE_HOLD_MS : HOLD_MS;
    if (!isTrusted) this.#cancelRelease ??= afterPendingReads(() => this.#release(), holdMs);
    this.#hold({ message, isBare });
  }

  #isLateCopy(message: RpcMessage): boolean {
    if (isResponse(message)) return this.sent.awaitedId(message.id) === undefined;
    const index = this.#latestBare.findIndex((call) => isDeepStrictEqual(call, message));
    if (index >= 0) this.#latestBare.splice(index, 1);
    return index >= 0;
  }

  #hold(arrival: Arrival): void {
    const { message, isBare } = arrival;
    // A log may shorten a response, so responses are matched by id.
    const key = isResponse(message) ? `response ${message.id}` : fingerprintOf(message);
    const copies = this.#possibleCopies.get(key) ?? [];
    this.#held.push(arrival);
    if (!isBare) {
      copies.push(arrival);
      this.#possibleCopies.set(key, copies);
      return;
    }
    for (const copy of copies) copy.isLoggedCopy = true;
    this.#possibleCopies.delete(key);
    if (this.#possibleCopies.size === 0) this.#release();
  }

  #release(): void {
    const held = this.#held;
    this.#cancelRelease?.();
    this.#cancelRelease = undefined;
    this.#held = [];
    if (held.length > 0)
      this.#needlessWaits = held.some(({ isLoggedCopy }) => isLoggedCopy) ? 0 : this.#needlessWaits + 1;
    this.#possibleCopies.clear();
    for (const { message, isBare, isLoggedCopy } of held) if (!isLoggedCopy) this.#deliver(message, isBare);
  }

  #deliver(message: RpcMessage, isBare: boolean): void {
    this.#lastWasBare = isBare;
    if (isResponse(message)) this.sent.noteResponse(message.id, isBare);
    this.listener.message(message);
  }

  #claim(envelope: Envelope | undefined): RpcId | undefined {
    if (!envelope?.hasOutcome || !envelope.id) return undefined;
    try {
      const id = this.sent.awaitedId(JSON.parse(envelope.id));
      this.sent.awaited.delete(id);
      return id;
    } catch {
      return undefined;
    }
  }
}

/**
 * Runs `work` after `ms` and one more poll for I/O, since after a busy period timers fire before pending reads. Returns
 * a function that cancels it.
 */
export function afterPendingReads(work: () => void, ms = HOLD_MS): () => void {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(work)), ms);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}
