import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import type { Connection } from '../connection/connection.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import type { Lists } from '../connection/private-lists.js';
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
import { matchesAny } from '../support/text/glob.js';
import { isVisibleTo } from '../support/mcp/visibility.js';
import { copier, copyJson, isRecord } from '../support/json/json.js';
import { REQUEST_RULES, ROUTED_REQUEST_RULES } from '../support/options/tables.js';
import { suggestionFor } from '../support/text/suggest.js';
import { TRANSLATOR, type TranslatedCallOptions } from '../support/mcp/translator.js';
import { quoted } from '../support/text/text.js';
import { Confirmer } from './confirmer.js';
import { requestOptions } from './options.js';
import { Pipeline, type RoutedServer } from './pipeline.js';
import { checkedToolResult } from './results.js';
import { snapshot } from './snapshot.js';
import { TaskFollower, type TaskObserver } from './task-follower.js';

/** How often a call starts again because its tool's definition changed before it could be sent. */
const MAX_REDEFINITIONS = 3;

/** The server and tool that a name leads to. */
export interface ToolRoute {
  readonly target: RoutedServer;
  readonly originalName: string;
  /** Throws if this caller may not call a tool that is so defined. */
  readonly assertCallable?: (definition: Tool) => void;
}

/** One try of a call. Middleware may make several. */
interface CallAttempt extends ToolRoute {
  readonly args: Params;
  readonly meta: Params | undefined;
  readonly observer: TaskObserver | undefined;
}

/** Where `calls$` events go. `make` is called only if someone listens. */
export interface CallEvents {
  emit(make: () => CallEvent): void;
}

/** The call was not sent, since the definition that was checked and approved is no longer the one in force. */
class RedefinedError extends PatchbayError {}

/**
 * The errors by which a 2026-07-28 server refused a call's headers, and so did not run it. The same code from an older
 * server, from a task, or after a question or progress, says nothing of whether the tool ran.
 */
const headerRefusals = new WeakSet<object>();

const validatorsByConnection = new WeakMap<Connection, Validators>();

export function checksFor(connection: Connection, tool: Tool): ToolChecks | Promise<ToolChecks> {
  let validators = validatorsByConnection.get(connection);
  if (!validators) validatorsByConnection.set(connection, (validators = new Validators(connection.server.logger)));
  return validators.for(tool);
}

/** The one way to a tool: route, middleware, validate, confirm, intercept, connect, send, and check the result. */
@injectable()
export class ToolCalls {
  readonly #pipeline: Pipeline;
  readonly #confirmer: Confirmer;
  readonly #middleware: readonly Middleware[];
  readonly #events: CallEvents;
  /** Hooks see a copy of a definition that neither the checks nor the manager's listings share. */
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(
    @inject(Pipeline) pipeline: Pipeline,
    @inject(Confirmer) confirmer: Confirmer,
    @multiInject(TOKENS.Middleware) middleware: readonly Middleware[],
    @inject(INTERNAL_TOKENS.CallEvents) events: CallEvents,
  ) {
    this.#pipeline = pipeline;
    this.#confirmer = confirmer;
    this.#middleware = middleware;
    this.#events = events;
    this.#copyOf = copier(pipeline.bigIntegers);
  }

