import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { ListKind } from '../contracts/protocol.js';
import { Request } from '../protocol/request.js';
import type { ServerInfo } from '../protocol/session.js';
import { isRecord } from '../support/json/json.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import type { CatalogueCache, StoredCatalogue, StoredList } from './catalogue-cache.js';
import { Credentials, type HeaderFunction } from './credentials.js';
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
import type { ConnectionAttempt } from './connection-attempt.js';
import { type Listing, requestList } from './paging.js';
import { type Lists, PrivateLists, type TimedList } from './private-lists.js';
import type { ServerContext } from './server-context.js';

/** Prompts and resources that take longer than this do not hold up the tools. They join later. */
const SIDE_LIST_WAIT_MS = 1000;
const RELIST_ATTEMPTS = 4;
/** A list that is stale at once, from a server that announces no changes, is asked for again no sooner. */
const MIN_LIFE_MS = 1000;
/** Stored as the credentials of a private list that is no caller's. */
const NOBODY = 'nobody';

interface Slot<Item extends object> extends TimedList<Item> {
  /** Set if other credentials may get another list: `'stated'` if the server or the headers show that they can. */
  privacy?: 'stated' | 'possible';
  /** Whose `list` is, if it is private. */
  credentials?: string;
  /** Whether `list` is left empty, since callers have lists of their own that must not reach each other. */
  isWithheld?: boolean;
  readonly own: PrivateLists<Item>;
  isPublic?: boolean;
  /** Why the latest listing failed. */
  error?: PatchbayError;
  /** The listing that filled it, so that a slower, older one is dropped. */
  sequence: number;
}

interface Owner {
  readonly credentials: string | undefined;
  readonly isPerCaller: boolean;
}

const namesOf = (kind: ListKind): ListName[] => LIST_NAMES.filter((name) => LISTS[name].kind === kind);

const emptySlot = <Item extends object>(): Slot<Item> => ({ list: EMPTY_LIST, own: new PrivateLists(), sequence: 0 });

/**
 * What one server offers: live where it has been listed, else from the cache. It outlasts each attempt.
 * Its own `list` is what every caller of the manager may see. A caller's private lists are kept apart.
 */
