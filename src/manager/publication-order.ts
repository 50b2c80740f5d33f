import { inject, injectable } from 'inversify';
import { Subject } from 'rxjs';
import type { NamingPolicy } from '../contracts/naming.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { Member } from './member.js';
import { Publisher } from './publisher.js';
import { Roster } from './roster.js';
import { Streams } from './streams.js';

/** How long someone who needs a server's tools is kept waiting for an earlier server. */
export const GRACE_MS = 1500;

/**
 * Decides when a server's lists are first published. A contested name belongs to the earlier server, and a published
 * name is for good, so a quick server is held back while an earlier one arrives. It is let through before that only if
 * someone needs its tools and the grace is over.
 */
@injectable()
export class PublicationOrder {
  /** Emits after each change, when the registries are up to date. */
  readonly settled$ = new Subject<void>();
  readonly #roster: Roster;
  readonly #publisher: Publisher;
  readonly #streams: Streams;
  readonly #mayHold: boolean;
  readonly #published = new Set<string>();
  #held: Member[] = [];
  #graceEndsAt: number | undefined;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Publisher) publisher: Publisher,
    @inject(Streams) streams: Streams,
    @inject(INTERNAL_TOKENS.Naming) { dependsOnOrder }: NamingPolicy,
  ) {
    this.#mayHold = dependsOnOrder;
    this.#roster = roster;
    this.#publisher = publisher;
    this.#streams = streams;
    roster.changed$.subscribe((name) => this.#follow(name));
  }

  /** The servers that are listed but not yet published. */
  get held(): readonly Member[] {
    return this.#held;
  }

  get graceLeftMs(): number {
    return Math.max(0, (this.#graceEndsAt ?? 0) - performance.now());
  }

  /** Someone needs the held lists now. */
  demand(): void {
    if (this.#held.length === 0 || this.graceLeftMs > 0) return;
    this.#streams.hold(() => this.#admit({ mayHold: false }));
    this.settled$.next();
  }

  #follow(name: string): void {
    this.#streams.hold(() => {
      const member = this.#roster.find(name);
      this.#publisher.publishStatus(name);
      if (!member) {
        this.#published.delete(name);
        this.#publisher.withdraw(name);
      } else if (this.#published.has(name) && !member.isArriving) {
        // While a replacement arrives, the old lists stand, so that only the real difference is emitted.
        this.#publisher.publishLists(member);
      }
      this.#admit({ mayHold: this.#mayHold });
    });
    this.settled$.next();
  }

  #admit({ mayHold }: { mayHold: boolean }): void {
    let isOneArriving = false;
    let isOneDormant = false;
    let isGraceRunning = false;
    this.#held = [];
    for (const member of this.#roster.members) {
      if (this.#published.has(member.name)) continue;
      if (!member.connection.isListed) {
        isOneArriving ||= member.isArriving && !member.isLate;
        isOneDormant ||= member.isDormant;
      } else if (mayHold && (isOneArriving || (isOneDormant && member.connection.isLazy))) {
        // Lazy servers wait for a dormant one too, so that names do not depend on what happens to be cached.
        this.#held.push(member);
        isGraceRunning ||= isOneArriving;
      } else {
        this.#published.add(member.name);
        this.#publisher.publishLists(member);
      }
    }
    this.#graceEndsAt = isGraceRunning ? (this.#graceEndsAt ?? performance.now() + GRACE_MS) : undefined;
  }
}
