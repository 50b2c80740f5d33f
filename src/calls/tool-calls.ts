import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import type { Connection } from '../connection/connection.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import type { Lists } from '../connection/server-list.js';
import type { CallOptions, Middleware, ToolCall } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import type { CallEvent, RegisteredTool } from '../contracts/events.js';
import { HEADER_MISMATCH } from '../contracts/protocol.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { rpcErrorOf } from '../protocol/failures.js';
import { paramHeaders } from '../protocol/param-headers.js';
import type { Params, Request } from '../protocol/request.js';
import { taskIn } from '../protocol/task-state.js';
import { withIntegers } from '../schema/repair.js';
import { type ToolChecks, Validators } from '../schema/checking/validators.js';
import { andThen } from '../support/async/waiting.js';
import { matchesAny } from '../support/text/glob.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { copier, copyJson } from '../support/json/json.js';
import { snapshot } from '../support/json/snapshot.js';
import { REQUEST_RULES, ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { suggestionFor } from '../support/text/suggest.js';
import { TRANSLATOR, type TranslatedCallOptions } from '../support/mcp/translator.js';
import { quoted } from '../support/text/text.js';
import type { BoundParameters } from '../toolsets/bound-parameters.js';
import type { CallRules } from '../toolsets/call-rules.js';
import { Confirmer } from './confirmer.js';
import { hookResult, Pipeline, requestOptions, type RoutedServer } from './pipeline.js';
import { checkedToolResult } from './results.js';
import { TaskFollower, type TaskObserver } from './task-follower.js';

/** How many times a call may restart because its tool's definition changed before it was sent. */
const MAX_REDEFINITIONS = 3;

export interface ToolRoute {
  readonly target: RoutedServer;
  readonly originalName: string;
  /** Throws if this caller may not call a tool with this definition. */
  readonly assertCallable?: (definition: Tool) => void;
  /** Present if the call is made through a toolset. */
  readonly toolset?: CallRules;
}

/** A routed call. Each `next` of a middleware makes a copy with its own arguments. */
interface RoutedCall {
  readonly route: ToolRoute;
  readonly args: Params;
  readonly meta: Params | undefined;
  readonly observer: TaskObserver | undefined;
}

export interface CallEvents {
  readonly isObserved: boolean;
  next(event: CallEvent): void;
}

/** The call was not sent, since the definition that was validated and approved has been replaced. */
class RedefinedError extends PatchbayError {}

/**
 * The errors with which a 2026-07-28 server refused a call's headers, and so did not run it. The same code says nothing
 * of whether the tool ran if it comes from an older server, from a task, or after an input request or progress.
 */
const headerRefusals = new WeakSet<object>();

const validatorsByConnection = new WeakMap<Connection, Validators>();

export function checksFor(connection: Connection, tool: Tool): ToolChecks | Promise<ToolChecks> {
  let validators = validatorsByConnection.get(connection);
  if (!validators) validatorsByConnection.set(connection, (validators = new Validators(connection.server.logger)));
  return validators.for(tool);
}

/** The path of every tool call: route, middleware, validate, confirm, intercept, connect, send, and check the result. */
@injectable()
export class ToolCalls {
  /** Plugins get their own copy of a definition, so that changing it affects neither validation nor listings. */
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(
    @inject(Pipeline) private readonly pipeline: Pipeline,
    @inject(Confirmer) private readonly confirmer: Confirmer,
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
      const args = snapshot(given, 'The arguments', name);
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
    const tool = target.registered(definitionOf(route, lists));
    request.onEnd = (result, error) => {
      if (this.events.isObserved) this.events.next(eventOf(request, tool, startedAt, result, error));
    };
    const options: TranslatedCallOptions | undefined = request.caller?.options;
    const translator = options?.[TRANSLATOR];
    const args = translator ? translator.toServer(tool.server, given) : given;
    const bound = route.toolset?.for(tool)?.bound;
    const filled = bound ? withBoundValues(request, target, bound, args, tool.name) : args;
    const sending = andThen(filled, (args) => {
      const call = { route, args, meta: options?.meta, observer };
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
      const args = withIntegers(call.args, tool.inputSchema);
      request.params = { name, arguments: args, _meta: meta };
      const compiled = checksFor(connection, tool);
      const checks = compiled instanceof Promise ? await compiled : compiled;
      const checked = connection.checkArguments(request) ?? checks.input(args);
      const problem = typeof checked === 'object' ? await checked : checked;
      if (problem)
        throw connection.server.error(
          'INVALID_ARGUMENTS',
          `Wrong arguments for ${quoted(toolRules?.name ?? name)}: ${problem}.`,
        );
      // Awaited even if nothing is asked, so that a caller who aborts right after calling stops the send.
      await (tool === request.tool ? undefined : this.#confirm(request, route, tool, args));
      request.tool = tool;
      try {
        const result = await (this.pipeline.hasInterceptors
          ? this.#throughInterceptors(request, call, tool, args, checks)
          : send(request, call, checks));
        if (this.middleware.length === 0) target.onResult?.(result);
        return result;
      } catch (error) {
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
      if (sends++ > 0) await this.#confirm(fork, call.route, tool, args);
      return send(fork, call, checks);
    });
  }

  #confirm(request: Request, { target, toolset }: ToolRoute, tool: Tool, args: Params): Promise<void> | undefined {
    const ofToolsets = toolset?.for(target.registered(tool))?.confirmations;
    if (!this.confirmer.isNeeded && !ofToolsets?.length) return undefined;
    return this.confirmer.confirm(request, target, tool, this.#copyOf(target.registered(tool)), args, ofToolsets);
  }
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

/** Connects, sends, follows the task if the server makes one, and checks the result. */
function send(request: Request, { route, observer }: RoutedCall, checks: ToolChecks): Promise<CallToolResult> {
  const { target, originalName: name } = route;
  const { connection } = target;
  const { server } = connection;
  const { retryTools } = server.settings.config;
  const repeat = retryTools && matchesAny(name, retryTools) ? 'freely' : 'if-undelivered';
  let sentOn: ConnectionAttempt | undefined;
  const prepare = (attempt: ConnectionAttempt): boolean => {
    sentOn = request.tool && connection.catalogue.isInForce(request.tool) ? attempt : undefined;
    if (sentOn && asksForTask(attempt, request.tool, observer)) request.params = { ...request.params, task: {} };
    return sentOn !== undefined;
  };
  return connection.send(request, repeat, prepare).then(
    (result) => {
      if (!sentOn) throw redefined(server.name, name);
      const task = taskIn(result);
      if (!task) return checkedToolResult(server, name, checks.output, result);
      return new TaskFollower(request, connection, task, observer)
        .followFrom(sentOn)
        .then((final) => checkedToolResult(server, name, checks.output, final));
    },
    (error: unknown) => {
      const isHeaderRefusal = sentOn?.isStateless && rpcErrorOf(error)?.code === HEADER_MISMATCH;
      if (isHeaderRefusal && !request.continuation && !request.lastProgress) headerRefusals.add(error as object);
      throw error;
    },
  );
}

function redefined(server: string, tool: string): RedefinedError {
  const message = `Server ${quoted(server)}: It keeps redefining ${quoted(tool)}, so the call was not sent. Try again later.`;
  return new RedefinedError('SERVER_ERROR', message, { server });
}

/** Before 2026-07-28 the client asks for a task, which it may only do if both the server and the tool support one. */
function asksForTask(attempt: ConnectionAttempt, tool: Tool | undefined, observer: TaskObserver | undefined): boolean {
  const support = tool?.execution?.taskSupport;
  const isWanted = support === 'required' || (support === 'optional' && observer !== undefined);
  return isWanted && !attempt.isStateless && Boolean(attempt.serverInfo.capabilities.tasks?.requests?.tools?.call);
}

/** A tool that the route's toolset hides gets the error of one that the server does not have. */
export function definitionOf({ target, originalName: name, toolset }: ToolRoute, lists?: Lists): Tool {
  const { server, catalogue } = target.connection;
  const { items, refused } = (lists ?? catalogue).list('tools');
  const definition = items.get(name);
  if (definition && (!toolset || toolset.for(target.registered(definition)))) return definition;
  const refusal = toolset ? undefined : refused.get(name);
  if (refusal) throw refusal.code === 'TOO_LARGE' ? refusal : server.recode(refusal, 'TOOL_NOT_FOUND');
  const shown = [...items.values()]
    .filter((tool) => isVisibleTo('model', tool) && (!toolset || toolset.filter.apply(target.registered(tool))))
    .map((tool) => tool.name);
  throw server.error('TOOL_NOT_FOUND', `It has no tool ${quoted(String(name))}.${suggestionFor(String(name), shown)}`);
}

function eventOf(
  request: Request,
  tool: RegisteredTool,
  startedAt: number,
  result: unknown,
  thrown: unknown,
): CallEvent {
  const { server, name: toolName, originalName } = tool;
  const durationMs = performance.now() - startedAt;
  const outcome = result ? ((result as CallToolResult).isError ? 'tool-error' : 'ok') : 'failed';
  // Members are added one by one, since spreads took as long as validation.
  const event: { -readonly [Key in keyof CallEvent]: CallEvent[Key] } = {
    server,
    toolName,
    originalName,
    durationMs,
    outcome,
  };
  const { caller } = request;
  if (caller?.tenant !== undefined) event.tenant = caller.tenant;
  if (caller?.options.context !== undefined) event.context = caller.options.context;
  if (!result) event.error = thrown instanceof PatchbayError ? thrown : request.server?.expose(thrown, 'SERVER_ERROR');
  return event;
}
