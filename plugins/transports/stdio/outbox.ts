import type { Writable } from 'node:stream';
import { NotDeliveredError, PatchbayError } from '../../../src/plugin/index.js';
import { cancelledUnsent } from '../sending.js';

/** Text that the stream has been given cannot be withdrawn, so a batch is little larger than a pipe's buffer. */
const MAX_BATCH_CHARS = 64 * 1024;
/** This many lines are written before the turn ends, so that the child works on them while the host prepares the rest. */
const MAX_BATCH_LINES = 16;
const WRITTEN = Promise.resolve();

interface Line {
  /** A request's id, or else the line itself. */
  key: unknown;
  readonly text: string;
  resolve(): void;
  reject(error: Error): void;
}

/**
 * Writes lines to a child's stdin, in batches. The stream holds at most one batch at a time, so it is always known
 * which lines the child cannot have seen.
 */
export class Outbox {
  /** In order, by key. */
  #queued = new Map<unknown, Line>();
  /** The front of the queue, reversed. Iterating the map for each batch would have to skip all its deleted entries. */
  #front: Line[] = [];
  /** The batch that the stream holds because the pipe is full. */
  #writing: Line[] | undefined;
  #isPaused = false;
  #endReason: Error | undefined;

  constructor(
    private readonly stream: Writable,
    private readonly onBroken: () => void,
  ) {
    stream.on('error', onBroken);
  }

  /**
   * Resolves once the line is written: at once if it `isUrgent`, and otherwise with the rest of this turn's lines.
   * A line that cannot be written is rejected by `end`, when the cause is known.
   */
  write(text: string, requestId: unknown, isUrgent: boolean): Promise<void> {
    if (this.#endReason) return Promise.reject(notDelivered(this.#endReason));
    const outcome = isUrgent && this.#queued.size === 0 && this.#canWrite() ? this.#writeNow(text) : 'unwritten';
    if (outcome === 'written') return WRITTEN;
    return new Promise((resolve, reject) => {
      const line: Line = { key: requestId, text, resolve, reject };
      if (outcome === 'buffered') return this.#awaitWritten([line]);
      if (requestId === undefined || this.#queued.has(requestId)) line.key = line;
      const { size } = this.#queued.set(line.key, line);
      if (size === 1) process.nextTick(this.#flush);
      else if (size === MAX_BATCH_LINES) this.#flush();
    });
  }

  withdraw(requestId: unknown): boolean {
    this.#queued.get(requestId)?.reject(cancelledUnsent());
    return this.#queued.delete(requestId);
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
    this.stream.end();
  }

  end(reason: Error): void {
    this.#endReason = reason;
    const message = `The connection ended while the request was being written, so it may have run. ${reason.message}`;
    for (const line of this.#writing ?? [])
      line.reject(new PatchbayError('OUTCOME_UNKNOWN', message, { cause: reason }));
    for (const line of this.#queued.values()) line.reject(notDelivered(reason));
    this.#queued.clear();
  }

  readonly #flush = (): void => {
    while (this.#queued.size > 0 && this.#canWrite()) {
      if (this.#front.length === 0) this.#front = [...this.#queued.values()].reverse();
      const batch: Line[] = [];
      let text = '';
      for (let line; text.length <= MAX_BATCH_CHARS && (line = this.#front.pop()); ) {
        const isWithdrawn = this.#queued.get(line.key) !== line;
        if (isWithdrawn) continue;
        batch.push(line);
        text += line.text;
      }
      const outcome = this.#writeNow(text);
      if (outcome === 'unwritten') return;
      // A new map, because an old one's outgrown hash tables would keep the lines alive through minor collections.
      if (batch.length === this.#queued.size) this.#queued = new Map();
      else for (const line of batch) this.#queued.delete(line.key);
      if (outcome === 'buffered') this.#awaitWritten(batch);
      else for (const line of batch) line.resolve();
    }
    if (this.#queued.size === 0) this.#front.length = 0;
  };

  #canWrite(): boolean {
    if (this.#writing || this.#isPaused) return false;
    if (!this.stream.writable) this.onBroken();
    return this.stream.writable;
  }

  /** Node makes the system call at once, so its outcome is known when `write` returns. */
  #writeNow(text: string): 'written' | 'buffered' | 'unwritten' {
    this.stream.write(text);
    if (this.stream.errored) return 'unwritten';
    return this.stream.writableLength === 0 ? 'written' : 'buffered';
  }

  #awaitWritten(batch: Line[]): void {
    this.#writing = batch;
    // An empty write completes when all that is before it has.
    this.stream.write('', (error) => {
      if (error) return;
      this.#writing = undefined;
      for (const line of batch) line.resolve();
      this.#flush();
    });
  }
}

const notDelivered = (reason: Error): Error => new NotDeliveredError(reason.message, { cause: reason });
