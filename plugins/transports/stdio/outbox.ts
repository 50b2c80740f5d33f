import type { Writable } from 'node:stream';
import { NotDeliveredError, PatchbayError } from '../../../src/contracts/errors.js';

const BATCH_LENGTH = 256 * 1024;
/** This many lines go out before the turn ends, so that the child works on them while the host prepares the rest. */
const HEAD_START_LINES = 16;

class Batch {
  text = '';
  lines = 0;
  resolve!: () => void;
  reject!: (error: Error) => void;
  readonly written = new Promise<void>((resolve, reject) => Object.assign(this, { resolve, reject }));
}

/**
 * Writes lines to a child's stdin, those of one turn together. Only one batch is with the stream at a time,
 * so it is always known which lines the child cannot have seen.
 */
export class Outbox {
  readonly #stream: Writable;
  readonly #onBroken: () => void;
  readonly #waiting: Batch[] = [];
  #writing: Batch | undefined;
  #isPaused = false;
  #endReason: Error | undefined;

  constructor(stream: Writable, onBroken: () => void) {
    this.#stream = stream;
    this.#onBroken = onBroken;
    stream.on('error', onBroken);
  }

  /** Resolves once the line is written. A line that cannot be written fails at `end`, when the cause is known. */
  write(line: string): Promise<void> {
    if (this.#endReason) return Promise.reject(notDelivered(this.#endReason));
    let batch = this.#waiting.at(-1);
    if (!batch || batch.text.length > BATCH_LENGTH) {
      this.#waiting.push((batch = new Batch()));
      process.nextTick(this.#flush);
    }
    batch.text += line;
    if (++batch.lines === HEAD_START_LINES) this.#flush();
    return batch.written;
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    this.#flush();
  }

  /** Writes what can be written at once, and closes the stream. */
  close(): void {
    this.#flush();
    this.#stream.end();
  }

  end(reason: Error): void {
    this.#endReason = reason;
    const message = `The connection ended while the request was being written, so it may have run. ${reason.message}`;
    this.#writing?.reject(new PatchbayError('OUTCOME_UNKNOWN', message, { cause: reason }));
    for (const batch of this.#waiting.splice(0)) batch.reject(notDelivered(reason));
  }

  readonly #flush = (): void => {
    const batch = this.#waiting[0];
    if (!batch || this.#writing || this.#isPaused) return;
    if (!this.#stream.writable) return this.#onBroken();
    this.#stream.write(batch.text, (error) => {
      if (error) return;
      this.#writing = undefined;
      batch.resolve();
      this.#flush();
    });
    // Node tries the system call at once. If that failed, not one byte went out.
    if (!this.#stream.errored) this.#writing = this.#waiting.shift();
  };
}

const notDelivered = (reason: Error): Error => new NotDeliveredError(reason.message, { cause: reason });
