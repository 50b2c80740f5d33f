import type { PurgeFence } from '../../support/storage/purge-fence.js';
import type { UriPattern } from '../../support/mcp/uris.js';

const MAX_BYTES = 8 * 1024 * 1024;
/** The approximate size of a map entry, without its text. */
const ENTRY_BYTES = 64;

/**
 * The server of each URI and template that clients were given unchanged. No entry is ever changed or dropped, since a
 * client may still hold its URI. A full table refuses new entries.
 */
export class UriOwners {
  readonly #byUri = new Map<string, string>();
  readonly #byTemplate = new Map<string, { readonly pattern: UriPattern; readonly server: string }>();
  readonly #servers = new Set<string>();
  #bytes = 0;
  #defaultOwner: string | undefined;

  of(uri: string): string | undefined {
    const owner = this.#byUri.get(uri) ?? this.#byTemplate.get(uri)?.server;
    if (owner !== undefined) return owner;
    for (const { pattern, server } of this.#byTemplate.values()) if (pattern.matches(uri)) return server;
    return this.#defaultOwner;
  }

  /** Gives the URI to the server if it has no owner. Returns whether the server owns it. */
  claim(server: string, uri: string): boolean {
    const owner = this.of(uri);
    if (owner !== undefined) return owner === server;
    if (!this.#makeRoom(server, uri)) return this.#defaultOwner === server;
    this.#byUri.set(uri, server);
    return true;
  }

  /** Like `claim`, for all the URIs of a template. */
  claimAll(server: string, pattern: UriPattern): boolean {
    if (this.ownsTemplate(server, pattern.template)) return true;
    if (this.#defaultOwner !== undefined) return this.#defaultOwner === server;
    if (!this.#isOnlyOwner(server)) {
      for (const other of this.#byTemplate.values())
        if (other.server !== server && other.pattern.overlaps(pattern)) return false;
      for (const [uri, owner] of this.#byUri) if (owner !== server && pattern.matches(uri)) return false;
    }
    if (!this.#makeRoom(server, pattern.template)) return this.#defaultOwner === server;
    this.#byTemplate.set(pattern.template, { pattern, server });
    return true;
  }

  ownsTemplate(server: string, template: string): boolean {
    return this.#byTemplate.get(template)?.server === server;
  }

  #isOnlyOwner(server: string): boolean {
    return this.#servers.size === (this.#servers.has(server) ? 1 : 0);
  }

  #makeRoom(server: string, text: string): boolean {
    const bytes = this.#bytes + ENTRY_BYTES + text.length;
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
      if (--table.users === 0 && this.#tables.get(tenant) === table)
        table.expiry = setTimeout(forget, this.keepMs).unref();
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
