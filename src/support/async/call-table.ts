const RENEWAL_PERIOD = 256;

/** A map for entries that come and go with each call. Like `Bag`, it lets a young collection free those that left. */
export class CallTable<Key, Value> {
  #entries = new Map<Key, Value>();
  #additions = 0;

  get size(): number {
    return this.#entries.size;
  }

  /** A copy, so that entries may leave while it is gone through. */
  get values(): Value[] {
    return [...this.#entries.values()];
  }

  get(key: Key): Value | undefined {
    return this.#entries.get(key);
  }

  set(key: Key, value: Value): void {
    // An old map's outgrown tables keep their entries alive, so it is replaced from time to time.
    if (++this.#additions > RENEWAL_PERIOD + this.#entries.size) {
      this.#entries = new Map(this.#entries);
      this.#additions = 0;
    }
    this.#entries.set(key, value);
  }

  /** Removes an entry, and gives its value. */
  take(key: Key): Value | undefined {
    const value = this.#entries.get(key);
    this.#entries.delete(key);
    return value;
  }
}
