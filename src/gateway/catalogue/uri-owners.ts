import { spend } from '../../support/async/step-limit.js';
import { MAX_HASHED_LENGTH } from '../../support/json/shapes.js';
import type { UriPattern } from '../../support/mcp/uris.js';
import type { PurgeFence } from '../../support/storage/purge-fence.js';

const MAX_BYTES = 8 * 1024 * 1024;
/** The approximate size of a map entry, without its text. */
const ENTRY_BYTES = 64;
/** Keeps the table from holding more than a few dozen texts that V8 does not hash, and so compares one by one. */
const LONG_TEXT_FACTOR = 8;

/** Whether a request's toolset hides a server. Such a server's claims do not exist for that request. */
export type IsHidden = (server: string) => boolean;

interface TemplateClaim {
  readonly pattern: UriPattern;
  readonly server: string;
  /** The other servers that already had some of its URIs. They were hidden from the request that made the claim. */
  readonly rivals: readonly string[];
}

/**
 * The server of each URI and template that clients were given unchanged: the first that claimed it and is not hidden.
 * No claim is ever dropped, since a client may still hold its URI. A full table refuses new ones.
 */
export class UriOwners {
  /** Each URI's claimants in order, including those whose earlier template matches it. */
  readonly #byUri = new Map<string, readonly string[]>();
  readonly #templates: TemplateClaim[] = [];
  readonly #byTemplate = new Map<string, readonly TemplateClaim[]>();
  readonly #servers = new Set<string>();
  #bytes = 0;
  #defaultOwner: string | undefined;

  get isEmpty(): boolean {
    return this.#bytes === 0;
  }

  of(uri: string, isHidden: IsHidden): string | undefined {
    for (const server of this.#claimantsOf(uri)) if (!isHidden(server)) return server;
    return undefined;
  }

  /** Gives the URI to the server if it has no owner. Returns whether the server owns it. */
  claim(server: string, uri: string, isHidden: IsHidden): boolean {
    const owner = this.of(uri, isHidden);
    if (owner !== undefined) return owner === server;
    const claimants = new Set(this.#claimantsOf(uri));
    if (!this.#makeRoom(server, uri)) return this.#defaultOwner === server;
    this.#byUri.set(uri, [...claimants, server]);
    return true;
  }

  /** Like `claim`, for all the URIs of a template. */
  claimAll(server: string, pattern: UriPattern, isHidden: IsHidden): boolean {
    const known = this.#claimOf(server, pattern.template);
    if (known) return known.rivals.every(isHidden);
    if (this.#defaultOwner !== undefined) return this.#defaultOwner === server;
    const rivals = this.#isOnlyOwner(server) ? [] : this.#rivalsFor(server, pattern);
    if (!rivals.every(isHidden)) return false;
    if (!this.#makeRoom(server, pattern.template)) return this.#defaultOwner === server;
    const claim = { pattern, server, rivals };
    this.#templates.push(claim);
    this.#byTemplate.set(pattern.template, [...(this.#byTemplate.get(pattern.template) ?? []), claim]);
    return true;
  }

  ownsTemplate(server: string, template: string, isHidden: IsHidden): boolean {
    return this.#claimOf(server, template)?.rivals.every(isHidden) ?? false;
  }

  *#claimantsOf(uri: string): Generator<string> {
    yield* this.#byUri.get(uri) ?? [];
    for (const { server } of this.#byTemplate.get(uri) ?? []) yield server;
    for (const { pattern, server } of this.#templates) if (pattern.matches(uri)) yield server;
    if (this.#defaultOwner !== undefined) yield this.#defaultOwner;
  }

  #claimOf(server: string, template: string): TemplateClaim | undefined {
    return this.#byTemplate.get(template)?.find((claim) => claim.server === server);
  }

  #rivalsFor(server: string, pattern: UriPattern): string[] {
    spend(this.#templates.length + this.#byUri.size);
    const rivals = new Set<string>();
    for (const other of this.#templates)
      if (other.server !== server && other.pattern.overlaps(pattern)) rivals.add(other.server);
    for (const [uri, claimants] of this.#byUri)
      for (const other of claimants) {
        if (other === server || !pattern.matches(uri)) break;
        rivals.add(other);
      }
    return [...rivals];
  }

  #isOnlyOwner(server: string): boolean {
    return this.#servers.size === (this.#servers.has(server) ? 1 : 0);
  }

  #makeRoom(server: string, text: string): boolean {
    const bytes = this.#bytes + ENTRY_BYTES + text.length * (text.length > MAX_HASHED_LENGTH ? LONG_TEXT_FACTOR : 1);
    if (bytes <= MAX_BYTES) {
      this.#bytes = bytes;
      this.#servers.add(server);
      return true;
    }
    // A server that has filled the table by itself keeps all its URIs unchanged, by becoming the default owner.
    if (this.#bytes > MAX_BYTES / 2 && this.#isOnlyOwner(server)) this.#defaultOwner = server;
    return false;
  }
}

interface TenantOwners {
  readonly owners: UriOwners;
  readonly stopWatching: (() => void) | undefined;
  users: number;
  expiry?: NodeJS.Timeout;
}

/** Each tenant's table. Like the tenant's sessions, it outlasts its manager by `keepMs`. A purge drops it at once. */
export class UriOwnersByTenant {
  readonly #tables = new Map<string | undefined, TenantOwners>();

  constructor(readonly keepMs: number) {}

  acquire(tenant: string | undefined, fence: PurgeFence | undefined): { owners: UriOwners; release: () => void } {
    const forget = (): void => this.#forget(tenant);
    const table = this.#tables.get(tenant) ?? {
      owners: new UriOwners(),
      users: 0,
      stopWatching: fence?.onPurge(forget),
    };
    this.#tables.set(tenant, table);
    clearTimeout(table.expiry);
    table.users++;
    const release = (): void => {
      if (--table.users > 0 || this.#tables.get(tenant) !== table) return;
      if (table.owners.isEmpty) forget();
      else table.expiry = setTimeout(forget, this.keepMs).unref();
    };
    return { owners: table.owners, release };
  }

  clear(): void {
    for (const tenant of this.#tables.keys()) this.#forget(tenant);
  }

  #forget(tenant: string | undefined): void {
    const table = this.#tables.get(tenant);
    clearTimeout(table?.expiry);
    table?.stopWatching?.();
    this.#tables.delete(tenant);
  }
}
