import { isDeepStrictEqual } from 'node:util';
import { isResponse } from '../../../src/plugin/index.js';
import type { Envelope } from './json-walker.js';
import type { RpcId, RpcMessage } from './messages.js';
import { Scanner } from './scanner.js';
import { fingerprintOf, type SentMessages } from './sent-messages.js';

/** How long a doubtful message waits for the bytes that would show it to be part of a log. */
const DOUBT_MS = 100;
/** The same for one in the middle of a line, from a child whose last message had a line to itself. */
const GRAVE_DOUBT_MS = 1000;
/** After this many needless waits in a row, the child is known to leave its log lines open. */
const MAX_NEEDLESS_WAITS = 3;
const REMEMBERED_CALLS = 8;

export interface InboxListener {
  /** The first JSON object, whatever it is. */
  firstObject(value: object): void;
  message(message: RpcMessage): void;
  /** Something too large is being skipped. `id` is given once, when it proves to be the answer to that request. */
  oversize(id: RpcId | undefined, hasEnded: boolean): void;
  skipped?(text: string, parseError?: string): void;
}

interface Arrival {
  readonly message: RpcMessage;
  readonly isBare: boolean;
  isQuote?: boolean;
}

/**
 * Turns a child's stdout into its real messages, in order. One that follows other text on its line may be real, after
 * a log with no line break, or a log's copy of a message. It is dropped if the same comes on a line of its own.
 */
export class Inbox {
  readonly #scanner: Scanner;
  readonly #sent: SentMessages;
  readonly #listener: InboxListener;
  /** A doubtful message, and all that came after it. */
  #held: Arrival[] = [];
  readonly #doubtful = new Map<string, Arrival[]>();
  /** The latest bare requests and notifications, of which a log may yet print a copy. */
  readonly #latestCalls: RpcMessage[] = [];
  /** How the last real message stood. If it came after text, the next such one is not kept waiting. */
  #lastWasBare: boolean | undefined;
  #needlessWaits = 0;
  #hasSeenObject = false;
  #cancelRelease: (() => void) | undefined;
  #cancelSettling: (() => void) | undefined;

  constructor(sent: SentMessages, listener: InboxListener, maxMessageBytes: number) {
    this.#sent = sent;
    this.#listener = listener;
    this.#scanner = new Scanner(
      {
        message: (message, isBare, isAmidText) => this.#admit(message, isBare, isAmidText),
        otherObject: (value) => this.#noteObject(value),
        oversize: (envelope, hasEnded) => listener.oversize(this.#claim(envelope), hasEnded),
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
    // A trickle of white space after a message must not put it off for ever.
    if (undecidedEnd === before) return;
    this.#cancelSettling?.();
    this.#cancelSettling = undecidedEnd === undefined ? undefined : afterPendingReads(() => this.#settle());
  }

  /** Gives up waiting on whatever is in doubt. */
  flush(): void {
    this.#cancelSettling?.();
    this.#scanner.settle();
    this.#release();
  }

  #settle(): void {
    this.#scanner.settle();
    this.#releaseTrusted();
  }

  /** A message that is not kept waiting still yields to a twin that has been read with it. */
  #releaseTrusted(): void {
    if (this.#held.length > 0 && !this.#cancelRelease) this.#release();
  }

  #noteObject(value: object): void {
    if (this.#hasSeenObject) return;
    this.#hasSeenObject = true;
    this.#listener.firstObject(value);
  }

  #admit(message: RpcMessage, isBare: boolean, isAmidText: boolean): void {
    if (this.#sent.isEcho(message, isBare) || (!isBare && this.#isLateCopy(message))) {
      return this.#listener.skipped?.(JSON.stringify(message));
    }
    this.#noteObject(message);
    if (isBare && !isResponse(message) && this.#latestCalls.push(message) > REMEMBERED_CALLS) this.#latestCalls.shift();
    if (isBare && this.#held.length === 0) return this.#deliver(message, isBare);
    const isTrusted = isBare || this.#lastWasBare === false || this.#needlessWaits >= MAX_NEEDLESS_WAITS;
    const doubtMs = isAmidText && this.#lastWasBare ? GRAVE_DOUBT_MS : DOUBT_MS;
    if (!isTrusted) this.#cancelRelease ??= afterPendingReads(() => this.#release(), doubtMs);
    this.#hold({ message, isBare });
  }

  #isLateCopy(message: RpcMessage): boolean {
    if (isResponse(message)) return this.#sent.awaitedId(message.id) === undefined;
    const index = this.#latestCalls.findIndex((call) => isDeepStrictEqual(call, message));
    if (index >= 0) this.#latestCalls.splice(index, 1);
    return index >= 0;
  }

  #hold(arrival: Arrival): void {
    const { message, isBare } = arrival;
    // A log may abridge a response, so its id is enough.
    const key = isResponse(message) ? `response ${message.id}` : fingerprintOf(message);
    const twins = this.#doubtful.get(key) ?? [];
    this.#held.push(arrival);
    if (!isBare) {
      twins.push(arrival);
      this.#doubtful.set(key, twins);
      return;
    }
    for (const twin of twins) twin.isQuote = true;
    this.#doubtful.delete(key);
    if (this.#doubtful.size === 0) this.#release();
  }

  #release(): void {
    const held = this.#held;
    this.#cancelRelease?.();
    this.#cancelRelease = undefined;
    this.#held = [];
    if (held.length > 0) this.#needlessWaits = held.some(({ isQuote }) => isQuote) ? 0 : this.#needlessWaits + 1;
    this.#doubtful.clear();
    for (const { message, isBare, isQuote } of held) if (!isQuote) this.#deliver(message, isBare);
  }

  #deliver(message: RpcMessage, isBare: boolean): void {
    this.#lastWasBare = isBare;
    if (isResponse(message)) this.#sent.noteResponse(message.id, isBare);
    this.#listener.message(message);
  }

  #claim(envelope: Envelope | undefined): RpcId | undefined {
    if (!envelope?.hasOutcome || !envelope.id) return undefined;
    try {
      const id = this.#sent.awaitedId(JSON.parse(envelope.id));
      this.#sent.awaited.delete(id);
      return id;
    } catch {
      return undefined;
    }
  }
}

/** Returns a function that cancels it. After a busy spell timers run before reads, so it waits for one more read. */
export function afterPendingReads(work: () => void, ms = DOUBT_MS): () => void {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(work)), ms);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}
