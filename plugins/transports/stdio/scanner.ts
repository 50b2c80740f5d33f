import { messageOf, parseMessage } from '../../../src/plugin/index.js';
import { ByteWindow } from './byte-window.js';
import {
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COMMA,
  type Envelope,
  isSpace,
  JsonWalker,
  NEWLINE,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  RETURN,
} from './json-walker.js';
import { isMessage, type RpcMessage } from './messages.js';

/** If the child writes one message per line, a line of this length is not scanned until its line break arrives. */
const LONG_LINE_BYTES = 16 * 1024;
/** How much of the end of an oversized value is kept, in case a message begins there. */
const KEPT_BYTES = 1024;
const TOO_COSTLY = 'It is too costly to parse.';

interface ScanListener {
  /**
   * A top-level JSON-RPC message. `isBare` means that it starts its line. `isAmidText` means that there is other text
   * both before and after it on the line.
   */
  message(message: RpcMessage, isBare: boolean, isAmidText: boolean): void;
  /** Any other top-level object, such as a log record. */
  otherObject(value: object): void;
  /** An oversized value is being skipped. Called as more of it arrives, and last with `hasEnded`. */
  oversize(envelope: Envelope | undefined, hasEnded: boolean): void;
  /** Whether a value that fits is too costly to parse. It is then skipped like an oversized one. */
  isTooCostly?(text: string): boolean;
  skipped?(text: string, parseError?: string): void;
}

/**
 * Finds the JSON objects in a byte stream. It trusts no framing: headers, colours, logs and the brackets of a batch
 * are all noise between objects. A whole line that is one object goes straight to `JSON.parse`; the rest is walked.
 */
export class Scanner {
  readonly #window = new ByteWindow();
  /** The value that is being read. Between values, `#position` is the next byte to look at. */
  #walker: JsonWalker | undefined;
  #position = 0;
  #noiseStart = 0;
  /** Where the current run of noise without a line break began. */
  #runStart = 0;
  #isBare = true;
  #writesLines = false;
  #isSkipping = false;
  /** How far each kind of search has got, so that no bytes are searched twice. */
  #searchedForNewline = 0;
  #triedAsLine = 0;
  #triedAsInner = 0;

  constructor(
    private readonly listener: ScanListener,
    private readonly maxBytes: number,
  ) {}

