export interface Place<Item> {
  readonly item: Item;
  index: number;
}

/**
 * An unordered collection for items that come and go with each call. A long-lived `Set` would do, but its outgrown
 * tables keep every item alive through young collections, and that slows each call.
 */
export class Bag<Item> {
  readonly #places: Place<Item>[] = [];

  get size(): number {
    return this.#places.length;
  }

  /** A copy, so that items may leave while it is gone through. */
  get items(): Item[] {
    return this.#places.map(({ item }) => item);
  }

  add(item: Item): Place<Item> {
    const place = { item, index: this.#places.length };
    this.#places.push(place);
    return place;
  }

  /** Whether it was still there. */
  delete(place: Place<Item>): boolean {
    if (this.#places[place.index] !== place) return false;
    const last = this.#places.pop()!;
    last.index = place.index;
    if (last !== place) this.#places[last.index] = last;
    return true;
  }
}
