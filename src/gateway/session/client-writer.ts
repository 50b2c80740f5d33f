import type { Writable } from 'node:stream';
import type { RpcNotification } from '../../rpc/messages.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import { type Hold, OVERHEAD_BYTES } from '../../support/budget/hold.js';
import { weigh } from '../../support/budget/weigh.js';
import { stringifyExactly } from '../../support/json/exact-json.js';

/** A client counts as not reading once more than this is buffered for it. */
const CONGESTED_BYTES = 1024 * 1024;

/** Writes messages to a client. It bounds what is buffered for one that reads more slowly than its servers write. */
export abstract class ClientWriter<Output extends Writable = Writable> {
  /** While the client is not reading: the newest notification for each key. */
  readonly #held = new Map<unknown, { readonly notification: RpcNotification; readonly bytes: number }>();
  readonly #budget: TenantBudget | undefined;
  readonly #unread: Hold | undefined;
  #heldBytes = 0;
  #dropped = 0;

  /** What the client has not read counts against `budget`, until `release` is called. */
  constructor(
    protected readonly output: Output,
    budget?: TenantBudget,
  ) {
    this.#budget = budget;
    this.#unread = budget?.hold();
    output.on('drain', () => this.#onDrain());
  }

  abstract get isOpen(): boolean;
  protected abstract write(json: string): void;

  get isCongested(): boolean {
    const { writableLength, writableHighWaterMark } = this.output;
    return writableLength > CONGESTED_BYTES || (writableLength >= writableHighWaterMark && this.#isOverBudget);
  }

  /** False for a large message while the tenant is over its budget. The message that takes it over is still sent. */
  hasRoomFor(message: object): boolean {
    return !this.#isOverBudget || weigh(message, OVERHEAD_BYTES) <= OVERHEAD_BYTES;
  }

  /** Sends a response, even to a client that is not reading. Throws if the message cannot be serialised. */
  send(message: object): void {
    if (!this.isOpen) return;
    this.write(stringifyExactly(message));
    this.countUnread();
  }

  /**
   * Sends a notification or request. While the client is not reading, it is held in place of the previous one with the
   * same `key`. With no key it is dropped.
   */
  notify(notification: RpcNotification, key?: unknown): void {
    this.discardHeld(key);
    if (!this.hasRoomFor(notification)) this.#dropped++;
    else if (!this.isCongested) this.#sendNotification(notification);
    else if (key === undefined) this.#dropped++;
    else {
      const bytes = this.#budget ? weigh(notification) : 0;
      this.#held.set(key, { notification, bytes });
      this.#heldBytes += bytes;
      this.countUnread();
    }
  }

  /** Sends the message that is held under `key`, so that it arrives before the next one. */
  flushHeld(key: unknown): void {
    const held = this.#held.size > 0 && this.#held.get(key);
    if (!held) return;
    this.discardHeld(key);
    this.#sendNotification(held.notification);
  }

  /** Discards the message that is held under `key`. Returns whether there was one. */
  discardHeld(key: unknown): boolean {
    if (this.#held.size === 0) return false;
    this.#heldBytes -= this.#held.get(key)?.bytes ?? 0;
    return this.#held.delete(key);
  }

  /** Call it when the client has gone. */
  release(): void {
    this.#held.clear();
    this.#unread?.release();
  }

  protected countUnread(): void {
    const { writableLength, writableHighWaterMark } = this.output;
    // Below the high-water mark, no `drain` would tell when the bytes have gone.
    this.#unread?.force('bytes', this.#heldBytes + (writableLength < writableHighWaterMark ? 0 : writableLength));
  }

  get #isOverBudget(): boolean {
    return this.#budget !== undefined && !this.#budget.hasRoom('bytes', 0);
  }

  #onDrain(): void {
    for (const key of this.#held.keys()) this.flushHeld(key);
    this.countUnread();
    if (this.#dropped === 0) return;
    const data = `${this.#dropped} messages were dropped, since the client was not reading.`;
    this.#dropped = 0;
    this.#sendNotification({ method: 'notifications/message', params: { level: 'warning', logger: 'patchbay', data } });
  }

  #sendNotification(notification: RpcNotification): void {
    try {
      this.send({ jsonrpc: '2.0', ...notification });
    } catch {
      // It is nested too deeply to serialise, and a notification has no response in which to report that.
    }
  }
}
