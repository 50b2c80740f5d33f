import { stringifyExactly } from '../../support/json/exact-json.js';
import type { RpcNotification } from './json-rpc.js';

/** With this much unsent, a client counts as not reading. */
const CONGESTED_BYTES = 1024 * 1024;

/** The way to a client. It bounds what is kept for one that reads more slowly than its servers write. */
export abstract class ClientWriter {
  /** The newest notification of each kind that is waiting for the client to read. */
  readonly #held = new Map<unknown, RpcNotification>();
  #dropped = 0;

  abstract get isOpen(): boolean;
  protected abstract get unsentBytes(): number;
  protected abstract write(json: string): void;

  get isCongested(): boolean {
    return this.unsentBytes > CONGESTED_BYTES;
  }

  /** For a response, which cannot be left out. It throws if JSON cannot carry the message. */
  send(message: object): void {
    if (this.isOpen) this.write(stringifyExactly(message));
  }

  /**
   * While the client is not reading, a notification or request takes the place of the last one with its `key`, and one with no
   * key is dropped.
   */
  notify(notification: RpcNotification, key?: unknown): void {
    if (!this.isCongested) {
      if (this.#held.size > 0) this.#held.delete(key);
      this.#sendNotification(notification);
    } else if (key === undefined) this.#dropped++;
    else this.#held.set(key, notification);
  }

  /** Sends the notification that is held under `key`, which must not come after what is sent next. */
  release(key: unknown): void {
    const notification = this.#held.get(key);
    if (!notification) return;
    this.#held.delete(key);
    this.#sendNotification(notification);
  }

  /** Forgets what is held under `key`, and says whether anything was. */
  withdraw(key: unknown): boolean {
    return this.#held.delete(key);
  }

  /** To be called when the client has read all that was sent. */
  protected drained(): void {
    for (const key of this.#held.keys()) this.release(key);
    if (this.#dropped === 0) return;
    const data = `${this.#dropped} messages were dropped, since the client was not reading.`;
    this.#dropped = 0;
    this.#sendNotification({ method: 'notifications/message', params: { level: 'warning', logger: 'patchbay', data } });
  }

  #sendNotification(notification: RpcNotification): void {
    try {
      this.send({ jsonrpc: '2.0', ...notification });
    } catch {
      // It is nested too deeply to write, and a notification has no answer in which to say so.
    }
  }
}
