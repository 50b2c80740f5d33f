import { firstValueFrom, merge, of } from 'rxjs';
import type { Connection } from '../connection/connection.js';
import type { McpClient, McpClientLike } from '../contracts/client.js';
import type { ServerConfig } from '../contracts/config.js';
import type { StartOptions } from '../contracts/options.js';
import { LIST_KINDS, type ListKind } from '../contracts/protocol.js';
import type { ServerDetails } from '../contracts/tool-provider.js';
import type { OrderedServer } from '../registry/name-order.js';
import { isAppClient } from '../support/mcp/app-client.js';

type ServerOrigin =
  | { readonly kind: 'config' | 'script'; readonly config: ServerConfig; readonly isInvalid?: boolean }
  /** `isBorrowed` marks a client from `createMcpClient`. Its owner may use it again, so removal only disconnects it. */
  | { readonly kind: 'client'; readonly client: McpClientLike; readonly isBorrowed: boolean }
  /** A server that another manager runs. */
  | { readonly kind: 'shared' };

/** One server's registration in one manager. */
export class ServerEntry implements OrderedServer {
  /** Whether its first start is under way. */
  isStarting = false;
  /** Resolves when the start has read the cache and may connect. Connecting sooner would discard the cached lists. */
  prepared = Promise.resolve();
  readonly #removal = new AbortController();

  constructor(
    readonly connection: Connection,
    readonly origin: ServerOrigin,
    readonly startOptions: StartOptions = {},
  ) {}

  get name(): string {
    return this.connection.server.name;
  }

  /** Aborts, with a `CLOSED` error, when the server leaves the manager. */
  get removed(): AbortSignal {
    return this.#removal.signal;
  }

  get isShared(): boolean {
    return this.origin.kind === 'shared';
  }

  /** Whether it has the application's own tools. Only `close` removes it, and no stored claim takes its names. */
  get isApp(): boolean {
    return this.origin.kind === 'client' && isAppClient(this.origin.client);
  }

  get isListed(): boolean {
    return this.connection.isListed;
  }

  get isLazy(): boolean {
    return this.connection.isLazy;
  }

  get isLocked(): boolean {
    return this.connection.server.lock !== undefined;
  }

  /** Whether its tools differ from caller to caller, so that they are not published. */
  get hasPerCallerTools(): boolean {
    return this.connection.callerLists.isWithheld('tools');
  }

  get isArriving(): boolean {
    const { isListed, lifecycle } = this.connection;
    return !isListed && !this.removed.aborted && (this.isStarting || lifecycle.state === 'connecting');
  }

  get isDormant(): boolean {
    const { isLazy, isListed, lifecycle } = this.connection;
    return isLazy && !isListed && lifecycle.state === 'idle';
  }

  /** Whether a listing of this kind should start it, though it has lists from the cache or the lock. */
  needsLive(kind: ListKind): boolean {
    const { cachedLists, lifecycle } = this.connection;
    return cachedLists.lack(kind) && lifecycle.state !== 'failed';
  }

  /** Whether it failed before it offered anything. Its name may then be registered again. */
  get neverConnected(): boolean {
    const hasFailed = this.connection.lifecycle.state === 'failed' && !this.isStarting;
    return hasFailed && !this.connection.isListed;
  }

  /** Settles as `work` does, or resolves as soon as the server has to wait for the user, such as for a login. */
  unlessWaitingForUser(work: Promise<void>): Promise<void> {
    const { clock, paused$ } = this.connection.server;
    return firstValueFrom(merge<[void, void]>(work, clock.isPaused ? of(undefined) : paused$));
  }

  async leave(): Promise<void> {
    const { connection, origin } = this;
    this.#removal.abort(connection.server.error('CLOSED', 'It was removed, or its manager was closed.'));
    if (origin.kind === 'client' && origin.isBorrowed) await connection.disconnect();
    else if (!this.isShared) await connection.close();
  }
}

export function detailsOf({ connection }: ServerEntry, client: McpClient): ServerDetails {
  const { description, instructions, protocolVersion, capabilities } = client;
  const perCallerLists = LIST_KINDS.filter((kind) => connection.callerLists.isWithheld(kind));
  return { ...connection.lifecycle.status, description, instructions, protocolVersion, capabilities, perCallerLists };
}