export class Catalogue implements Lists {
  /** `undefined` until the server has been listed or read from the cache. */
  serverInfo: ServerInfo | undefined;
  /** `undefined` if all requests carry the same headers. */
  readonly credentials: Credentials | undefined;
  readonly #server: ServerContext;
  readonly #cache: CatalogueCache | undefined;
  readonly #onChange: () => void;
  readonly #slots: { [Name in ListName]: Slot<Definitions[Name]> } = {
    tools: emptySlot(),
    prompts: emptySlot(),
    resources: emptySlot(),
    resourceTemplates: emptySlot(),
  };
  readonly #debouncers = new Map<ListKind, Debouncer>();
  readonly #underWay = new Map<ListKind, Promise<unknown>>();
  /** The kinds that the server itself has said to have changed. */
  readonly #announced = new Set<ListKind>();
  #attempt: ConnectionAttempt | undefined;
  #isLoading = false;
  #hasPersonalInstructions = false;
  #lastSequence = 0;

  constructor(server: ServerContext, cache: CatalogueCache | undefined, onChange: () => void) {
    this.#server = server;
    this.#cache = cache;
    this.#onChange = onChange;
    const { headers } = server.settings.config;
    this.credentials = typeof headers === 'function' ? new Credentials(headers as HeaderFunction) : undefined;
  }

  list<Name extends ListName>(name: Name): List<Definitions[Name]> {
    return this.#slots[name].list;
  }

  errorOf(name: ListName): PatchbayError | undefined {
    return this.#slots[name].error;
  }

  /** Whether the lifetime that the server gave a list is over. */
  isStale(kind: ListKind): boolean {
    return namesOf(kind).some((name) => this.#hasExpired(this.#slots[name]));
  }

  /** Whether callers with other credentials may get other lists of this kind. */
  privacyOf(kind: ListKind): Slot<object>['privacy'] {
    const privacies = namesOf(kind).map((name) => this.#slots[name].privacy);
    return privacies.includes('stated') ? 'stated' : privacies.find(Boolean);
  }

  isWithheld(kind: ListKind): boolean {
    return namesOf(kind).some((name) => this.#slots[name].isWithheld);
  }

  /** Whether a call may still be sent under this definition. */
  isInForce(tool: Tool): boolean {
    const { list, own } = this.#slots.tools;
    const shown = list.items.get(tool.name);
    return shown ? shown === tool : own.isInForce(tool);
  }

  /** The lists that these credentials got last, however old. One that they never got is empty. */
  lastListsOf(credentials: string | undefined): Lists {
    return {
      list: (name) => {
        const { list, privacy, own } = this.#slots[name];
        return privacy ? (own.lastOf(credentials) ?? EMPTY_LIST) : list;
      },
    };
  }

  /** Whether `lastListsOf` is up to date for this kind. A list that has the item `id` does, even past its lifetime. */
  hasListsOf(credentials: string, kind: ListKind, id?: string): boolean {
    return namesOf(kind).every((name) => {
      const { privacy, own } = this.#slots[name];
      const kept = own.get(credentials);
      return !privacy || (kept && ((id !== undefined && kept.list.items.has(id)) || !this.#hasExpired(kept)));
    });
  }

  /** Lists one kind with the present caller's credentials, and gives just what the server answered to those. */
  async listForCaller(attempt: ConnectionAttempt, kind: ListKind): Promise<Lists> {
    const fetch = async (name: ListName) => [name, (await this.#fetch(attempt, name, true)).list] as const;
    const fetched = new Map(await Promise.all(namesOf(kind).map(fetch)));
    await this.#dropPersonalInstructions(attempt);
    return {
      list: <Name extends ListName>(name: Name) => (fetched.get(name) ?? EMPTY_LIST) as List<Definitions[Name]>,
    };
  }

  /** The re-list that has been announced or started, if any. It never rejects. */
  pending(kind: ListKind): Promise<unknown> | undefined {
    return this.#debouncers.get(kind)?.pending ?? this.#underWay.get(kind);
  }

  /** Lists everything on a new attempt, and follows that attempt from now on. Only the tools must succeed. */
  async load(attempt: ConnectionAttempt): Promise<void> {
    this.#attempt = attempt;
    this.#isLoading = true;
    const tools = this.refresh(attempt, 'tools');
    const others = Promise.allSettled([this.refresh(attempt, 'prompts'), this.refresh(attempt, 'resources')]);
    await tools;
    await settledWithin(others, SIDE_LIST_WAIT_MS);
    attempt.signal.throwIfAborted();
    this.#isLoading = false;
    const { instructions, description } = attempt.serverInfo;
    const { secrets } = this.#server;
    this.serverInfo = {
      ...attempt.serverInfo,
      instructions: this.#hasPersonalInstructions ? undefined : instructions && secrets.redactDefinition(instructions),
      description: description && secrets.redactDefinition(description),
    };
    this.#save();
  }

  /** Stops following an attempt that has ended. The lists stay. */
  release(): void {
    this.#attempt = undefined;
    for (const debouncer of this.#debouncers.values()) debouncer.cancel();
  }

  /** Goes through a stored catalogue, and gives the kinds in which it differs and the function that adopts it. */
  async compare({ profile, lists }: StoredCatalogue): Promise<{ differences: ListKind[]; adopt(): void }> {
    const read = async (name: ListName): Promise<{ name: ListName; list: List<object> }> => ({
      name,
      list: await acceptList<ListName>(this.#server, name, lists[name].items, this.list(name)),
    });
    const accepted = await Promise.all(LIST_NAMES.map(read));
    const differing = accepted.filter(({ name, list }) => list.items !== this.list(name).items);
    const adopt = (): void => {
      this.serverInfo = profile;
      for (const { name, list } of accepted) {
        const slot: Slot<object> = this.#slots[name];
        const { expiresAt, credentials } = lists[name];
        const privacy = credentials === undefined || !this.credentials ? undefined : 'stated';
        Object.assign(slot, { list: slot.isWithheld ? EMPTY_LIST : list, expiresAt, credentials, privacy });
        slot.own.invalidate();
        if (privacy && credentials !== NOBODY) slot.own.keep(credentials, { list, expiresAt });
      }
      this.#onChange();
    };
    return { differences: [...new Set(differing.map(({ name }) => LISTS[name].kind))], adopt };
  }

  /** The server, or another process through the store, says that a list has changed. */
  announce(kind: ListKind, source: 'server' | 'store'): void {
    // Before the first listing has been asked for, that listing will have the change.
    if (!this.#attempt) return;
    if (source === 'server') this.#announced.add(kind);
    this.#invalidate(kind);
    const debouncer = this.#debouncers.get(kind) ?? this.#createDebouncer(kind);
    this.#debouncers.set(kind, debouncer);
    debouncer.announce();
  }

  /** Lists one kind now, and says whether it had changed. On a failure the old list stays. */
  refresh(attempt: ConnectionAttempt, kind: ListKind, isSaved = true): Promise<boolean> {
    this.#invalidate(kind);
    const refreshing = Promise.all(namesOf(kind).map((name) => this.#fetch(attempt, name, isSaved))).then((fetched) =>
      fetched.some(({ hasChanged }) => hasChanged),
    );
    const underWay: Promise<unknown> = refreshing
      .catch(ignore)
      .then(() => this.#underWay.get(kind) === underWay && this.#underWay.delete(kind));
    this.#underWay.set(kind, underWay);
    return refreshing;
  }

  /** All callers are shown the `instructions` of the one who connected, until another is seen to get others. */
  async #dropPersonalInstructions(attempt: ConnectionAttempt): Promise<void> {
    if (!this.serverInfo?.instructions || !(await this.credentials?.isPerCaller())) return;
    const own = attempt.isStateless && (await attempt.request(new Request('server/discover')).catch(ignore));
    const isOther = isRecord(own) && own.instructions !== attempt.serverInfo.instructions;
    if (!isOther && !attempt.session?.wire?.transport.hasPersonalInstructions) return;
    this.#hasPersonalInstructions = true;
    this.serverInfo = { ...this.serverInfo, instructions: undefined };
    this.#save();
  }

  #invalidate(kind: ListKind): void {
    for (const name of namesOf(kind)) this.#slots[name].own.invalidate();
  }

  #hasExpired({ expiresAt, staleAt }: TimedList<object>): boolean {
    return (expiresAt ?? (this.#attempt && staleAt) ?? Infinity) <= Date.now();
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
        const isHopeless = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        if (!isHopeless && ++failures % RELIST_ATTEMPTS !== 0) this.announce(kind, isSaved ? 'server' : 'store');
        return false;
      }
    });
  }

  /** `hasChanged` is about the list that all callers see. */
  async #fetch(
    attempt: ConnectionAttempt,
    name: ListName,
    isSaved: boolean,
  ): Promise<{ list: List<object>; hasChanged: boolean }> {
    const slot: Slot<Definitions[ListName]> = this.#slots[name];
    const sequence = ++this.#lastSequence;
    const { version } = slot.own;
    // Set before the request, so that a server whose listings fail is not asked more often.
    slot.staleAt &&= Date.now() + MIN_LIFE_MS;
    const { listing, owner } = await this.#requestAsCaller(attempt, name).catch((error: unknown) => {
      if (attempt === this.#attempt) {
        slot.error = this.#server.expose(error, 'SERVER_ERROR');
        const failsTheConnect = this.#isLoading && name === 'tools';
        if (!failsTheConnect) this.#server.logger.warn(`${LISTS[name].method} failed: ${messageOf(error)}`);
      }
      throw error;
    });
    const previous = owner && (slot.own.lastOf(owner.credentials) ?? slot.own.latest);
    const list = await acceptList<ListName>(this.#server, name, listing.items, previous ?? slot.list);
    if (attempt !== this.#attempt) return { list, hasChanged: false };
    const expiresAt = listing.ttlMs ? Date.now() + listing.ttlMs : undefined;
    const { kind } = LISTS[name];
    const isAnnounced = attempt.session?.announces?.(kind) ?? attempt.serverInfo.capabilities[kind]?.listChanged;
    const staleAt = listing.ttlMs === 0 && !isAnnounced ? Date.now() + MIN_LIFE_MS : undefined;
    if (owner) slot.own.keep(owner.credentials, { list, expiresAt, staleAt }, version);
    if (sequence < slot.sequence) return { list, hasChanged: false };

    const isMarked = listing.scope === 'private';
    const differsByCaller = slot.privacy && slot.credentials !== owner?.credentials && list.items !== slot.list.items;
    const isWithheld = Boolean(owner?.isPerCaller && (slot.isWithheld || isMarked || differsByCaller));
    const shown = isWithheld ? EMPTY_LIST : list;
    const hasChanged = shown.items !== slot.list.items;
    Object.assign(slot, {
      list: shown,
      expiresAt,
      staleAt,
      privacy: owner && (isMarked || owner.isPerCaller ? 'stated' : 'possible'),
      credentials: isWithheld ? undefined : owner?.credentials,
      isWithheld,
      sequence,
      isPublic: listing.scope === 'public',
      error: undefined,
    });
    if (hasChanged) this.#onChange();
    if ((hasChanged || expiresAt) && isSaved && !this.#isLoading) this.#save();
    return { list, hasChanged };
  }

  /** A list has an `owner` if headers come from a function, unless the server says that it is public. */
  async #requestAsCaller(attempt: ConnectionAttempt, name: ListName): Promise<{ listing: Listing; owner?: Owner }> {
    const { credentials } = this;
    const before = credentials && (await credentials.current());
    const { timeout, connectTimeout } = this.#server.settings;
    // The first listing is part of the connect, which a short timeout for calls must not cut.
    const listing = await requestList(
      this.#server,
      attempt,
      name,
      this.#isLoading ? Math.max(timeout, connectTimeout) : timeout,
    );
    if (!credentials || listing.scope === 'public') return { listing };
    // If they changed meanwhile, it is not known which of them the request carried.
    const isKnown = before === (await credentials.current());
    return {
      listing,
      owner: { credentials: isKnown ? before : undefined, isPerCaller: await credentials.isPerCaller() },
    };
  }

  #save(): void {
    const profile = this.serverInfo;
    if (!profile) return;
    const stored = (name: ListName): [ListName, StoredList] => {
      const { list, expiresAt, privacy, credentials = NOBODY } = this.#slots[name];
      const owner = privacy === 'stated' ? credentials : undefined;
      return [name, { items: [...list.items.values()], expiresAt, credentials: owner }];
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
