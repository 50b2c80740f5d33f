import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, type ListKind } from '../contracts/protocol.js';
import type { ServerInfo } from '../protocol/session.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import type { Hold } from '../support/budget/hold.js';
import { weigh } from '../support/budget/weigh.js';
import { LocalValues } from '../support/lock-file/local-values.js';
import type { CatalogueCache, StoredCatalogue } from './catalogue-cache.js';
import type { ConnectionAttempt } from './connection-attempt.js';
import { Credentials, type GetCallerHeaders, type ListOwner } from './credentials.js';
import { Debouncer } from './debouncer.js';
import {
  acceptList,
  type Definitions,
  LIST_NAMES,
  LISTS,
  type List,
  type ListName,
  NAMES_OF_KIND,
} from './definitions.js';
import { type Listing, requestList } from './paging.js';
import type { ServerContext } from './server-context.js';
import { type Lists, ServerList, type TimedList } from './server-list.js';

/** A connect waits this long for prompts and resources, once it has the tools. Slower ones are added later. */
const SECONDARY_LIST_WAIT_MS = 1000;
/** It waits this much longer if a rate limit is what holds them up. */
const RATE_LIMITED_LIST_WAIT_MS = 4000;
const RELIST_ATTEMPTS = 4;
/** The shortest lifetime of a list with `ttlMs: 0`, from a server that sends no `list_changed`. */
const MIN_LIFE_MS = 1000;

type FetchedList = { list: List<object>; hasChanged: boolean };

/** What a server has said of itself, without credentials. */
export function profileOf({ serverInfo, server: { secrets } }: ConnectionAttempt): ServerInfo {
  const { instructions, description } = serverInfo;
  return {
    ...serverInfo,
    instructions: instructions && secrets.redactDefinition(instructions),
    description: description && secrets.redactDefinition(description),
  };
}

/** One server's tools, prompts and resources that every caller may see, live or cached. It outlives reconnects. */
export class Catalogue implements Lists {
  /** `undefined` until the server has been listed or read from the cache. */
  serverInfo: ServerInfo | undefined;
  /** `undefined` if all requests carry the same headers. */
  readonly credentials: Credentials | undefined;
  readonly lists: { readonly [Name in ListName]: ServerList<Definitions[Name]> } = {
    tools: new ServerList(),
    prompts: new ServerList(),
    resources: new ServerList(),
    resourceTemplates: new ServerList(),
  };
  readonly #debouncers = new Map(LIST_KINDS.map((kind) => [kind, this.#createDebouncer(kind)]));
  readonly #refreshing = new Map<ListKind, Promise<unknown>>();
  /** The kinds for which the server itself has sent `list_changed`. */
  readonly #announced = new Set<ListKind>();
  /** What each list takes of the tenant's budget. */
  readonly #holds: Map<ListName, Hold> | undefined;
  #attempt: ConnectionAttempt | undefined;
  #isLoading = false;
  #areInstructionsWithheld = false;
  #lastSequence = 0;

  constructor(
    private readonly server: ServerContext,
    private readonly cache: CatalogueCache | undefined,
    private readonly onChange: () => void,
  ) {
    const headers: GetCallerHeaders = () => (server.settings.config.headers as GetCallerHeaders)();
    this.credentials = typeof server.settings.config.headers === 'function' ? new Credentials(headers) : undefined;
    const { budget } = server;
    this.#holds = budget && new Map(LIST_NAMES.map((name) => [name, budget.hold()]));
  }

  list<Name extends ListName>(name: Name): List<Definitions[Name]> {
    return this.lists[name].shared.list;
  }

  /** Whether the list's `ttlMs` has expired. */
  isStale(kind: ListKind): boolean {
    return NAMES_OF_KIND[kind].some((name) => this.hasExpired(this.lists[name].shared));
  }

