import { LinkedList } from '../../support/async/linked-list.js';

/** Timers for things that are kept only for a while. At a limit, the oldest can be made to expire early. */
export class ExpiryQueue {
  readonly #entries = new LinkedList<() => void>();

  /** Returns the function that cancels the expiry. */
  add(ms: number, onExpiry: () => void): () => void {
    const link = this.#entries.push(() => {
      cancel();
      onExpiry();
    });
    const timer = setTimeout(link.item, ms).unref();
    const cancel = (): void => {
      clearTimeout(timer);
      this.#entries.delete(link);
    };
    return cancel;
  }

  /** Returns `false` if the queue is empty. */
  expireOldest(): boolean {
    const { first } = this.#entries;
    first?.item();
    return first !== undefined;
  }
}
