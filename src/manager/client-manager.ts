import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Observable } from 'rxjs';
import type { LoginLink } from '../contracts/auth.js';
import type { CallOptions, ExecuteOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import type { CheckedConfig, CheckedConfigs, ServerConfig, ServerConfigs } from '../contracts/config.js';
import type { StandingApprovals } from '../contracts/confirmation.js';
import type { DeferredCalls } from '../contracts/deferred.js';
import type { CallEvent, RegisteredTool } from '../contracts/events.js';
import type { ClientFeatures, Roots } from '../contracts/handlers.js';
import type { ListOptions, ScriptOptions, StartOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { ToolView } from '../contracts/views.js';
import { byName } from '../registry/registry.js';
import { Approvals } from './approvals.js';
import { Logins } from './logins.js';
import type { ManagerHost } from './manager-host.js';
import { ManagerView, ViewServices } from './manager-view.js';
import { NameMemory } from './name-memory.js';
import { unknownName } from './not-found.js';
import type { Publisher } from './publisher.js';
import { setRoots } from './roots.js';
import { type ScriptOrClient, Scripts } from './scripts.js';
import { ServerTable } from './server-table.js';
import { Startup } from './startup.js';
import { Streams } from './streams.js';
import { getToolView, routeFromView } from './views.js';

/**
 * Many MCP servers behind one registry. Get one from `createClientManager`, `getClientManager` or a container.
 *
 * Its streams emit after the registry is updated and in one order for all subscribers. They never error, and they
 * complete on `close()`.
 */
@injectable()
export class ClientManager extends ManagerView implements AsyncDisposable {
  /** One event when a tool call ends, unless its tool was not found. */
  readonly calls$: Observable<CallEvent>;
  /** The tools that are known now. It waits for nothing and starts nothing. */
  readonly toolsManager: { getTools(): Record<string, RegisteredTool> };
  readonly approvals: StandingApprovals;
  /** The calls that the policy `'defer'` has stored for this tenant, in any process. */
  readonly deferredCalls: DeferredCalls;
  readonly #services: ViewServices;
  readonly #servers: ServerTable;
  readonly #startup: Startup;
  readonly #scripts: Scripts;
  readonly #logins: Logins;
  readonly #names: NameMemory;
  readonly #streams: Streams;
  readonly #host: ManagerHost;
  readonly #features: ClientFeatures;
  #closing: Promise<void> | undefined;

  constructor(
    @inject(ViewServices) services: ViewServices,
    @inject(ServerTable) servers: ServerTable,
    @inject(Startup) startup: Startup,
    @inject(Scripts) scripts: Scripts,
    @inject(Logins) logins: Logins,
    @inject(NameMemory) names: NameMemory,
    @inject(Streams) streams: Streams,
    @inject(Approvals) approvals: Approvals,
    @inject(TOKENS.Host) host: ManagerHost,
    @inject(INTERNAL_TOKENS.Features) features: ClientFeatures,
  ) {
    super(services);
    this.#services = services;
    this.#servers = servers;
    this.#startup = startup;
    this.#scripts = scripts;
    this.#logins = logins;
    this.#names = names;
    this.#streams = streams;
    this.#host = host;
    this.#features = features;
    this.approvals = approvals;
    this.deferredCalls = services.inbox;
    this.calls$ = streams.calls.observe();
    this.toolsManager = { getTools: () => byName(this.tools()) };
    for (const middleware of services.calls.middleware) middleware.attach?.(host);
  }

  /** @internal What a lock is made from. */
  static partsOf(manager: ClientManager): { servers: ServerTable; publisher: Publisher } {
    return { servers: manager.#servers, publisher: manager.#services.publisher };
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
    return this.#services.router.clientOf(this.#scripts.find(script));
  }

  /** Refreshes one server's lists, and connects it if necessary. */
  updateTools(clientOrName: string | { readonly name: string }): Promise<void> {
    return this.#services.waiter.relist(typeof clientOrName === 'string' ? clientOrName : clientOrName.name);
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

  /** Forgets a server's tokens, approvals, waiting deferred calls and cached catalogue, and disconnects it. */
  logout(name: string): Promise<void> {
    return this.#logins.logout(name);
  }

  /** Replaces the `roots` option, and tells the servers. */
  setRoots(roots: Roots): void {
    setRoots(roots, this.#features, this.#servers);
  }

  /** The view of an MCP App's tool, or `undefined` if it has none. */
  getToolView(name: string, options: ExecuteOptions = {}): Promise<ToolView | undefined> {
    const { requests, router, selections } = this.#services;
    return getToolView(requests, options, (request) => router.route(selections.whole, request, name, options.server));
  }

  /** Forwards a call from an MCP App's view. `name` is the original name of a tool on `server` that apps may call. */
  callFromView(
    server: string,
    name: string,
    args?: ToolArguments | object,
    options?: CallOptions,
  ): Promise<CallToolResult> {
    return this.#services.calls.callOnServer(name, args, options, () =>
      routeFromView(this.#services.router.target(server), name),
    );
  }

  getToolClient(name: string): McpClient | undefined {
    return this.#services.router.clientOffering('tools', name);
  }

  /** Like `getToolClient`, but it throws `TOOL_NOT_FOUND` instead of returning `undefined`. */
  getClientByToolName(name: string): McpClient {
    const client = this.getToolClient(name);
    if (client) return client;
    throw unknownName(this.#services.selections.whole, this.#services.publisher, 'tools', name);
  }

  /** Maps an original tool name to the other names under which it is exposed. */
  get toolsRemapping(): ReadonlyMap<string, readonly string[]> {
    return this.#services.publisher.tools.remappings.byOriginal;
  }

  /** Maps a remapped name to the original one. */
  get reversedRemappings(): ReadonlyMap<string, string> {
    return this.#services.publisher.tools.remappings.byExposed;
  }

  /** Only the URIs. */
  listAllResources(options: ListOptions = {}): Promise<string[]> {
    return this.#services.resources.listUris(this.#services.selections.whole, options);
  }

  getResourceClient(uri: string): McpClient | undefined {
    return this.#services.router.clientOf(this.#services.resources.find(this.#services.selections.whole, uri));
  }

  /** The exposed names. */
  listAllPrompts(options: ListOptions = {}): Promise<string[]> {
    const { waiter, selections } = this.#services;
    return waiter.listed(selections.whole, 'prompts', options, (view) => view.prompts().map(({ name }) => name));
  }

  getPromptClient(name: string): McpClient | undefined {
    return this.#services.router.clientOffering('prompts', name);
  }

  /** Any registered server. Throws `NOT_FOUND` for another name. */
  getClient(name: string): McpClient {
    return this.#services.router.clientOf(this.#servers.get(name));
  }

  /** The clients by server name, without the servers that failed before they listed anything. */
  getClients(): Map<string, McpClient> {
    const usable = this.#servers.entries.filter((entry) => !entry.neverConnected);
    return new Map(usable.map((entry) => [entry.name, this.#services.router.clientOf(entry)]));
  }

  /** The error message of each failed server, by name. */
  getFailedConnections(): Record<string, string> {
    const { statuses } = this.#services.publisher;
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
