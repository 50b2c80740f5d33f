import { AsyncResource } from 'node:async_hooks';
import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  ReadResourceResult,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import { defer, map, type Observable } from 'rxjs';
import { type FindRoute, Requests } from '../calls/requests.js';
import { TaskHandles } from '../calls/task-handles.js';
import { ToolCalls } from '../calls/tool-calls.js';
import type { LoginLink } from '../contracts/auth.js';
import type {
  CallOptions,
  ExecuteOptions,
  RequestOptions,
  ResourceOptions,
  ToolArguments,
} from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import type { CheckedConfig, CheckedConfigs, ServerConfig, ServerConfigs } from '../contracts/config.js';
import type { StandingApprovals } from '../contracts/confirmation.js';
import type * as Events from '../contracts/events.js';
import type { ClientFeatures, Roots } from '../contracts/handlers.js';
import type { McpProvider, ServerResources } from '../contracts/mcp-provider.js';
import type { ListOptions, ScriptOptions, StartOptions } from '../contracts/options.js';
import type { SearchOptions, SearchResult } from '../contracts/search.js';
import type { TaskHandle, TaskReference } from '../contracts/tasks.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { ReadScope, ResolveScope, ServerDetails, ToolReference, WaitScope } from '../contracts/tool-provider.js';
import type { TypedTools } from '../contracts/typed.js';
import type { ToolView } from '../contracts/views.js';
import { ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { byName } from '../registry/registry.js';
import { checkOptions, rules } from '../support/options/check.js';
import { Approvals } from './approvals.js';
import { ListWaiter } from './list-waiter.js';
import { Logins } from './logins.js';
import type { ManagerHost } from './manager-host.js';
import { NameMemory } from './name-memory.js';
import { Publisher } from './publisher.js';
import { Resources } from './resources.js';
import { setRoots } from './roots.js';
import { nameOf, Router } from './router.js';
import { type ScriptOrClient, Scripts } from './scripts.js';
import { detailsOf } from './server-entry.js';
import { ServerTable } from './server-table.js';
import { Startup } from './startup.js';
import { Streams } from './streams.js';
import { ToolLookup } from './tool-lookup.js';
import { ToolSearch } from './tool-search.js';
import { getToolView, routeFromView } from './views.js';

/**
 * Many MCP servers behind one registry. Get one from `createClientManager`, `getClientManager` or a container.
 *
 * Its streams emit after the registry is updated and in one order for all subscribers. They never error, and they
 * complete on `close()`.
 */
@injectable()
export class ClientManager implements McpProvider, AsyncDisposable {
  /** Replays the current tools, and emits all of them after each change. */
  readonly tools$: Observable<readonly Events.RegisteredTool[]>;
  /** Replays the current state of each server, and emits all of them after each change. */
  readonly servers$: Observable<readonly Events.ServerStatus[]>;
  /** One event for each change to one server's tools. */
  readonly toolChanges$: Observable<Events.ToolChange>;
  readonly promptChanges$: Observable<Events.PromptChange>;
  /** Changes to the lists of resources and templates. For a resource's contents, see `watchResource`. */
  readonly resourceChanges$: Observable<Events.ResourceChange>;
  /** One event when a tool call ends, unless its tool was not found. */
  readonly calls$: Observable<Events.CallEvent>;
  readonly logs$: Observable<Events.ServerLog>;
  /** The tools that are known now. It waits for nothing and starts nothing. */
  readonly toolsManager: { getTools(): Record<string, Events.RegisteredTool> };
  readonly approvals: StandingApprovals;
  readonly #servers: ServerTable;
  readonly #startup: Startup;
  readonly #scripts: Scripts;
  readonly #logins: Logins;
  readonly #publisher: Publisher;
  readonly #names: NameMemory;
  readonly #waiter: ListWaiter;
  readonly #router: Router;
  readonly #resources: Resources;
  readonly #lookup: ToolLookup;
  readonly #search: ToolSearch;
  readonly #requests: Requests;
  readonly #calls: ToolCalls;
  readonly #tasks: TaskHandles;
  readonly #streams: Streams;
  readonly #host: ManagerHost;
  readonly #features: ClientFeatures;
  #closing: Promise<void> | undefined;

  constructor(
    @inject(ServerTable) servers: ServerTable,
    @inject(Startup) startup: Startup,
    @inject(Scripts) scripts: Scripts,
    @inject(Logins) logins: Logins,
    @inject(Publisher) publisher: Publisher,
    @inject(NameMemory) names: NameMemory,
    @inject(ListWaiter) waiter: ListWaiter,
    @inject(Router) router: Router,
    @inject(Resources) resources: Resources,
    @inject(ToolLookup) lookup: ToolLookup,
    @inject(ToolSearch) search: ToolSearch,
    @inject(Requests) requests: Requests,
    @inject(ToolCalls) calls: ToolCalls,
    @inject(TaskHandles) tasks: TaskHandles,
    @inject(Streams) streams: Streams,
    @inject(Approvals) approvals: Approvals,
    @inject(TOKENS.Host) host: ManagerHost,
    @inject(INTERNAL_TOKENS.Features) features: ClientFeatures,
  ) {
    this.#servers = servers;
    this.#startup = startup;
    this.#scripts = scripts;
    this.#logins = logins;
    this.#publisher = publisher;
    this.#names = names;
    this.#waiter = waiter;
    this.#router = router;
    this.#resources = resources;
    this.#lookup = lookup;
    this.#search = search;
    this.#requests = requests;
    this.#calls = calls;
    this.#tasks = tasks;
    this.#streams = streams;
    this.#host = host;
    this.#features = features;
    this.approvals = approvals;
    this.tools$ = defer(() => {
      publisher.releaseHeld();
      // Bound to the subscriber's async context, so that it gets its own private lists.
      const ownTools = AsyncResource.bind((published: readonly Events.RegisteredTool[]) =>
        lookup.hasPerCallerTools ? lookup.known({}) : published,
      );
      return streams.tools.observe(() => publisher.tools.all).pipe(map(ownTools));
    });
    this.servers$ = streams.servers.observe(() => publisher.statuses);
    this.toolChanges$ = streams.toolChanges.observe();
    this.promptChanges$ = streams.promptChanges.observe();
    this.resourceChanges$ = streams.resourceChanges.observe();
    this.calls$ = streams.calls.observe();
    this.logs$ = streams.logs.observe();
    this.toolsManager = { getTools: () => byName(lookup.known({})) };
  }

  /** The tenant that this manager belongs to. */
  get tenant(): string | undefined {
    return this.#host.tenant;
  }

  /** Rejects if the server fails. It is then listed as failed, and its name may be registered again. */
  connectServer<Type extends string = never>(name: string, config: CheckedConfig<Type>): Promise<void> {
    return this.#startup.connect(name, config as ServerConfig);
  }

  /** `'strict'` rejects unless all connect, and then leaves none of them running. `'lenient'` rejects only if all fail. */
  initializeFromConfig<const Types = Record<string, string>>(
    servers: CheckedConfigs<Types>,
    mode: 'strict' | 'lenient' = 'lenient',
    options: StartOptions = {},
  ): Promise<void> {
    return this.#startup.initialize(servers as ServerConfigs, mode, options);
  }

  /** Adds, replaces and removes the servers that were registered by config. A failure is logged and listed. */
  applyConfig<const Types = Record<string, string>>(
    servers: CheckedConfigs<Types>,
    options: StartOptions = {},
  ): Promise<void> {
    return this.#startup.apply(servers as ServerConfigs, options);
  }

  /** Removes a server and frees its tools' stored names. Resolves, once it has closed, to whether it was registered. */
  removeClient(name: string): Promise<boolean> {
    return this.#startup.remove(this.#servers.find(name));
  }

  /** Removes every server. The manager stays usable. */
  disconnectAll(): Promise<void> {
    this.#startup.isInitialized = false;
    return this.#servers.clear();
  }

  /** Registers a script or client object without connecting it. */
  registerOnly(scriptOrClient: ScriptOrClient): this {
    this.#scripts.register(scriptOrClient);
    return this;
  }

  initializeThis(script: ScriptOrClient, options: ScriptOptions = {}): Promise<void> {
    return this.#scripts.initialize([script], options);
  }

  initializeScriptsAll(scripts: readonly ScriptOrClient[], options: ScriptOptions = {}): Promise<void> {
    return this.#scripts.initialize(scripts, options);
  }

  /** Connects every registered server that is not connected and not lazy. */
  initializeAll(options: ScriptOptions = {}): Promise<void> {
    return this.#scripts.initialize('all', options);
  }

  unregisterClient(script: ScriptOrClient): Promise<boolean> {
    return this.#startup.remove(this.#scripts.find(script));
  }

  getClientByScript(script: string): McpClient | undefined {
    return this.#router.clientOf(this.#scripts.find(script));
  }

  /** Refreshes one server's lists, and connects it if necessary. */
  updateTools(clientOrName: string | { readonly name: string }): Promise<void> {
    return this.#waiter.relist(typeof clientOrName === 'string' ? clientOrName : clientOrName.name);
  }

  /** Restarts every server. Tools keep their names, and a lazy server starts at its next call. */
  reinitializeAll(): Promise<void> {
    return this.#startup.restartAll();
  }

  /** Logs in to a server with OAuth, and connects it. */
  login(name: string): Promise<void> {
    return this.#logins.login(name);
  }

  /** Returns the URL of a server's login page. The pending login is stored until `completeLogin`. */
  beginLogin(name: string): Promise<LoginLink> {
    return this.#logins.beginLogin(name);
  }

  /** Finishes a login from its callback URL, on any manager of the same tenant and store, and connects its server. */
  completeLogin(callbackUrl: string | URL): Promise<{ server: string }> {
    return this.#logins.completeLogin(callbackUrl);
  }

  /** Forgets a server's tokens, approvals and cached catalogue, and disconnects it. */
  logout(name: string): Promise<void> {
    return this.#logins.logout(name);
  }

  /** Replaces the `roots` option, and tells the servers. */
  setRoots(roots: Roots): void {
    setRoots(roots, this.#features, this.#servers);
  }

  servers(scope: { readonly server?: string } = {}): ServerDetails[] {
    checkOptions('servers', scope, { server: rules.text }, 'INVALID_ARGUMENTS');
    return this.#servers.select(scope.server).map((entry) => detailsOf(entry, this.#router.clientOf(entry)));
  }

  tools(scope: ReadScope = {}): readonly Events.RegisteredTool[] {
    return this.#lookup.known(scope);
  }

  listTools(scope: ReadScope = {}): Promise<readonly Events.RegisteredTool[]> {
    return this.#lookup.list(scope);
  }

  whenListed(scope: WaitScope = {}): Promise<void> {
    return this.#waiter.whenListed(scope);
  }

  resolveTool(name: string, scope: ResolveScope = {}): Promise<Events.RegisteredTool> {
    return this.#lookup.resolve(name, scope);
  }

  /** By exposed name. A lazy server with no catalogue is started to learn its tools. */
  getAllTools(options: ListOptions = {}): Promise<Record<string, Events.RegisteredTool>> {
    return this.#waiter.listed('tools', options, (view) => byName(view.tools()));
  }

  /** A result with `isError` is returned whole. Other failures reject with a `PatchbayError`. */
  executeTool(
    tool: string | ToolReference,
    args?: ToolArguments | object,
    options?: ExecuteOptions,
  ): Promise<CallToolResult> {
    return this.#calls.call(nameOf(tool), args, options, (request) =>
      this.#router.route(request, tool, options?.server),
    );
  }

  /** The same tools, under the types that `patchbay types` prints. */
  typed<Tools>(): TypedTools<Tools> {
    const call = (name: string, args?: object, options?: CallOptions): unknown => this.executeTool(name, args, options);
    return { call } as TypedTools<Tools>;
  }

  /** Like `executeTool`, but it resolves as soon as the server has made a task. `close()` leaves that running. */
  startTask(
    tool: string | ToolReference,
    args?: ToolArguments | object,
    options: ExecuteOptions = {},
  ): Promise<TaskHandle> {
    return this.#tasks.start(nameOf(tool), args, options, (request) =>
      this.#router.route(request, tool, options.server),
    );
  }

  /** Follows a task again, from its handle's `toJSON()` or that as text. The tenant and the server must be the same. */
  resumeTask(json: TaskReference | string, options: CallOptions = {}): Promise<TaskHandle> {
    return this.#tasks.resume(json, options, (server) => this.#router.target(server));
  }

  /** The view of an MCP App's tool, or `undefined` if it has none. */
  getToolView(name: string, options: ExecuteOptions = {}): Promise<ToolView | undefined> {
    return getToolView(this.#requests, options, (request) => this.#router.route(request, name, options.server));
  }

  /** Forwards a call from an MCP App's view. `name` is the original name of a tool on `server` that apps may call. */
  callFromView(
    server: string,
    name: string,
    args?: ToolArguments | object,
    options?: CallOptions,
  ): Promise<CallToolResult> {
    return this.#calls.callOnServer(name, args, options, () => routeFromView(this.#router.target(server), name));
  }

  /** Sends a request that has no method here, such as an extension's. Interceptors see it. */
  request(server: string, method: string, params?: object, options?: RequestOptions): Promise<Result> {
    return this.#requests.sendOther(method, params, options, () => ({ target: this.#router.target(server) }));
  }

  /** Returns the best matches first. By default, up to ten. */
  searchTools(query: string, options: SearchOptions = {}): Promise<SearchResult[]> {
    return this.#search.search(query, options);
  }

  getToolClient(name: string): McpClient | undefined {
    return this.#router.clientOffering('tools', name);
  }

  /** Like `getToolClient`, but it throws `TOOL_NOT_FOUND` instead of returning `undefined`. */
  getClientByToolName(name: string): McpClient {
    const client = this.getToolClient(name);
    if (client) return client;
    throw this.#waiter.unknown('tools', name);
  }

  /** Maps an original tool name to the other names under which it is exposed. */
  get toolsRemapping(): ReadonlyMap<string, readonly string[]> {
    return this.#publisher.tools.remappings.byOriginal;
  }

  /** Maps a remapped name to the original one. */
  get reversedRemappings(): ReadonlyMap<string, string> {
    return this.#publisher.tools.remappings.byExposed;
  }

  /** Each server's resources and templates. */
  getAllResources(options: ListOptions = {}): Promise<ServerResources[]> {
    return this.#resources.list(options);
  }

  /** Only the URIs. */
  listAllResources(options: ListOptions = {}): Promise<string[]> {
    return this.#resources.listUris(options);
  }

  serverOfResource(uri: string): string | undefined {
    return this.#resources.find(uri)?.name;
  }

  getResourceClient(uri: string): McpClient | undefined {
    return this.#router.clientOf(this.#resources.find(uri));
  }

  readResource(uri: string, options: ResourceOptions = {}): Promise<ReadResourceResult> {
    const findRoute: FindRoute = (request) => this.#resources.route(request, uri, options?.server);
    return this.#requests.readResource(uri, options, findRoute, ROUTED_REQUEST_RULES);
  }

  /** Emits when the resource changes, also across reconnects. It waits for a server that offers the URI. */
  watchResource(uri: string, options: Pick<ResourceOptions, 'server'> = {}): Observable<Events.ResourceUpdate> {
    checkOptions('watchResource', options, { server: rules.text }, 'INVALID_ARGUMENTS');
    return this.#resources.watch(uri, options.server);
  }

  getAllPrompts(options: ListOptions = {}): Promise<Record<string, Events.RegisteredPrompt>> {
    return this.#waiter.listed('prompts', options, (view) => byName(view.prompts()));
  }

  /** The exposed names. */
  listAllPrompts(options: ListOptions = {}): Promise<string[]> {
    return this.#waiter.listed('prompts', options, (view) => view.prompts().map(({ name }) => name));
  }

  async resolvePrompt(name: string, options: Pick<RequestOptions, 'signal'> = {}): Promise<Events.RegisteredPrompt> {
    checkOptions('resolvePrompt', options, { signal: rules.signal }, 'INVALID_ARGUMENTS');
    return this.#publisher.prompts.copyOf(await this.#waiter.entry('prompts', name, options.signal));
  }

  getPromptClient(name: string): McpClient | undefined {
    return this.#router.clientOffering('prompts', name);
  }

  getPrompt(name: string, args?: Record<string, string>, options?: RequestOptions): Promise<GetPromptResult> {
    return this.#requests.getPrompt(args, options, (request) => this.#router.awaitRoute(request, 'prompts', name));
  }

  /** Suggests values for an argument of a prompt, by its exposed name, or of a resource template. */
  complete(params: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult> {
    return this.#requests.complete(params, options, (request) =>
      params.ref.type === 'ref/resource'
        ? this.#resources.route(request, params.ref.uri, undefined)
        : this.#router.awaitRoute(request, 'prompts', params.ref.name),
    );
  }

  /** Any registered server. Throws `NOT_FOUND` for another name. */
  getClient(name: string): McpClient {
    return this.#router.clientOf(this.#servers.get(name));
  }

  /** The clients by server name, without the servers that failed before they listed anything. */
  getClients(): Map<string, McpClient> {
    const usable = this.#servers.entries.filter((entry) => !entry.neverConnected);
    return new Map(usable.map((entry) => [entry.name, this.#router.clientOf(entry)]));
  }

  /** The error message of each failed server, by name. */
  getFailedConnections(): Record<string, string> {
    const { statuses } = this.#publisher;
    return Object.fromEntries(statuses.flatMap(({ name, error }) => (error ? [[name, error.message]] : [])));
  }

  /** Whether a start has succeeded since the manager was made or emptied. */
  get isInitialized(): boolean {
    return this.#startup.isInitialized && !this.#servers.isClosed;
  }

  /** Final and idempotent. It resolves when no process or connection is left and any token refresh is saved. */
  close(): Promise<void> {
    this.#closing ??= Promise.all([this.#servers.close(), this.#logins.close(), this.#names.flush()])
      .then(() => this.#host.finish())
      .finally(() => this.#streams.complete());
    return this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
