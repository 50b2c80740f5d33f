import type { PatchbayError } from '../contracts/errors.js';
import type { Definitions, List, ListName } from './definitions.js';

/** Past this many sets of credentials, the one that was listed longest ago is listed again at its next use. */
const MAX_CREDENTIALS = 100;

/** A server's lists, as all callers or one caller may see them. */
export interface Lists {
  /** Why a caller's withheld lists may be missing or out of date. */
  readonly failure?: PatchbayError;
  list<Name extends ListName>(name: Name): List<Definitions[Name]>;
}

/** A list, and the lifetime that the server gave it. */
export interface TimedList<Item> {
  list: List<Item>;
  expiresAt?: number;
  /** Like `expiresAt`, but it counts only while the server is running. */
  staleAt?: number;
}

/** One of a server's lists, as each set of credentials got it. */
export class PrivateLists<Item extends object> {
  /** The last that anyone got. The next listing reuses its unchanged definitions. */
  latest: List<Item> | undefined;
  #version = 0;
  readonly #kept = new Map<string, TimedList<Item> & { readonly version: number }>();
  readonly #listedIn = new WeakMap<Item, number>();

  /** Counts the changes that may have made the lists out of date. */
  get version(): number {
    return this.#version;
  }

  invalidate(): void {
    this.#version++;
  }

  /** The last list of these credentials, however old. */
  lastOf(credentials: string | undefined): List<Item> | undefined {
    return credentials === undefined ? undefined : this.#kept.get(credentials)?.list;
  }

  /** The list of these credentials, unless the server may have changed it since. */
  get(credentials: string): TimedList<Item> | undefined {
    const kept = this.#kept.get(credentials);
    return kept?.version === this.#version ? kept : undefined;
  }

  /** Whether some caller has got this definition since the last change. */
  isInForce(item: Item): boolean {
    return this.#listedIn.get(item) === this.#version;
  }

  /** `version` is that from before the request. With no `credentials`, it is not known whose the list is. */
  keep(credentials: string | undefined, timed: TimedList<Item>, version = this.#version): void {
    this.latest = timed.list;
    for (const item of timed.list.items.values()) this.#listedIn.set(item, this.#version);
    if (credentials === undefined || version < (this.#kept.get(credentials)?.version ?? 0)) return;
    this.#kept.delete(credentials);
    this.#kept.set(credentials, { ...timed, version });
    if (this.#kept.size > MAX_CREDENTIALS) this.#kept.delete(this.#kept.keys().next().value!);
  }
}
