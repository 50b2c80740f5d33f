import { inject, injectable } from 'inversify';
import { aborted, type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { Registered } from '../contracts/events.js';
import type { ListOptions } from '../contracts/options.js';
import type { ListKind } from '../contracts/session.js';
import type { Registry } from '../registry/registry.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { LONGEST_TIMER_MS, settledWithin, untilAborted } from '../support/waiting.js';
import type { Member } from './member.js';
import { GRACE_MS, PublicationOrder } from './publication-order.js';
import { Publisher } from './publisher.js';
import { Roster } from './roster.js';

/** A listing waits this long for a re-list that is under way, and then gives the lists that it has. */
const RELIST_WAIT_MS = 250;
const MOST_SERVERS_NAMED = 5;

type NamedKind = 'tools' | 'prompts';
type Registries = Pick<Publisher, NamedKind>;
type Entry = Registered<{ name: string }>;

/** Finds things in the registries, and waits, within bounds, for the lists that may yet bring them. */
@injectable()
export class Directory {
  readonly #roster: Roster;
  readonly #publisher: Publisher;
  readonly #order: PublicationOrder;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Publisher) publisher: Publisher,
    @inject(PublicationOrder) order: PublicationOrder,
  ) {
    this.#roster = roster;
    this.#publisher = publisher;
    this.#order = order;
  }

  /** The registries as they stand, for a reader who cannot wait. */
  get now(): Registries {
    this.#order.demand();
    return this.#publisher;
  }

  /** The registries once the servers' lists are known. It starts the lazy ones that have no catalogue. */
  async listed(kind: ListKind, { waitMs = Infinity, server }: ListOptions & { server?: string }): Promise<Registries> {
    this.#roster.assertOpen();
    const members = server === undefined ? this.#roster.members : [this.#roster.get(server)];
    const lists = Promise.all([this.#wake(members), this.#freshen(members, kind, RELIST_WAIT_MS)]);
    await settledWithin(
      lists.then(() => this.published(members)),
      waitMs,
    );
    this.#roster.assertOpen();
    return this.now;
  }

  /** Resolves when none of the servers is held back, or the grace is over. */
  async published(members: readonly Member[]): Promise<void> {
    const wanted = new Set(members);
    while (this.#order.graceLeftMs > 0 && this.#order.held.some((member) => wanted.has(member))) {
      await this.#nextChange(this.#order.graceLeftMs);
    }
  }

  /** The entry that is exposed as `name`. It rejects if no list on its way brings one. */
  async entry(kind: NamedKind, name: string, signal?: AbortSignal): Promise<Entry> {
    const registry: Registry<{ name: string }> = this.#publisher[kind];
    const holders = (): Member[] =>
      this.#order.held.filter((member) =>
        [...member.connection.catalogue.list(kind).items.values()].some(
          (item) => item.name === name || registry.entryFor(member.name, item).name === name,
        ),
      );
    await this.awaitLists(
      kind,
      () => registry.route(name) !== undefined,
      signal,
      () => holders().length > 0,
    );
    if (!registry.route(name)) await abortable(this.published(holders()), signal);
    if (!registry.route(name) && holders().length > 0) this.#order.demand();
    const entry = registry.route(name);
    if (entry) return entry;
    throw this.unknown(kind, name);
  }

  /** Unless `isFound` holds already, wakes the dormant servers, and waits until it or `isNear` holds or no list is due. */
  async awaitLists(kind: ListKind, isFound: () => boolean, signal?: AbortSignal, isNear = isFound): Promise<void> {
    this.#roster.assertOpen();
    if (isFound()) return;
    const { members } = this.#roster;
    const lists = Promise.all([
      this.#wake(members),
      this.#freshen(members, kind, GRACE_MS),
      this.#until(() => !members.some((member) => member.isArriving && !member.isLate), GRACE_MS),
    ]);
    await abortable(
      this.#until(() => isFound() || isNear(), Infinity, lists),
      signal,
    );
    this.#roster.assertOpen();
  }

  unknown(kind: NamedKind, name: string): PatchbayError {
    const [code, noun] = kind === 'tools' ? (['TOOL_NOT_FOUND', 'tool'] as const) : (['NOT_FOUND', 'prompt'] as const);
    for (const { connection } of this.#roster.members) {
      const refusal = connection.catalogue.list(kind).refused.get(name);
      if (refusal) return refusal.code === 'TOO_LARGE' ? refusal : connection.server.recode(refusal, code);
    }
    const names = this.#publisher[kind].all.map((entry) => entry.name);
    return this.missing(
      code,
      `No server offers the ${noun} ${quoted(String(name))}.${suggestionFor(String(name), names)}`,
    );
  }

  /** An error that also names the servers whose lists are unknown, since they may be the cause. */
  missing(code: ErrorCode, message: string): PatchbayError {
    const absent = this.#roster.members
      .filter(({ connection }) => !connection.isListed)
      .slice(0, MOST_SERVERS_NAMED)
      .map(({ name, connection }) => `${quoted(name)} (${connection.lifecycle.state})`);
    return new PatchbayError(code, absent.length === 0 ? message : `${message} Not connected: ${absent.join(', ')}.`);
  }

  /** Each lazy server with no catalogue is started once: one that failed is tried again only when it is named. */
  #wake(members: readonly Member[]): Promise<unknown> {
    const wake = async (member: Member): Promise<void> => {
      const { connection, startOptions } = member;
      const isFirst = member.isDormant;
      const listing = connection.ensureListed().catch((error: unknown) => {
        if (isFirst && !member.removed.aborted) connection.server.logger.warn(messageOf(error));
      });
      await settledWithin(listing, startOptions.waitMs ?? Infinity);
      member.isLate = member.isArriving;
      this.#roster.noteChange(member);
    };
    const isWanted = (member: Member): boolean =>
      member.isDormant || (member.connection.isLazy && member.isArriving && !member.isLate);
    return Promise.all(members.filter(isWanted).map(wake));
  }

  async #freshen(members: readonly Member[], kind: ListKind, ms: number): Promise<void> {
    const relists = members.flatMap(({ connection }) => (connection.isListed && connection.freshening(kind)) || []);
    if (relists.length > 0) await settledWithin(Promise.all(relists), ms);
  }

  /** Resolves when `isMet`, after `ms`, or when `limit` settles, whichever is first. */
  #until(isMet: () => boolean, ms: number, limit?: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      if (isMet()) return resolve();
      const finish = (): void => {
        clearTimeout(timer);
        subscription.unsubscribe();
        resolve();
      };
      const timer = setTimeout(finish, Math.min(Math.ceil(ms), LONGEST_TIMER_MS));
      const subscription = this.#order.settled$.subscribe(() => isMet() && finish());
      limit?.then(finish, finish);
    });
  }

  #nextChange(ms: number): Promise<void> {
    const { held } = this.#order;
    return this.#until(() => this.#order.held !== held, ms);
  }
}

function abortable(work: Promise<void>, signal: AbortSignal | undefined): Promise<void> {
  return untilAborted(work, signal, aborted);
}
