import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  ReadResourceResult,
} from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import { defer, type Observable } from 'rxjs';
import type { ExecuteOptions, RequestOptions, ResourceOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import type { ServerConfig } from '../contracts/config.js';
import type * as Events from '../contracts/events.js';
import type { ListOptions, ScriptOptions, StartOptions } from '../contracts/options.js';
import type { SearchOptions, SearchResult } from '../contracts/search.js';
import type { ScriptOrClient } from './scripts.js';
import { Services } from './services.js';

/**
 * Many MCP servers behind one registry. Get one from `createClientManager`, `getClientManager` or a container.
 *
 * Its streams emit after the registry is updated and in one order for all subscribers. They never error, and they
 * complete on `close()`.
 */
@injectable()
export class ClientManager implements AsyncDisposable {
  /** Replays the present tools, and emits all of them after each change. */
  readonly tools$: Observable<readonly Events.RegisteredTool[]>;
  /** Replays the present state of each server, and emits all of them after each change. */
  readonly servers$: Observable<readonly Events.ServerStatus[]>;
  /** One event for each real change to one server's tools. */
  readonly toolChanges$: Observable<Events.ToolChange>;
  readonly promptChanges$: Observable<Events.PromptChange>;
  /** Changes to the lists of resources and templates. For a resource's contents, see `watchResource`. */
  readonly resourceChanges$: Observable<Events.ResourceChange>;
  /** One event as each routed call ends. */
  readonly calls$: Observable<Events.CallEvent>;
  readonly logs$: Observable<Events.ServerLog>;
  /** The tools as they stand. It waits for nothing and starts nothing. */
  readonly toolsManager: { getTools(): Record<string, Events.RegisteredTool> };
  readonly #services: Services;
  #closing: Promise<void> | undefined;

  constructor(@inject(Services) services: Services) {
    const { streams, publisher, directory } = services;
    this.#services = services;
    this.tools$ = defer(() => {
      const { tools } = directory.now;
      return streams.tools.observe(() => tools.all);
    });
    this.servers$ = streams.servers.observe(() => publisher.statuses);
    this.toolChanges$ = streams.toolChanges.observe();
    this.promptChanges$ = streams.promptChanges.observe();
    this.resourceChanges$ = streams.resourceChanges.observe();
    this.calls$ = streams.calls.observe();
    this.logs$ = streams.logs.observe();
    this.toolsManager = { getTools: () => directory.now.tools.toRecord() };
  }

  /** A server that fails stays listed among the failed, and its name may be used again. */
  connectServer(name: string, config: ServerConfig): Promise<void> {
    return this.#services.startup.one(name, config);
  }

  /** `'strict'` rejects unless all connect, and then leaves none of them running. `'lenient'` rejects only if all fail. */
  initializeFromConfig(
    servers: Readonly<Record<string, ServerConfig>>,
    mode: 'strict' | 'lenient' = 'lenient',
    options: StartOptions = {},
  ): Promise<void> {
    return this.#services.startup.batch(servers, mode, options);
  }

  /** Adds, replaces and removes the servers that were registered by config. A failure is logged and listed. */
  applyConfig(servers: Readonly<Record<string, ServerConfig>>, options: StartOptions = {}): Promise<void> {
    return this.#services.startup.apply(servers, options);
  }

  /** Resolves when the server has ended, and says whether it was registered. */
  removeClient(name: string): Promise<boolean> {
    const { roster } = this.#services;
    return roster.removeOne(roster.find(name));
  }

  /** Removes every server. The manager stays usable. */
  disconnectAll(): Promise<void> {
    this.#services.startup.isInitialized = false;
    return this.#services.roster.clear();
  }

  /** Connects nothing. */
  registerOnly(scriptOrClient: ScriptOrClient): this {
    this.#services.scripts.register(scriptOrClient);
    return this;
  }

  initializeThis(script: ScriptOrClient, options: ScriptOptions = {}): Promise<void> {
    return this.#services.scripts.initialize([script], options);
  }

  initializeScriptsAll(scripts: readonly ScriptOrClient[], options: ScriptOptions = {}): Promise<void> {
    return this.#services.scripts.initialize(scripts, options);
  }

  /** Connects every registered server that is not connected and not lazy. */
  initializeAll(options: ScriptOptions = {}): Promise<void> {
    return this.#services.scripts.initializeAll(options);
  }

  unregisterClient(script: ScriptOrClient): Promise<boolean> {
    return this.#services.roster.removeOne(this.#services.scripts.find(script));
  }

  getClientByScript(script: string): McpClient | undefined {
    return this.#services.clients.find(this.#services.scripts.find(script));
  }

  /** Lists one server again now, connecting it if it must. */
  updateTools(clientOrName: string | { readonly name: string }): Promise<void> {
    return this.#services.upkeep.relist(typeof clientOrName === 'string' ? clientOrName : clientOrName.name);
  }

  /** Restarts every server. Tools keep their names, and a lazy server starts at its next call. */
  reinitializeAll(): Promise<void> {
    return this.#services.upkeep.restartAll();
  }

  /** Logs in to a server with OAuth, and connects it. */
  login(name: string): Promise<void> {
    return this.#services.upkeep.login(name);
  }

  /** Forgets a server's tokens and cached catalogue, and disconnects it. */
  logout(name: string): Promise<void> {
    return this.#services.upkeep.logout(name);
  }

  /** By exposed name. A lazy server with no catalogue is started to learn its tools. */
  async getAllTools(options: ListOptions = {}): Promise<Record<string, Events.RegisteredTool>> {
    return (await this.#services.directory.listed('tools', options)).tools.toRecord();
  }

  /** A result with `isError` is returned whole. Other failures reject with a `PatchbayError`. */
  executeTool(name: string, args?: ToolArguments, options: ExecuteOptions = {}): Promise<CallToolResult> {
    return this.#services.pipeline.execute(name, args, options);
  }

  /** The best matches first. By default, ten. */
  searchTools(query: string, options: SearchOptions = {}): Promise<SearchResult[]> {
    return this.#services.search.search(query, options);
  }

  getToolClient(name: string): McpClient | undefined {
    return this.#services.clients.offering('tools', name);
  }

  /** Throws `TOOL_NOT_FOUND` where `getToolClient` gives `undefined`. */
  getClientByToolName(name: string): McpClient {
    const client = this.getToolClient(name);
    if (client) return client;
    throw this.#services.directory.unknown('tools', name);
  }

  /** From a server's own name for a tool to the other names under which it is exposed. */
  get toolsRemapping(): ReadonlyMap<string, readonly string[]> {
    return this.#services.directory.now.tools.remappings.byOriginal;
  }

  /** From a remapped name to the server's own. */
  get reversedRemappings(): ReadonlyMap<string, string> {
    return this.#services.directory.now.tools.remappings.byExposed;
  }

  /** The URIs. A client's `listResources` and `listResourceTemplates` give the details. */
  listAllResources(options: ListOptions = {}): Promise<string[]> {
    return this.#services.resources.listAll(options);
  }

  getResourceClient(uri: string): McpClient | undefined {
    return this.#services.clients.find(this.#services.resources.find(uri));
  }

  async readResource(uri: string, options: ResourceOptions = {}): Promise<ReadResourceResult> {
    const { clients, resources } = this.#services;
    return clients.of(await resources.owner(uri, options)).readResource(uri, options);
  }

  /** Emits when the resource changes, also across reconnects. It waits for a server that offers the URI. */
  watchResource(uri: string, { server }: Pick<ResourceOptions, 'server'> = {}): Observable<Events.ResourceUpdate> {
    return this.#services.resources.watch(uri, server);
  }

  async getAllPrompts(options: ListOptions = {}): Promise<Record<string, Events.RegisteredPrompt>> {
    return (await this.#services.directory.listed('prompts', options)).prompts.toRecord();
  }

  /** The exposed names. */
  async listAllPrompts(options: ListOptions = {}): Promise<string[]> {
    return (await this.#services.directory.listed('prompts', options)).prompts.all.map(({ name }) => name);
  }

  getPromptClient(name: string): McpClient | undefined {
    return this.#services.clients.offering('prompts', name);
  }

  async getPrompt(name: string, args?: Record<string, string>, options: RequestOptions = {}): Promise<GetPromptResult> {
    const { server, originalName } = await this.#services.directory.entry('prompts', name, options.signal);
    return this.getClient(server).getPrompt(originalName, args, options);
  }

  /** Suggests values for an argument of a prompt, by its exposed name, or of a resource template. */
  async complete(request: CompleteRequest['params'], options: RequestOptions = {}): Promise<CompleteResult> {
    const { clients, directory, resources } = this.#services;
    const { ref } = request;
    if (ref.type === 'ref/resource')
      return clients.of(await resources.owner(ref.uri, options)).complete(request, options);
    const { server, originalName } = await directory.entry('prompts', ref.name, options.signal);
    return this.getClient(server).complete({ ...request, ref: { ...ref, name: originalName } }, options);
  }

  /** Any registered server. Throws `NOT_FOUND` for another name. */
  getClient(name: string): McpClient {
    return this.#services.clients.of(this.#services.roster.get(name));
  }

  /** By name, without the servers that failed before they offered anything. */
  getClients(): Map<string, McpClient> {
    const { roster, clients } = this.#services;
    return new Map(
      roster.members.filter((member) => !member.isStillborn).map((member) => [member.name, clients.of(member)]),
    );
  }

  /** The cause of each present failure, by server. */
  getFailedConnections(): Record<string, string> {
    const { statuses } = this.#services.publisher;
    return Object.fromEntries(statuses.flatMap(({ name, error }) => (error ? [[name, error.message]] : [])));
  }

  /** Whether a start has succeeded since the manager was made or emptied. */
  get isInitialized(): boolean {
    return this.#services.startup.isInitialized && !this.#services.roster.isClosed;
  }

  /** Final and idempotent. It resolves when no process or connection is left. */
  close(): Promise<void> {
    const { roster, streams } = this.#services;
    this.#closing ??= roster.close().finally(() => streams.complete());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
