export interface Link<Item> {
  readonly item: Item;
  previous: Link<Item> | undefined;
  next: Link<Item> | undefined;
}

/**
 * A queue from which any item can be removed in constant time. A `Set` will not do: finding its first item takes time
 * in proportion to the items that were deleted before it.
 */
export class LinkedList<Item> {
  first: Link<Item> | undefined;
  last: Link<Item> | undefined;

  /** A copy, so that items may be removed during iteration. */
  get items(): Item[] {
    const items: Item[] = [];
    for (let link = this.first; link; link = link.next) items.push(link.item);
    return items;
  }

  push(item: Item): Link<Item> {
    const link = { item, previous: this.last, next: undefined };
    if (this.last) this.last.next = link;
    this.first ??= link;
    return (this.last = link);
  }

  /** Does nothing if the link has been removed already. */
  delete(link: Link<Item>): void {
    const { previous, next } = link;
    if (previous) previous.next = next;
    else if (this.first === link) this.first = next;
    if (next) next.previous = previous;
    else if (this.last === link) this.last = previous;
    link.previous = link.next = undefined;
  }

  shift(): Item | undefined {
    const { first } = this;
    if (first) this.delete(first);
    return first?.item;
  }
}
