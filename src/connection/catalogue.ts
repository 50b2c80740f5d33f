import { messageOf, PatchbayError } from '../contracts/errors.js';
import { LIST_KINDS, METHOD_NOT_FOUND } from '../contracts/protocol.js';
import type { ListKind, ServerProfile } from '../contracts/session.js';
import { isRecord } from '../support/json.js';
import { ignore, settledWithin } from '../support/waiting.js';
import type { CatalogueCache, StoredCatalogue } from './catalogue-cache.js';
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
const NO_ITEMS: Listing = { items: [], ttlMs: 0, isPublic: true };

interface Slot<Item> {
  list: List<Item>;
  expiresAt?: number;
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
  profile: ServerProfile | undefined;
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
  hasExpired(kind: ListKind): boolean {
    return namesOf(kind).some((name) => (this.#slots[name].expiresAt ?? Infinity) <= Date.now());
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
    const { instructions, description } = launch.profile;
    const { secrets } = this.#server;
    this.profile = {
      ...launch.profile,
      instructions: instructions && secrets.redact(instructions),
      description: description && secrets.redact(description),
    };
    this.#save();
  }

  /** Stops following a launch that has ended. The lists stay. */
  release(): void {
    this.#launch = undefined;
    for (const debouncer of this.#debouncers.values()) debouncer.cancel();
  }

  /** Takes the lists from the cache, in place of a launch's. */
  adopt({ profile, lists }: StoredCatalogue): void {
    this.profile = profile;
    for (const name of LIST_NAMES) this.#fill(name, lists[name].items, lists[name].expiresAt);
    this.#onChange();
  }

  /** The kinds in which a stored catalogue differs from this one. */
  differencesFrom({ lists }: StoredCatalogue): ListKind[] {
    const differs = (name: ListName): boolean => {
      const mine: List<Definitions[ListName]> = this.list(name);
      return acceptList(this.#server, name, lists[name].items, mine).items !== mine.items;
    };
    return LIST_KINDS.filter((kind) => namesOf(kind).some(differs));
  }

  /** The server says that a list has changed. */
  announce(kind: ListKind): void {
    // Before the first listing has been asked for, that listing will have the change.
    if (!this.#launch) return;
    const debouncer = this.#debouncers.get(kind) ?? this.#createDebouncer(kind);
    this.#debouncers.set(kind, debouncer);
    debouncer.announce();
  }

  /** Lists one kind now, and says whether it had changed. On a failure the old list stays. */
  refresh(launch: Launch, kind: ListKind): Promise<boolean> {
    const refreshing = Promise.all(namesOf(kind).map((name) => this.#fetch(launch, name))).then((changes) =>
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
      try {
        const hasChanged = this.#launch !== undefined && (await this.refresh(this.#launch, kind));
        failures = 0;
        return hasChanged;
      } catch (error) {
        const isHopeless = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        if (!isHopeless && ++failures % RELIST_ATTEMPTS !== 0) this.announce(kind);
        return false;
      }
    });
  }

  async #fetch(launch: Launch, name: ListName): Promise<boolean> {
    const slot = this.#slots[name];
    const sequence = ++this.#lastSequence;
    const listing = await this.#request(launch, name).catch((error: unknown) => {
      if (launch === this.#launch) {
        slot.error = this.#server.expose(error, 'SERVER_ERROR');
        const failsTheConnect = this.#isLoading && name === 'tools';
        if (!failsTheConnect) this.#server.logger.warn(`${LISTS[name].method} failed: ${messageOf(error)}`);
      }
      throw error;
    });
    if (launch !== this.#launch || sequence < slot.sequence) return false;
    const expiresAt = listing.ttlMs > 0 ? Date.now() + listing.ttlMs : undefined;
    const hasChanged = this.#fill(name, listing.items, expiresAt);
    Object.assign(slot, { sequence, isPublic: listing.isPublic, error: undefined });
    if (hasChanged) this.#onChange();
    if ((hasChanged || expiresAt) && !this.#isLoading) this.#save();
    return hasChanged;
  }

  async #request(launch: Launch, name: ListName): Promise<Listing> {
    const { capabilities } = launch.profile;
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
      const { code, cause } = error instanceof PatchbayError ? error : { code: undefined, cause: undefined };
      if ((isRecord(cause) && cause.code === METHOD_NOT_FOUND) || (isGuess && code === 'SERVER_ERROR')) return NO_ITEMS;
      throw error;
    }
  }

  #fill<Name extends ListName>(name: Name, items: readonly unknown[], expiresAt: number | undefined): boolean {
    const slot: Slot<Definitions[Name]> = this.#slots[name];
    const previous = slot.list;
    slot.list = acceptList(this.#server, name, items, previous);
    slot.expiresAt = expiresAt;
    return slot.list.items !== previous.items;
  }

  #save(): void {
    const { profile } = this;
    if (!profile) return;
    const stored = (name: ListName): [ListName, StoredCatalogue['lists'][ListName]] => {
      const { list, expiresAt } = this.#slots[name];
      return [name, { items: [...list.items.values()], expiresAt }];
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
