import {
  type Authorizer,
  type AuthPlugin,
  checkOptions,
  type ConnectionContext,
  type LoginLink,
  OAUTH_RULES,
  type OAuthOptions,
  onAbort,
  type StorePlugin,
} from '../../src/plugin/index.js';
import type { LoginListener } from './tokens/login-watch.js';
import { StoreState } from './tokens/store-state.js';
import type { ServerAccount } from './server-account.js';
import type { HttpConfig } from './setup.js';

/** OAuth 2.1 as MCP specifies it, for HTTP and SSE servers. Its parts are imported on first use. */
export class OAuthPlugin implements AuthPlugin {
  readonly #options: OAuthOptions;
  /** The transports that one connection attempt tries in turn share a context, and therefore one login. */
  readonly #accounts = new WeakMap<ConnectionContext, Promise<ServerAccount>>();
  readonly #states = new WeakMap<StorePlugin, StoreState>();

  constructor(options: OAuthOptions = {}) {
    checkOptions('OAuthPlugin', options, OAUTH_RULES);
    this.#options = options;
  }

  register(config: HttpConfig, { name, store, signal }: ConnectionContext): void {
    const { entries } = this.#stateOf(store);
    const entry = { name, config };
    entries.add(entry);
    onAbort(signal, () => entries.delete(entry));
  }

  async authorizer(config: HttpConfig, context: ConnectionContext): Promise<Authorizer> {
    const [{ authorizerFor }, account] = await Promise.all([import('./authorizer.js'), this.#account(config, context)]);
    return authorizerFor(account);
  }

  async login(config: HttpConfig, context: ConnectionContext): Promise<void> {
    await (await this.#account(config, context)).login();
  }

  async logout(config: HttpConfig, context: ConnectionContext): Promise<void> {
    await (await this.#account(config, context)).logout();
  }

  async beginLogin(config: HttpConfig, context: ConnectionContext): Promise<LoginLink> {
    return (await this.#account(config, context)).beginLogin();
  }

  async serverOfCallback(url: string | URL, context: Pick<ConnectionContext, 'store' | 'logger'>): Promise<string> {
    const { callbackParameters, PendingLogins } = await import('./flows/pending-logins.js');
    return (await new PendingLogins(context).find(callbackParameters(url))).server;
  }

  async completeLogin(config: HttpConfig, context: ConnectionContext, callbackUrl: string | URL): Promise<void> {
    await (await this.#account(config, context)).completeLogin(callbackUrl);
  }

  async watch(config: HttpConfig, context: ConnectionContext, listener: LoginListener): Promise<void> {
    if (context.store.watch && config.oauth !== false) await (await this.#account(config, context)).watch(listener);
  }

  async flush(store: StorePlugin): Promise<void> {
    await this.#states.get(store)?.flush();
  }

  async revokeAll(context: ConnectionContext, configs: readonly HttpConfig[] = []): Promise<void> {
    const { revokeAll } = await import('./tokens/revocation.js');
    await revokeAll(context, this.#stateOf(context.store), configs);
  }

  #account(config: HttpConfig, context: ConnectionContext): Promise<ServerAccount> {
    const account =
      this.#accounts.get(context) ??
      import('./server-account.js').then(({ ServerAccount }) =>
        ServerAccount.of(config, context, this.#options, this.#stateOf(context.store)),
      );
    this.#accounts.set(context, account);
    return account;
  }

  #stateOf(store: StorePlugin): StoreState {
    const state = this.#states.get(store) ?? new StoreState();
    this.#states.set(store, state);
    return state;
  }
}
