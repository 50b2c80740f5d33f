const NONE: ReadonlyMap<never, number> = new Map<never, number>();

/** An inverted index from keys to weighted items. A key is removed with its last item. */
export class Postings<Item> {
  readonly #byKey = new Map<string, Map<Item, number>>();

  get size(): number {
    return this.#byKey.size;
  }

  get(key: string): ReadonlyMap<Item, number> {
    return this.#byKey.get(key) ?? NONE;
  }

  has(key: string): boolean {
    return this.#byKey.has(key);
  }

  /** Adds to the weight that the item has already. */
  add(key: string, item: Item, weight = 1): void {
    const items = this.#byKey.get(key);
    if (items) items.set(item, (items.get(item) ?? 0) + weight);
    else this.#byKey.set(key, new Map([[item, weight]]));
  }

  delete(key: string, item: Item): void {
    const items = this.#byKey.get(key);
    if (items?.delete(item) && items.size === 0) this.#byKey.delete(key);
  }
}
