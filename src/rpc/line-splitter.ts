import { PatchbayError } from '../contracts/errors.js';
import { DEFAULT_LIMITS } from '../contracts/limits.js';

const LINE_FEED = 0x0a;

export interface LineSplitterOptions {
  /** Gets each line that is not blank. `text` has no surrounding white space or byte order mark. Numbers start at 1. */
  onLine(text: string, lineNumber: number, bytes: Buffer): void;
  /** Called once for a line of over `maxBytes`, as soon as it passes the limit. The rest of that line is skipped. */
  onTooLong(error: PatchbayError): void;
  /** By default, the default of `limits.maxMessageBytes`. */
  readonly maxBytes?: number;
}

/** Splits UTF-8 at line feeds, in bounded memory. `node:readline` also splits at U+2028, which JSON text may hold. */
export class LineSplitter {
  readonly #options: LineSplitterOptions;
  readonly #maxBytes: number;
  #pieces: Buffer[] = [];
  #lineBytes = 0;
  #lineNumber = 0;

  constructor(options: LineSplitterOptions) {
    this.#options = options;
    this.#maxBytes = options.maxBytes ?? DEFAULT_LIMITS.maxMessageBytes;
  }

  /** The size of the line that has not ended yet. */
  get pendingBytes(): number {
    return this.#lineBytes;
  }

  /** Bound, so that it can be a stream's `data` listener. */
  readonly push = (data: Buffer | string): void => {
    const chunk = typeof data === 'string' ? Buffer.from(data) : data;
    let start = 0;
    for (let end; (end = chunk.indexOf(LINE_FEED, start)) >= 0; start = end + 1) {
      this.#append(chunk.subarray(start, end));
      this.end();
    }
    if (start < chunk.length) this.#append(chunk.subarray(start));
  };

  /** Ends the current line. Call it when the input ends, since the last line may have no line feed. */
  end(): void {
    const bytes = this.#pieces.length === 1 ? this.#pieces[0]! : Buffer.concat(this.#pieces);
    const text = bytes.toString().trim();
    this.#pieces = [];
    this.#lineBytes = 0;
    this.#lineNumber++;
    if (text !== '') this.#options.onLine(text, this.#lineNumber, bytes);
  }

  #append(piece: Buffer): void {
    if (this.#lineBytes > this.#maxBytes) return;
    this.#lineBytes += piece.length;
    if (this.#lineBytes <= this.#maxBytes) return void this.#pieces.push(piece);
    this.#pieces = [];
    this.#options.onTooLong(new PatchbayError('TOO_LARGE', `A message is larger than ${this.#maxBytes} bytes.`));
  }
}
