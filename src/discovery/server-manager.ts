import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import {
  defer,
  distinctUntilChanged,
  endWith,
  ignoreElements,
  map,
  merge,
  type Observable,
  Subject,
  takeUntil,
} from 'rxjs';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { aborted } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import type { SearchOptions, SearchResult } from '../contracts/search.js';
import type { ToolProvider } from '../contracts/tool-provider.js';
import type { ClientManager } from '../manager/client-manager.js';
import { assertNotRounded, repairArguments } from '../schema/repair.js';
import { untilAborted } from '../support/async/waiting.js';
import { withNumericBounds } from '../support/json/numeric-bounds.js';
import { asOneCall, internalsOf } from '../support/mcp/internals.js';
import { instructionsOf } from '../support/mcp/look-ups.js';
import { callByLocalName, localNameOf, summarize } from '../support/mcp/providers.js';
import { checkOptions, rules } from '../support/options/check.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { type AgentTool, agentTool } from './agent-tool.js';
import { managementTools } from './management-tools.js';
import type { ServerSummary } from './reports.js';

class ActiveServer {
  readonly changed$ = new Subject<void>();
  name: string | undefined;
  /** Changes are numbered as requested, so that a slow connect cannot undo a later change. */
  latestRequest = 0;
  #appliedRequest = 0;

  set(name: string | undefined, request: number): void {
    if (request < this.#appliedRequest) return;
    this.#appliedRequest = request;
    this.name = name;
    this.changed$.next();
  }
}

const activeServers = new WeakMap<object, ActiveServer>();

/**
 * One agent's view of a manager or toolset: six management tools with which to find the rest, and the tools of its
 * active server. It holds no subscription or connection, so it needs no closing.
 */
export class ServerManager<Provider extends ToolProvider = ClientManager> {
  /** Replays what `getAllTools()` gives, emits whenever that changes, and completes when the manager closes. */
  readonly tools$: Observable<readonly AgentTool[]>;
  readonly manager: Provider;
  readonly #managementTools: readonly AgentTool[];
  readonly #offered = new WeakMap<RegisteredTool, AgentTool>();
  #active = new ActiveServer();

