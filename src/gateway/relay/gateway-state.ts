import type { LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { Listings } from '../catalogue/listings.js';
import { ToolDirectory } from '../catalogue/tool-directory.js';
import type { Toolbox } from '../catalogue/toolbox.js';
import { Uris } from '../catalogue/uris.js';
import type { ClientSession } from '../session/client-session.js';
import { Extensions } from './extensions/extensions.js';
import type { SharedState } from './shared-state.js';

/** The gateway as one provider shows it. A toolset gets a new one for each request, so it subscribes to nothing. */
export class GatewayState {
  readonly uris: Uris;
  readonly listings: Listings;
  readonly tools: ToolDirectory;
  readonly extensions: Extensions;
  readonly #sessionToolboxes = new WeakMap<ClientSession, Toolbox>();
  #sharedToolbox: Toolbox | undefined;

  /** `context` replaces the session's. */
  constructor(
    readonly shared: SharedState,
    readonly provider = shared.source,
    readonly context?: object,
  ) {
    const { source } = shared;
    const has = (holder: McpProvider, server: string): boolean => holder.servers({ server }).length > 0;
    // A server that was removed is not hidden: it keeps its URIs, so that they lead to no other.
    const isHidden = (server: string): boolean => provider !== source && !has(provider, server) && has(source, server);
    const cache = shared.cacheFor(provider);
    this.uris = new Uris(provider, shared.uriOwners, isHidden);
    this.listings = new Listings(provider, this.uris, cache);
    this.tools = new ToolDirectory(provider, this.listings, this.uris, cache);
    this.extensions = new Extensions(provider, this.listings, this.uris, cache);
  }

  get sharedToolbox(): Toolbox {
    return (this.#sharedToolbox ??= this.shared.createToolbox(this));
  }

  /** A session has its own tools, since in search mode it has its own active server. */
  toolboxOf(session: ClientSession): Toolbox {
    let toolbox = this.#sessionToolboxes.get(session);
    if (!toolbox) this.#sessionToolboxes.set(session, (toolbox = this.shared.createToolbox(this, session)));
    return toolbox;
  }

  requestLogs(level: LoggingLevel, session: ClientSession): Promise<void> {
    return this.shared.logLevels.request(level, session, this.provider);
  }
}
