import { type Link, LinkedList } from '../../support/async/linked-list.js';

/** Keeps each value for a while. At a limit, the oldest can be made to expire early. */
export class ExpiringMap<Key, Value> {
  readonly #entries = new Map<Key, { value: Value; timer: NodeJS.Timeout; link: Link<() => void> }>();
  readonly #order = new LinkedList<() => void>();

  constructor(private readonly onExpiry: (value: Value) => void) {}

  get size(): number {
    return this.#entries.size;
  }

  get(key: Key): Value | undefined {
    return this.#entries.get(key)?.value;
  }

  /** The key must not be in use. */
  add(key: Key, value: Value, ms: number): void {
    const expire = (): void => {
      this.delete(key);
      this.onExpiry(value);
    };
    this.#entries.set(key, { value, timer: setTimeout(expire, ms).unref(), link: this.#order.push(expire) });
  }

  /** Does not call `onExpiry`. */
  delete(key: Key): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    this.#entries.delete(key);
    this.#order.delete(entry.link);
    clearTimeout(entry.timer);
  }

  /** Returns `false` if the map is empty. */
  expireOldest(): boolean {
    const { first } = this.#order;
    first?.item();
    return first !== undefined;
  }
}
