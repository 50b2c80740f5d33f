import type { Logger } from 'winston';
import { messageOf } from '../../contracts/errors.js';
import type { ClientManager } from '../../index.js';
import { oneLine } from '../../support/text/text.js';
import { ignore } from '../../support/async/waiting.js';
import { Listings } from '../catalogue/listings.js';
import { LogLevels } from './log-levels.js';
import { SuspendedCalls } from './suspended-calls.js';
import { Tasks } from './tasks.js';
import { ToolDirectory } from '../catalogue/tool-directory.js';
import type { Toolbox, ToolboxFactory } from '../catalogue/toolbox.js';
import type { UriOwners } from '../catalogue/uri-owners.js';
import { Uris } from '../catalogue/uris.js';

export interface GatewayStateSettings {
  readonly logger: Logger;
  readonly createToolbox: ToolboxFactory;
  readonly uriOwners: UriOwners;
  /** Keeps a tenant's manager open until `work` has settled. */
  readonly hold?: (work: Promise<unknown>) => Promise<unknown>;
}

/** What the clients of one manager share. Each tenant has its own, so nothing here can reach another tenant. */
export class GatewayState {
  /** By id, the server that gets an extension's requests where several declare it. */
  readonly extensionHolders = new Map<string, string>();
  readonly suspendedCalls = new SuspendedCalls();
  readonly tasks = new Tasks();
  readonly logLevels: LogLevels;
  readonly uris: Uris;
  readonly listings: Listings;
  readonly tools: ToolDirectory;
  readonly logger: Logger;
  readonly #settings: GatewayStateSettings;
  readonly #closing = new AbortController();

  constructor(
    readonly manager: ClientManager,
    settings: GatewayStateSettings,
  ) {
    this.#settings = settings;
    this.logger = settings.logger;
    this.logLevels = new LogLevels(manager);
    this.uris = new Uris(manager, settings.uriOwners);
    this.listings = new Listings(manager, this.uris);
    this.tools = new ToolDirectory(manager, this.listings, this.uris);
    const subscription = manager.toolChanges$.subscribe({ complete: () => this.close() });
    this.closed.addEventListener('abort', () => subscription.unsubscribe());
  }

  /** Aborts when the manager or the gateway closes. */
  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  createToolbox(isStateless: boolean): Toolbox {
    return this.#settings.createToolbox(this, isStateless);
  }

  /** For work that outlasts the HTTP request which began it. */
  holdDuring(work: Promise<unknown>): void {
    if (!this.closed.aborted) this.#settings.hold?.(work).catch(ignore);
  }

  /** For a client's own faults, such as a bad message or a dropped stream, which the operator cannot mend. */
  note(error: unknown): void {
    this.logger.debug(`Gateway: ${oneLine(messageOf(error))}`);
  }

  close(): void {
    this.#closing.abort();
    this.suspendedCalls.close();
    this.tasks.close();
    this.logLevels.close();
    this.tools.close();
    this.listings.close();
  }
}
