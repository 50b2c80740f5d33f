export const NEWLINE = 0x0a;
export const RETURN = 0x0d;
export const QUOTE = 0x22;
export const COMMA = 0x2c;
export const OPEN_BRACKET = 0x5b;
export const CLOSE_BRACKET = 0x5d;
export const OPEN_BRACE = 0x7b;
export const CLOSE_BRACE = 0x7d;
const COLON = 0x3a;
const BACKSLASH = 0x5c;

export const isSpace = (byte: number | undefined): boolean =>
  byte === 0x20 || byte === NEWLINE || byte === RETURN || byte === 0x09;

/** The bytes that can occur in a number or a literal such as `true`. `JSON.parse` checks the spelling. */
const IS_SCALAR = Uint8Array.from({ length: 256 }, (_, byte) => Number(/[\w.+-]/.test(String.fromCharCode(byte))));

/** Deeper nesting counts as broken, so that endless brackets take no memory. */
const MAX_LEVELS = 100_000;
const MAX_ENVELOPE_PART = 256;

type Expecting = 'value' | 'key' | 'colon' | 'separator' | 'rest-of-scalar' | 'rest-of-string' | 'escaped';

/**
 * Why a walk stopped: the bytes ran out, the value is complete, the byte at `position` cannot belong to it, or a line
 * with no indent ended straight after an inner object or array.
 */
export type Stop = 'starved' | 'complete' | 'broken' | 'line-after-inner';

/** The JSON-RPC members seen at the top level of a value. They identify a response that is too large to keep. */
export interface Envelope {
  /** The JSON of its `id`. */
  id?: string;
  hasOutcome: boolean;
}

/** Follows the grammar of one JSON object or array as its bytes arrive. Offsets count from the start of the stream. */
export class JsonWalker {
  readonly envelope: Envelope = { hasOutcome: false };
  position: number;
  /** Whether nothing but white space has followed the opening bracket. */
  isEmptySoFar = true;
  /** The inner object or array that has just ended, if only white space has followed it. */
  lastInner: { start: number; end: number } | undefined;
  /** The start of each open object, and `-1 - start` for each open array. */
  readonly #open: number[] = [];
  #expecting: Expecting = 'value';
  #afterString: Expecting = 'separator';
  /** The start of the latest line that began inside the value. */
  #lineStart = -1;
  /** Python's `indent=0` puts each member on a line of its own, with no indent. */
  #isFlat = false;
  #memberStart: number;
  #idStart = -1;

  constructor(readonly start: number) {
    this.position = start;
    this.#memberStart = start + 1;
  }

  get isAtLineStart(): boolean {
    return this.position === this.#lineStart;
  }

  /** Continues the walk through `bytes`, whose first byte is at stream offset `base`. */
  walk(bytes: Buffer, base: number): Stop {
    let at = this.position - base;
    let stop: Stop | undefined;
    while (stop === undefined && at < bytes.length) {
      if (this.#expecting === 'rest-of-string') at = endOfPlainText(bytes, at);
      if (at === bytes.length) break;
      stop = this.#take(bytes, at, base);
      if (stop !== 'broken') at++;
    }
    this.position = base + at;
    return stop ?? 'starved';
  }

  #take(bytes: Buffer, at: number, base: number): Stop | undefined {
    const byte = bytes[at]!;
    if (this.#expecting === 'rest-of-string') {
      if (byte === NEWLINE) return 'broken';
      return this.#expect(byte === QUOTE ? this.#afterString : 'escaped');
    }
    if (this.#expecting === 'escaped') {
      return byte === NEWLINE || byte === OPEN_BRACE ? 'broken' : this.#expect('rest-of-string');
    }
    if (this.#expecting === 'rest-of-scalar') {
      if (IS_SCALAR[byte]) return undefined;
      this.#expecting = 'separator';
    }
    if (byte === NEWLINE) {
      const isIndented = this.#lineStart >= base && isSpace(bytes[this.#lineStart - base]);
      const endsWithInner = this.lastInner !== undefined && this.lastInner.end > this.#lineStart;
      this.#lineStart = base + at + 1;
      return endsWithInner && !isIndented && !this.#isFlat ? 'line-after-inner' : undefined;
    }
    if (isSpace(byte)) return undefined;
    this.isEmptySoFar = this.#open.length === 0;
    if (this.#open.length === 1) this.#noteMember(bytes, at, base);
    return this.#takeToken(byte, base + at);
  }

  #takeToken(byte: number, offset: number): Stop | undefined {
    const expecting = this.#expecting;
    const isInArray = (this.#open.at(-1) ?? 0) < 0;
    if (byte === (isInArray ? CLOSE_BRACKET : CLOSE_BRACE)) {
      if (expecting !== 'separator' && expecting !== (isInArray ? 'value' : 'key')) return 'broken';
      const opening = this.#open.pop()!;
      this.lastInner = { start: isInArray ? -1 - opening : opening, end: offset + 1 };
      return this.#open.length === 0 ? 'complete' : this.#expect('separator');
    }
    if (expecting === 'separator') {
      if (byte !== COMMA) return 'broken';
      this.lastInner = undefined;
      return this.#expect(isInArray ? 'value' : 'key');
    }
    if (expecting === 'colon') return byte === COLON ? this.#expect('value') : 'broken';
    if (byte === QUOTE) {
      this.#isFlat ||= expecting === 'key' && offset === this.#lineStart;
      this.#afterString = expecting === 'key' ? 'colon' : 'separator';
      return this.#expect('rest-of-string');
    }
    if (expecting === 'key') return 'broken';
    if (byte !== OPEN_BRACE && byte !== OPEN_BRACKET)
      return IS_SCALAR[byte] ? this.#expect('rest-of-scalar') : 'broken';
    if (this.#open.length === MAX_LEVELS) return 'broken';
    this.#open.push(byte === OPEN_BRACE ? offset : -1 - offset);
    return this.#expect(byte === OPEN_BRACE ? 'key' : 'value');
  }

  #expect(next: Expecting): undefined {
    this.#expecting = next;
  }

  #noteMember(bytes: Buffer, at: number, base: number): void {
    const textFrom = (offset: number): string =>
      offset >= base && base + at - offset <= MAX_ENVELOPE_PART ? bytes.toString('utf8', offset - base, at) : '';
    if (this.#expecting === 'colon') {
      const key = textFrom(this.#memberStart).trim();
      this.#idStart = key === '"id"' ? base + at + 1 : -1;
      if (key === '"result"' || key === '"error"') this.envelope.hasOutcome = true;
    } else if (this.#expecting === 'separator') {
      if (this.#idStart >= 0) this.envelope.id = textFrom(this.#idStart);
      this.#memberStart = base + at + 1;
    }
  }
}

function endOfPlainText(bytes: Buffer, from: number): number {
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE || byte === BACKSLASH || byte === NEWLINE) return at;
  }
  return bytes.length;
}
