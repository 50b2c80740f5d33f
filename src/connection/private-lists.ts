import type { PatchbayError } from '../contracts/errors.js';
import type { ListOwner } from './credentials.js';
import { type Definitions, EMPTY_LIST, type List, type ListName } from './definitions.js';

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

/** Other credentials may get another list. It is `stated` if the server or the headers show that they can. */
export type Privacy = 'stated' | 'possible';

/** One of a server's lists as each set of credentials got it, and the decision whether all callers may see it. */
export class PrivateLists<Item extends object> {
  privacy: Privacy | undefined;
  /** Whether the shared list is left empty, because callers get different lists and must not see each other's. */
  isWithheld = false;
  /** Counts the changes that may have made the lists out of date. */
  version = 0;
  /** The credentials with which the shared list was fetched. */
  #sharedFrom: string | undefined;
  #latest: List<Item> | undefined;
  readonly #byCredentials = new Map<string, TimedList<Item> & { readonly version: number }>();
  readonly #listedInVersion = new WeakMap<Item, number>();

  /** What is stored with the shared list to mark it as private. */
  get storedOwner(): string | undefined {
    return this.privacy === 'stated' ? (this.#sharedFrom ?? NOBODY) : undefined;
  }

  invalidate(): void {
    this.version++;
  }

  /** The last list of these credentials, however old. */
  lastOf(credentials: string | undefined): List<Item> | undefined {
    return credentials === undefined ? undefined : this.#byCredentials.get(credentials)?.list;
  }

  /** The list whose unchanged definitions a new listing should reuse. */
  previousFor({ credentials }: ListOwner): List<Item> | undefined {
    return this.lastOf(credentials) ?? this.#latest;
  }

  /** The list of these credentials, unless the server may have changed it since. */
  currentOf(credentials: string): TimedList<Item> | undefined {
    const kept = this.#byCredentials.get(credentials);
    return kept?.version === this.version ? kept : undefined;
  }

  /** Whether some caller has got this definition since the last change. */
  isInForce(item: Item): boolean {
    return this.#listedInVersion.get(item) === this.version;
  }

  /** `version` is the one from before the request. With no `credentials`, the owner is not known. */
  keep(credentials: string | undefined, timed: TimedList<Item>, version = this.version): void {
    const kept = this.#byCredentials;
    this.#latest = timed.list;
    for (const item of timed.list.items.values()) this.#listedInVersion.set(item, this.version);
    if (credentials === undefined || version < (kept.get(credentials)?.version ?? 0)) return;
    kept.delete(credentials);
    kept.set(credentials, { ...timed, version });
    if (kept.size > MAX_CREDENTIALS) kept.delete(kept.keys().next().value!);
  }

  /** Returns what all callers may see, after `list` has been fetched while they saw `shared`. */
  share(list: List<Item>, shared: List<Item>, owner: ListOwner | undefined, isMarkedPrivate: boolean): List<Item> {
    const differsByCaller = this.privacy && this.#sharedFrom !== owner?.credentials && list.items !== shared.items;
    this.isWithheld = Boolean(owner?.isPerCaller && (this.isWithheld || isMarkedPrivate || differsByCaller));
    this.privacy = owner && (isMarkedPrivate || owner.isPerCaller ? 'stated' : 'possible');
    this.#sharedFrom = this.isWithheld ? undefined : owner?.credentials;
    return this.isWithheld ? EMPTY_LIST : list;
  }

  /** Like `share`, for a list from the cache. */
  shareStored(timed: TimedList<Item>, storedOwner: string | undefined): List<Item> {
    this.privacy = storedOwner === undefined ? undefined : 'stated';
    this.#sharedFrom = storedOwner;
    this.invalidate();
    if (this.privacy && storedOwner !== NOBODY) this.keep(storedOwner, timed);
    return this.isWithheld ? EMPTY_LIST : timed.list;
  }
}
