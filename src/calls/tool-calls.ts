import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import type { Connection } from '../connection/connection.js';
import type { Lists } from '../connection/server-list.js';
import type { CallOptions, Middleware, ToolCall } from '../contracts/calls.js';
import type { PatchbayError } from '../contracts/errors.js';
import type { RegisteredTool } from '../contracts/events.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { paramHeaders } from '../protocol/param-headers.js';
import type { Params, Request } from '../protocol/request.js';
import type { ToolChecks } from '../schema/checking/validators.js';
import { withIntegers } from '../schema/repair.js';
import { andThen } from '../support/async/waiting.js';
import { copier, copyJson } from '../support/json/json.js';
import { snapshot } from '../support/json/snapshot.js';
import { approvalHooksOf } from '../support/mcp/internals.js';
import { TRANSLATOR, type TranslatedCallOptions } from '../support/mcp/translator.js';
import { REQUEST_RULES, ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { refusedOutputs } from '../support/secrets/error-results.js';
import { quoted } from '../support/text/text.js';
import type { BoundParameters } from '../toolsets/bound-parameters.js';
import { type CallEvents, reportEnd } from './call-events.js';
import { checksFor, problemIn } from './checks.js';
import { Confirmer } from './confirmer.js';
import { Deferrer } from './deferred/deferrer.js';
import { hookResult, Pipeline, type RoutedServer, requestOptions, takeParams } from './pipeline.js';
import { headerRefusals, RedefinedError, type RoutedCall, send } from './send-call.js';
import type { TaskObserver } from './task-follower.js';
import { definitionOf, type ToolRoute } from './tool-route.js';

/** How many times a call may restart because its tool's definition changed before it was sent. */
const MAX_REDEFINITIONS = 3;

/** The path of every tool call: route, middleware, validate, confirm, intercept, connect, send, and check the result. */
@injectable()
export class ToolCalls {
  /** Plugins get their own copy of a definition, so that changing it affects neither validation nor listings. */
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(
    @inject(Pipeline) private readonly pipeline: Pipeline,
    @inject(Confirmer) readonly confirmer: Confirmer,
    @inject(Deferrer) private readonly deferrer: Deferrer,
    @multiInject(TOKENS.Middleware) readonly middleware: readonly Middleware[],
    @inject(INTERNAL_TOKENS.CallEvents) private readonly events: CallEvents,
  ) {
    this.#copyOf = copier(pipeline.bigIntegers);
  }

  /** With an `observer`, the call runs as a task if the server supports that, and can outlive the manager. */
  call(
    name: string,
    given: unknown,
    options: TranslatedCallOptions | undefined,
    findRoute: (request: Request) => ToolRoute | Promise<ToolRoute>,
    observer?: TaskObserver,
    rules: typeof REQUEST_RULES = ROUTED_REQUEST_RULES,
  ): Promise<CallToolResult> {
    const work = (request: Request): Promise<CallToolResult> => {
      const startedAt = performance.now();
      const args = takeParams(request, given, 'The arguments', name);
      const found = findRoute(request);
      if (found instanceof Promise || !found.target.connection.has('tools', found.originalName)) {
        return this.#awaitDefinition(request, found).then(([route, lists]) =>
          this.#start(request, route, lists, args, observer, startedAt),
        );
      }
      this.pipeline.bind(request, found.target);
      return this.#start(request, found, undefined, args, observer, startedAt);
    };
    return this.pipeline.run('tools/call', options, work, rules);
  }

  /** Like `call`, for a caller that has already chosen the server. The option `server` is refused. */
  callOnServer(
    name: string,
    given: unknown,
    options: CallOptions | undefined,
    findRoute: () => ToolRoute,
  ): Promise<CallToolResult> {
    return this.call(name, given, options, findRoute, undefined, REQUEST_RULES);
  }

  async #awaitDefinition(request: Request, found: ToolRoute | Promise<ToolRoute>): Promise<[ToolRoute, Lists]> {
    const route = found instanceof Promise ? await found : found;
    this.pipeline.bind(request, route.target);
    return [route, await route.target.connection.awaitItem('tools', route.originalName)];
  }

  #start(
    request: Request,
    route: ToolRoute,
    lists: Lists | undefined,
    given: Params,
    observer: TaskObserver | undefined,
    startedAt: number,
  ): Promise<CallToolResult> {
    const { target } = route;
    const definition = definitionOf(route, lists);
    const tool = target.registered(definition);
    // A request that was cancelled while it waited for the list has run its cleanups, and would stay open for good.
    request.throwIfCancelled();
    const open = target.connection.openCalls.add(request, definition);
    reportEnd(this.events, request, tool, startedAt);
    const options: TranslatedCallOptions | undefined = request.caller?.options;
    const translator = options?.[TRANSLATOR];
    const args = translator ? translator.toServer(tool.server, given) : given;
    const bound = route.toolset?.for(tool)?.bound;
    const filled = bound ? withBoundValues(request, target, bound, args, tool.name) : args;
    const sending = andThen(filled, (args) => {
      const call = { route, args, meta: options?.meta, observer, open };
      return this.middleware.length === 0
        ? this.#approveAndSend(request, call)
        : this.#throughMiddleware(request, call, tool);
    }) as Promise<CallToolResult>;
    return translator ? sending.then((result) => translator.toClient(tool.server, result)) : sending;
  }

  async #throughMiddleware(request: Request, call: RoutedCall, tool: RegisteredTool): Promise<CallToolResult> {
    const { target, originalName } = call.route;
    const { server, catalogue } = target.connection;
    const pass = async (index: number, shown: ToolCall): Promise<CallToolResult> => {
      const middleware = this.middleware[index];
      if (middleware)
        return hookResult(server, 'A middleware', await middleware(shown, (next = shown) => pass(index + 1, next)));
      const args = snapshot(shown.args, 'The arguments', tool.name, server.name);
      const { meta, signal } = requestOptions({ meta: shown.meta, signal: shown.signal });
      // Fork the request, so that the middleware sees a timeout and can give the call its own signal.
      const fork = request.fork();
      fork.cancelOn(signal);
      return fork.run(() => {
        this.pipeline.bind(fork, target);
        return this.#approveAndSend(fork, { ...call, args, meta });
      });
    };
    request.throwIfCancelled();
    const result = await pass(0, {
      toolName: tool.name,
      server: server.name,
      originalName,
      tool: this.#copyOf(tool),
      tenant: request.caller?.tenant,
      context: request.caller?.options.context,
      transport: server.settings.config.type,
      protocolVersion: catalogue.serverInfo?.protocolVersion,
      signal: request.caller?.options.signal,
      args: copyJson(call.args),
      meta: call.meta && { ...call.meta },
    });
    target.onResult?.(result);
    return result;
  }

  /** Validates, confirms and sends. If the tool's definition changes before the send, all three start again. */
  async #approveAndSend(request: Request, call: RoutedCall): Promise<CallToolResult> {
    const { route, meta } = call;
    const { target, originalName: name } = route;
    const { connection } = target;

    for (let round = 1, refusal: unknown, refusedHeaders: unknown; ; round++) {
      const published = connection.catalogue.list('tools').items.has(name);
      const tool = definitionOf(route, published ? undefined : await connection.callerLists.get('tools', name));
      // If the new definition gives the same headers, the refusal was the tool's own error, so the tool has run.
      if (refusal && isDeepStrictEqual(paramHeaders(tool, call.args), refusedHeaders)) throw refusal;
      route.assertCallable?.(tool);
      const toolRules = route.toolset?.for(target.registered(tool));
      toolRules?.bound?.assertPresent(connection.server);
      const exact = withIntegers(call.args, tool.inputSchema, request);
      const args = exact instanceof Promise ? await exact : exact;
      request.params = { name, arguments: args, _meta: meta };
      const compiled = checksFor(connection, tool, request);
      const checks = compiled instanceof Promise ? await compiled : compiled;
      const checked = connection.checkArguments(request) ?? problemIn(args, checks.input, request, connection.server);
      const problem = typeof checked === 'object' ? await checked : checked;
      if (problem)
        throw await wrongArguments(request, connection, toolRules?.shown ?? tool, toolRules?.bound, args, problem);
      // Awaited even if nothing is asked, so that a caller who aborts right after calling stops the send.
      await (tool === request.tool ? undefined : this.#confirm(request, call, tool, args));
      request.tool = tool;
      try {
        const result = await (this.pipeline.hasInterceptors
          ? this.#throughInterceptors(request, call, tool, args, checks)
          : send(request, call, checks));
        if (this.middleware.length === 0) target.onResult?.(result);
        return result;
      } catch (error) {
        // Middleware and interceptors may filter results, and get no chance to filter this one.
        if (this.middleware.length > 0 || this.pipeline.hasInterceptors) refusedOutputs.delete(error as object);
        if (headerRefusals.has(error as object) && !refusal) {
          refusal = error;
          refusedHeaders = paramHeaders(tool, call.args);
          await connection.relist(['tools']);
        } else if (!(error instanceof RedefinedError) || round === MAX_REDEFINITIONS) throw error;
      }
    }
  }

  #throughInterceptors(
    request: Request,
    call: RoutedCall,
    tool: Tool,
    args: Params,
    checks: ToolChecks,
  ): Promise<CallToolResult> {
    const { target } = call.route;
    let sends = 0;
    return this.pipeline.intercept(request, target, async (fork) => {
      // An approval covers one run of the tool, and an interceptor may call `next` again.
      if (sends++ > 0) await this.#confirm(fork, call, tool, args);
      return send(fork, call, checks);
    });
  }

  /** Rejects if the call is denied or deferred. */
  #confirm(request: Request, call: RoutedCall, tool: Tool, args: Params): Promise<void> | undefined {
    const { target, toolset } = call.route;
    const ofToolsets = toolset?.for(target.registered(tool))?.confirmations;
    if (!this.confirmer.isNeeded && !ofToolsets?.length) return approvalHooksOf(request.caller?.options)?.onAllowed();
    return this.confirmer
      .confirm(request, target, tool, this.#copyOf(target.registered(tool)), args, ofToolsets)
      .then((deferrals) =>
        deferrals.length > 0
          ? this.deferrer.defer(request, call, tool, args, deferrals)
          : approvalHooksOf(request.caller?.options)?.onAllowed(),
      );
  }
}

