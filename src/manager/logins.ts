import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import { filter, take } from 'rxjs';
import { CallIndex } from '../calls/deferred/call-index.js';
import type { ServerContext, ServerContextFactory } from '../connection/server-context.js';
import { withDefaults } from '../connection/settings.js';
import type { AuthPlugin, LoginLink } from '../contracts/auth.js';
import type { ServerConfig, TransportConfig } from '../contracts/config.js';
import { messageOf, NotDeliveredError, PatchbayError } from '../contracts/errors.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { TransportContext } from '../contracts/transport.js';
import { ignore, settledWithin, untilAborted } from '../support/async/waiting.js';
import { Approvals } from './approvals.js';
import { ListWaiter } from './list-waiter.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

/** How long `close` waits for a token exchange. Its single-use token is lost unless the response is saved. */
const EXCHANGE_WAIT_MS = 10_000;

type LoginConfig = TransportConfig<'http' | 'sse'>;

@injectable()
export class Logins {
  /** The disabled servers that the auth plugin has been told of, by name. */
  readonly #disabled = new Map<string, AbortController>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(ListWaiter) private readonly waiter: ListWaiter,
    @inject(Approvals) private readonly approvals: Approvals,
    @inject(CallIndex) private readonly deferredCalls: CallIndex,
    @inject(INTERNAL_TOKENS.Auth) private readonly auth: AuthPlugin,
    @inject(INTERNAL_TOKENS.Store) private readonly store: StorePlugin,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
    @inject(INTERNAL_TOKENS.ServerContextFactory) private readonly createContext: ServerContextFactory,
  ) {
    servers.added$.subscribe((entry) => {
      if (entry.isShared) return;
      this.#register(entry.connection.server, entry.removed);
      if (auth.watch) this.#watchOnceUsed(entry);
    });
    servers.disabled$.subscribe(([name, config]) => this.#registerDisabled(name, config));
  }

  async login(name: string): Promise<void> {
    const entry = this.servers.get(name);
    await withLoginConfig(entry, (config, context) => this.auth.login(config, context));
    await this.#reconnect(entry);
  }

  async beginLogin(name: string): Promise<LoginLink> {
    const { auth } = this;
    return withLoginConfig(this.servers.get(name), (...args) => auth.beginLogin?.(...args) ?? lacks('beginLogin'));
  }

  async completeLogin(callbackUrl: string | URL): Promise<{ server: string }> {
    const { auth } = this;
    const context = { store: this.store, logger: this.logger };
    this.servers.assertOpen();
    const server = await (auth.serverOfCallback?.(callbackUrl, context) ?? lacks('serverOfCallback'));
    const entry = this.servers.get(server);
    await withLoginConfig(entry, (...args) => auth.completeLogin?.(...args, callbackUrl) ?? lacks('completeLogin'));
    await this.#reconnect(entry);
    return { server };
  }

  /** Also drops approvals and waiting deferred calls, so that what one account approved does not run unconfirmed for the next. */
  async logout(name: string): Promise<void> {
    const entry = this.servers.get(name);
    await withLoginConfig(entry, (config, context) => this.auth.logout(config, context));
    await entry.connection.disconnect();
    await this.approvals.revoke({ server: name });
    await this.deferredCalls.dropWaiting((call) => call.server === name);
    await entry.connection.cache?.forget();
  }

  /** Revokes every token in this manager's store, for a purge. No server is connected. */
  async revokeAll(): Promise<void> {
    const traits = await Promise.all(
      this.servers.ownEntries.map(({ connection }) => connection.traits().catch(ignore)),
    );
    const configs = traits.flatMap((found) => found?.login ?? []);
    const end = new AbortController();
    const context = this.createContext('(purge)', withDefaults({ type: 'none' })).transportContext(end.signal);
    try {
      await this.auth.revokeAll?.(context, configs);
    } finally {
      end.abort();
    }
  }

  /** Call this after closing the servers, so that no new token exchange begins. */
  async close(): Promise<void> {
    for (const removal of this.#disabled.values()) removal.abort();
    if (this.auth.flush) await settledWithin(this.auth.flush(this.store), EXCHANGE_WAIT_MS);
  }

  async #reconnect(entry: ServerEntry): Promise<void> {
    const { connection } = entry;
    // A connection attempt in progress has the old tokens, or is waiting for the login that has just happened.
    if (connection.lifecycle.state === 'connecting') await connection.disconnect();
    retireSession(entry);
    await connection.connect();
    await this.waiter.published([entry]);
  }

  #register(server: ServerContext, removed: AbortSignal): void {
    const { config } = server.settings;
    const isHttp = (config.type === 'http' || config.type === 'sse') && URL.canParse(String(config.url));
    if (isHttp) this.auth.register?.(config as LoginConfig, server.transportContext(removed));
  }

  /** Earlier releases stored logins by URL. One may belong to a disabled server, and must not go to another. */
  #registerDisabled(name: string, config: ServerConfig): void {
    const removal = new AbortController();
    this.#disabled.get(name)?.abort();
    this.#disabled.set(name, removal);
    const settings = withDefaults({ ...config, type: 'http' } as TransportConfig);
    this.#register(this.createContext(name, settings), removal.signal);
  }

  /** Starts watching for logins at the first connection or login request. Before that, no session can be outdated. */
  #watchOnceUsed(entry: ServerEntry): void {
    const { connection, removed } = entry;
    const { server, lifecycle } = connection;
    const watch = async (): Promise<void> => {
      const config = (await connection.traits())?.login;
      if (!config) return;
      await this.auth.watch?.(config, server.transportContext(removed), (change) => {
        // A failure to connect shows in the server's status.
        follow(entry, change).catch(ignore);
      });
    };
    const isUsed = (): boolean => lifecycle.state === 'ready' || lifecycle.status.error?.code === 'AUTH_REQUIRED';
    const warn = (error: unknown): void => {
      if (!removed.aborted) server.logger.warn(`Logins elsewhere will not be followed: ${messageOf(error)}`);
    };
    connection.changed$.pipe(filter(isUsed), take(1)).subscribe(() => void watch().catch(warn));
  }
}

