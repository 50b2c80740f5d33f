import { inject, injectable } from 'inversify';
import { filter, firstValueFrom, merge, NEVER, timer } from 'rxjs';
import type { Lists } from '../connection/server-list.js';
import { aborted, type ErrorCode, messageOf, PatchbayError } from '../contracts/errors.js';
import type { Registered } from '../contracts/events.js';
import type { ListOptions } from '../contracts/options.js';
import type { ListKind } from '../contracts/protocol.js';
import type { WaitScope } from '../contracts/tool-provider.js';
import type { Named, Registry } from '../registry/registry.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { MAX_TIMER_MS, settledWithin, untilAborted } from '../support/async/waiting.js';
import { CallerView } from './caller-view.js';
import type { ServerEntry } from './server-entry.js';
import { GRACE_MS } from '../registry/name-order.js';
import { Publisher } from './publisher.js';
import { ServerTable } from './server-table.js';

/** A listing waits this long for a refresh in progress, and then returns the lists that it has. */
const RELIST_WAIT_MS = 250;
const MAX_SERVERS_NAMED = 5;
const LIST_RULES: Rules<ListOptions> = { waitMs: rules.wait };
const WAIT_RULES: Rules<WaitScope> = { server: rules.text, waitMs: rules.wait, signal: rules.signal };

type NamedKind = 'tools' | 'prompts';

