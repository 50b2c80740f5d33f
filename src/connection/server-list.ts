import type { PatchbayError } from '../contracts/errors.js';
import type { StoredList } from './catalogue-cache.js';
import type { ListOwner } from './credentials.js';
import { type Definitions, EMPTY_LIST, type List, type ListName } from './definitions.js';
import type { Listing } from './paging.js';

/** Past this many sets of credentials, the list that was fetched longest ago is dropped. */
const MAX_CREDENTIALS = 100;
/** Stored as the credentials of a private list whose owner is not known. */
const NOBODY = 'nobody';

/** A server's lists, as all callers or one caller may see them. */
export interface Lists {
  /** Why a caller's private lists may be missing or out of date. */
  readonly failure?: PatchbayError;
  list<Name extends ListName>(name: Name): List<Definitions[Name]>;
}

/** A list, and the lifetime that the server gave it. */
export interface TimedList<Item> {
  list: List<Item>;
  expiresAt?: number;
  /** Like `expiresAt`, but it applies only while the server is running. */
  staleAt?: number;
}

/** Whether other credentials may get a different list. `stated` means that the server or the headers show so. */
export type Privacy = 'stated' | 'possible';

/** One of a server's lists: a version for each set of credentials, and the shared one that all callers may see. */
export class ServerList<Item extends object> {
  shared: TimedList<Item> = { list: EMPTY_LIST };
  privacy: Privacy | undefined;
  /** Whether the shared list is left empty, because callers get different lists and must not see each other's. */
  isWithheld = false;
  isPublic = false;
  error: PatchbayError | undefined;
  /** The sequence number of the listing that it came from, so that an older one that arrives later is dropped. */
  sequence = 0;
  /** Counts the changes that may have made the callers' lists out of date. */
  version = 0;
  /** The credentials with which the shared list was fetched. */
  #sharedFrom: string | undefined;
  #latest: List<Item> | undefined;
  readonly #byCredentials = new Map<string | undefined, TimedList<Item> & { readonly version: number }>();
  readonly #listedInVersion = new WeakMap<Item, number>();

  get stored(): StoredList {
    const credentials = this.privacy === 'stated' ? (this.#sharedFrom ?? NOBODY) : undefined;
    return { items: [...this.shared.list.items.values()], expiresAt: this.shared.expiresAt, credentials };
  }

  /** The list last fetched with these credentials, even if expired. Empty if it is private and was never fetched. */
  lastOf(credentials: string | undefined): List<Item> {
    return this.privacy ? (this.#byCredentials.get(credentials)?.list ?? EMPTY_LIST) : this.shared.list;
  }

  /** The list whose unchanged definitions a new listing should reuse. */
  previousFor(owner: ListOwner | undefined): List<Item> {
    return (owner && (this.#byCredentials.get(owner.credentials)?.list ?? this.#latest)) ?? this.shared.list;
  }

  /** The list of these credentials, unless the server may have changed it since. */
  currentOf(credentials: string): TimedList<Item> | undefined {
    const kept = this.#byCredentials.get(credentials);
    return kept?.version === this.version ? kept : undefined;
  }

  /** Whether `item` is the shared definition or, if there is none, was listed to a caller since the last change. */
  isInForce(id: string, item: Item): boolean {
    const shown = this.shared.list.items.get(id);
    return shown ? shown === item : this.#listedInVersion.get(item) === this.version;
  }

  /** Stores a caller's list. `version` is from before the request. `credentials` is `undefined` if not known. */
  keep(credentials: string | undefined, timed: TimedList<Item>, version = this.version): void {
    const kept = this.#byCredentials;
    this.#latest = timed.list;
    for (const item of timed.list.items.values()) this.#listedInVersion.set(item, this.version);
    if (credentials === undefined || version < (kept.get(credentials)?.version ?? 0)) return;
    kept.delete(credentials);
    kept.set(credentials, { ...timed, version });
    if (kept.size > MAX_CREDENTIALS) kept.delete(kept.keys().next().value);
  }

  /** Makes a fetched list the shared one, unless it must be withheld. Returns whether the shared list changed. */
  share(timed: TimedList<Item>, owner: ListOwner | undefined, scope: Listing['scope']): boolean {
    const { items } = this.shared.list;
    const differsByCaller = this.privacy && this.#sharedFrom !== owner?.credentials && timed.list.items !== items;
    this.isWithheld = Boolean(owner?.isPerCaller && (this.isWithheld || scope === 'private' || differsByCaller));
    this.privacy = owner && (scope === 'private' || owner.isPerCaller ? 'stated' : 'possible');
    this.isPublic = scope === 'public';
    this.error = undefined;
    this.#sharedFrom = this.isWithheld ? undefined : owner?.credentials;
    this.shared = { ...timed, list: this.isWithheld ? EMPTY_LIST : timed.list };
    return this.shared.list.items !== items;
  }

  /** Forgets the callers' lists. The returned function empties the shared one too, unless it has been replaced. */
  disown(): () => void {
    const { shared } = this;
    this.#byCredentials.clear();
    this.version++;
    return () => {
      if (this.shared === shared) this.shared = { list: EMPTY_LIST };
    };
  }

  /** Like `share`, for a list from the cache. */
  shareStored(timed: TimedList<Item>, storedOwner: string | undefined): void {
    this.privacy = storedOwner === undefined ? undefined : 'stated';
    this.#sharedFrom = storedOwner;
    this.version++;
    if (this.privacy && storedOwner !== NOBODY) this.keep(storedOwner, timed);
    this.shared = { ...this.shared, ...timed, list: this.isWithheld ? EMPTY_LIST : timed.list };
  }
}
