import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  ReadResourceResult,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Observable } from 'rxjs';
import { DEFER } from '../calls/confirmer.js';
import { DefaultOptions } from '../calls/pipeline.js';
import { type FindRoute, Requests } from '../calls/requests.js';
import { TaskHandles } from '../calls/task-handles.js';
import { ToolCalls } from '../calls/tool-calls.js';
import type { ToolRoute } from '../calls/tool-route.js';
import type {
  CallOptions,
  ExecuteOptions,
  RequestOptions,
  ResourceOptions,
  ToolArguments,
} from '../contracts/calls.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { PluginHost } from '../contracts/context.js';
import type * as Events from '../contracts/events.js';
import type { ServerResources } from '../contracts/mcp-provider.js';
import type { ListOptions } from '../contracts/options.js';
import type { SearchOptions, SearchResult } from '../contracts/search.js';
import type { TaskHandle, TaskReference } from '../contracts/tasks.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { ReadScope, ResolveScope, ServerDetails, ToolReference, WaitScope } from '../contracts/tool-provider.js';
import type { Toolset, ToolsetOptions } from '../contracts/toolset.js';
import type { TypedTools } from '../contracts/typed.js';
import { byName } from '../registry/registry.js';
import { andThen } from '../support/async/waiting.js';
import { isRecord } from '../support/json/json.js';
import { gatewayClientOf, INTERNALS, type ProviderInternals } from '../support/mcp/internals.js';
import { currentTool } from '../support/mcp/providers.js';
import { checkOptions, rules } from '../support/options/check.js';
import { ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { CallRules } from '../toolsets/call-rules.js';
import { shapeOf } from '../toolsets/options.js';
import { Inbox } from './inbox.js';
import { ListWaiter } from './list-waiter.js';
import { Publisher } from './publisher.js';
import { Resources } from './resources.js';
import { nameOf, Router } from './router.js';
import type { Selection } from './selection.js';
import { type ProviderStreams, SelectionStreams } from './selection-streams.js';
import { Selections } from './selections.js';
import { detailsOf } from './server-entry.js';
import { ToolLookup } from './tool-lookup.js';
import { ToolSearch } from './tool-search.js';

type ConfirmationsFor = (option: ToolsetOptions['confirmation']) => readonly ConfirmationPlugin[] | 'allow';

/** What a manager and all of its toolsets share. A toolset is made without the container, so these come as one. */
@injectable()
export class ViewServices {
  constructor(
    @inject(TOKENS.Host) readonly host: PluginHost,
    @inject(Selections) readonly selections: Selections,
    @inject(SelectionStreams) readonly streams: SelectionStreams,
    @inject(Publisher) readonly publisher: Publisher,
    @inject(ListWaiter) readonly waiter: ListWaiter,
    @inject(Router) readonly router: Router,
    @inject(Resources) readonly resources: Resources,
    @inject(ToolLookup) readonly lookup: ToolLookup,
    @inject(ToolSearch) readonly search: ToolSearch,
    @inject(Requests) readonly requests: Requests,
    @inject(ToolCalls) readonly calls: ToolCalls,
    @inject(TaskHandles) readonly tasks: TaskHandles,
    @inject(Inbox) readonly inbox: Inbox,
    @inject(INTERNAL_TOKENS.ConfirmationsFor) readonly confirmationsFor: ConfirmationsFor,
  ) {}
}

/** Lists, finds and calls what a `Selection` shows. A toolset is one of these, and a manager is the one that shows all. */
export class ManagerView implements Toolset {
  readonly #services: ViewServices;
  readonly #selection: Selection;
  /** Absent in a manager. */
  readonly #rules: CallRules | undefined;
  #madeStreams: ProviderStreams | undefined;

  constructor(services: ViewServices, selection = services.selections.whole, callRules?: CallRules) {
    this.#services = services;
    this.#selection = selection;
    this.#rules = callRules;
  }

  /** Made on demand, since most toolsets serve one request. */
  get #streams(): ProviderStreams {
    return (this.#madeStreams ??= this.#services.streams.of(this.#selection));
  }

  /** Replays the current tools, and emits all of them after each change. */
  get tools$(): Observable<readonly Events.RegisteredTool[]> {
    return this.#streams.tools$;
  }

  /** Replays the current state of each server, and emits all of them after each change. */
  get servers$(): Observable<readonly Events.ServerStatus[]> {
    return this.#streams.servers$;
  }

  /** One event for each change to one server's tools. */
  get toolChanges$(): Observable<Events.ToolChange> {
    return this.#streams.toolChanges$;
  }

  get promptChanges$(): Observable<Events.PromptChange> {
    return this.#streams.promptChanges$;
  }

  /** Changes to the lists of resources and templates. For a resource's contents, see `watchResource`. */
  get resourceChanges$(): Observable<Events.ResourceChange> {
    return this.#streams.resourceChanges$;
  }

  get logs$(): Observable<Events.ServerLog> {
    return this.#streams.logs$;
  }

  /** The tenant that the manager belongs to. */
  get tenant(): string | undefined {
    return this.#services.host.tenant;
  }

  /** @internal */
  get [INTERNALS](): ProviderInternals {
    const [{ host, router, publisher, calls, inbox }, selection, callRules] = [
      this.#services,
      this.#selection,
      this.#rules,
    ];
    const deferredCalls = calls.confirmer.defers || callRules?.asks(DEFER) ? inbox : undefined;
    if (!callRules) return { host, deferredCalls };
    return {
      host,
      deferredCalls,
      context: callRules.context,
      key: callRules.filter.key,
      identity: () => callRules.identity,
      mayShowMoreServers: () =>
        selection.candidates().some((entry) => !selection.shows(entry.name) && !publisher.hasAllToolsOf(entry)),
      boundValues: async (tool, options) => {
        const call = { tenant: host.tenant, context: this.#withContext(options)?.context };
        if (!tool) return callRules.allValues(call);
        const bound = callRules.for(await currentTool(new ManagerView(this.#services), tool))?.bound;
        return bound?.values(call, router.target(tool.server).connection.server) ?? {};
      },
    };
  }

  /** A live view of some of these tools, with arguments that the host fills in. It starts nothing and needs no closing. */
  toolset<Context = unknown>(given?: ToolsetOptions<Context>): Toolset<Context> {
    const options = (given ?? {}) as ToolsetOptions;
    const { selections, confirmationsFor } = this.#services;
    const shape = shapeOf(options);
    const plugins = confirmationsFor(options.confirmation ?? 'allow');
    const selection = selections.narrow(this.#selection, shape);
    const callRules = new CallRules(selection.filter!, options, plugins === 'allow' ? undefined : plugins, this.#rules);
    return new ManagerView(this.#services, selection, callRules);
  }

  servers(scope: { readonly server?: string } = {}): ServerDetails[] {
    checkOptions('servers', scope, { server: rules.text }, 'INVALID_ARGUMENTS');
    return this.#selection.shown(scope.server).map((entry) => detailsOf(entry, this.#services.router.clientOf(entry)));
  }

  tools(scope: ReadScope = {}): readonly Events.RegisteredTool[] {
    return this.#services.lookup.known(this.#selection, scope);
  }

  listTools(scope: ReadScope = {}): Promise<readonly Events.RegisteredTool[]> {
    return this.#services.lookup.list(this.#selection, scope);
  }

  whenListed(scope: WaitScope = {}): Promise<void> {
    return this.#services.waiter.whenListed(this.#selection, scope);
  }

  resolveTool(name: string, scope: ResolveScope = {}): Promise<Events.RegisteredTool> {
    return this.#services.lookup.resolve(this.#selection, name, scope);
  }

  /** By exposed name. A lazy server with no catalogue is started to learn its tools. */
  getAllTools(options: ListOptions = {}): Promise<Record<string, Events.RegisteredTool>> {
    const selection = this.#selection;
    return this.#services.waiter.listed(selection, 'tools', options, (view) => byName(selection.named('tools', view)));
  }

  /** Returns the best matches first. By default, up to ten. */
  searchTools(query: string, options: SearchOptions = {}): Promise<SearchResult[]> {
    return this.#services.search.search(this.#selection, query, options);
  }

  /** A result with `isError` is returned whole. Other failures reject with a `PatchbayError`. */
  executeTool(
    tool: string | ToolReference,
    args?: ToolArguments | object,
    options?: ExecuteOptions,
  ): Promise<CallToolResult> {
    const { calls, router } = this.#services;
    return calls.call(nameOf(tool), args, this.#withContext(options), (request) =>
      this.#withRules(router.route(this.#selection, request, tool, options?.server)),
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
    options?: ExecuteOptions,
  ): Promise<TaskHandle> {
    const { tasks, router } = this.#services;
    return tasks.start(nameOf(tool), args, this.#withContext(options), (request) =>
      this.#withRules(router.route(this.#selection, request, tool, options?.server)),
    );
  }

  /** Follows a task again, from its handle's `toJSON()` or that as text. The tenant and the server must be the same. */
  resumeTask(json: TaskReference | string, options?: CallOptions): Promise<TaskHandle> {
    const { tasks, router } = this.#services;
    return tasks.resume(json, this.#withContext(options), (server, tool) =>
      this.#withRules(router.routeToTool(this.#selection, server, tool)),
    );
  }

  /** Sends a request that has no method here, such as an extension's. Interceptors see it. */
  request(server: string, method: string, params?: object, options?: RequestOptions): Promise<Result> {
    const { requests, router } = this.#services;
    const findRoute: FindRoute = () => router.routeToServer(this.#selection, server);
    return requests.sendOther(method, params, this.#withContext(options), findRoute);
  }

  /** Each server's resources and templates. */
  getAllResources(options: ListOptions = {}): Promise<ServerResources[]> {
    return this.#services.resources.list(this.#selection, options);
  }

  serverOfResource(uri: string): string | undefined {
    return this.#services.resources.find(this.#selection, uri)?.name;
  }

  readResource(uri: string, options?: ResourceOptions): Promise<ReadResourceResult> {
    const { requests, resources } = this.#services;
    const findRoute: FindRoute = (request) => resources.route(this.#selection, request, uri, options?.server);
    return requests.readResource(uri, this.#withContext(options), findRoute, ROUTED_REQUEST_RULES);
  }

  /** Emits when the resource changes, also across reconnects. It waits for a server that offers the URI. */
  watchResource(uri: string, options: Pick<ResourceOptions, 'server'> = {}): Observable<Events.ResourceUpdate> {
    checkOptions('watchResource', options, { server: rules.text }, 'INVALID_ARGUMENTS');
    return this.#services.resources.watch(this.#selection, uri, options.server);
  }

  getAllPrompts(options: ListOptions = {}): Promise<Record<string, Events.RegisteredPrompt>> {
    const selection = this.#selection;
    return this.#services.waiter.listed(selection, 'prompts', options, (view) =>
      byName(selection.named('prompts', view)),
    );
  }

  async resolvePrompt(name: string, options: Pick<RequestOptions, 'signal'> = {}): Promise<Events.RegisteredPrompt> {
    checkOptions('resolvePrompt', options, { signal: rules.signal }, 'INVALID_ARGUMENTS');
    const { publisher, waiter } = this.#services;
    return publisher.prompts.copyOf(await waiter.entry(this.#selection, 'prompts', name, options.signal));
  }

  getPrompt(name: string, args?: Record<string, string>, options?: RequestOptions): Promise<GetPromptResult> {
    const { requests, router } = this.#services;
    return requests.getPrompt(args, this.#withContext(options), (request) =>
      router.awaitRoute(this.#selection, request, 'prompts', name),
    );
  }

  /** Suggests values for an argument of a prompt, by its exposed name, or of a resource template. */
  complete(params: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult> {
    const { requests, resources, router } = this.#services;
    return requests.complete(params, this.#withContext(options), (request) =>
      params.ref.type === 'ref/resource'
        ? resources.route(this.#selection, request, params.ref.uri, undefined)
        : router.awaitRoute(this.#selection, request, 'prompts', params.ref.name),
    );
  }

  /** Options that are no object are left as they are, for the request's own check to refuse. */
  #withContext<Options extends RequestOptions>(options: Options | undefined): Options | undefined {
    const context = this.#rules?.context;
    const hasOwn = options?.context !== undefined && !gatewayClientOf(options);
    if (context === undefined || hasOwn || !isRecord(options ?? {})) return options;
    return options ? Object.assign({}, options, { context }) : (new DefaultOptions(context) as Options);
  }

  #withRules(found: ToolRoute | Promise<ToolRoute>): ToolRoute | Promise<ToolRoute> {
    const toolset = this.#rules;
    return toolset ? andThen(found, ({ target, originalName }) => ({ target, originalName, toolset })) : found;
  }
}
