import { inject, injectable } from 'inversify';
import { filter, firstValueFrom, merge, NEVER, timer } from 'rxjs';
import type { Lists } from '../connection/server-list.js';
import type { PluginHost } from '../contracts/context.js';
import { aborted, messageOf } from '../contracts/errors.js';
import type { Registered } from '../contracts/events.js';
import type { ListOptions } from '../contracts/options.js';
import type { ListKind } from '../contracts/protocol.js';
import { TOKENS } from '../contracts/tokens.js';
import type { WaitScope } from '../contracts/tool-provider.js';
import { GRACE_MS } from '../registry/name-order.js';
import type { Named, Registry } from '../registry/registry.js';
import { inTurn } from '../support/async/turns.js';
import { andThen, ignore, MAX_TIMER_MS, settledWithin, untilAborted } from '../support/async/waiting.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { CallerView } from './caller-view.js';
import { unknownName } from './not-found.js';
import { Publisher } from './publisher.js';
import type { NamedKind, Selection } from './selection.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

/** A listing waits this long for a refresh in progress, and then returns the lists that it has. */
const RELIST_WAIT_MS = 250;
const LIST_RULES: Rules<ListOptions> = { waitMs: rules.wait };
const WAIT_RULES: Rules<WaitScope> = { server: rules.text, waitMs: rules.wait, signal: rules.signal };