  constructor(manager: Provider) {
    this.manager = manager;
    this.#managementTools = managementTools({
      list: async (signal) => {
        // A model would take the list for complete, and never ask for a server that it leaves out.
        if (internalsOf(manager)?.mayShowMoreServers?.()) await manager.whenListed({ signal });
        return this.#summaries(await manager.listTools({ reader: this.#active }));
      },
      toolNames: async (server, signal) => {
        await manager.whenListed({ server, signal });
        return (await manager.listTools({ server, reader: this.#active })).map(({ name }) => name);
      },
      search: (query, limit) => this.searchTools(query, { limit }),
      instructions: (servers) => instructionsOf(manager, servers),
      connect: (server, signal) => this.connectToServer(server, { signal }),
      active: async () => {
        const [server] = this.#active.name === undefined ? [] : manager.servers({ server: this.#active.name });
        return server && { ...server, tools: await this.#listOffered(server.name) };
      },
      disconnect: () => this.disconnectFromServer(),
      use: async (server, name, input, options) => {
        const tool = await manager.resolveTool(name, { server, signal: options.signal });
        assertNotRounded(input, tool.inputSchema);
        return manager.executeTool(tool, repairArguments(input, tool.inputSchema), options);
      },
    });
    this.tools$ = merge(
      defer(() => this.#active.changed$),
      manager.toolChanges$,
      manager.servers$,
    ).pipe(
      map(() => this.getAllTools()),
      distinctUntilChanged((a, b) => a.length === b.length && a.every((tool, index) => tool === b[index])),
      takeUntil(manager.toolChanges$.pipe(ignoreElements(), endWith(true))),
    );
  }

  /** @internal Those of one `agent` share their active server, whatever their provider. */
  static of<Provider extends ToolProvider>(agent: object, provider: Provider): ServerManager<Provider> {
    const servers = new ServerManager(provider);
    servers.#active = activeServers.get(agent) ?? servers.#active;
    activeServers.set(agent, servers.#active);
    return servers;
  }

  /** Indexes every server. It starts only the lazy ones that have no usable catalogue. */
  async initialize(): Promise<void> {
    await this.manager.searchTools('', { limit: 1 });
    await this.manager.listTools({ reader: this.#active });
  }

  /** Returns the best matches first. Each has a score from 0 to 1 that does not depend on the other results. */
  searchTools(query: string, options?: SearchOptions): Promise<SearchResult[]> {
    return this.manager.searchTools(query, options);
  }

  /** Every registered server, failed ones too. It starts none and waits for none. */
  listServers(): ServerSummary[] {
    return this.#summaries(this.manager.tools({ reader: this.#active }));
  }

  /**
   * Makes a server the active one, and returns its tools. A lazy server with a cached catalogue still starts only at
   * its first call. If this rejects, the active server does not change.
   */
  async connectToServer(name: string, options?: { readonly signal?: AbortSignal }): Promise<AgentTool[]> {
    checkOptions('connectToServer', options, { signal: rules.signal }, 'INVALID_ARGUMENTS');
    const request = ++this.#active.latestRequest;
    await this.manager.whenListed({ server: name, signal: options?.signal });
    const tools = await untilAborted(this.#listOffered(name), options?.signal, aborted);
    this.#active.set(name, request);
    return tools;
  }

  /** A server that is no longer registered is not active. */
  getActiveServer(): string | undefined {
    return this.#active.name === undefined ? undefined : this.manager.servers({ server: this.#active.name })[0]?.name;
  }

  /** Stops offering the active server's tools, and returns its name. The connection stays open for other users. */
  disconnectFromServer(): string | undefined {
    const name = this.getActiveServer();
    this.#active.set(undefined, ++this.#active.latestRequest);
    return name;
  }

  /** Calls a tool by a toolset's name for it, its original name or its exposed one, and leaves the active server alone. */
  async useToolFromServer(
    server: string,
    tool: string,
    input?: ToolArguments,
    options?: CallOptions,
  ): Promise<CallToolResult> {
    checkOptions('useToolFromServer', options, REQUEST_RULES, 'INVALID_ARGUMENTS');
    return callByLocalName(this.manager, server, tool, input, options);
  }

  getServerManagementTools(): AgentTool[] {
    return [...this.#managementTools];
  }

  getActiveServerTools(): AgentTool[] {
    return this.#active.name === undefined
      ? []
      : this.#offer(this.manager.tools({ server: this.#active.name, reader: this.#active }));
  }

  /** The management tools, and then the active server's. */
  getAllTools(): AgentTool[] {
    return [...this.#managementTools, ...this.getActiveServerTools()];
  }

  /** Like `getAllTools`, but it fetches the caller's private tools, for a server whose `headers` are asynchronous. */
  async listAllTools(): Promise<AgentTool[]> {
    return [
      ...this.#managementTools,
      ...(this.#active.name === undefined ? [] : await this.#listOffered(this.#active.name)),
    ];
  }

  async #listOffered(server: string): Promise<AgentTool[]> {
    return this.#offer(await this.manager.listTools({ server, reader: this.#active }));
  }

  #summaries(tools: readonly RegisteredTool[]): ServerSummary[] {
    const servers = summarize(this.manager, tools, ({ name }) => name);
    return servers.map((server) => ({ ...server, active: server.name === this.#active.name }));
  }

  #offer(tools: readonly RegisteredTool[]): AgentTool[] {
    return tools.map((tool) => {
      const name = this.#offeredName(tool, tools);
      if (this.#offered.get(tool)?.name !== name) this.#offered.set(tool, this.#wrap(tool, name));
      return this.#offered.get(tool)!;
    });
  }

  /** Adds a suffix if a server's tool has a management tool's name, as when that server is itself a gateway. */
  #offeredName({ name }: RegisteredTool, siblings: readonly RegisteredTool[]): string {
    if (!this.#managementTools.some((tool) => tool.name === name)) return name;
    let suffix = 2;
    while (siblings.some((tool) => tool.name === `${name}_${suffix}`)) suffix++;
    return `${name}_${suffix}`;
  }

  #wrap(tool: RegisteredTool, name: string): AgentTool {
    const { server, title, description, inputSchema } = tool;
    const definition = { name, description: description ?? title ?? '', inputSchema: withNumericBounds(inputSchema) };
    return asOneCall(
      agentTool(definition, (args, options) => this.useToolFromServer(server, localNameOf(tool), args, options)),
    );
  }
}
