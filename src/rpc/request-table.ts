const RENEWAL_PERIOD = 256;

/** Requests that await a response, by id. A look-up of `"1"` also finds `1`, since some peers answer that way. */
export class RequestTable<Entry> {
  #entries = new Map<unknown, Entry>();
  #additions = 0;
  #lastId: number;

  constructor(firstId = 1) {
    this.#lastId = firstId - 1;
  }

  get size(): number {
    return this.#entries.size;
  }

  /** @internal The id that `nextId` gave last. */
  get lastId(): number {
    return this.#lastId;
  }

  /** A copy, so that entries may be removed during iteration. */
  get values(): Entry[] {
    return [...this.#entries.values()];
  }

  /** An id that this table has not issued before and that no entry has. */
  nextId(): number {
    while (this.#entries.has(++this.#lastId));
    return this.#lastId;
  }

  /** Whether exactly this id is in use. */
  has(id: unknown): boolean {
    return this.#entries.has(id);
  }

  get(id: unknown): Entry | undefined {
    return this.#entries.get(this.#keyOf(id));
  }

  set(id: unknown, entry: Entry): void {
    // A long-lived Map's outgrown hash tables keep removed entries alive through V8's minor collections, which slows
    // every call. Replacing the Map now and then avoids that at a constant amortised cost.
    if (++this.#additions > RENEWAL_PERIOD + this.#entries.size) {
      this.#entries = new Map(this.#entries);
      this.#additions = 0;
    }
    this.#entries.set(id, entry);
  }

  take(id: unknown): Entry | undefined {
    const key = this.#keyOf(id);
    const entry = this.#entries.get(key);
    this.#entries.delete(key);
    return entry;
  }

  /** Removes every entry and returns them, oldest first. */
  takeAll(): Entry[] {
    const { values } = this;
    this.#entries.clear();
    return values;
  }

  #keyOf(id: unknown): unknown {
    return typeof id === 'string' && id !== '' && !this.#entries.has(id) ? Number(id) : id;
  }
}
