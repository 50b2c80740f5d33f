import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable, multiInject } from 'inversify';
import { awaitItem } from '../connection/server-client.js';
import type { Environment } from '../connection/server-context.js';
import { callTool, serialiseArguments, toolNotFound } from '../connection/tool-calls.js';
import type { CallOptions, ExecuteOptions, Middleware, ToolArguments, ToolCall } from '../contracts/calls.js';
import { PatchbayError } from '../contracts/errors.js';
import type { CallEvent, RegisteredTool } from '../contracts/events.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { isRecord } from '../support/json.js';
import { untilAborted } from '../support/waiting.js';
import { Confirmer } from './confirmer.js';
import { Directory } from './directory.js';
import type { Member } from './member.js';
import { Publisher } from './publisher.js';
import { Roster } from './roster.js';
import { Streams } from './streams.js';

/** The one way to a tool: route, middleware, validation, confirmation, the server, and validation of the result. */
@injectable()
export class CallPipeline {
  readonly #roster: Roster;
  readonly #directory: Directory;
  readonly #publisher: Publisher;
  readonly #confirmer: Confirmer;
  readonly #streams: Streams;
  readonly #middleware: readonly Middleware[];
  readonly #tenant: string | undefined;
  #underWay = 0;
  #lastEndedAt = 0;

  constructor(
    @inject(Roster) roster: Roster,
    @inject(Directory) directory: Directory,
    @inject(Publisher) publisher: Publisher,
    @inject(Confirmer) confirmer: Confirmer,
    @inject(Streams) streams: Streams,
    @multiInject(TOKENS.Middleware) middleware: readonly Middleware[],
    @inject(INTERNAL_TOKENS.Environment) { tenant }: Environment,
  ) {
    this.#roster = roster;
    this.#directory = directory;
    this.#publisher = publisher;
    this.#confirmer = confirmer;
    this.#streams = streams;
    this.#middleware = middleware;
    this.#tenant = tenant;
  }

  /** When the last call ended, by `performance.now()`; `undefined` while one is under way. */
  get idleSince(): number | undefined {
    return this.#underWay > 0 ? undefined : this.#lastEndedAt;
  }

  /** `name` is the exposed one, unless `options.server` or `member` says whose tool is meant. */
  async execute(name: string, args: unknown, options: ExecuteOptions, member?: Member): Promise<CallToolResult> {
    const startedAt = performance.now();
    let tool: RegisteredTool | undefined;
    let result: CallToolResult | undefined;
    let failure: PatchbayError | undefined;
    this.#underWay++;
    try {
      if (!member && options.server !== undefined) member = this.#roster.get(options.server);
      const json = serialiseArguments(name, args, member?.name);
      assertValidTimeout(options.timeout);
      let originalName = name;
      if (!member) {
        const entry = this.#publisher.tools.route(name) ?? (await this.#directory.entry('tools', name, options.signal));
        member = this.#roster.get(entry.server);
        originalName = entry.originalName;
      }
      const { connection } = member;
      member.removed.throwIfAborted();
      if (!connection.has('tools', originalName)) await awaitItem(connection, 'tools', originalName, options.signal);
      const definition = connection.catalogue.list('tools').items.get(originalName);
      if (!definition) throw toolNotFound(connection, originalName);
      tool = this.#publisher.tools.entryFor(member.name, definition);
      result = await (this.#middleware.length === 0
        ? this.#send(member, originalName, json, options)
        : this.#throughMiddleware(member, tool, json, options));
      return result;
    } catch (error) {
      failure = error instanceof PatchbayError ? error : member?.connection.server.expose(error, 'SERVER_ERROR');
      throw error;
    } finally {
      this.#underWay--;
      this.#lastEndedAt = performance.now();
      if (tool) this.#report(tool, this.#lastEndedAt - startedAt, result, failure);
    }
  }

  async #throughMiddleware(
    member: Member,
    tool: RegisteredTool,
    json: string,
    options: CallOptions,
  ): Promise<CallToolResult> {
    const { server, catalogue } = member.connection;
    const { name: toolName, originalName } = tool;
    const pass = async (index: number, call: ToolCall): Promise<CallToolResult> => {
      const middleware = this.#middleware[index];
      if (!middleware) {
        const { args, meta, signal } = call;
        return this.#send(member, originalName, serialiseArguments(toolName, args, member.name), {
          ...options,
          meta,
          signal,
        });
      }
      const result = await middleware(call, (next = call) => pass(index + 1, next));
      if (isRecord(result)) return result;
      throw server.error(
        'INVALID_RESULT',
        'A middleware gave no result. It must return what `next` gives, or its own.',
      );
    };
    const outcome = pass(0, {
      toolName,
      server: member.name,
      originalName,
      tool,
      tenant: this.#tenant,
      transport: server.settings.config.type,
      protocolVersion: catalogue.profile?.protocolVersion,
      signal: options.signal,
      args: JSON.parse(json) as ToolArguments,
      meta: options.meta && { ...options.meta },
    });
    // A middleware may hold a call for long, as a queue does, and ignore the signal.
    return untilAborted(untilAborted(outcome, member.removed), options.signal, (reason) => server.aborted(reason));
  }

  #send(member: Member, originalName: string, json: string, options: CallOptions): Promise<CallToolResult> {
    return callTool(member.connection, originalName, json, options, (definition) =>
      this.#confirmer.confirm(member, definition, json, options.signal),
    );
  }

  #report(tool: RegisteredTool, durationMs: number, result?: CallToolResult, error?: PatchbayError): void {
    this.#streams.calls.emit((): CallEvent => {
      const { server, name: toolName, originalName } = tool;
      return result
        ? { server, toolName, originalName, durationMs, outcome: result.isError ? 'tool-error' : 'ok' }
        : { server, toolName, originalName, durationMs, outcome: 'failed', error };
    });
  }
}

function assertValidTimeout(timeout: unknown): void {
  if (timeout === undefined || (typeof timeout === 'number' && timeout > 0)) return;
  throw new PatchbayError('INVALID_ARGUMENTS', 'The option "timeout" must be a positive number of milliseconds.');
}
