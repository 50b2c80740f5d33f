import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { distinctUntilChanged, endWith, ignoreElements, map, merge, type Observable, Subject, takeUntil } from 'rxjs';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { aborted, PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool, ServerStatus } from '../contracts/events.js';
import type { SearchOptions, SearchResult } from '../contracts/search.js';
import type { ClientManager } from '../manager/client-manager.js';
import type { OwnTools } from '../manager/own-tools.js';
import { assertNotRounded, repairArguments } from '../schema/repair.js';
import { withNumericBounds } from '../support/json/numeric-bounds.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { checkOptions, rules } from '../support/options/check.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { untilAborted } from '../support/async/waiting.js';
import { agentTool } from './agent-tool.js';
import { managementTools } from './management-tools.js';
import type { AgentTool, ServerSummary } from './types.js';

/**
 * One agent's view of a manager: six small tools with which to find the rest, and the tools of its active server.
 * It holds no subscription or connection, so it needs no closing.
 */
export class ServerManager {
  /** Replays what `getAllTools()` gives, emits whenever that changes, and completes when the manager closes. */
  readonly tools$: Observable<readonly AgentTool[]>;
  readonly manager: ClientManager;
  readonly #tools: OwnTools;
  readonly #managementTools: readonly AgentTool[];
  readonly #chosen$ = new Subject<void>();
  readonly #offered = new WeakMap<RegisteredTool, AgentTool>();
  #chosen: string | undefined;
  /** Choices are numbered as they are asked for, so that a slow connect cannot undo a later choice. */
  #choicesAsked = 0;
  #choiceInForce = 0;

