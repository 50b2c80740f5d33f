interface Activity {
  /** When its last request ended, by `performance.now()`; `undefined` while it is busy. */
  readonly idleSince: number | undefined;
}

/** The open tenants that no caller holds, longest idle first. Only `takeUnusedSince` is not amortised O(1). */
export class IdleQueue<Item extends Activity> {
  /** Each idle item, with the time of its last known use. */
  readonly #idle = new Map<Item, number>();
  /** Items that were busy when due to close, as with a watched resource. Only `takeUnusedSince` checks them again. */
  readonly #busy = new Set<Item>();

  add(item: Item, usedAt = performance.now()): void {
    this.delete(item);
    this.#idle.set(item, usedAt);
  }

  /** Moves the item to the end of the queue, if it is queued. */
  touch(item: Item): void {
    if (this.delete(item)) this.add(item);
  }

  delete(item: Item): boolean {
    return this.#idle.delete(item) || this.#busy.delete(item);
  }

  /** Removes the one that has been idle longest. */
  shift(): Item | undefined {
    for (const item of this.#idle.keys()) {
      this.#idle.delete(item);
      if (item.idleSince !== undefined) return item;
      this.#busy.add(item);
    }
    return undefined;
  }

  /** Removes those that have not been used since `time`. */
  takeUnusedSince(time: number): Item[] {
    for (const item of this.#busy) if (item.idleSince !== undefined) this.add(item);
    const unused: Item[] = [];
    for (const [item, usedAt] of this.#idle) {
      if (usedAt > time) break;
      const { idleSince } = item;
      this.#idle.delete(item);
      if (idleSince === undefined) this.#busy.add(item);
      else if (idleSince > time) this.add(item, idleSince);
      else unused.push(item);
    }
    return unused;
  }
}