/** Waits for servers' lists, within bounds, and starts the lazy servers whose lists are not known. */
@injectable()
export class ListWaiter {
  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
  ) {}

  /** Waits for the lists of one server or all, and then calls `read` with the caller's view of them. */
  async listed<T>(kind: ListKind, options: ListOptions, read: (view: CallerView) => T, server?: string): Promise<T> {
    checkOptions('A listing', options, LIST_RULES, 'INVALID_ARGUMENTS');
    this.servers.assertOpen();
    const entries = server === undefined ? this.servers.entries : [this.servers.get(server)];
    await settledWithin(this.#awaitListing(entries, kind), options.waitMs ?? Infinity);
    const view = await this.viewOf(kind, entries);
    this.servers.assertOpen();
    this.publisher.releaseHeld(entries);
    return read(view);
  }

  async whenListed(scope: WaitScope): Promise<void> {
    checkOptions('whenListed', scope, WAIT_RULES, 'INVALID_ARGUMENTS');
    this.servers.assertOpen();
    const { server, waitMs = Infinity, signal } = scope;
    const entry = server === undefined ? undefined : this.servers.get(server);
    const entries = entry ? [entry] : this.servers.entries;
    const listing = entry
      ? this.toolsOf(entry).then(() => this.published(entries))
      : this.#awaitListing(entries, 'tools');
    await abortable(Promise.race([listing, settledWithin(listing, waitMs)]), signal);
    this.servers.assertOpen();
    this.publisher.releaseHeld(entries);
  }

  /** The caller's up-to-date lists of one server, which is connected again if it has failed. */
  async toolsOf({ connection, prepared }: ServerEntry): Promise<Lists> {
    await prepared;
    if (connection.lifecycle.state === 'failed') await connection.connect();
    const lists = await connection.awaitItem('tools');
    const { error } = connection.catalogue.lists.tools;
    if (error?.code === 'TOO_LARGE') throw error;
    return lists;
  }

  /** The current caller's view of one kind of list. A private list that is not known yet is fetched. */
  async viewOf(kind: ListKind, entries = this.servers.entries, signal?: AbortSignal): Promise<CallerView> {
    const own = entries
      .filter(({ connection }) => connection.callerLists.privacyOf(kind))
      .map(async (entry) => [entry, await entry.connection.callerLists.get(kind)] as const);
    return new CallerView(this.publisher, new Map(await abortable(Promise.all(own), signal)));
  }

  async relist(name: string): Promise<void> {
    const entry = this.servers.get(name);
    await entry.connection.relist();
    await this.published([entry]);
  }

  /** Resolves when stored names are restored, and `NameOrder` holds none of these servers or its grace period ends. */
  async published(entries: readonly ServerEntry[]): Promise<void> {
    const wanted = new Set(entries);
    const { order } = this.publisher;
    const isHeld = (): boolean => order.graceLeftMs > 0 && order.held.some((entry) => wanted.has(entry));
    while (this.publisher.restored || isHeld()) {
      const { held, graceLeftMs } = order;
      await (this.publisher.restored ?? this.#until(() => order.held !== held, graceLeftMs));
    }
  }

  /** The tool or prompt with this exposed name. If it is not known yet, this waits for the pending lists. */
  async entry(kind: NamedKind, name: string, signal?: AbortSignal): Promise<Registered<Named>> {
    const view = await this.awaitName(kind, name, signal);
    const found = view ? view[kind]().find((item) => item.name === name) : this.publisher[kind].route(name);
    if (found) return found;
    throw view?.failure ?? this.unknown(kind, name);
  }

  /**
   * Waits until `name` is published. If no list has it, this returns the caller's view, whose private lists may. If
   * `NameOrder` is holding a server that offers it, only earlier servers are started, and get `rivalMs` to claim it.
   */
  async awaitName(
    kind: NamedKind,
    name: string,
    signal?: AbortSignal,
    rivalMs = GRACE_MS,
  ): Promise<CallerView | undefined> {
    const registry: Registry<Named> = this.publisher[kind];
    const isFound = (): boolean => registry.route(name) !== undefined;
    const holder = (): ServerEntry | undefined =>
      this.publisher.order.held.find((entry) =>
        [...entry.connection.catalogue.list(kind).items.values()].some(
          (item) => item.name === name || registry.nameTable.nameOf(entry.name, item.name) === name,
        ),
      );
    this.servers.assertOpen();
    if (!isFound() && this.publisher.restored) await abortable(this.publisher.restored, signal);
    await this.awaitLists(kind, () => isFound() || holder() !== undefined, signal);
    const held = isFound() ? undefined : holder();
    if (held) {
      const { entries } = this.servers;
      const rivals = this.#startLazy(entries.slice(0, entries.indexOf(held)));
      await abortable(this.#until(isFound, rivalMs, rivals), signal);
      if (!isFound()) await abortable(this.published([held]), signal);
      this.publisher.releaseHeld([held]);
      await this.awaitLists(kind, isFound, signal);
    }
    if (isFound()) return undefined;
    const view = await this.viewOf(kind, undefined, signal);
    this.servers.assertOpen();
    return view;
  }

  /** Unless `isFound()` is true, starts the lazy servers and waits until it is true or no more lists are expected. */
  async awaitLists(kind: ListKind, isFound: () => boolean, signal?: AbortSignal): Promise<void> {
    this.servers.assertOpen();
    if (isFound()) return;
    const { entries } = this.servers;
    const lists = Promise.all([
      this.#startLazy(entries),
      this.#awaitRefreshes(entries, kind, GRACE_MS),
      this.#until(() => !entries.some((entry) => this.publisher.order.isAwaited(entry)), GRACE_MS),
    ]).then(() => this.published([]));
    await abortable(this.#until(isFound, Infinity, lists), signal);
    this.servers.assertOpen();
  }

  /** The error for a name that was not found, with the likeliest cause. */
  unknown(kind: NamedKind, name: string): PatchbayError {
    const [code, noun] = kind === 'tools' ? (['TOOL_NOT_FOUND', 'tool'] as const) : (['NOT_FOUND', 'prompt'] as const);
    for (const { connection } of this.servers.entries) {
      const refusal = connection.catalogue.list(kind).refused.get(name);
      if (refusal) return refusal.code === 'TOO_LARGE' ? refusal : connection.server.recode(refusal, code);
    }
    const { all, nameTable } = this.publisher[kind];
    const holder = this.servers.find(nameTable.holderOf(String(name)) ?? '');
    if (holder && !holder.isListed) {
      // No other server's tool is suggested: a model would call it in place of this one.
      const { state, error } = holder.connection.lifecycle.status;
      const message = `The ${noun} ${quoted(name)} belongs to the server ${quoted(holder.name)}, which is not connected (${state}).`;
      return new PatchbayError(code, error ? `${message} ${error.message}` : message, { server: holder.name });
    }
    const names = all.map((item) => item.name);
    const hint = suggestionFor(String(name), names);
    return this.missing(code, `No server offers the ${noun} ${quoted(String(name))}.${hint}`);
  }

  /** An error that also names the servers whose lists are unknown, since they may be the cause. */
  missing(code: ErrorCode, message: string): PatchbayError {
    const absent = this.servers.entries
      .filter(({ connection }) => !connection.isListed)
      .slice(0, MAX_SERVERS_NAMED)
      .map(({ name, connection }) => `${quoted(name)} (${connection.lifecycle.state})`);
    return new PatchbayError(code, absent.length === 0 ? message : `${message} Not connected: ${absent.join(', ')}.`);
  }

  async #awaitListing(entries: readonly ServerEntry[], kind: ListKind): Promise<void> {
    await Promise.all([this.#startLazy(entries), this.#awaitRefreshes(entries, kind, RELIST_WAIT_MS)]);
    await this.published(entries);
  }

  /** Starts each lazy server whose lists are not known. A failed one is retried only when a caller names it. */
  #startLazy(entries: readonly ServerEntry[]): Promise<unknown> {
    const start = async (entry: ServerEntry): Promise<void> => {
      const { connection, startOptions, prepared } = entry;
      const isFirst = connection.lifecycle.state === 'idle';
      const warn = (error: unknown): void => {
        if (isFirst && !entry.removed.aborted) connection.server.logger.warn(messageOf(error));
      };
      const listing = prepared.then(() => connection.ensureListed()).catch(warn);
      await settledWithin(entry.unlessWaitingForUser(listing), startOptions.waitMs ?? Infinity);
      this.publisher.stopWaitingFor([entry]);
    };
    const isWanted = (entry: ServerEntry): boolean =>
      entry.isDormant || entry.needsOwnLists || (entry.isLazy && this.publisher.order.isAwaited(entry));
    return Promise.all(entries.filter(isWanted).map(start));
  }

  async #awaitRefreshes(entries: readonly ServerEntry[], kind: ListKind, ms: number): Promise<void> {
    const relists = entries.flatMap(({ connection }) => (connection.isListed && connection.freshening(kind)) || []);
    if (relists.length > 0) await settledWithin(Promise.all(relists), ms);
  }

  /** Resolves when `isMet()` is true, after `ms`, or when `limit` settles, whichever comes first. */
  async #until(isMet: () => boolean, ms: number, limit?: Promise<unknown>): Promise<void> {
    if (isMet()) return;
    const timeUp$ = timer(Math.min(Math.ceil(ms), MAX_TIMER_MS));
    await firstValueFrom(merge(this.publisher.settled$.pipe(filter(isMet)), timeUp$, limit ?? NEVER));
  }
}

function abortable<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return untilAborted(work, signal, aborted);
}
