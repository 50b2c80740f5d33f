import type { NameOwner, NamingFunction } from '../contracts/naming.js';
import type { LockedNames } from '../support/lock-file/lock-file.js';
import { digestOf, NameClaims, type StoredClaims } from './name-claims.js';
import type { Spelling } from './spelling.js';

/** Gives out exposed names. A server keeps a name until it is released, even while it does not list the item. */
export class NameTable {
  readonly claims = new NameClaims();
  /** The server with the application's own tools. They keep their names, even one that the lock gives to another. */
  app: string | undefined;
  readonly #owners = new Map<string, NameOwner>();
  /** For each server, a map from original names to exposed ones. */
  readonly #given = new Map<string, Map<string, string>>();

  constructor(
    private readonly propose: NamingFunction,
    private readonly spell: Spelling,
    /** No other item gets one of these names, whether or not its server is registered. */
    private readonly locked?: LockedNames,
  ) {}

  /** An empty table with the same rules. */
  blank(locked: LockedNames): NameTable {
    return new NameTable(this.propose, this.spell, locked);
  }

  /** The name that an item has, or would get now. */
  nameOf(server: string, original: string): string {
    return this.#given.get(server)?.get(original) ?? this.#choose(server, original).free;
  }

  /** The claims that a server with these items has if no other server wants their names. */
  claimsTo(server: string, originals: readonly string[]): StoredClaims {
    const held = originals.map((name) => digestOf(this.spell(this.propose({ server, name, taken: false }))));
    return { held, contested: [] };
  }

  ownerOf(name: string): NameOwner | undefined {
    return this.#owners.get(name) ?? this.locked?.ownerOf(name);
  }

  /** The server that has a name, in this run, by the lock or by a stored claim. */
  holderOf(name: string): string | undefined {
    return this.ownerOf(name)?.server ?? this.claims.holderOf(name);
  }

  /** Names each item that has no name yet, and returns those whose original name another server holds. */
  assign(server: string, originals: Iterable<string>): string[] {
    const given = this.#given.get(server) ?? new Map<string, string>();
    this.#given.set(server, given);
    const plain: string[] = [];
    const respelled: string[] = [];
    const contested: string[] = [];
    const spellings = new Map<string, string>();
    for (const original of originals) {
      if (given.has(original)) continue;
      const spelled = this.spell(original);
      if (spelled !== original) spellings.set(original, spelled);
      if (this.#lockedName(server, original) !== undefined) plain.push(original);
      else (this.#isTaken(server, spelled) ? contested : spelled === original ? plain : respelled).push(original);
    }
    // Names that need no change are assigned first, so that a generated name cannot take one of them.
    for (const original of [...plain, ...respelled.sort(), ...contested.sort()]) {
      const { wanted, free } = this.#choose(server, original, spellings.get(original) ?? original);
      for (const name of wanted) {
        if (this.#isTaken(server, name)) this.claims.lose(server, name, this.holderOf(name));
      }
      given.set(original, free);
      this.#owners.set(free, { server, originalName: original });
      this.claims.hold(server, free);
    }
    return contested;
  }

  release(server: string): void {
    for (const name of this.#given.get(server)?.values() ?? []) this.#owners.delete(name);
    this.#given.delete(server);
    this.claims.release(server);
  }

  /** `wanted` is empty if the item keeps its original name. Otherwise it has that name and the policy's proposal. */
  #choose(server: string, original: string, own = this.spell(original)): { wanted: readonly string[]; free: string } {
    const locked = this.#lockedName(server, original);
    if (locked !== undefined) return { wanted: [], free: locked };
    const proposal = this.propose({ server, name: original, taken: this.#isTaken(server, own) });
    const proposed = proposal === original ? own : this.spell(proposal);
    let free = proposed;
    for (let attempt = 0; this.#ownerFor(server, free) || this.claims.isKeptFrom(server, free); attempt++) {
      free = this.spell(proposal, [server, original, attempt]);
    }
    return { wanted: free === own ? [] : free === proposed ? [own] : [own, proposed], free };
  }

  #lockedName(server: string, original: string): string | undefined {
    const name = this.locked?.nameOf(server, original);
    return name === undefined || this.#owners.has(name) ? undefined : name;
  }

  #ownerFor(server: string, name: string): NameOwner | undefined {
    return server === this.app ? this.#owners.get(name) : this.ownerOf(name);
  }

  #isTaken(server: string, name: string): boolean {
    const holder = this.#ownerFor(server, name)?.server;
    return holder === undefined ? this.claims.isKeptFrom(server, name) : holder !== server;
  }
}