  /** The end offset of a message that `settle` might find. */
  get undecidedEnd(): number | undefined {
    if (this.#walker) return this.#walker.lastInner?.end;
    return this.#position < this.#window.end ? this.#window.end : undefined;
  }

  push(chunk: Buffer): void {
    const isAtLineStart = this.#window.bytes.length === 0 && !this.#walker && this.#isBare && !this.#isSkipping;
    const rest = isAtLineStart && chunk.length <= this.maxBytes ? this.#readCleanLines(chunk) : chunk;
    if (!rest) return;
    this.#window.append(rest);
    this.#scan();
  }

  /** Called when the stream has gone quiet. A complete message at the end of an unfinished value is then delivered. */
  settle(): void {
    this.#writesLines = false;
    this.#scan();
    if (this.#walker && this.#takeInner(this.#walker)) this.#scan();
  }

  /**
   * The fast path: decodes the chunk once, and delivers its leading lines that are one message each. Returns the rest.
   */
  #readCleanLines(chunk: Buffer): Buffer | undefined {
    const text = chunk.toString();
    let lines = 0;
    for (let start = 0, end; (end = text.indexOf('\n', start)) >= 0; lines++) {
      const value = this.#parseText(text.slice(start, end));
      if (!isMessage(value)) break;
      this.#writesLines = true;
      this.#runStart = this.#position;
      this.listener.message(value, true, false);
      if ((start = end + 1) === text.length) return undefined;
    }
    let offset = 0;
    while (lines-- > 0) offset = chunk.indexOf(NEWLINE, offset) + 1;
    return chunk.subarray(offset);
  }

  #scan(): void {
    const window = this.#window;
    while (this.#walker ? this.#readValue(this.#walker) : this.#position < window.end && this.#readBetween());
    const walker = this.#walker;
    const start = walker?.start ?? this.#position;
    const isOversize = (walker ? window.end - start : start - this.#runStart) > this.maxBytes;
    if (isOversize) this.#skip(walker?.envelope);
    this.#reportNoise(start);
    window.dropBefore(walker && isOversize ? window.end - KEPT_BYTES : start);
  }

  /** Reads one byte of noise or one whole line, or begins a value. False if it needs more input. */
  #readBetween(): boolean {
    const start = this.#position;
    const byte = this.#window.at(start);
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (byte === OPEN_BRACE && this.#isBare && start >= this.#triedAsLine) return this.#readLine(start);
      this.#walker = new JsonWalker(start);
      return true;
    }
    this.#position++;
    if (byte === NEWLINE || byte === RETURN) {
      this.#isBare = true;
      this.#endRun();
    } else if (!isSpace(byte) && byte !== COMMA && byte !== CLOSE_BRACKET) {
      this.#isBare = false;
    }
    return true;
  }

  #readLine(start: number): boolean {
    const window = this.#window;
    const newline = window.find(NEWLINE, Math.max(start, this.#searchedForNewline));
    const end = newline < 0 ? window.end : newline;
    this.#searchedForNewline = end;
    const fits = end - start <= this.maxBytes;
    if (newline < 0 && fits && this.#writesLines && end - start >= LONG_LINE_BYTES) return false;
    this.#triedAsLine = end;
    const last = window.at(end - 1) === RETURN ? end - 2 : end - 1;
    if (newline < 0 || !fits || window.at(last) !== CLOSE_BRACE) return true;
    const value = this.#parse(start, end);
    if (typeof value === 'string') return true;
    this.#writesLines = true;
    this.#emit(value, start, end + 1);
    return true;
  }

  #readValue(walker: JsonWalker): boolean {
    const window = this.#window;
    if (this.#isBatch(walker)) return this.#resumeAt(Math.max(walker.start + 1, window.base), walker);
    const stop = walker.walk(window.bytes, window.base);
    if (stop === 'starved') return false;
    if (stop === 'complete') {
      this.#takeWhole(walker);
    } else if (stop === 'broken') {
      if (this.#takeInner(walker)) return true;
      this.#isBare = walker.isAtLineStart;
      this.#resumeAt(this.#swallowedBrace(walker) ?? walker.position, walker);
    } else if (walker.lastInner!.start >= this.#triedAsInner) {
      // No JSON printer breaks a line here, so this is probably a message that follows a truncated log.
      this.#takeInner(walker);
    }
    return true;
  }

  /** An array of objects is a JSON-RPC batch, so each object is read by itself. */
  #isBatch(walker: JsonWalker): boolean {
    const window = this.#window;
    if (window.at(walker.start) !== OPEN_BRACKET || !walker.isEmptySoFar) return false;
    let next = Math.max(walker.position, walker.start + 1);
    while (isSpace(window.at(next))) next++;
    return window.at(next) === OPEN_BRACE;
  }

  /** If noise left a string open, the `{"` that starts the next message closes it. Returns the offset of that brace. */
  #swallowedBrace({ start, position }: JsonWalker): number | undefined {
    const window = this.#window;
    let at = window.at(position - 1) === QUOTE ? position - 2 : position - 1;
    while (isSpace(window.at(at))) at--;
    if (at <= start || window.at(at) !== OPEN_BRACE) return undefined;
    this.#isBare = false;
    return at;
  }

  #takeWhole(walker: JsonWalker): void {
    const { start, position: end, envelope } = walker;
    if (end - start > this.maxBytes) {
      this.#skip(envelope);
    } else if (this.#window.at(start) === OPEN_BRACE) {
      const value = this.#parse(start, end);
      if (typeof value !== 'string') return this.#emit(value, start, end);
      if (value === TOO_COSTLY) this.#skip(envelope);
      else {
        this.#reportNoise(start);
        this.#reportNoise(end, value);
      }
    }
    this.#isBare = false;
    this.#resumeAt(end, walker);
  }

  #takeInner(walker: JsonWalker): boolean {
    if (!walker.lastInner || walker.lastInner.start < this.#window.base) return false;
    const { start, end } = walker.lastInner;
    this.#triedAsInner = end;
    const value = end - start > this.maxBytes ? undefined : this.#parse(start, end);
    const batch: unknown[] = Array.isArray(value) ? value : [value];
    if (batch.length === 0 || !batch.every(isMessage)) return false;
    this.#isBare = false;
    for (const message of batch) this.#emit(message, start, end);
    return true;
  }

  #parse(start: number, end: number): object | string {
    return this.#parseText(this.#window.text(start, end));
  }

  #parseText(text: string): object | string {
    return this.listener.isTooCostly?.(text) ? TOO_COSTLY : parseOrExplain(text);
  }

  #emit(value: object, start: number, end: number): void {
    const isBare = this.#isBare;
    this.#reportNoise(start);
    const message = isMessage(value) ? value : undefined;
    if (message) this.#noiseStart = end;
    else if (this.#window.at(end - 1) !== NEWLINE) this.#isBare = false;
    this.#position = end;
    this.#endRun(this.#walker?.envelope);
    this.#walker = undefined;
    if (!message) return this.listener.otherObject(value);
    this.listener.message(message, isBare, !isBare && /^[^\r\n]/.test(this.#window.text(end, end + 1)));
  }

  #resumeAt(position: number, { envelope }: JsonWalker): true {
    this.#walker = undefined;
    this.#position = position;
    this.#endRun(envelope);
    return true;
  }

  #skip(envelope?: Envelope): void {
    this.#isSkipping = true;
    this.listener.oversize(envelope, false);
  }

  #endRun(envelope?: Envelope): void {
    this.#runStart = this.#position;
    if (!this.#isSkipping) return;
    this.#isSkipping = false;
    this.listener.oversize(envelope, true);
  }

  #reportNoise(end: number, parseError?: string): void {
    const start = Math.max(this.#noiseStart, this.#window.base);
    if (start >= end) return;
    this.#noiseStart = end;
    this.listener.skipped?.(this.#window.text(start, end), parseError);
  }
}

/** The parsed object, or the reason why the text is not JSON. */
function parseOrExplain(text: string): object | string {
  try {
    return parseMessage(text) as object;
  } catch (error) {
    return messageOf(error);
  }
}
