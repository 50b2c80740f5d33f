import { isDeepStrictEqual } from 'node:util';
import type { Envelope } from './json-walker.js';
import { isMessage, isResponse, type RpcId, type RpcMessage } from './messages.js';
import { Scanner } from './scanner.js';
import { fingerprintOf, type SentMessages } from './sent-messages.js';

/** How long a doubtful message waits for the bytes that would show it to be part of a log. */
export const DOUBT_MS = 100;
const REMEMBERED_CALLS = 8;

export interface InboxListener {
  /** The first JSON object, whatever it is. */
  greeting(value: object): void;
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
  /** The last message came after text and was real, so the next such one is not kept waiting. */
  #isTextUsual = false;
  #hasGreeted = false;
  #cancelRelease: (() => void) | undefined;
  #cancelSettling: (() => void) | undefined;

  constructor(sent: SentMessages, listener: InboxListener, maxMessageBytes: number) {
    this.#sent = sent;
    this.#listener = listener;
    this.#scanner = new Scanner(
      {
        object: (value, isBare) => this.#admit(value, isBare),
        oversize: (envelope, hasEnded) => listener.oversize(this.#claim(envelope), hasEnded),
        skipped: listener.skipped?.bind(listener),
      },
      maxMessageBytes,
    );
  }

  push(chunk: Buffer): void {
    this.#cancelSettling?.();
    this.#scanner.push(chunk);
    this.#cancelSettling = this.#scanner.isUndecided ? afterDoubt(() => this.flush()) : undefined;
  }

  /** Gives up waiting on whatever is in doubt. */
  flush(): void {
    this.#cancelSettling?.();
    this.#scanner.settle();
    this.#release();
  }

  #admit(value: object, isBare: boolean): void {
    const message = isMessage(value) ? value : undefined;
    if (message && (this.#sent.isEcho(message, isBare) || (!isBare && this.#isLateCopy(message)))) {
      return this.#listener.skipped?.(JSON.stringify(message));
    }
    if (!this.#hasGreeted) {
      this.#hasGreeted = true;
      this.#listener.greeting(value);
    }
    if (!message) return;
    if (isBare && !isResponse(message) && this.#latestCalls.push(message) > REMEMBERED_CALLS) this.#latestCalls.shift();
    if (this.#held.length === 0 && (isBare || this.#isTextUsual)) this.#deliver(message, isBare);
    else this.#hold({ message, isBare });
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
    this.#cancelRelease ??= afterDoubt(() => this.#release());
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
    this.#doubtful.clear();
    for (const { message, isBare, isQuote } of held) if (!isQuote) this.#deliver(message, isBare);
  }

  #deliver(message: RpcMessage, isBare: boolean): void {
    this.#isTextUsual = !isBare;
    const id = isResponse(message) ? this.#sent.awaitedId(message.id) : undefined;
    if (id !== undefined) {
      this.#sent.forget(id);
      this.#sent.noteAnswer(isBare);
    }
    this.#listener.message(message);
  }

  #claim(envelope: Envelope | undefined): RpcId | undefined {
    if (!envelope?.hasOutcome || !envelope.id) return undefined;
    try {
      const id = this.#sent.awaitedId(JSON.parse(envelope.id));
      if (id !== undefined) this.#sent.forget(id);
      return id;
    } catch {
      return undefined;
    }
  }
}

/** Returns a function that cancels it. After a busy spell timers run before reads, so it waits for one more read. */
export function afterDoubt(work: () => void): () => void {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(work)), DOUBT_MS);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}