/** Replaces the session after a login or logout elsewhere, since it and its lists belong to the previous account. */
async function follow(entry: ServerEntry, change: 'login' | 'logout'): Promise<void> {
  const { connection } = entry;
  const { lifecycle } = connection;
  if (lifecycle.state === 'connecting') await connection.connect().catch(ignore);
  const staysStopped = change === 'logout' || (connection.isLazy && lifecycle.state === 'idle');
  retireSession(entry);
  if (!staysStopped) await connection.connect();
}

/** Calls in progress finish. A call that has not been sent yet goes to the new session. */
function retireSession({ connection }: ServerEntry): void {
  connection.lifecycle.retire(new NotDeliveredError('Its login has changed.'));
}

/** Runs one of the auth plugin's methods for a server, if its transport's traits say that it has a login. */
async function withLoginConfig<T>(
  { connection, isShared, removed }: ServerEntry,
  work: (config: LoginConfig, context: TransportContext) => Promise<T>,
): Promise<T> {
  const { server } = connection;
  if (isShared) throw server.error('INVALID_CONFIG', 'It is shared, so one tenant cannot change its login.');
  const traits = await connection.traits().catch((error: unknown) => {
    throw server.expose(error, 'INVALID_CONFIG');
  });
  if (!traits?.login) throw server.error('INVALID_CONFIG', 'Only a server that is reached over HTTP has a login.');
  try {
    return await untilAborted(work(traits.login, server.transportContext(removed)), removed);
  } catch (error) {
    throw server.expose(error, 'AUTH_REQUIRED');
  }
}

function lacks(method: string): never {
  throw new PatchbayError('INVALID_CONFIG', `The auth plugin has no ${method}(). Use manager.login() instead.`);
}