/** Waits for servers' lists, within bounds, and starts the lazy servers whose lists are not known. */
@injectable()
export class ListWaiter {
  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(TOKENS.Host) private readonly host: PluginHost,
  ) {}

  /** Runs a search through whole lists in this tenant's turn, since a client may ask for thousands at once. */
  search<T>(work: () => T): T | Promise<T> {
    return inTurn({ caller: this.host, signal: this.servers.closed }, work);
  }

  /** Waits for the lists of one server or all, and then calls `read` with the caller's view of them. */
  async listed<T>(
    selection: Selection,
    kind: ListKind,
    options: ListOptions,
    read: (view: CallerView) => T,
    server?: string,
  ): Promise<T> {
    checkOptions('A listing', options, LIST_RULES, 'INVALID_ARGUMENTS');
    this.servers.assertOpen();
    const found = server === undefined ? undefined : this.server(selection, server);
    const entries = found ? [found instanceof Promise ? await found : found] : selection.candidates();
    await settledWithin(this.#awaitListing(entries, kind), options.waitMs ?? Infinity);
    const view = await this.viewOf(kind, entries);
    this.servers.assertOpen();
    this.publisher.releaseHeld(entries);
    return read(view);
  }

  async whenListed(selection: Selection, scope: WaitScope): Promise<void> {
    checkOptions('whenListed', scope, WAIT_RULES, 'INVALID_ARGUMENTS');
    this.servers.assertOpen();
    const { server, waitMs = Infinity, signal } = scope;
    const entries = selection.candidates(server);
    const listing =
      server === undefined
        ? this.#awaitListing(entries, 'tools')
        : Promise.resolve(andThen(this.server(selection, server), (entry) => this.toolsOf(entry))).then(() =>
            this.published(entries),
          );
    await abortable(Promise.race([listing, settledWithin(listing, waitMs)]), signal);
    this.servers.assertOpen();
    this.publisher.releaseHeld(entries);
  }

  /**
   * A server that the selection shows. If that depends on tools that are not known yet, this lists them first. A failure
   * to do so is not reported, since the server then stays hidden.
   */
  server(selection: Selection, name: string): ServerEntry | Promise<ServerEntry> {
    const [entry] = selection.shows(name) ? [] : selection.candidates(name);
    if (!entry || this.publisher.hasAllToolsOf(entry)) return selection.get(name);
    const list = async (): Promise<void> => {
      await this.toolsOf(entry);
      await this.published([entry]);
      this.publisher.releaseHeld([entry]);
      selection.presentAll((await this.viewOf('tools', [entry])).tools(name));
    };
    return list()
      .catch(ignore)
      .then(() => selection.get(name));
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
  async viewOf(kind: ListKind, entries: readonly ServerEntry[], signal?: AbortSignal): Promise<CallerView> {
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

  /** The tool or prompt that is shown under this name. If it is not known yet, this waits for the pending lists. */
  async entry(selection: Selection, kind: NamedKind, name: string, signal?: AbortSignal): Promise<Registered<Named>> {
    const view = await this.awaitName(selection, kind, name, signal);
    const found = view ? selection.named(kind, view).find((item) => item.name === name) : selection.route(kind, name);
    if (found) return found;
    throw (
      view?.failureOf(selection.shown()) ??
      (await this.search(() => unknownName(selection, this.publisher, kind, name, { view })))
    );
  }

  /**
   * Waits until `name` is published. If no list has it, this returns the caller's view, whose private lists may. If
   * `NameOrder` is holding a server that offers it, only earlier servers are started, and get `rivalMs` to claim it.
   */
  async awaitName(
    selection: Selection,
    kind: NamedKind,
    name: string,
    signal?: AbortSignal,
    rivalMs = GRACE_MS,
  ): Promise<CallerView | undefined> {
    const registry: Registry<Named> = this.publisher[kind];
    const isFound = (): boolean => selection.route(kind, name) !== undefined;
    const wanted = (kind === 'tools' && selection.filter?.renamed(name)?.tool) || name;
    const offers = ({ name: server, connection }: ServerEntry): boolean =>
      (selection.filter?.mayInclude(server) ?? true) &&
      [...connection.catalogue.list(kind).items.values()].some(
        (item) => item.name === wanted || registry.nameTable.nameOf(server, item.name) === wanted,
      );
    const holder = (): ServerEntry | undefined => this.publisher.order.held.find(offers);
    this.servers.assertOpen();
    if (!isFound() && this.publisher.restored) await abortable(this.publisher.restored, signal);
    await this.awaitLists(selection, kind, () => isFound() || holder() !== undefined, signal);
    const held = isFound() ? undefined : holder();
    if (held) {
      const entries = selection.candidates();
      const rivals = this.#startLazy(entries.slice(0, entries.indexOf(held)), kind);
      await abortable(this.#until(isFound, rivalMs, rivals), signal);
      if (!isFound()) await abortable(this.published([held]), signal);
      this.publisher.releaseHeld([held]);
      await this.awaitLists(selection, kind, isFound, signal);
    }
    if (isFound()) return undefined;
    const view = await this.viewOf(kind, selection.candidates(), signal);
    this.servers.assertOpen();
    return view;
  }

  /** Unless `isFound()` is true, starts the lazy servers and waits until it is true or no more lists are expected. */
  async awaitLists(selection: Selection, kind: ListKind, isFound: () => boolean, signal?: AbortSignal): Promise<void> {
    this.servers.assertOpen();
    if (isFound()) return;
    const entries = selection.candidates();
    const lists = Promise.all([
      this.#startLazy(entries, kind),
      this.#awaitRefreshes(entries, kind, GRACE_MS),
      this.#until(() => !entries.some((entry) => this.publisher.order.isAwaited(entry)), GRACE_MS),
    ]).then(() => this.published([]));
    await abortable(this.#until(isFound, Infinity, lists), signal);
    this.servers.assertOpen();
  }

  async #awaitListing(entries: readonly ServerEntry[], kind: ListKind): Promise<void> {
    await Promise.all([this.#startLazy(entries, kind), this.#awaitRefreshes(entries, kind, RELIST_WAIT_MS)]);
    await this.published(entries);
  }

  /** Starts each lazy server whose lists are not known. A failed one is retried only when a caller names it. */
  #startLazy(entries: readonly ServerEntry[], kind: ListKind): Promise<unknown> {
    const start = async (entry: ServerEntry): Promise<void> => {
      const { connection, startOptions, prepared } = entry;
      const isFirst = connection.lifecycle.state === 'idle';
      const warn = (error: unknown): void => {
        if (isFirst && !entry.removed.aborted) connection.server.logger.warn(messageOf(error));
      };
      const listing = prepared.then(() => connection.ensureListed(kind)).catch(warn);
      await settledWithin(entry.unlessWaitingForUser(listing), startOptions.waitMs ?? Infinity);
      this.publisher.stopWaitingFor([entry]);
    };
    const isWanted = (entry: ServerEntry): boolean =>
      entry.isDormant || entry.needsLive(kind) || (entry.isLazy && this.publisher.order.isAwaited(entry));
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
