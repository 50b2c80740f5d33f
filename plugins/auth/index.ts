import type { AuthPlugin, Authorizer, OAuthOptions } from '../../src/contracts/auth.js';
import type { TransportConfig } from '../../src/contracts/config.js';
import type { StorePlugin } from '../../src/contracts/store.js';
import type { TransportContext } from '../../src/contracts/transport.js';
import type { ServerAccount } from './server-account.js';
import type { Memory } from './shelf.js';

/** OAuth 2.1 as MCP specifies it, for HTTP and SSE servers. */
export class OAuthPlugin implements AuthPlugin {
  readonly #options: OAuthOptions;
  /** The transports that one connection tries in turn share a context, and so one login. */
  readonly #accounts = new WeakMap<TransportContext, ServerAccount>();
  readonly #memories = new WeakMap<StorePlugin, Memory>();

  constructor(options: OAuthOptions = {}) {
    this.#options = options;
  }

  async authorizer(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<Authorizer> {
    const [{ authorizerFor }, account] = await Promise.all([import('./authorizer.js'), this.#account(config, context)]);
    return authorizerFor(account);
  }

  async login(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void> {
    await (await this.#account(config, context)).login();
  }

  async logout(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<void> {
    await (await this.#account(config, context)).logout();
  }

  async #account(config: TransportConfig<'http' | 'sse'>, context: TransportContext): Promise<ServerAccount> {
    const [{ ServerAccount }, { setupFor }] = await Promise.all([import('./server-account.js'), import('./setup.js')]);
    const memory: Memory = this.#memories.get(context.store) ?? new Map();
    const account = this.#accounts.get(context) ?? new ServerAccount(setupFor(config, context, this.#options), memory);
    this.#memories.set(context.store, memory);
    this.#accounts.set(context, account);
    return account;
  }
}
