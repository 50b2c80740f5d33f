/** How long someone who needs a server's tools is kept waiting for an earlier server. */
export const GRACE_MS = 1500;

/** What the order needs to know of a server. */
export interface Candidate {
  readonly name: string;
  readonly isListed: boolean;
  readonly isLazy: boolean;
  /** Its first lists are on their way. */
  readonly isArriving: boolean;
  /** It is lazy, has no catalogue, and has not been tried. */
  readonly isDormant: boolean;
}

/**
 * The one owner of the order in which servers get their names. A contested name belongs to the earlier server, and a
 * name is given for good, so a quick server is held back while an earlier one arrives. It goes first only if the
 * earlier one is declared late, or if someone needs its tools and the grace is over.
 */
export class NameOrder<Server extends Candidate> {
  /** The servers that are listed but not yet named. It is a new array after each `admit`. */
  held: readonly Server[] = [];
  readonly #dependsOnOrder: boolean;
  readonly #named = new Set<string>();
  readonly #late = new WeakSet<Server>();
  #graceEndsAt: number | undefined;

  constructor(dependsOnOrder: boolean) {
    this.#dependsOnOrder = dependsOnOrder;
  }

  get graceLeftMs(): number {
    return Math.max(0, (this.#graceEndsAt ?? 0) - performance.now());
  }

  isNamed(name: string): boolean {
    return this.#named.has(name);
  }

  /** Whether later servers wait for this one. */
  isAwaited(server: Server): boolean {
    return server.isArriving && !this.#late.has(server);
  }

  /** A server that is still arriving when a wait for it has ended is late. */
  stopWaitingFor(server: Server): void {
    if (server.isArriving) this.#late.add(server);
  }

  forget(name: string): void {
    this.#named.delete(name);
  }

  /** The servers whose turn has come, in their order. `isNeeded` says that someone has asked for the held ones. */
  admit(servers: readonly Server[], isNeeded: boolean): Server[] {
    const mayHold = this.#dependsOnOrder && !(isNeeded && this.graceLeftMs === 0);
    const [admitted, held]: [Server[], Server[]] = [[], []];
    let isOneAwaited = false;
    let isOneDormant = false;
    let isGraceRunning = false;
    for (const server of servers) {
      if (this.#named.has(server.name)) continue;
      if (!server.isListed) {
        isOneAwaited ||= this.isAwaited(server);
        isOneDormant ||= server.isDormant;
      } else if (mayHold && (isOneAwaited || (isOneDormant && server.isLazy))) {
        // Lazy servers wait for a dormant one too, so that names do not depend on what happens to be cached.
        held.push(server);
        isGraceRunning ||= isOneAwaited;
      } else {
        this.#named.add(server.name);
        admitted.push(server);
      }
    }
    this.held = held;
    this.#graceEndsAt = isGraceRunning ? (this.#graceEndsAt ?? performance.now() + GRACE_MS) : undefined;
    return admitted;
  }
}