  hasExpired({ expiresAt, staleAt }: TimedList<object>): boolean {
    return (expiresAt ?? (this.#attempt && staleAt) ?? Infinity) <= Date.now();
  }

  /** Whether this definition is still current, so that a call may be sent under it. */
  isInForce(tool: Tool): boolean {
    return this.lists.tools.isInForce(tool.name, tool);
  }

  /** The re-list that is scheduled or running, if any. It never rejects. */
  pending(kind: ListKind): Promise<unknown> | undefined {
    return this.#debouncers.get(kind)?.pending ?? this.#refreshing.get(kind);
  }

  /** Fetches every list on a new connection attempt, and uses it for later re-lists. Only the tools must succeed. */
  async load(attempt: ConnectionAttempt): Promise<void> {
    this.#attempt = attempt;
    this.#isLoading = true;
    const tools = this.refresh(attempt, 'tools');
    const others = Promise.allSettled([this.refresh(attempt, 'prompts'), this.refresh(attempt, 'resources')]);
    await tools;
    attempt.hasListedTools = true;
    attempt.steps.current = undefined;
    await settledWithin(others, SECONDARY_LIST_WAIT_MS);
    if (!attempt.steps.rateLimit.isEmpty)
      await this.server.clock.pauseDuring(() => settledWithin(others, RATE_LIMITED_LIST_WAIT_MS));
    attempt.signal.throwIfAborted();
    this.#isLoading = false;
    const live = profileOf(attempt);
    const profile = this.server.lock?.checkProfile(live) ?? live;
    this.serverInfo = this.#areInstructionsWithheld ? { ...profile, instructions: undefined } : profile;
    this.#save();
  }

  /** Detaches from a connection attempt that has ended. The lists are kept. */
  release(): void {
    this.#attempt = undefined;
    for (const debouncer of this.#debouncers.values()) debouncer.cancel();
  }

  close(): void {
    for (const hold of this.#holds?.values() ?? []) hold.release();
  }

  /** For when the lists may be another account's. The returned function drops all that has not been fetched since. */
  disown(): () => void {
    const { serverInfo } = this;
    const drops = LIST_NAMES.map((name) => this.lists[name].disown());
    return () => {
      if (this.serverInfo === serverInfo) this.serverInfo = undefined;
      for (const drop of drops) drop();
      // The cache's key does not tell accounts apart, so the next manager would take the old lists from it.
      if (this.serverInfo) this.#save();
      else this.cache?.discard();
      this.onChange();
    };
  }

  /** Returns the kinds in which a catalogue from the cache or the lock differs, and the function that adopts it. */
  async compare({ profile, lists }: StoredCatalogue): Promise<{ differences: ListKind[]; adopt(): void }> {
    const accept = (name: ListName): Promise<List<object>> =>
      acceptList<ListName>(this.server, name, lists[name].items, this.list(name));
    const accepted = await Promise.all(LIST_NAMES.map(async (name) => ({ name, list: await accept(name) })));
    const differing = accepted.filter(({ name, list }) => list.items !== this.list(name).items);
    const adopt = (): void => {
      this.serverInfo = profile;
      for (const { name, list } of accepted) {
        const { expiresAt, credentials, items } = lists[name];
        this.#countKept(name, items);
        (this.lists[name] as ServerList<object>).shareStored({ list, expiresAt }, this.credentials && credentials);
      }
      this.onChange();
    };
    return { differences: [...new Set(differing.map(({ name }) => LISTS[name].kind))], adopt };
  }

  /** Schedules a re-list, after `list_changed` or after another process has changed the stored catalogue. */
  announce(kind: ListKind, source: 'server' | 'store'): void {
    // If the server is not connected, the first listing after it connects will include the change.
    if (!this.#attempt) return;
    if (source === 'server') this.#announced.add(kind);
    this.#invalidate(kind);
    this.#debouncers.get(kind)?.announce();
  }

  /** Lists one kind now, and resolves to whether it had changed. On a failure the old list stays. */
  refresh(attempt: ConnectionAttempt, kind: ListKind, isSaved = true): Promise<boolean> {
    this.#invalidate(kind);
    const fetches = NAMES_OF_KIND[kind].map((name) => this.fetch(attempt, name, isSaved));
    const refreshing = Promise.all(fetches).then((fetched) => fetched.some(({ hasChanged }) => hasChanged));
    const settled: Promise<unknown> = refreshing
      .catch(ignore)
      .then(() => this.#refreshing.get(kind) === settled && this.#refreshing.delete(kind));
    this.#refreshing.set(kind, settled);
    return refreshing;
  }

  /** Fetches one list with the current caller's credentials. `hasChanged` refers to the shared list. */
  async fetch(attempt: ConnectionAttempt, name: ListName, isSaved = true): Promise<FetchedList> {
    const target: ServerList<Definitions[ListName]> = this.lists[name];
    const { version } = target;
    const { kind, method } = LISTS[name];
    const sequence = ++this.#lastSequence;
    // Set before the request, so that a server whose listings fail is not asked more often.
    target.shared.staleAt &&= Date.now() + MIN_LIFE_MS;
    const hold = this.server.budget?.hold();
    const { listing, owner } = await this.#request(attempt, name, hold).catch((error: unknown) => {
      hold?.release();
      if (attempt === this.#attempt) {
        target.error = this.server.expose(error, 'SERVER_ERROR');
        const failsTheConnect = this.#isLoading && name === 'tools';
        if (!failsTheConnect) this.server.logger.warn(`${method} failed: ${messageOf(error)}`);
      }
      throw error;
    });
    const { server } = this;
    // A stand-in lists what a lock or a recording has, as it is written.
    const items = server.settings.replaces
      ? new LocalValues([server.localSource], 'all').restore(listing.items)
      : listing.items;
    const accepting = acceptList<ListName>(server, name, items, target.previousFor(owner), server.lock);
    const list = await accepting.finally(() => hold?.release());
    if (attempt !== this.#attempt) return { list, hasChanged: false };
    this.#countKept(name, listing.items);
    const expiresAt = listing.ttlMs ? Date.now() + listing.ttlMs : undefined;
    const isAnnounced =
      attempt.session?.subscriptions?.announces(kind) ?? attempt.serverInfo.capabilities[kind]?.listChanged;
    const staleAt = listing.ttlMs === 0 && !isAnnounced ? Date.now() + MIN_LIFE_MS : undefined;
    if (owner) target.keep(owner.credentials, { list, expiresAt, staleAt }, version);
    if (sequence < target.sequence) return { list, hasChanged: false };

    target.sequence = sequence;
    const hasChanged = target.share({ list, expiresAt, staleAt }, owner, listing.scope);
    if (hasChanged) this.onChange();
    if ((hasChanged || expiresAt) && isSaved && !this.#isLoading) this.#save();
    return { list, hasChanged };
  }

  /** Hides the server's `instructions` from now on, because they differ between callers. */
  withholdInstructions(): void {
    this.#areInstructionsWithheld = true;
    this.serverInfo &&= { ...this.serverInfo, instructions: undefined };
    this.#save();
  }

  #countKept(name: ListName, items: readonly unknown[]): void {
    this.#holds?.get(name)?.force('bytes', weigh(items));
  }

  #invalidate(kind: ListKind): void {
    for (const name of NAMES_OF_KIND[kind]) this.lists[name].version++;
  }

  #createDebouncer(kind: ListKind): Debouncer {
    let failures = 0;
    return new Debouncer(async () => {
      // A listing that the store triggered is not saved, or two replicas could trigger each other for ever.
      const isSaved = this.#announced.delete(kind);
      try {
        const hasChanged = this.#attempt !== undefined && (await this.refresh(this.#attempt, kind, isSaved));
        failures = 0;
        return hasChanged;
      } catch (error) {
        const isPermanent = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        if (!isPermanent && ++failures % RELIST_ATTEMPTS !== 0) this.announce(kind, isSaved ? 'server' : 'store');
        return false;
      }
    });
  }

  /** A list has an `owner` if headers come from a function, unless the server says that it is public. */
  async #request(
    attempt: ConnectionAttempt,
    name: ListName,
    hold: Hold | undefined,
  ): Promise<{ listing: Listing; owner?: ListOwner }> {
    const before = this.credentials && (await this.credentials.current());
    const { timeout, connectTimeout } = this.server.settings;
    // The first listing is part of connecting, so a short call timeout must not cut it off.
    const timeoutMs = this.#isLoading ? Math.max(timeout, connectTimeout) : timeout;
    const listing = await requestList(attempt, name, timeoutMs, hold);
    if (!this.credentials || listing.scope === 'public') return { listing };
    return { listing, owner: await this.credentials.ownerSince(before) };
  }

  #save(): void {
    const profile = this.serverInfo;
    if (!profile || this.server.lock) return;
    const lists = () => Object.fromEntries(LIST_NAMES.map((name) => [name, this.lists[name].stored]));
    const isPublic = LIST_NAMES.every((name) => this.lists[name].isPublic);
    this.cache?.save(() => ({ profile, lists: lists() as StoredCatalogue['lists'] }), isPublic);
  }
}