  /** With an `observer`, the call becomes a task wherever the server offers that, and outlasts the manager. */
  async call(
    name: string,
    given: unknown,
    options: TranslatedCallOptions | undefined,
    findRoute: (request: Request) => ToolRoute | Promise<ToolRoute>,
    observer?: TaskObserver,
    rules: typeof REQUEST_RULES = ROUTED_REQUEST_RULES,
  ): Promise<CallToolResult> {
    const startedAt = performance.now();
    let report: ((result?: CallToolResult, error?: unknown) => void) | undefined;
    try {
      const result = await this.#pipeline.run(
        'tools/call',
        options,
        async (request) => {
          const args = snapshot(given, () => `The arguments of ${quoted(String(name))}`);
          const found = findRoute(request);
          const { target, originalName, assertCallable } = found instanceof Promise ? await found : found;
          const { connection } = target;
          this.#pipeline.bind(request, target);
          const lists = connection.has('tools', originalName)
            ? undefined
            : await connection.awaitItem('tools', originalName);
          const tool = target.registered(definitionOf(connection, originalName, lists));
          report = (answer, error) => this.#events.emit(() => eventOf(request, tool, startedAt, answer, error));
          const translator = options?.[TRANSLATOR];
          const sent = translator ? translator.toServer(tool.server, args) : args;
          const call = {
            target,
            originalName,
            assertCallable,
            args: sent,
            meta: request.caller?.options.meta,
            observer,
          };
          const answer = await (this.#middleware.length === 0
            ? this.#approveAndSend(request, call)
            : this.#throughMiddleware(request, call, tool));
          target.onResult?.(answer);
          return translator ? translator.toClient(tool.server, answer) : answer;
        },
        rules,
      );
      report?.(result);
      return result;
    } catch (error) {
      report?.(undefined, error);
      throw error;
    }
  }

  /** A call whose server is given already, so that `server` is not one of its options. */
  callOnServer(
    name: string,
    given: unknown,
    options: CallOptions | undefined,
    findRoute: () => ToolRoute,
  ): Promise<CallToolResult> {
    return this.call(name, given, options, findRoute, undefined, REQUEST_RULES);
  }

  #throughMiddleware(request: Request, call: CallAttempt, tool: RegisteredTool): Promise<CallToolResult> {
    const { server, catalogue } = call.target.connection;
    const pass = async (index: number, shown: ToolCall): Promise<CallToolResult> => {
      const middleware = this.#middleware[index];
      if (middleware) {
        const result = await middleware(shown, (next = shown) => pass(index + 1, next));
        if (isRecord(result)) return result;
        throw server.error(
          'INVALID_RESULT',
          'A middleware gave no result. It must return what `next` gives, or its own.',
        );
      }
      const args = snapshot(shown.args, () => `The arguments of ${quoted(tool.name)}`, server.name);
      const { meta, signal } = requestOptions({ meta: shown.meta, signal: shown.signal });
      // A fork, so that a timeout reaches the middleware, which may also have given the call a signal of its own.
      const fork = request.fork();
      fork.cancelOn(signal);
      return fork.run(async () => {
        this.#pipeline.bind(fork, call.target);
        return this.#approveAndSend(fork, { ...call, args, meta });
      });
    };
    request.throwIfCancelled();
    return pass(0, {
      toolName: tool.name,
      server: server.name,
      originalName: call.originalName,
      tool: this.#copyOf(tool),
      tenant: request.caller?.tenant,
      context: request.caller?.options.context,
      transport: server.settings.config.type,
      protocolVersion: catalogue.serverInfo?.protocolVersion,
      signal: request.caller?.options.signal,
      args: copyJson(call.args),
      meta: call.meta && { ...call.meta },
    });
  }

  /** The definition that is checked and approved is the one in force at the send: if it changes, the call starts again. */
  async #approveAndSend(request: Request, call: CallAttempt): Promise<CallToolResult> {
    const { target, originalName: name, meta } = call;
    const { connection } = target;
    const { server } = connection;

    for (let round = 1, refusal: unknown, refusedHeaders: unknown; ; round++) {
      const lists = connection.has('tools', name) ? undefined : await connection.ownLists('tools', name);
      const tool = definitionOf(connection, name, lists);
      // Unless the new definition gives other headers, that refusal was the tool's own error, and it has run.
      if (refusal && isDeepStrictEqual(paramHeaders(tool, call.args), refusedHeaders)) throw refusal;
      call.assertCallable?.(tool);
      const args = withIntegers(call.args, tool.inputSchema);
      request.params = meta ? { name, arguments: args, _meta: meta } : { name, arguments: args };
      const compiled = checksFor(connection, tool);
      const checks = compiled instanceof Promise ? await compiled : compiled;
      const checked = checks.input(args);
      const problem = typeof checked === 'object' ? await checked : checked;
      if (problem) throw server.error('INVALID_ARGUMENTS', `Wrong arguments for ${quoted(name)}: ${problem}.`);
      if (this.#confirmer.isNeeded && tool !== request.tool) await this.#confirm(request, target, tool, args);
      request.tool = tool;
      let sends = 0;
      try {
        return await this.#pipeline.intercept(request, target, (fork) => {
          // An approval is for one run of the tool, and an interceptor may call `next` again.
          if (sends++ === 0 || !this.#confirmer.isNeeded) return send(fork, call, checks);
          return this.#confirm(fork, target, tool, args).then(() => send(fork, call, checks));
        });
      } catch (error) {
        if (headerRefusals.has(error as object) && !refusal) {
          refusal = error;
          refusedHeaders = paramHeaders(tool, call.args);
          await connection.relist(['tools']);
        } else if (!(error instanceof RedefinedError) || round === MAX_REDEFINITIONS) throw error;
      }
    }
  }

  #confirm(request: Request, target: RoutedServer, tool: Tool, args: Params): Promise<void> {
    return this.#confirmer.confirm(request, target, tool, this.#copyOf(target.registered(tool)), args);
  }
}

