import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { withheldIn } from '../connection/definitions.js';
import type { Lists } from '../connection/server-list.js';
import type { Registered, RegisteredPrompt, RegisteredTool } from '../contracts/events.js';
import type { ById, Named } from '../registry/registry.js';
import { isSameList } from '../support/json/json.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import type { ToolFilter } from '../toolsets/tool-filter.js';
import type { CallerView } from './caller-view.js';
import type { Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';
import type { ServerTable } from './server-table.js';

export type NamedKind = 'tools' | 'prompts';

/**
 * The servers, tools and prompts that a toolset shows now. Every list, look-up and error goes through one. Without a
 * filter, it is the manager's own, and shows everything.
 */
export class Selection {
  readonly #toolsBySection = new WeakMap<object, ById<RegisteredTool>>();
  /** The servers on which some caller's list has had a tool of the set. */
  readonly #seenWithTools = new Set<string>();
  readonly #shownByList = new WeakMap<object, readonly RegisteredTool[]>();
  /** The tools that were found by name since the last change. */
  readonly #routes = new Map<string, RegisteredTool>();
  #changeCount: number | undefined;
  #lastShown: readonly RegisteredTool[] = [];

  constructor(
    private readonly servers: ServerTable,
    private readonly publisher: Publisher,
    readonly filter?: ToolFilter,
    private readonly checkSelectors?: () => void,
  ) {}

  /** A toolset subscribes to nothing, so it catches up with the manager's changes when it is used. */
  refresh(): void {
    if (this.#changeCount === this.publisher.changeCount) return;
    this.#changeCount = this.publisher.changeCount;
    this.#routes.clear();
    this.checkSelectors?.();
  }

  /** The servers that may have a tool in the set: all of them, or the one that is named. Only these are started. */
  candidates(server?: string): ServerEntry[] {
    return this.servers.select(server).filter(({ name }) => this.filter?.mayInclude(name) ?? true);
  }

  /** The servers that are shown: all of them, or the one that is named. */
  shown(server?: string): ServerEntry[] {
    return this.servers.select(server).filter(({ name }) => this.shows(name));
  }

  /** A hidden server gets the error of an unknown one. */
  get(server: string): ServerEntry {
    return this.servers.get(server, this.filter && ((name) => this.shows(name)));
  }

  shows(server: string): boolean {
    if (!this.filter || this.toolsOf(server).size > 0) return true;
    const entry = this.servers.find(server);
    if (!entry || !this.filter.mayInclude(server)) return false;
    if (this.publisher.hasAllToolsOf(entry))
      return this.#hasToolForViews(entry) || this.withheld('tools', entry).length > 0;
    return this.filter.expects(server) || (entry.hasPerCallerTools && this.#seenWithTools.has(server));
  }

  /** A tool that is only for MCP Apps' views is not published, and is in a toolset like any other. */
  #hasToolForViews({ name, connection }: ServerEntry): boolean {
    const { items } = connection.catalogue.list('tools');
    const { publisher } = this;
    if (items.size === publisher.tools.entriesOf(name).size) return false;
    return [...items.values()].some(
      (tool) => !isVisibleTo('model', tool) && this.present(publisher.toolOf(name, tool)),
    );
  }

  /** What a lock withholds of one server, as it would be shown here by its locked definition. */
  withheld(
    kind: NamedKind,
    { name, connection }: ServerEntry,
    lists: Lists = connection.catalogue,
  ): Registered<Named>[] {
    const { lock } = connection.server;
    if (!lock) return [];
    return withheldIn(lists.list(kind)).flatMap((original): Registered<Named> | [] => {
      const definition = lock.definitionOf(kind, original);
      if (kind === 'prompts') return this.shows(name) ? this.publisher.prompts.entryFor(name, definition) : [];
      const tool = this.publisher.toolOf(name, definition as Tool);
      return this.filter ? (this.filter.apply(tool)?.tool ?? []) : tool;
    });
  }

  /** A tool of the manager as it is shown here, or `undefined` if it is hidden. */
  present(tool: RegisteredTool): RegisteredTool | undefined {
    if (!this.filter) return tool;
    const shown = this.filter.apply(tool)?.tool;
    if (shown) this.#seenWithTools.add(tool.server);
    return shown;
  }

  /** The whole list stays the same array until a tool of the set changes. */
  presentAll(tools: readonly RegisteredTool[]): readonly RegisteredTool[] {
    if (!this.filter) return tools;
    this.refresh();
    const known = this.#shownByList.get(tools);
    if (known) return known;
    if (!this.publisher.tools.isAll(tools)) return Object.freeze(tools.flatMap((tool) => this.present(tool) ?? []));
    // By server, so that only the tools of a server that has changed are matched again.
    const shown = Object.freeze(tools.flatMap((tool) => this.toolsOf(tool.server).get(tool.originalName) ?? []));
    if (!isSameList(this.#lastShown, shown)) this.#lastShown = shown;
    this.#shownByList.set(tools, this.#lastShown);
    return this.#lastShown;
  }

  /** What is shown of a caller's tools or prompts. */
  named(kind: 'tools', view: CallerView): readonly RegisteredTool[];
  named(kind: 'prompts', view: CallerView): readonly RegisteredPrompt[];
  named(kind: NamedKind, view: CallerView): readonly Registered<Named>[];
  named(kind: NamedKind, view: CallerView): readonly Registered<Named>[] {
    return kind === 'tools' ? this.presentAll(view.tools()) : view.prompts().filter(({ server }) => this.shows(server));
  }

  /** One server's published tools as they are shown, by original name. It is the same map until the server's list changes. */
  toolsOf(server: string): ById<RegisteredTool> {
    const { tools } = this.publisher;
    const section = tools.entriesOf(server);
    let shown = this.#toolsBySection.get(section);
    if (!shown) {
      const entries = this.filter?.mayInclude(server) === false ? [] : [...section.values()];
      const presented = entries.flatMap((entry) => this.present(tools.copyOf(entry)) ?? []);
      this.#toolsBySection.set(section, (shown = new Map(presented.map((tool) => [tool.originalName, tool]))));
    }
    return shown;
  }

  /** The published tool or prompt that is shown under this name, as the manager has it. */
  route(kind: NamedKind, name: string): Registered<Named> | undefined {
    if (!this.filter || kind === 'prompts') {
      const found = this.publisher[kind].route(name);
      return found && this.shows(found.server) ? found : undefined;
    }
    this.refresh();
    let found = this.#routes.get(name);
    if (!found && (found = this.#findTool(this.filter, name))) this.#routes.set(name, found);
    return found;
  }

  #findTool(filter: ToolFilter, name: string): RegisteredTool | undefined {
    const { tools } = this.publisher;
    const renamed = filter.renamed(name);
    const likely = renamed
      ? [tools.entriesOf(renamed.server).get(renamed.tool), tools.route(renamed.tool)]
      : [tools.route(name)];
    const found = likely.find((tool) => tool && filter.apply(tool)?.tool.name === name);
    if (found || !filter.renames) return found;
    // What is left is a tool that was remapped, because an override has taken its name.
    const remapped = this.presentAll(tools.all).find((tool) => tool.name === name);
    return remapped && tools.entriesOf(remapped.server).get(remapped.originalName);
  }
}
