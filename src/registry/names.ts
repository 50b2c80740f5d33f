import { hash } from 'node:crypto';
import type { Naming, NamingFunction } from '../contracts/naming.js';
import type { Spelling } from '../support/spelling.js';

export const firstWins: NamingFunction = ({ server, name, taken }) => (taken ? `${server}__${name}` : name);
const qualified: NamingFunction = ({ server, name }) => `${server}__${name}`;

export function namingFunction(naming: Naming): NamingFunction | undefined {
  if (typeof naming === 'function') return naming;
  return naming === 'first-wins' ? firstWins : naming === 'qualified' ? qualified : undefined;
}

/** What one server had in earlier runs. Each name is a digest, since a name may contain a secret. */
export interface NameClaims {
  /** The exposed names that it held. */
  readonly held: readonly string[];
  /** Its own names that another server held. */
  readonly lost: readonly string[];
}

/** Of the claims to names that a server has not listed in this run, so many are kept. */
const MAX_UNUSED_CLAIMS = 1000;

const digestOf = (name: string): string => hash('sha256', name, 'base64url').slice(0, 16);

/**
 * Who holds which exposed name. A server keeps a name until it is released, even while it does not list the item.
 * It also keeps those of its earlier runs, from when they are restored.
 */
export class NameTable {
  readonly #propose: NamingFunction;
  readonly #spell: Spelling;
  readonly #holders = new Map<string, string>();
  /** By server, from its own name to the exposed one. */
  readonly #given = new Map<string, Map<string, string>>();
  /** By server, its own names that it did not get. */
  readonly #lost = new Map<string, string[]>();
  /** The servers that held names in earlier runs, by the names' digests. */
  readonly #earlierHolders = new Map<string, string>();
  readonly #restored = new Map<string, { held: Set<string>; lost: Set<string> }>();

  constructor(propose: NamingFunction, spell: Spelling) {
    this.#propose = propose;
    this.#spell = spell;
  }

  /** The name that an item has, or would get now. */
  nameOf(server: string, original: string): string {
    return (
      this.#given.get(server)?.get(original) ??
      this.#freeName(server, original, this.#isTaken(server, original, this.#spell(original)))
    );
  }

  holderOf(name: string): string | undefined {
    const holder = this.#holders.get(name);
    return holder ?? (this.#earlierHolders.size === 0 ? undefined : this.#earlierHolders.get(digestOf(name)));
  }

  /** Gives a name to each item that has none, and returns those that lost their own to another server. */
  assign(server: string, originals: Iterable<string>): string[] {
    const given = this.#given.get(server) ?? new Map<string, string>();
    this.#given.set(server, given);
    const plain: string[] = [];
    const respelled: string[] = [];
    const contested: string[] = [];
    for (const original of originals) {
      if (given.has(original)) continue;
      const spelled = this.#spell(original);
      (this.#isTaken(server, original, spelled) ? contested : spelled === original ? plain : respelled).push(original);
    }
    const give = (original: string, taken: boolean): void => {
      const name = this.#freeName(server, original, taken);
      given.set(original, name);
      this.#holders.set(name, server);
    };
    // A name that can stand as it is goes first, so that no made-up name takes its place.
    for (const original of [...plain, ...respelled.sort()]) give(original, false);
    for (const original of contested.sort()) give(original, true);
    if (contested.length > 0) this.#lost.set(server, contested.concat(this.#lost.get(server) ?? []));
    return contested;
  }

  release(server: string): void {
    for (const name of this.#given.get(server)?.values() ?? []) this.#holders.delete(name);
    for (const digest of this.#restored.get(server)?.held ?? []) this.#earlierHolders.delete(digest);
    for (const byServer of [this.#given, this.#lost, this.#restored]) byServer.delete(server);
  }

  /** Takes up a server's claims from earlier runs. Of two claims to one name, the one restored first stands. */
  restore(server: string, { held, lost }: NameClaims): void {
    const standing = new Set(held.filter((digest) => (this.#earlierHolders.get(digest) ?? server) === server));
    for (const digest of standing) this.#earlierHolders.set(digest, server);
    this.#restored.set(server, { held: standing, lost: new Set(lost) });
  }

  /** What to restore at the next start. */
  claimsOf(server: string): NameClaims {
    const restored = this.#restored.get(server);
    const merged = (names: Iterable<string>, earlier: Iterable<string> = []): string[] => {
      const present = new Set(Array.from(names, digestOf));
      const unused = [...earlier].filter((digest) => !present.has(digest));
      return [...present, ...unused.slice(0, MAX_UNUSED_CLAIMS)];
    };
    const lost = this.#lost.get(server) ?? [];
    const overruled = new Set(lost.map((original) => digestOf(this.#spell(original))));
    const standing = [...(restored?.held ?? [])].filter((digest) => !overruled.has(digest));
    return { held: merged(this.#given.get(server)?.values() ?? [], standing), lost: merged(lost, restored?.lost) };
  }

  #freeName(server: string, original: string, taken: boolean): string {
    const proposal = this.#propose({ server, name: original, taken });
    const isUsed = (name: string): boolean => this.#holders.has(name) || (this.holderOf(name) ?? server) !== server;
    let name = this.#spell(proposal);
    for (let attempt = 0; isUsed(name); attempt++) name = this.#spell(proposal, [server, original, attempt]);
    return name;
  }

  /** A name that a server once lost stays lost, since its holder may be registered later, or be left out by mistake. */
  #isTaken(server: string, original: string, spelled: string): boolean {
    const lost = this.#restored.get(server)?.lost;
    return (this.holderOf(spelled) ?? server) !== server || (!!lost?.size && lost.has(digestOf(original)));
  }
}
