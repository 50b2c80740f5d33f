import type { Writable } from 'node:stream';
import { NotDeliveredError, PatchbayError } from '../../../src/plugin/index.js';
import { cancelledUnsent } from '../sending.js';

/** What the stream has been given can no longer be withdrawn, so it gets little more than a pipe holds. */
const BATCH_LENGTH = 64 * 1024;
/** This many lines go out before the turn ends, so that the child works on them while the host prepares the rest. */
const HEAD_START_LINES = 16;

interface Line {
  readonly text: string;
  resolve(): void;
  reject(error: Error): void;
}

/**
 * Writes lines to a child's stdin, those of one turn together. Only one batch is with the stream at a time,
 * so it is always known which lines the child cannot have seen.
 */
export class Outbox {
  readonly #stream: Writable;
  readonly #onBroken: () => void;
  /** In order. A request is under its id, and any other line under itself. */
  #waiting = new Map<unknown, Line>();
  #writing: Line[] | undefined;
  #isPaused = false;
  #endReason: Error | undefined;

  constructor(stream: Writable, onBroken: () => void) {
    this.#stream = stream;
    this.#onBroken = onBroken;
    stream.on('error', onBroken);
  }

  /** Resolves once the line is written. A line that cannot be written fails at `end`, when the cause is known. */
  write(text: string, requestId?: unknown): Promise<void> {
    if (this.#endReason) return Promise.reject(notDelivered(this.#endReason));
    return new Promise((resolve, reject) => {
      const line = { text, resolve, reject };
      const { size } = this.#waiting.set(
        requestId === undefined || this.#waiting.has(requestId) ? line : requestId,
        line,
      );
      if (size === 1) process.nextTick(this.#flush);
      else if (size === HEAD_START_LINES) this.#flush();
    });
  }

  /** Drops a request that is still waiting, and says whether it was. */
  withdraw(requestId: unknown): boolean {
    this.#waiting.get(requestId)?.reject(cancelledUnsent());
    return this.#waiting.delete(requestId);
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
    for (const line of this.#writing ?? [])
      line.reject(new PatchbayError('OUTCOME_UNKNOWN', message, { cause: reason }));
    for (const line of this.#waiting.values()) line.reject(notDelivered(reason));
    this.#waiting.clear();
  }

  readonly #flush = (): void => {
    if (this.#waiting.size === 0 || this.#writing || this.#isPaused) return;
    if (!this.#stream.writable) return this.#onBroken();
    const batch: Line[] = [];
    let text = '';
    for (const line of this.#waiting.values()) {
      batch.push(line);
      text += line.text;
      if (text.length > BATCH_LENGTH) break;
    }
    this.#stream.write(text, (error) => {
      if (error) return;
      this.#writing = undefined;
      for (const line of batch) line.resolve();
      this.#flush();
    });
    // Node tries the system call at once. If that failed, not one byte went out.
    if (this.#stream.errored) return;
    this.#writing = batch;
    this.#removeFirst(batch.length);
  };

  #removeFirst(count: number): void {
    // A new map, because an old one's outgrown tables would keep the lines alive past a young collection.
    if (count === this.#waiting.size) return void (this.#waiting = new Map());
    for (const key of this.#waiting.keys()) {
      if (count-- === 0) return;
      this.#waiting.delete(key);
    }
  }
}

const notDelivered = (reason: Error): Error => new NotDeliveredError(reason.message, { cause: reason });
