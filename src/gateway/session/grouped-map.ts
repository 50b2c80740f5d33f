/** A map for each owner, such as a tenant or a session. One owner's look-ups never see another's entries. */
export class GroupedMap<Owner, Key, Value> {
  readonly #groups = new Map<Owner, Map<Key, Value>>();

  get(owner: Owner, key: Key): Value | undefined {
    return this.#groups.get(owner)?.get(key);
  }

  set(owner: Owner, key: Key, value: Value): void {
    this.#groups.set(owner, (this.#groups.get(owner) ?? new Map<Key, Value>()).set(key, value));
  }

  delete(owner: Owner, key: Key): void {
    const entries = this.#groups.get(owner);
    if (entries?.delete(key) && entries.size === 0) this.#groups.delete(owner);
  }

  count(owner: Owner): number {
    return this.#groups.get(owner)?.size ?? 0;
  }

  /** Oldest first. */
  values(owner: Owner): Iterable<Value> {
    return this.#groups.get(owner)?.values() ?? [];
  }
}
