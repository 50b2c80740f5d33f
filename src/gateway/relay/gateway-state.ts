import type { McpProvider } from '../../contracts/mcp-provider.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import { Listings } from '../catalogue/listings.js';
import { ToolDirectory } from '../catalogue/tool-directory.js';
import type { Toolbox, ToolboxFactory } from '../catalogue/toolbox.js';
import type { UriOwners } from '../catalogue/uri-owners.js';
import { Uris } from '../catalogue/uris.js';
import type { ClientSession } from '../session/client-session.js';
import { Extensions } from './extensions.js';
import { LogLevels } from './log-levels.js';
import { SuspendedCalls } from './suspended-calls.js';
import { TaskTable } from './task-table.js';

/** What the clients of one provider share. Each tenant has its own, so nothing here can reach another tenant. */
export class GatewayState {
  readonly uris: Uris;
  readonly listings: Listings;
  readonly tools: ToolDirectory;
  readonly extensions: Extensions;
  readonly logLevels: LogLevels;
  readonly suspendedCalls: SuspendedCalls;
  readonly tasks: TaskTable;
  readonly #sessionToolboxes = new WeakMap<ClientSession, Toolbox>();
  readonly #closing = new AbortController();
  /** Aborts when the manager or the gateway closes. */
  readonly closed: AbortSignal = this.#closing.signal;
  #sharedToolbox: Toolbox | undefined;

  /** `lease` keeps a tenant's manager open until `work`, which outlives its HTTP request, has settled. */
  constructor(
    readonly provider: McpProvider,
    private readonly createToolbox: ToolboxFactory,
    uriOwners: UriOwners,
    lease?: (work: Promise<unknown>) => Promise<unknown>,
  ) {
    const keepOpenDuring = (work: Promise<unknown>): void => {
      if (!this.closed.aborted) lease?.(work).catch(ignore);
    };
    this.uris = new Uris(provider, uriOwners);
    this.listings = new Listings(provider, this.uris);
    this.tools = new ToolDirectory(provider, this.listings, this.uris);
    this.extensions = new Extensions(provider, this.listings, this.uris);
    this.logLevels = new LogLevels(provider);
    this.suspendedCalls = new SuspendedCalls(this.uris, keepOpenDuring);
    this.tasks = new TaskTable(keepOpenDuring);
    const subscription = provider.toolChanges$.subscribe({ complete: () => this.close() });
    onAbort(this.closed, () => subscription.unsubscribe());
  }

  get sharedToolbox(): Toolbox {
    return (this.#sharedToolbox ??= this.createToolbox(this, true));
  }

  /** A session has its own tools, since in search mode it has its own active server. */
  toolboxOf(session: ClientSession): Toolbox {
    let toolbox = this.#sessionToolboxes.get(session);
    if (!toolbox) this.#sessionToolboxes.set(session, (toolbox = this.createToolbox(this, false)));
    return toolbox;
  }

  close(): void {
    this.#closing.abort();
    for (const part of [this.suspendedCalls, this.tasks, this.logLevels, this.tools]) part.close();
  }
}
