/** How long a caller who needs a server's tools waits for an earlier server to list its own. */
export const GRACE_MS = 1500;

export interface OrderedServer {
  readonly name: string;
  readonly isListed: boolean;
  readonly isLazy: boolean;
  /** Its names come from a lock file, so it waits for no other server, and none waits for it. */
  readonly isLocked: boolean;
  /** It is starting, and has not listed yet. */
  readonly isArriving: boolean;
  /** It is lazy, has no cached catalogue, and has never been started. */
  readonly isDormant: boolean;
}

/**
 * Decides when each server gets its names. A name that two servers want belongs to the one registered first, and names
 * are never taken back. So a server that lists quickly is *held* while an earlier one is starting. It goes ahead once
 * nobody waits for that start any more, or when a caller needs its tools and the grace period is over.
 */
export class NameOrder<Server extends OrderedServer> {
  /** The servers that are listed but not yet named. It is a new array after each `admit`. */
  held: readonly Server[] = [];
  readonly #named = new Set<string>();
  readonly #overdue = new WeakSet<Server>();
  #graceEndsAt: number | undefined;

  constructor(private readonly dependsOnOrder: boolean) {}

  get graceLeftMs(): number {
    return Math.max(0, (this.#graceEndsAt ?? 0) - performance.now());
  }

  isNamed(name: string): boolean {
    return this.#named.has(name);
  }

  /** Whether later servers wait for this one. */
  isAwaited(server: Server): boolean {
    return server.isArriving && !this.#overdue.has(server);
  }

  /** Later servers stop waiting for this one, if it is still starting. */
  stopWaitingFor(server: Server): void {
    if (server.isArriving) this.#overdue.add(server);
  }

  forget(name: string): void {
    this.#named.delete(name);
  }

  /** Returns the servers that may be named now, in order. `isNeeded` says that a caller has asked for the held ones. */
  admit(servers: readonly Server[], isNeeded: boolean): Server[] {
    const mayHold = this.dependsOnOrder && !(isNeeded && this.graceLeftMs === 0);
    const [admitted, held]: [Server[], Server[]] = [[], []];
    let isOneAwaited = false;
    let isOneDormant = false;
    let isGraceRunning = false;
    for (const server of servers) {
      if (this.#named.has(server.name) || (server.isLocked && !server.isListed)) continue;
      if (!server.isListed) {
        isOneAwaited ||= this.isAwaited(server);
        isOneDormant ||= server.isDormant;
      } else if (mayHold && !server.isLocked && (isOneAwaited || (isOneDormant && server.isLazy))) {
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