/**
 * A problem that names a bound parameter is kept from models. In a union, the caller's own mistakes give such problems
 * too, so its arguments are checked again, against the schema that it was shown.
 */
async function wrongArguments(
  request: Request,
  connection: Connection,
  shown: Tool,
  bound: BoundParameters | undefined,
  args: Params,
  problem: string,
): Promise<PatchbayError> {
  const { server } = connection;
  const errorOf = (text: string): PatchbayError =>
    server.error('INVALID_ARGUMENTS', `Wrong arguments for ${quoted(shown.name)}: ${text}.`);
  const withheld = bound?.errorFor(problem, server);
  if (!bound || !withheld) return errorOf(problem);
  const { input } = await checksFor(connection, shown, request);
  const callersProblem = await problemIn(bound.fill(args, {}), input, request, server);
  return callersProblem ? errorOf(callersProblem) : withheld;
}

function withBoundValues(
  request: Request,
  { connection: { server } }: RoutedServer,
  bound: BoundParameters,
  args: Params,
  name: string,
): Params | Promise<Params> {
  const values = bound.values({ tenant: request.caller?.tenant, context: request.caller?.options.context }, server);
  return andThen(values, (found) => {
    request.throwIfCancelled();
    return bound.fill(args, snapshot(found, 'The bound values', name, server.name));
  });
}
