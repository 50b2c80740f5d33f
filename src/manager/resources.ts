import { inject, injectable } from 'inversify';
import { defer, distinctUntilChanged, EMPTY, filter, finalize, map, merge, type Observable, switchMap } from 'rxjs';
import type { Logger } from 'winston';
import type { RequestRoute } from '../calls/requests.js';
import type { Lists } from '../connection/server-list.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { ResourceUpdate } from '../contracts/events.js';
import type { ServerResources } from '../contracts/mcp-provider.js';
import type { ListOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import type { Request } from '../protocol/request.js';
import { StepLimit, spend } from '../support/async/step-limit.js';
import { settledWithin } from '../support/async/waiting.js';
import { copier } from '../support/json/json.js';
import { MAX_LOOKUP_STEPS, patternOf } from '../support/mcp/uris.js';
import { checkOptions, rules } from '../support/options/check.js';
import { quoted } from '../support/text/text.js';
import type { CallerView } from './caller-view.js';
import { ListWaiter } from './list-waiter.js';
import { notFound } from './not-found.js';
import { Router } from './router.js';
import type { Selection } from './selection.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';
import { Streams } from './streams.js';
import { WatchIndex } from './watch-index.js';

/** Lists resources, and finds the server for a URI. URIs are never renamed: the first server to list one gets it. */
@injectable()
export class Resources {
  readonly #watches: WatchIndex;
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(ListWaiter) private readonly waiter: ListWaiter,
    @inject(Router) private readonly router: Router,
    @inject(Streams) private readonly streams: Streams,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
    @inject(INTERNAL_TOKENS.BigIntegers) bigIntegers: boolean,
  ) {
    this.#copyOf = copier(bigIntegers);
    this.#watches = new WatchIndex(servers, router.links.added$);
  }

  /** For a server that has not answered within `waitMs`, this gives the lists that all callers share. */
  async list(selection: Selection, options: ListOptions): Promise<ServerResources[]> {
    checkOptions('A listing', options, { waitMs: rules.wait }, 'INVALID_ARGUMENTS');
    const own = new Map<ServerEntry, Lists>();
    const listings = selection
      .candidates()
      .map((entry) =>
        this.waiter.listed(selection, 'resources', {}, (view) => own.set(entry, view.listsOf(entry)), entry.name),
      );
    await settledWithin(Promise.allSettled(listings), options.waitMs ?? Infinity);
    this.servers.assertOpen();
    return selection.shown().map((entry) => {
      const lists = own.get(entry) ?? entry.connection.catalogue;
      return {
        server: entry.name,
        resources: [...lists.list('resources').items.values()].map(this.#copyOf),
        resourceTemplates: [...lists.list('resourceTemplates').items.values()].map(this.#copyOf),
      };
    });
  }

  listUris(selection: Selection, options: ListOptions): Promise<string[]> {
    return this.waiter.listed(selection, 'resources', options, (view) => [
      ...new Set(selection.shown().flatMap((entry) => [...view.listsOf(entry).list('resources').items.keys()])),
    ]);
  }

  /**
   * A listed URI comes before a template, and a template with more fixed text before one with less. No server is found
   * if the templates are too many or too alike to search within the limit.
   */
  find(selection: Selection, uri: string, view?: CallerView): ServerEntry | undefined {
    const entries = selection.shown();
    const listsOf = (entry: ServerEntry): Lists => view?.listsOf(entry) ?? entry.connection.catalogue;
    const lister = entries.find((entry) => entry.isListed && listsOf(entry).list('resources').items.has(uri));
    if (lister) return lister;
    const byTemplate = (): ServerEntry | undefined => {
      let best: { entry: ServerEntry; fixedLength: number } | undefined;
      for (const entry of entries) {
        const templates = listsOf(entry).list('resourceTemplates').items;
        spend(templates.size);
        for (const template of templates.values()) {
          const pattern = patternOf(template);
          const { fixedLength } = pattern;
          if (fixedLength > (best?.fixedLength ?? -1) && pattern.matches(uri)) best = { entry, fixedLength };
        }
      }
      return best?.entry;
    };
    return new StepLimit(MAX_LOOKUP_STEPS).run(byTemplate, () => undefined);
  }

  /** If no server offers the URI yet, this waits for pending lists. An abort or the manager's close ends the wait. */
  route(
    selection: Selection,
    request: Request,
    uri: string,
    server: string | undefined,
  ): RequestRoute | Promise<RequestRoute> {
    if (typeof uri !== 'string') throw new PatchbayError('INVALID_ARGUMENTS', "A resource's URI must be text.");
    if (server !== undefined) return this.router.routeToServer(selection, server);
    request.cancelOn(this.servers.closed, true);
    return this.#owner(selection, uri, undefined, request.signal).then(({ name }) => ({
      target: this.router.target(name),
    }));
  }

  async #owner(
    selection: Selection,
    uri: string,
    server: string | undefined,
    signal: AbortSignal,
  ): Promise<ServerEntry> {
    if (server !== undefined) return this.waiter.server(selection, server);
    const isFound = (): boolean => this.#candidates(selection, uri).length > 0;
    this.servers.assertOpen();
    if (!(await this.waiter.search(isFound))) await this.waiter.awaitLists(selection, 'resources', isFound, signal);
    const view = await this.waiter.viewOf('resources', selection.shown(), signal);
    const [entry, rival] = await this.waiter.search(() => this.#candidates(selection, uri, view));
    if (entry && rival) {
      const problem = `${quoted(uri)} may mean a resource of ${quoted(entry.name)} or of ${quoted(rival.name)}`;
      throw new PatchbayError('INVALID_ARGUMENTS', `${problem}. Say which with the "server" option.`);
    }
    if (entry) return entry;
    const message = `No server lists the resource ${quoted(uri)} or a template for it. Give the "server" option to ask one anyway.`;
    throw notFound(selection, 'NOT_FOUND', message);
  }

  /** Follows the URI's server, also when it joins later or is replaced. It completes when the manager closes. */
  watch(selection: Selection, uri: string, server: string | undefined): Observable<ResourceUpdate> {
    return defer(() => {
      const stop = new AbortController();
      this.#owner(selection, uri, server, stop.signal).catch((error: unknown) => {
        if (!stop.signal.aborted) this.logger.warn(`Nothing can be watched yet. ${messageOf(error)}`);
      });
      // A server also enters a toolset when its tools change.
      const toolChanges$ = selection.filter ? this.streams.published.observe() : EMPTY;
      return merge(toolChanges$, this.#watches.routeChanges(uri, server)).pipe(
        map(() => soleOf(server === undefined ? this.#candidates(selection, uri) : selection.shown(server))),
        // While no server lists the URI, as when a file is deleted, the watch stays on its last server.
        filter((entry) => entry !== undefined),
        distinctUntilChanged(),
        switchMap((entry) => this.router.clientOf(entry).watchResource(uri)),
        filter((update) => selection.shows(update.server)),
        finalize(() => stop.abort()),
      );
    });
  }

  /** The server that offers a URI, and those that have linked to it. */
  #candidates(selection: Selection, uri: string, view?: CallerView): ServerEntry[] {
    const linkers = this.router.links.serversOf(uri).flatMap((name) => selection.shown(name));
    return [...new Set([this.find(selection, uri, view), ...linkers])].filter((entry) => entry !== undefined);
  }
}

const soleOf = <Item>(items: Item[]): Item | undefined => (items.length === 1 ? items[0] : undefined);
