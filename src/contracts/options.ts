import type { Implementation } from '@modelcontextprotocol/sdk/types.js';
import type { ContainerModule } from 'inversify';
import type { Logger } from 'winston';
import type { OAuthOptions } from './auth.js';
import type { BudgetOptions } from './budget.js';
import type { Interceptor, Middleware } from './calls.js';
import type { ServerConfigs } from './config.js';
import type { ConfirmationPlugin } from './confirmation.js';
import type { DeferredCallsOptions } from './deferred.js';
import type { ClientFeatures } from './handlers.js';
import type { Limits } from './limits.js';
import type { LockSource } from './lock.js';
import type { Naming } from './naming.js';
import type { SearchPlugin } from './search.js';
import type { StorePlugin } from './store.js';
import type { TransportPlugin } from './transport.js';

export type ConfirmationChoice = 'prompt' | 'allow' | 'deny' | 'defer' | ConfirmationPlugin;

/** The options that a manager and a single client share. */
export interface ConnectionOptions extends ClientFeatures {
  /** How the client introduces itself to servers. By default, with this package's name and version. */
  readonly clientInfo?: Implementation;
  /** These override the built-in plugins of the same `type`. */
  readonly transports?: readonly TransportPlugin[];
  /** By default, warnings go to stderr; `MCP_DEBUG=1` adds debug entries. */
  readonly logger?: Logger;
  /** A folder for cached lists, tokens and approvals. With neither this nor `store`, they stay in memory. */
  readonly stateDir?: string;
  readonly store?: StorePlugin;
  readonly oauth?: OAuthOptions;
  readonly limits?: Partial<Limits>;
  /** The user or account that this manager serves. It scopes the store's keys, and plugins see it on each call. */
  readonly tenant?: string;
  /** The first is outermost. */
  readonly interceptors?: Interceptor | readonly Interceptor[];
  /** The default for each request's `bigIntegers`. */
  readonly bigIntegers?: boolean;
  readonly modules?: readonly ContainerModule[];
}

export interface McpClientOptions extends ConnectionOptions {
  /** By default, the script's name, or `server`. */
  readonly name?: string;
}

export interface ClientManagerOptions extends ConnectionOptions {
  /** By default, `'prompt'`. */
  readonly confirmation?: ConfirmationChoice | readonly ConfirmationChoice[];
  /** Settings for the calls that `'defer'` stores. */
  readonly deferredCalls?: DeferredCallsOptions;
  readonly middleware?: Middleware | readonly Middleware[];
  /** By default, `'first-wins'`. */
  readonly naming?: Naming;
  /** The key under which exposed names are saved. Managers that share a store but not servers each need their own. */
  readonly nameScope?: string;
  readonly search?: SearchPlugin;
  /** Pins each server's tools, prompts and instructions, and lists lazy servers without starting them. */
  readonly lock?: LockSource;
}

export interface StartOptions {
  /** The default for each server's `lazy`. */
  readonly lazy?: boolean;
  /** Stop waiting after this long. Slow servers go on connecting and join later. */
  readonly waitMs?: number;
  /** Lists a server's cached tools at once, while it connects. A call waits for the connection. */
  readonly fromCache?: boolean;
}

export interface ListOptions {
  /** Returns what is known after this many milliseconds, even if a lazy server is still starting. */
  readonly waitMs?: number;
}

export interface ScriptOptions {
  /** Rejects with the first failure. By default, failures are logged and the other scripts go on. */
  readonly failThenRaise?: boolean;
}

/** A connection that is about to be made for a tenant's own server. */
export interface GuardedRequest {
  readonly url: URL;
  /** The IP address that will be connected to. */
  readonly address: string;
  readonly tenant: string;
  readonly server: string;
}

export interface GuardOptions<Exempt = ServerConfigs> {
  /** The transport types that a tenant's server may have. By default, `http`, `sse` and `websocket`. */
  readonly types?: readonly string[];
  /** Servers of your own that `servers` gives to tenants. `types` does not apply to one with this name and config. */
  readonly exempt?: Exempt;
  /** Only `true` allows the connection. By default, `publicAddressesOnly`. */
  readonly allowRequest?: (request: GuardedRequest) => boolean | Promise<boolean>;
}

/** The type parameters are inferred, so that each config is checked against its `type`. */
export interface TenantOptions<Own = ServerConfigs, Shared = ServerConfigs, Exempt = ServerConfigs>
  extends Omit<ClientManagerOptions, 'tenant'> {
  /** Returns one tenant's own servers and headers. Called when its manager opens, and at each `reload`. */
  readonly servers?: (tenant: string) => Own | Promise<Own>;
  /** Servers that run once and appear in every tenant's manager. */
  readonly sharedServers?: Shared;
  /** Limits the types and addresses of a tenant's own servers. Set it, at least to `{}`, if tenants supply configs. */
  readonly guard?: GuardOptions<Exempt>;
  /** The most that each tenant, and all tenants together, may hold at one time. */
  readonly budget?: BudgetOptions;
  /** How a tenant's servers start. */
  readonly start?: StartOptions;
  /** The limit on open managers. The one that has been idle longest is closed first. By default, 500. */
  readonly maxTenants?: number;
  /** A manager that is unused for this long is closed. By default, ten minutes. */
  readonly idleTimeout?: number;
}
