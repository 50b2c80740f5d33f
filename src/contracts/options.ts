import type { ContainerModule } from 'inversify';
import type { Logger } from 'winston';
import type { OAuthOptions } from './auth.js';
import type { Middleware } from './calls.js';
import type { ServerConfig } from './config.js';
import type { ConfirmationPlugin } from './confirmation.js';
import type { ServerRequestHandlers } from './handlers.js';
import type { Limits } from './limits.js';
import type { Naming } from './naming.js';
import type { SearchPlugin } from './search.js';
import type { StorePlugin } from './store.js';
import type { TransportPlugin } from './transport.js';

type ConfirmationChoice = 'prompt' | 'allow' | 'deny' | ConfirmationPlugin;

/** What it takes to reach a server, with or without a manager. */
export interface ConnectionOptions extends ServerRequestHandlers {
  /** These win over built-ins of the same `type`. */
  readonly transports?: readonly TransportPlugin[];
  /** By default, warnings go to stderr; `MCP_DEBUG=1` adds debug entries. */
  readonly logger?: Logger;
  /** A folder for catalogues, tokens and approvals. With neither this nor `store`, they stay in memory. */
  readonly stateDir?: string;
  readonly store?: StorePlugin;
  readonly oauth?: OAuthOptions;
  readonly limits?: Partial<Limits>;
  /** Whose manager this is. It keys everything in the store, and plugins see it on each call. */
  readonly tenant?: string;
  readonly modules?: readonly ContainerModule[];
}

export interface McpClientOptions extends ConnectionOptions {
  /** By default, the script's name, or `server`. */
  readonly name?: string;
}

export interface ClientManagerOptions extends ConnectionOptions {
  /** By default, `'prompt'`. */
  readonly confirmation?: ConfirmationChoice | readonly ConfirmationChoice[];
  readonly middleware?: Middleware | readonly Middleware[];
  /** By default, `'first-wins'`. */
  readonly naming?: Naming;
  readonly search?: SearchPlugin;
}

export interface StartOptions {
  /** The default for servers whose config does not say. */
  readonly lazy?: boolean;
  /** Stop waiting after this long. Slow servers go on connecting and join later. */
  readonly waitMs?: number;
}

export interface ListOptions {
  /** Give what is known after this long, though a lazy server is still starting. */
  readonly waitMs?: number;
}

export interface ScriptOptions {
  /** Reject with the first failure, where the default is to log it and go on. */
  readonly failThenRaise?: boolean;
}

export interface TenantOptions extends Omit<ClientManagerOptions, 'tenant'> {
  /** One tenant's own servers, with that tenant's headers. Asked each time the tenant's manager is opened. */
  readonly servers?: (tenant: string) => Record<string, ServerConfig> | Promise<Record<string, ServerConfig>>;
  /** Servers that run once and appear in every tenant's manager. */
  readonly sharedServers?: Record<string, ServerConfig>;
  /** How a tenant's servers start. */
  readonly start?: StartOptions;
  /** The most managers kept open; the one idle longest is closed first. By default, 500. */
  readonly maxTenants?: number;
  /** A manager that is unused for this long is closed. By default, ten minutes. */
  readonly idleTimeout?: number;
}