/** Connects, sends, follows the task if the server makes one, and checks the result. */
async function send(
  request: Request,
  { target, originalName: name, observer }: CallAttempt,
  checks: ToolChecks,
): Promise<CallToolResult> {
  const { connection } = target;
  const { server, catalogue } = connection;
  const { retryTools } = server.settings.config;
  let sentOn: ConnectionAttempt | undefined;
  let result: unknown;
  try {
    const repeat = retryTools && matchesAny(name, retryTools) ? 'freely' : 'if-undelivered';
    result = await connection.send(request, repeat, (attempt) => {
      sentOn = request.tool && catalogue.isInForce(request.tool) ? attempt : undefined;
      if (!sentOn) return Promise.resolve(undefined);
      if (asksForTask(attempt, request.tool, observer)) request.params = { ...request.params, task: {} };
      return attempt.request(request);
    });
  } catch (error) {
    const isHeaderRefusal = sentOn?.isStateless && rpcErrorOf(error)?.code === HEADER_MISMATCH;
    if (isHeaderRefusal && !request.continuation && !request.lastProgress) headerRefusals.add(error as object);
    throw error;
  }
  if (!sentOn) {
    const message = `Server ${quoted(server.name)}: It keeps redefining ${quoted(name)}, so the call was not sent. Try again later.`;
    throw new RedefinedError('SERVER_ERROR', message, { server: server.name });
  }
  const task = taskIn(result);
  if (task) result = await new TaskFollower(request, connection, task, observer).followFrom(sentOn);
  return checkedToolResult(server, name, checks.output, result);
}

/** Before 2026-07-28 it is the client that asks for a task, and it may only where the server and the tool allow one. */
function asksForTask(attempt: ConnectionAttempt, tool: Tool | undefined, observer: TaskObserver | undefined): boolean {
  const support = tool?.execution?.taskSupport;
  const isWanted = support === 'required' || (support === 'optional' && observer !== undefined);
  return isWanted && !attempt.isStateless && Boolean(attempt.serverInfo.capabilities.tasks?.requests?.tools?.call);
}

export function definitionOf({ server, catalogue }: Connection, name: string, lists: Lists = catalogue): Tool {
  const { items, refused } = lists.list('tools');
  const definition = items.get(name);
  if (definition) return definition;
  const refusal = refused.get(name);
  if (refusal) throw refusal.code === 'TOO_LARGE' ? refusal : server.recode(refusal, 'TOOL_NOT_FOUND');
  const shown = [...items.values()].filter((tool) => isVisibleTo('model', tool)).map((tool) => tool.name);
  throw server.error('TOOL_NOT_FOUND', `It has no tool ${quoted(String(name))}.${suggestionFor(String(name), shown)}`);
}

function eventOf(
  request: Request,
  tool: RegisteredTool,
  startedAt: number,
  result?: CallToolResult,
  thrown?: unknown,
): CallEvent {
  const { server, name: toolName, originalName } = tool;
  const durationMs = performance.now() - startedAt;
  const outcome = result ? (result.isError ? 'tool-error' : 'ok') : 'failed';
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