  constructor(manager: ClientManager) {
    this.manager = manager;
    this.#tools = manager.createOwnTools();
    this.#managementTools = managementTools({
      list: async () => this.#summaries(await this.#tools.list()),
      search: (query, limit) => this.searchTools(query, { limit }),
      connect: (server, signal) => this.connectToServer(server, { signal }),
      active: async () => {
        const name = this.getActiveServer();
        if (name === undefined) return undefined;
        const { instructions } = manager.getClient(name);
        return { name, tools: this.#offer(await this.#tools.list(name)), instructions };
      },
      disconnect: () => this.disconnectFromServer(),
      use: async (server, name, input, options) => {
        const tool = await this.#find(server, name, ['name', 'originalName'], options);
        assertNotRounded(input, tool.inputSchema);
        return this.#call(tool, repairArguments(input, tool.inputSchema), options);
      },
    });
    this.tools$ = merge(this.#chosen$, manager.tools$).pipe(
      map(() => this.getAllTools()),
      distinctUntilChanged((a, b) => a.length === b.length && a.every((tool, index) => tool === b[index])),
      takeUntil(manager.toolChanges$.pipe(ignoreElements(), endWith(true))),
    );
  }

  /** Indexes every server. It starts only the lazy ones that have no usable catalogue. */
  async initialize(): Promise<void> {
    await this.manager.searchTools('', { limit: 1 });
    await this.#tools.list();
  }

  /** Best first. A score from 0 to 1 says how well the query is matched, whatever the other results are. */
  searchTools(query: string, options?: SearchOptions): Promise<SearchResult[]> {
    return this.manager.searchTools(query, options);
  }

  /** Every registered server, failed ones too. It starts none and waits for none. */
  listServers(): ServerSummary[] {
    return this.#summaries(this.#tools.known);
  }

  /**
   * Makes a server the active one, and gives its tools. A lazy server with a catalogue still starts only at its first
   * call. If this rejects, the active server stays as it was.
   */
  async connectToServer(name: string, options?: { readonly signal?: AbortSignal }): Promise<AgentTool[]> {
    checkOptions('connectToServer', options, { signal: rules.signal }, 'INVALID_ARGUMENTS');
    const choice = ++this.#choicesAsked;
    const tools = await untilAborted(this.#awaitTools(name), options?.signal, aborted);
    this.#choose(name, choice);
    return this.#offer(tools);
  }

  /** A server that is no longer registered is not active. */
  getActiveServer(): string | undefined {
    return this.#statuses().find(({ name }) => name === this.#chosen)?.name;
  }

  /** Withdraws the active server's tools and gives its name. The connection stays, since others may be using it. */
  disconnectFromServer(): string | undefined {
    const name = this.getActiveServer();
    this.#choose(undefined, ++this.#choicesAsked);
    return name;
  }

  /** Calls a tool by its original name, or else its exposed one, and leaves the active server alone. */
  async useToolFromServer(
    server: string,
    tool: string,
    input?: ToolArguments,
    options?: CallOptions,
  ): Promise<CallToolResult> {
    checkOptions('useToolFromServer', options, REQUEST_RULES, 'INVALID_ARGUMENTS');
    return this.#call(await this.#find(server, tool, ['originalName', 'name'], options), input, options);
  }

  getServerManagementTools(): AgentTool[] {
    return [...this.#managementTools];
  }

  getActiveServerTools(): AgentTool[] {
    return this.#chosen === undefined
      ? []
      : this.#offer(this.#tools.known.filter(({ server }) => server === this.#chosen));
  }

  /** The management tools, and then the active server's. */
  getAllTools(): AgentTool[] {
    return [...this.#managementTools, ...this.getActiveServerTools()];
  }

  /** @internal `getAllTools()` for code that can wait, and so gets the present caller's private tools. */
  async listAllTools(): Promise<AgentTool[]> {
    const active = this.#chosen === undefined ? [] : await this.#tools.list(this.#chosen);
    return [...this.#managementTools, ...this.#offer(active)];
  }

  /** Only among the tools that models are offered: the manager would also call one that is only for apps. */
  async #find(
    server: string,
    name: string,
    fields: readonly ('name' | 'originalName')[],
    options: CallOptions | undefined,
  ): Promise<RegisteredTool> {
    const among = (tools: readonly RegisteredTool[]): RegisteredTool | undefined =>
      fields.flatMap((field) => tools.find((tool) => tool[field] === name) ?? [])[0];
    const known = among(await untilAborted(this.#tools.list(server), options?.signal, aborted));
    if (known) return known;
    const tools = await untilAborted(this.#awaitTools(server), options?.signal, aborted);
    const found = among(tools);
    if (found) return found;
    const suggestion = suggestionFor(name, new Set(tools.map((tool) => tool[fields[0]!])));
    throw new PatchbayError(
      'TOOL_NOT_FOUND',
      `The server ${quoted(server)} has no tool ${quoted(name)}.${suggestion}`,
      {
        server,
      },
    );
  }

  #call(
    { server, originalName }: RegisteredTool,
    args?: ToolArguments,
    options?: CallOptions,
  ): Promise<CallToolResult> {
    return this.manager.executeTool(originalName, args, { ...options, server });
  }

  async #awaitTools(server: string): Promise<readonly RegisteredTool[]> {
    const client = this.manager.getClient(server);
    const hasFailed = this.#statuses().some(({ name, state }) => name === server && state === 'failed');
    await (hasFailed ? client.connect() : client.listTools());
    const tools = await this.#tools.list(server);
    if (tools.length > 0) return tools;
    // At start-up, names wait briefly for earlier servers. A search of one server ends when that server has its own.
    await this.manager.searchTools('', { server, limit: 0 });
    return this.#tools.list(server);
  }

  #summaries(tools: readonly RegisteredTool[]): ServerSummary[] {
    const statuses = this.#statuses();
    const names = new Map(statuses.map(({ name }): [string, string[]] => [name, []]));
    for (const tool of tools) names.get(tool.server)?.push(tool.name);
    return statuses.map((status) => ({
      ...status,
      description: this.manager.getClient(status.name).description,
      tools: names.get(status.name) ?? [],
      active: status.name === this.#chosen,
    }));
  }

  #choose(name: string | undefined, choice: number): void {
    if (choice < this.#choiceInForce) return;
    this.#choiceInForce = choice;
    this.#chosen = name;
    this.#chosen$.next();
  }

  #offer(tools: readonly RegisteredTool[]): AgentTool[] {
    return tools.map((tool) => {
      const name = this.#offeredName(tool, tools);
      if (this.#offered.get(tool)?.name !== name) this.#offered.set(tool, this.#wrap(tool, name));
      return this.#offered.get(tool)!;
    });
  }

  /** A server's tool may have a management tool's name, as when the server is itself a gateway. */
  #offeredName({ name }: RegisteredTool, siblings: readonly RegisteredTool[]): string {
    if (!this.#managementTools.some((tool) => tool.name === name)) return name;
    let suffix = 2;
    while (siblings.some((tool) => tool.name === `${name}_${suffix}`)) suffix++;
    return `${name}_${suffix}`;
  }

  #wrap({ server, originalName, title, description, inputSchema }: RegisteredTool, name: string): AgentTool {
    const definition = { name, description: description ?? title ?? '', inputSchema: withNumericBounds(inputSchema) };
    return agentTool(definition, (args, options) => this.useToolFromServer(server, originalName, args, options));
  }

  #statuses(): readonly ServerStatus[] {
    return replayed(this.manager.servers$);
  }
}

/** The list that a stream replays to a new subscriber. */
function replayed<Item>(stream: Observable<readonly Item[]>): readonly Item[] {
  let current: readonly Item[] = [];
  stream.subscribe((items) => (current = items)).unsubscribe();
  return current;
}
