import {
  type Authorizer,
  type AuthPlugin,
  checkOptions,
  type LoginLink,
  OAUTH_RULES,
  type OAuthOptions,
  onAbort,
  type StorePlugin,
  type TransportContext,
} from '../../src/plugin/index.js';
import type { AccountRecords, StoreState } from './tokens/account-records.js';
import type { ServerAccount } from './server-account.js';
import type { HttpConfig } from './setup.js';

/** OAuth 2.1 as MCP specifies it, for HTTP and SSE servers. Its parts are loaded when they are first needed. */
export class OAuthPlugin implements AuthPlugin {
  readonly #options: OAuthOptions;
  /** The transports that one connection tries in turn share a context, and so one login. */
  readonly #accounts = new WeakMap<TransportContext, Promise<ServerAccount>>();
  readonly #states = new WeakMap<StorePlugin, StoreState>();

  constructor(options: OAuthOptions = {}) {
    checkOptions('OAuthPlugin', options, OAUTH_RULES);
    this.#options = options;
  }

  register(config: HttpConfig, { name, store, signal }: TransportContext): void {
    const { entries } = this.#stateOf(store);
    const entry = { name, config };
    entries.add(entry);
    onAbort(signal, () => entries.delete(entry));
  }

  async authorizer(config: HttpConfig, context: TransportContext): Promise<Authorizer> {
    const [{ authorizerFor }, account] = await Promise.all([import('./authorizer.js'), this.#account(config, context)]);
    return authorizerFor(account);
  }

  async login(config: HttpConfig, context: TransportContext): Promise<void> {
    await (await this.#account(config, context)).login();
  }

  async logout(config: HttpConfig, context: TransportContext): Promise<void> {
    await (await this.#account(config, context)).logout();
  }

  async beginLogin(config: HttpConfig, context: TransportContext): Promise<LoginLink> {
    const isDeviceFlow = config.oauth && config.oauth.grant === 'device_code';
    if (!isDeviceFlow) return (await this.#account(config, context)).beginLogin();
    const [{ beginDeviceLogin }, records] = await Promise.all([
      import('./background-login.js'),
      this.#records(config, context),
    ]);
    return beginDeviceLogin(records);
  }

  async serverOfCallback(url: string | URL, context: Pick<TransportContext, 'store' | 'logger'>): Promise<string> {
    const { callbackParameters, PendingLogins } = await import('./flows/pending-logins.js');
    return (await new PendingLogins(context).find(callbackParameters(url))).server;
  }

  async completeLogin(config: HttpConfig, context: TransportContext, callbackUrl: string | URL): Promise<void> {
    await (await this.#account(config, context)).completeLogin(callbackUrl);
  }

  async watch(
    config: HttpConfig,
    context: TransportContext,
    listener: (change: 'login' | 'logout') => void,
  ): Promise<void> {
    if (!context.store.watch || config.oauth === false) return;
    const [{ watchLogin }, records] = await Promise.all([
      import('./tokens/login-watch.js'),
      this.#records(config, context),
    ]);
    if (records.setup.needsPerson) await watchLogin(records, listener);
  }

  async flush(store: StorePlugin): Promise<void> {
    const state = this.#states.get(store);
    if (!state) return;
    while (state.exchanges.size > 0) await Promise.allSettled(state.exchanges);
    await Promise.all([...state.cache.values()].flatMap((record) => record.retry?.() ?? []));
  }

  async revokeAll(context: TransportContext, configs: readonly HttpConfig[] = []): Promise<void> {
    const { revokeAll } = await import('./tokens/revocation.js');
    await revokeAll(context, this.#stateOf(context.store), configs);
  }

  #account(config: HttpConfig, context: TransportContext): Promise<ServerAccount> {
    const account =
      this.#accounts.get(context) ??
      Promise.all([import('./server-account.js'), this.#records(config, context)]).then(
        ([{ ServerAccount }, records]) => new ServerAccount(records),
      );
    this.#accounts.set(context, account);
    return account;
  }

  async #records(config: HttpConfig, context: TransportContext): Promise<AccountRecords> {
    const [{ AccountRecords }, { setupFor }] = await Promise.all([
      import('./tokens/account-records.js'),
      import('./setup.js'),
    ]);
    return new AccountRecords(setupFor(config, context, this.#options), this.#stateOf(context.store));
  }

  #stateOf(store: StorePlugin): StoreState {
    const state = this.#states.get(store) ?? {
      cache: new Map(),
      entries: new Set(),
      exchanges: new Set(),
      loadedGrants: new Map(),
      ownChanges: new Map(),
    };
    this.#states.set(store, state);
    return state;
  }
}
