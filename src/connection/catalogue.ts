import { messageOf, PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, type ListKind, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import { rpcErrorOf } from '../protocol/failures.js';
import type { ServerInfo } from '../protocol/session.js';
import { ignore, settledWithin } from '../support/waiting.js';
import type { CatalogueCache, StoredCatalogue, StoredList } from './catalogue-cache.js';
import { Debouncer } from './debouncer.js';
import {
  acceptList,
  type Definitions,
  EMPTY_LIST,
  LIST_NAMES,
  LISTS,
  type List,
  type ListName,
} from './definitions.js';
import type { Launch } from './launch.js';
import { type Listing, listAll } from './paging.js';
import type { ServerContext } from './server-context.js';

/** Prompts and resources that take longer than this do not hold up the tools. They join later. */
const SIDE_LIST_WAIT_MS = 1000;
const RELIST_ATTEMPTS = 4;
/** A list that is stale at once, from a server that announces no changes, is asked for again no sooner. */
const SHORTEST_LIFE_MS = 1000;
/** The credentials of a private list that may be shown to no one. */
const NOBODY = 'nobody';
const NO_ITEMS: Listing = { items: [], ttlMs: undefined, scope: 'public' };

interface Slot<Item> {
  list: List<Item>;
  expiresAt?: number;
  /** Like `expiresAt`, but it counts only while the server is running. */
  staleAt?: number;
  credentials?: string;
  isPublic?: boolean;
  /** Why the latest listing failed. */
  error?: PatchbayError;
  /** The listing that filled it, so that a slower, older one is dropped. */
  sequence: number;
}

const namesOf = (kind: ListKind): ListName[] => LIST_NAMES.filter((name) => LISTS[name].kind === kind);

/** What one server offers: live where it has been listed, else from the cache. It outlasts each launch. */
export class Catalogue {
  /** `undefined` until the server has been listed or read from the cache. */
  serverInfo: ServerInfo | undefined;
  readonly #server: ServerContext;
  readonly #cache: CatalogueCache | undefined;
  readonly #onChange: () => void;
  readonly #slots: { [Name in ListName]: Slot<Definitions[Name]> } = {
    tools: { list: EMPTY_LIST, sequence: 0 },
    prompts: { list: EMPTY_LIST, sequence: 0 },
    resources: { list: EMPTY_LIST, sequence: 0 },
    resourceTemplates: { list: EMPTY_LIST, sequence: 0 },
  };
  readonly #debouncers = new Map<ListKind, Debouncer>();
  readonly #underWay = new Map<ListKind, Promise<unknown>>();
  /** The kinds that the server itself has said to have changed. */
  readonly #announced = new Set<ListKind>();
  #launch: Launch | undefined;
  #isLoading = false;
  #lastSequence = 0;

  constructor(server: ServerContext, cache: CatalogueCache | undefined, onChange: () => void) {
    this.#server = server;
    this.#cache = cache;
    this.#onChange = onChange;
  }

  list<Name extends ListName>(name: Name): List<Definitions[Name]> {
    return this.#slots[name].list;
  }

  errorOf(name: ListName): PatchbayError | undefined {
    return this.#slots[name].error;
  }

  /** Whether the lifetime that the server gave a list is over. */
  isStale(kind: ListKind): boolean {
    return namesOf(kind).some((name) => {
      const { expiresAt, staleAt } = this.#slots[name];
      return (expiresAt ?? (this.#launch && staleAt) ?? Infinity) <= Date.now();
    });
  }

  /** The credentials that a kind's private lists belong to. It is empty if any caller may see them. */
  ownersOf(kind: ListKind): string[] {
    return namesOf(kind).flatMap((name) => this.#slots[name].credentials ?? []);
  }

  /** Makes a kind's private lists those of the present caller's credentials. If `relist` fails, they are emptied. */
  async switchToCaller(kind: ListKind, relist: () => Promise<void>): Promise<void> {
    try {
      const credentials = await this.#server.credentials();
      if (this.ownersOf(kind).some((owner) => owner !== credentials)) await relist();
    } catch {
      for (const name of namesOf(kind))
        if (this.#slots[name].credentials) Object.assign(this.#slots[name], { list: EMPTY_LIST, credentials: NOBODY });
      this.#onChange();
    }
  }

  /** The re-list that has been announced or started, if any. It never rejects. */
  pending(kind: ListKind): Promise<unknown> | undefined {
    return this.#debouncers.get(kind)?.pending ?? this.#underWay.get(kind);
  }

  /** Lists everything on a new launch, and follows that launch from now on. Only the tools must succeed. */
  async load(launch: Launch): Promise<void> {
    this.#launch = launch;
    this.#isLoading = true;
    const tools = this.refresh(launch, 'tools');
    const others = Promise.allSettled([this.refresh(launch, 'prompts'), this.refresh(launch, 'resources')]);
    await tools;
    await settledWithin(others, SIDE_LIST_WAIT_MS);
    launch.signal.throwIfAborted();
    this.#isLoading = false;
    const { instructions, description } = launch.serverInfo;
    const { secrets } = this.#server;
    this.serverInfo = {
      ...launch.serverInfo,
      instructions: instructions && secrets.redactDefinition(instructions),
      description: description && secrets.redactDefinition(description),
    };
    this.#save();
  }

  /** Stops following a launch that has ended. The lists stay. */
  release(): void {
    this.#launch = undefined;
    for (const debouncer of this.#debouncers.values()) debouncer.cancel();
  }

  /** Goes through a stored catalogue, and gives the kinds in which it differs and the function that adopts it. */
  async compare({ profile, lists }: StoredCatalogue): Promise<{ differences: ListKind[]; adopt(): void }> {
    const read = async (name: ListName): Promise<{ name: ListName; list: List<unknown> }> => ({
      name,
      list: await acceptList<ListName>(this.#server, name, lists[name].items, this.list(name)),
    });
    const accepted = await Promise.all(LIST_NAMES.map(read));
    const differing = accepted.filter(({ name, list }) => list.items !== this.list(name).items);
    const adopt = (): void => {
      this.serverInfo = profile;
      for (const { name, list } of accepted) {
        Object.assign(this.#slots[name], {
          list,
          expiresAt: lists[name].expiresAt,
          credentials: lists[name].credentials,
        });
      }
      this.#onChange();
    };
    return { differences: [...new Set(differing.map(({ name }) => LISTS[name].kind))], adopt };
  }

  /** The server, or another process through the store, says that a list has changed. */
  announce(kind: ListKind, source: 'server' | 'store'): void {
    // Before the first listing has been asked for, that listing will have the change.
    if (!this.#launch) return;
    if (source === 'server') this.#announced.add(kind);
    const debouncer = this.#debouncers.get(kind) ?? this.#createDebouncer(kind);
    this.#debouncers.set(kind, debouncer);
    debouncer.announce();
  }

  /** Lists one kind now, and says whether it had changed. On a failure the old list stays. */
  refresh(launch: Launch, kind: ListKind, isSaved = true): Promise<boolean> {
    const refreshing = Promise.all(namesOf(kind).map((name) => this.#fetch(launch, name, isSaved))).then((changes) =>
      changes.includes(true),
    );
    const underWay: Promise<unknown> = refreshing
      .catch(ignore)
      .then(() => this.#underWay.get(kind) === underWay && this.#underWay.delete(kind));
    this.#underWay.set(kind, underWay);
    return refreshing;
  }

  #createDebouncer(kind: ListKind): Debouncer {
    let failures = 0;
    return new Debouncer(async () => {
      // A listing that the store triggered is not saved, or two replicas could trigger each other for ever.
      const isSaved = this.#announced.delete(kind);
      try {
        const hasChanged = this.#launch !== undefined && (await this.refresh(this.#launch, kind, isSaved));
        failures = 0;
        return hasChanged;
      } catch (error) {
        const isHopeless = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        if (!isHopeless && ++failures % RELIST_ATTEMPTS !== 0) this.announce(kind, isSaved ? 'server' : 'store');
        return false;
      }
    });
  }

  async #fetch(launch: Launch, name: ListName, isSaved: boolean): Promise<boolean> {
    const slot = this.#slots[name];
    const sequence = ++this.#lastSequence;
    // Set before the request, so that a server whose listings fail is not asked more often.
    slot.staleAt &&= Date.now() + SHORTEST_LIFE_MS;
    const { listing, credentials } = await this.#requestAsCaller(launch, name).catch((error: unknown) => {
      if (launch === this.#launch) {
        slot.error = this.#server.expose(error, 'SERVER_ERROR');
        const failsTheConnect = this.#isLoading && name === 'tools';
        if (!failsTheConnect) this.#server.logger.warn(`${LISTS[name].method} failed: ${messageOf(error)}`);
      }
      throw error;
    });
    const list = await acceptList<ListName>(this.#server, name, listing.items, slot.list);
    if (launch !== this.#launch || sequence < slot.sequence) return false;
    const expiresAt = listing.ttlMs ? Date.now() + listing.ttlMs : undefined;
    const { kind } = LISTS[name];
    const isAnnounced = launch.session?.announces?.(kind) ?? launch.serverInfo.capabilities[kind]?.listChanged;
    slot.staleAt = listing.ttlMs === 0 && !isAnnounced ? Date.now() + SHORTEST_LIFE_MS : undefined;
    const hasChanged = list.items !== slot.list.items;
    Object.assign(slot, {
      list,
      expiresAt,
      credentials,
      sequence,
      isPublic: listing.scope === 'public',
      error: undefined,
    });
    if (hasChanged) this.#onChange();
    if ((hasChanged || expiresAt) && isSaved && !this.#isLoading) this.#save();
    return hasChanged;
  }

  async #requestAsCaller(launch: Launch, name: ListName): Promise<{ listing: Listing; credentials?: string }> {
    const before = launch.isStateless ? await this.#server.credentials() : undefined;
    const listing = await this.#request(launch, name);
    const after = listing.scope === 'private' ? await this.#server.credentials() : undefined;
    // If they changed meanwhile, it is not known which of them the request carried.
    return { listing, credentials: after && (after === before ? after : NOBODY) };
  }

  async #request(launch: Launch, name: ListName): Promise<Listing> {
    const { capabilities } = launch.serverInfo;
    const { kind, method } = LISTS[name];
    // A server that declares nothing at all has most likely forgotten to declare its tools.
    const isGuess = kind === 'tools' && !LIST_KINDS.some((other) => capabilities[other]);
    if (!capabilities[kind] && !isGuess) return NO_ITEMS;
    const { timeout, connectTimeout } = this.#server.settings;
    try {
      // The first listing is part of the connect, which a short timeout for calls must not cut.
      const bound = this.#isLoading ? Math.max(timeout, connectTimeout) : timeout;
      return await listAll(this.#server, launch, method, name, bound);
    } catch (error) {
      const isRefused = isGuess && error instanceof PatchbayError && error.code === 'SERVER_ERROR';
      if (isRefused || rpcErrorOf(error)?.code === METHOD_NOT_FOUND) return NO_ITEMS;
      throw error;
    }
  }

  #save(): void {
    const profile = this.serverInfo;
    if (!profile) return;
    const stored = (name: ListName): [ListName, StoredList] => {
      const { list, expiresAt, credentials } = this.#slots[name];
      return [name, { items: [...list.items.values()], expiresAt, credentials }];
    };
    const snapshot = (): StoredCatalogue => ({
      profile,
      lists: Object.fromEntries(LIST_NAMES.map(stored)) as StoredCatalogue['lists'],
    });
    this.#cache?.save(
      snapshot,
      LIST_NAMES.every((name) => this.#slots[name].isPublic),
    );
  }
}
