import type { Writable } from 'node:stream';
import type { RpcNotification } from '../../rpc/messages.js';
import { stringifyExactly } from '../../support/json/exact-json.js';

/** A client counts as not reading once more than this is buffered for it. */
const CONGESTED_BYTES = 1024 * 1024;

/** Writes messages to a client. It bounds what is buffered for one that reads more slowly than its servers write. */
export abstract class ClientWriter<Output extends Writable = Writable> {
  /** While the client is not reading: the newest notification for each key. */
  readonly #held = new Map<unknown, RpcNotification>();
  #dropped = 0;

  constructor(protected readonly output: Output) {
    output.on('drain', () => this.#onDrain());
  }

  abstract get isOpen(): boolean;
  protected abstract write(json: string): void;

  get isCongested(): boolean {
    return this.output.writableLength > CONGESTED_BYTES;
  }

  /** Sends a response, even to a client that is not reading. Throws if the message cannot be serialised. */
  send(message: object): void {
    if (this.isOpen) this.write(stringifyExactly(message));
  }

  /**
   * Sends a notification or request. While the client is not reading, it is held in place of the previous one with the
   * same `key`. With no key it is dropped.
   */
  notify(notification: RpcNotification, key?: unknown): void {
    if (!this.isCongested) {
      if (this.#held.size > 0) this.#held.delete(key);
      this.#sendNotification(notification);
    } else if (key === undefined) this.#dropped++;
    else this.#held.set(key, notification);
  }

  /** Sends the message that is held under `key`, so that it arrives before the next one. */
  flushHeld(key: unknown): void {
    const notification = this.#held.size > 0 && this.#held.get(key);
    if (!notification) return;
    this.#held.delete(key);
    this.#sendNotification(notification);
  }

  /** Discards the message that is held under `key`. Returns whether there was one. */
  discardHeld(key: unknown): boolean {
    return this.#held.delete(key);
  }

  #onDrain(): void {
    for (const key of this.#held.keys()) this.flushHeld(key);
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
