import type { Implementation } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import type { Budget } from './budget.js';
import type { ServerStatus } from './events.js';
import type { Limits } from './limits.js';
import type { StorePlugin } from './store.js';

/** The values that are removed from one server's logs, errors and events. Those in its config are included already. */
export interface Secrets {
  /** Adds a value, such as a token. Only the most recently added ones are kept, since tokens are renewed without end. */
  add(value: string): void;
  /** Adds one request's credential, and keeps it at least until the returned function is called. */
  hold(value: string, headerName?: string): () => void;
  redact(text: string): string;
}

/** The services of the manager that a plugin is working for. */
export interface PluginHost {
  readonly tenant: string | undefined;
  readonly logger: Logger;
  /** The manager's store. A tenant sees only its own keys. */
  readonly store: StorePlugin;
  readonly limits: Limits;
  /** The tenant's budget, if a pool has opened the manager. */
  readonly budget?: Budget;
  /** Makes the manager's `close()` wait for background work, for up to ten seconds. A rejection is logged. */
  waitUntil(work: Promise<unknown>): void;
  /**
   * Whether the tenant has been purged since the manager was created. Check it before writing the tenant's data
   * anywhere but `store`, which checks by itself. It rejects if the store cannot be read.
   */
  isPurged(): Promise<boolean>;
}

/** What a middleware's `attach` gets. */
export interface MiddlewareHost extends PluginHost {
  /** Aborts as the manager begins to close. */
  readonly closed: AbortSignal;
  /** The servers that this manager runs. A tenant's manager does not run its pool's shared servers. */
  ownServers(): ServerStatus[];
}

/** What the host gives a transport plugin or an auth plugin for one connection to one server. */
export interface ConnectionContext {
  /** The server's name. */
  readonly name: string;
  /** Aborts when this connection is abandoned or closed. */
  readonly signal: AbortSignal;
  /** Adds the server's name to each entry, and removes its secrets. */
  readonly logger: Logger;
  readonly limits: Limits;
  readonly secrets: Secrets;
  /** The manager's store. A tenant sees only its own keys. */
  readonly store: StorePlugin;
  readonly tenant?: string;
  readonly host: PluginHost;
  /** The budget of the tenant whose own server this is. */
  readonly budget?: Budget;
  /** The manager's `clientInfo` option, if it was given. */
  readonly clientInfo?: Implementation;
  /** True if several tenants use the server. Its output may then go to `logger`, but never into an error. */
  readonly isShared?: boolean;
  /** If present, await it before opening each socket, with the IP address to be used. It rejects to forbid that. */
  readonly guard?: (url: URL, address: string) => Promise<void>;
  /** Pauses this server's timeouts while `work` waits for the user, as a login does. */
  withoutTimeouts<T>(work: () => Promise<T>): Promise<T>;
}
