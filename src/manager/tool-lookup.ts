import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Lists } from '../connection/server-list.js';
import { aborted, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { ReadScope, ResolveScope, ToolScope } from '../contracts/tool-provider.js';
import { spellTool } from '../registry/spelling.js';
import { untilAborted } from '../support/async/waiting.js';
import { localNameOf } from '../support/mcp/providers.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { CallerView } from './caller-view.js';
import { ListWaiter } from './list-waiter.js';
import { lockMismatch, unknownName, withinNameLength } from './not-found.js';
import { Publisher } from './publisher.js';
import type { Selection } from './selection.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

/** How long a lazy server that a look-up has started gets to claim a name that a later server also offers. */
const RIVAL_START_MS = 3000;
/** Bounds the work of splitting a name as `<server>__<tool>`. */
const MAX_SERVER_NAME_CHARS = 1000;

const SCOPE_RULES: Rules<ToolScope> = { server: rules.text, audience: rules.oneOf(['model', 'app']) };
const READ_RULES: Rules<ReadScope> = {
  ...SCOPE_RULES,
  reader: rules.custom('an object', (value) => Object(value) === value),
};
const RESOLVE_RULES: Rules<ResolveScope> = {
  ...SCOPE_RULES,
  prefer: rules.oneOf(['exposed', 'original']),
  wait: rules.boolean,
  signal: rules.signal,
};

/** A server, the original name of a tool that it may have, and the name that a toolset must show for that tool. */
type ToolCandidate = readonly [entry: ServerEntry, originalName: string, shownAs?: string];
type ListsOfServer = (entry: ServerEntry) => Lists | Promise<Lists>;

const hasPerCallerTools = (entry: ServerEntry): boolean => entry.hasPerCallerTools;

/** Reads and finds the tools that the current caller may see: the published ones, and its own private lists. */
@injectable()
export class ToolLookup {
  readonly #lastListed = new WeakMap<object, WeakMap<ServerEntry, Lists>>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(ListWaiter) private readonly waiter: ListWaiter,
  ) {}

  get hasPerCallerTools(): boolean {
    return this.servers.entries.some(hasPerCallerTools);
  }

  known(selection: Selection, scope: ReadScope): readonly RegisteredTool[] {
    checkOptions('tools', scope, READ_RULES, 'INVALID_ARGUMENTS');
    const own = selection
      .candidates(scope.server)
      .filter(hasPerCallerTools)
      .map((entry) => {
        const { catalogue, callerLists } = entry.connection;
        const credentials = catalogue.credentials?.currentIfKnown();
        const last = credentials === undefined && scope.reader && this.#lastListed.get(scope.reader)?.get(entry);
        return [entry, last || callerLists.lastOf(credentials)] as const;
      });
    return selection.presentAll(this.#read(new CallerView(this.publisher, new Map(own)), scope));
  }

  async list(selection: Selection, scope: ReadScope): Promise<readonly RegisteredTool[]> {
    checkOptions('listTools', scope, READ_RULES, 'INVALID_ARGUMENTS');
    const entries = selection.candidates(scope.server);
    const view = await this.waiter.viewOf('tools', entries);
    if (scope.reader) {
      const last = this.#lastListed.get(scope.reader) ?? new WeakMap();
      for (const [entry, lists] of view.own) last.set(entry, lists);
      this.#lastListed.set(scope.reader, last);
    }
    this.publisher.releaseHeld(entries);
    return selection.presentAll(this.#read(view, scope));
  }

  async resolve(selection: Selection, name: string, scope: ResolveScope): Promise<RegisteredTool> {
    checkOptions('resolveTool', scope, RESOLVE_RULES, 'INVALID_ARGUMENTS');
    if (typeof name !== 'string') throw new PatchbayError('INVALID_ARGUMENTS', "A tool's name must be text.");
    this.servers.assertOpen();
    const { signal } = scope;
    return untilAborted(this.#resolve(selection, withinNameLength(name), scope), signal, aborted);
  }

  async #resolve(selection: Selection, name: string, scope: ResolveScope): Promise<RegisteredTool> {
    const { server, wait = true, signal } = scope;
    const find = (listsFor: ListsOfServer): Promise<RegisteredTool | undefined> =>
      this.#find(selection, name, scope, listsFor);
    // The failure of a server that a toolset does not show yet must not reveal it.
    const quietly = (entry: ServerEntry, listing: Promise<Lists>): Promise<Lists> =>
      selection.shows(entry.name) ? listing : listing.catch(() => entry.connection.catalogue);
    const known = await find((entry) =>
      entry.hasPerCallerTools ? quietly(entry, entry.connection.callerLists.get('tools')) : entry.connection.catalogue,
    );
    if (known) return known;
    if (server !== undefined) await (wait ? this.waiter.server(selection, server) : selection.get(server));
    if (!wait) throw await this.#notFound(selection, name, scope);
    // If the scope or the name says which server is meant, wait for that server's list alone.
    const listed = await find((entry) => quietly(entry, this.waiter.toolsOf(entry)));
    if (listed) return listed;
    // Otherwise it can only be an exposed name that is not assigned yet. A private tool is named when it is listed.
    const view = await (server === undefined
      ? this.waiter.awaitName(selection, 'tools', spellTool(name), signal, RIVAL_START_MS)
      : this.waiter
          .whenListed(selection, { server })
          .then(() => this.waiter.viewOf('tools', this.servers.select(server))));
    view?.tools(server);
    const found = await find((entry) => view?.listsOf(entry) ?? entry.connection.catalogue);
    if (found) return found;
    throw view?.failureOf(selection.shown()) ?? (await this.#notFound(selection, name, scope, view));
  }

  async #find(
    selection: Selection,
    name: string,
    scope: ResolveScope,
    listsFor: ListsOfServer,
  ): Promise<RegisteredTool | undefined> {
    for (const [entry, originalName, shownAs] of this.#candidates(selection, name, scope)) {
      const tool = (await listsFor(entry)).list('tools').items.get(originalName);
      const shown =
        tool && isVisibleTo(scope.audience ?? 'model', tool) && selection.present(this.#registered(entry, tool));
      if (shown && (shownAs ?? shown.name) === shown.name) return shown;
    }
    return undefined;
  }

  /** What a name may mean, in the order of precedence. */
  #candidates(selection: Selection, name: string, { server, prefer }: ResolveScope): ToolCandidate[] {
    const { tools } = this.publisher;
    const { filter } = selection;
    const candidate = (server: string, originalName: string, shownAs?: string): ToolCandidate[] =>
      selection.candidates(server).map((entry) => [entry, originalName, filter && shownAs]);
    const exposedAs = (exposed: string): ToolCandidate[] => {
      const published = selection.route('tools', exposed);
      if (published) return candidate(published.server, published.originalName);
      // What is left is a private tool, or one that is not listed now.
      const renamed = filter?.renamed(exposed);
      const inManager = renamed?.tool ?? exposed;
      const owner = tools.route(inManager) ? undefined : tools.nameTable.ownerOf(inManager);
      return [
        ...(renamed ? candidate(renamed.server, renamed.tool, exposed) : []),
        ...(owner ? candidate(owner.server, owner.originalName, exposed) : []),
      ];
    };
    const separators = [...name.slice(0, MAX_SERVER_NAME_CHARS).matchAll(/(?=__)/g)];
    const qualified = separators.flatMap(({ index }) => candidate(name.slice(0, index), name.slice(index + 2)));
    if (server === undefined) {
      // An original name counts only if it was respelled. If it was remapped, it belongs to another server.
      const respelled = exposedAs(spellTool(name)).filter(([, originalName]) => originalName === name);
      const holder = this.servers.find(filter?.renamed(name)?.server ?? tools.nameTable.holderOf(name) ?? '');
      // A name stays with its server while that is down, even if it reads as another server's `<server>__<tool>`.
      const others = [...qualified, ...respelled].filter(([entry]) => !holder || holder.isListed || holder === entry);
      return [...exposedAs(name), ...others];
    }
    const original = candidate(server, name);
    const own = prefer === 'original' ? [...original, ...exposedAs(name)] : [...exposedAs(name), ...original];
    return [...own, ...qualified].filter(([owner]) => owner.name === server);
  }

  async #notFound(
    selection: Selection,
    name: string,
    { server, audience, prefer, wait = true }: ResolveScope,
    view?: CallerView,
  ): Promise<PatchbayError> {
    // A look-up that does not wait is a probe, of which one listing may make thousands, so it gets no suggestions.
    if (server === undefined) {
      const explain = (): PatchbayError =>
        unknownName(selection, this.publisher, 'tools', name, { suggests: wait, view });
      return wait ? this.waiter.search(explain) : explain();
    }
    const mismatch = lockMismatch(selection, 'tools', name, { server, view });
    if (mismatch) return mismatch;
    const tools = await this.list(selection, { server, audience });
    const names = tools.map((tool) => (prefer === 'original' ? localNameOf(tool) : tool.name));
    const message = `The server ${quoted(server)} has no tool ${quoted(name)}.${suggestionFor(name, names)}`;
    return new PatchbayError('TOOL_NOT_FOUND', message, { server });
  }

  #read(view: CallerView, { server, audience }: ToolScope): readonly RegisteredTool[] {
    // This also gives names to the caller's private tools.
    const forModels = view.tools(server);
    if (audience !== 'app') return forModels;
    const named = this.servers.select(server).filter(({ name }) => this.publisher.order.isNamed(name));
    return named.flatMap((entry) =>
      [...view.listsOf(entry).list('tools').items.values()]
        .filter((tool) => isVisibleTo('app', tool))
        .map((tool) => this.#registered(entry, tool)),
    );
  }

  #registered({ name: server }: ServerEntry, tool: Tool): RegisteredTool {
    return this.publisher.tools.copyOf(this.publisher.toolOf(server, tool));
  }
}
