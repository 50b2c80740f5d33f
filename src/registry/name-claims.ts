import { hash } from 'node:crypto';

/** One server's claims. Each name is a digest, since a name may contain a secret. */
export interface StoredClaims {
  /** The exposed names that it holds. */
  readonly held: readonly string[];
  /** The names that another server also wanted, whichever server got them. */
  readonly contested: readonly string[];
}

interface ServerClaims {
  /** Its place in the order of registration. */
  readonly rank: number;
  readonly held: Set<string>;
  readonly contested: Set<string>;
}

/** Bounds the record of a server whose names keep changing. The least recently used claims are dropped. */
const MAX_STORED_CLAIMS = 50_000;
const MAX_CACHED_DIGESTS = 2000;
const MAX_CACHED_NAME_LENGTH = 128;

/** Naming one tool asks for the same digest several times, and servers often share names. */
const digests = new Map<string, string>();

export function digestOf(name: string): string {
  let digest = digests.get(name);
  if (digest === undefined) {
    if (digests.size >= MAX_CACHED_DIGESTS) digests.clear();
    digest = hash('sha256', name, 'base64url').slice(0, 16);
    if (name.length <= MAX_CACHED_NAME_LENGTH) digests.set(name, digest);
  }
  return digest;
}

/**
 * Which server holds which exposed name across restarts. It covers the servers whose stored claims have been restored.
 *
 * A name that a server has won from another stays with it, and one that it has lost stays lost, whichever servers are
 * registered or running. A name that only one server has wanted is reserved against the servers registered after it.
 */
export class NameClaims {
  /** The servers whose claims have changed since they were stored. */
  readonly changed = new Set<string>();
  readonly #byServer = new Map<string, ServerClaims>();
  /** The server that holds each name, by the name's digest. */
  readonly #holders = new Map<string, string>();
  #restored = 0;

  /** Call this in the order of registration: of two equal claims to a name, the first wins. */
  restore(server: string, stored: StoredClaims | undefined): void {
    this.release(server);
    const contested = new Set(stored?.contested);
    this.#byServer.set(server, { rank: this.#restored++, held: new Set(), contested });
    for (const digest of stored?.held ?? []) {
      const rival = this.#claimsOfHolder(digest);
      if (!rival || (contested.has(digest) && !rival.contested.has(digest))) this.#give(server, digest);
    }
    this.changed.delete(server);
  }

  toStored(server: string): StoredClaims {
    const { held = [], contested = [] } = this.#byServer.get(server) ?? {};
    return { held: [...held].slice(-MAX_STORED_CLAIMS), contested: [...contested].slice(-MAX_STORED_CLAIMS) };
  }

  release(server: string): void {
    for (const digest of this.#byServer.get(server)?.held ?? []) this.#holders.delete(digest);
    this.#byServer.delete(server);
    this.changed.delete(server);
  }

  holderOf(name: string): string | undefined {
    return this.#holders.get(digestOf(name));
  }

  isKeptFrom(server: string, name: string): boolean {
    const own = this.#byServer.get(server);
    if (!own) return false;
    const digest = digestOf(name);
    if (own.held.has(digest)) return false;
    const holder = this.#claimsOfHolder(digest);
    return (
      own.contested.has(digest) || (holder !== undefined && (holder.contested.has(digest) || holder.rank < own.rank))
    );
  }

  hold(server: string, name: string): void {
    if (this.#byServer.has(server)) this.#give(server, digestOf(name));
  }

  /** `winner` is unknown if the name was lost in an earlier run, to a server that is not registered. */
  lose(server: string, name: string, winner: string | undefined): void {
    if (!this.#byServer.has(server)) return;
    const digest = digestOf(name);
    if (winner !== undefined && this.#byServer.has(winner)) this.#give(winner, digest);
    for (const party of winner === undefined ? [server] : [server, winner]) {
      const contested = this.#byServer.get(party)?.contested;
      if (contested?.has(digest) === false) this.changed.add(party);
      contested?.add(digest);
    }
  }

  #give(server: string, digest: string): void {
    const before = this.#holders.get(digest);
    if (before !== server) this.changed.add(server).add(before ?? server);
    // Deleted and added again, even for the same holder, so that it counts as the most recently used.
    this.#claimsOfHolder(digest)?.held.delete(digest);
    this.#byServer.get(server)?.held.add(digest);
    this.#holders.set(digest, server);
  }

  #claimsOfHolder(digest: string): ServerClaims | undefined {
    const holder = this.#holders.get(digest);
    return holder === undefined ? undefined : this.#byServer.get(holder);
  }
}
