import { inspect } from 'node:util';
import type { CallToolResult, Progress, Tool } from '@modelcontextprotocol/sdk/types.js';
import { HttpException } from '@nestjs/common';
import { fromEvent, isObservable, lastValueFrom, takeUntil } from 'rxjs';
import type { Logger } from 'winston';
import type { ToolArguments } from '../../contracts/calls.js';
import { messageOf, PatchbayError } from '../../contracts/errors.js';
import { copyJson, isRecord, isString } from '../../support/json/json.js';
import { serverLogger } from '../../support/logging/loggers.js';
import { APP_CLIENT, type AppClient } from '../../support/mcp/app-client.js';
import { WITHHELD } from '../../support/secrets/public-message.js';
import { quoted } from '../../support/text/text.js';
import type { McpToolCall, McpToolOptions } from './decorator.js';
import { toToolResult } from '../../support/mcp/tool-result.js';
import { describeIssues, isZod, listedSchema, parseOutput, type ZodSchema } from './schemas.js';

const MAX_CAUSES_LOGGED = 5;

export interface ToolMethod {
  /** Such as `Orders.find`. */
  readonly label: string;
  readonly options: McpToolOptions & { readonly name: string };
  call(args: unknown, call: McpToolCall): unknown;
}

/** The server `app`: one client object for the `@McpTool()` methods, which every manager of the module registers. */
export class AppServer implements AppClient {
  readonly [APP_CLIENT] = true;
  readonly name = 'app';
  readonly #methods = new Map<string, ToolMethod>();
  /** What Zod made of the arguments before confirmation, so that its refinements and transforms run once for a call. */
  readonly #parsed = new WeakMap<ToolArguments, unknown>();
  readonly #logger: Logger;
  #tools: Promise<Tool[]> | undefined;

  constructor(methods: readonly ToolMethod[], logger: Logger) {
    this.#logger = serverLogger(logger, this.name, undefined);
    for (const method of methods) {
      const { name } = method.options;
      const rival = this.#methods.get(name);
      if (rival) {
        const advice = rival.label === method.label ? 'Provide its class in one module only.' : 'Rename one of them.';
        const message = `${rival.label} and ${method.label} are both the tool ${quoted(name)}. ${advice}`;
        throw new PatchbayError('INVALID_CONFIG', message);
      }
      this.#methods.set(name, method);
    }
  }

  async connect(): Promise<void> {}

  async disconnect(): Promise<void> {}

  isConnected(): boolean {
    return true;
  }

  listTools(): Promise<Tool[]> {
    return (this.#tools ??= Promise.all([...this.#methods.values()].map(definitionOf)));
  }

  checkArguments(name: string, args: ToolArguments): Promise<string | undefined> | undefined {
    const method = this.#methods.get(name)!;
    const { inputSchema } = method.options;
    return isZod(inputSchema) ? this.#parse(method, inputSchema, args) : undefined;
  }

  async callTool(name: string, args: ToolArguments, options: McpToolCall): Promise<CallToolResult> {
    const method = this.#methods.get(name)!;
    // An interceptor may send a call again, and a method may change its arguments, so each run gets its own.
    const problem = this.#parsed.has(args) ? undefined : await this.checkArguments(name, args);
    if (problem) throw new PatchbayError('INVALID_ARGUMENTS', `Wrong arguments for ${quoted(name)}: ${problem}.`);
    const input = this.#parsed.has(args) ? this.#parsed.get(args) : copyJson(args);
    this.#parsed.delete(args);
    let returned: unknown;
    try {
      returned = await run(method, input, options);
    } catch (error) {
      const { aborted, reason } = options.signal;
      if (aborted && [error, (error as Error | undefined)?.cause].includes(reason)) throw reason;
      const text = this.#explain(method, error, 'The tool failed, and may have taken effect');
      return { content: [{ type: 'text', text }], isError: true };
    }
    const { outputSchema } = method.options;
    return toToolResult(returned, outputSchema && ((output) => parseOutput(output, outputSchema))).catch(
      (error: unknown) => {
        const problem = 'ran, but its result is not JSON or does not match its outputSchema';
        this.#logger.error(`${method.label} ${problem}: ${messageOf(error)}`);
        throw new PatchbayError('INVALID_RESULT', `${quoted(name)} ${problem}. ${WITHHELD}`);
      },
    );
  }

  async #parse(method: ToolMethod, schema: ZodSchema, args: ToolArguments): Promise<string | undefined> {
    try {
      const outcome = await schema.safeParseAsync(copyJson(args));
      if (!outcome.success) return describeIssues(outcome.error.issues);
      this.#parsed.set(args, outcome.data);
      return undefined;
    } catch (error) {
      return this.#explain(method, error, 'the check could not finish');
    }
  }

  /**
   * The text for the model. Only a 4xx exception is written for clients. Any other error is logged, even a
   * `PatchbayError`, which may come from a call that the method made and name tools that its caller must not see.
   */
  #explain({ label }: ToolMethod, error: unknown, otherwise: string): string {
    if (error instanceof HttpException && error.getStatus() >= 400 && error.getStatus() < 500) {
      const response = error.getResponse();
      const messages = isRecord(response) ? [response.message].flat().filter(isString) : [];
      return messages.join('; ') || error.message;
    }
    this.#logger.error(`${label} failed: ${traceOf(error)}`);
    return `${otherwise}. ${WITHHELD}`;
  }
}

async function definitionOf({ label, options }: ToolMethod): Promise<Tool> {
  const { name, description, inputSchema, outputSchema, annotations } = options;
  try {
    return {
      name,
      description,
      inputSchema: await listedSchema(inputSchema, 'input'),
      ...(outputSchema && { outputSchema: await listedSchema(outputSchema, 'output') }),
      ...(annotations && { annotations }),
    };
  } catch (cause) {
    throw new PatchbayError('INVALID_CONFIG', `McpModule cannot use ${label}. ${messageOf(cause)}`, { cause });
  }
}

/** As for a route's handler, the last value of an `Observable` is the result. */
async function run(method: ToolMethod, args: unknown, options: McpToolCall): Promise<unknown> {
  const { signal } = options;
  let hasEnded = false;
  const onProgress = (progress: Progress): void => {
    if (!hasEnded && !signal.aborted) options.onProgress(progress);
  };
  try {
    signal.throwIfAborted();
    const returned = await method.call(args, { ...options, onProgress });
    signal.throwIfAborted();
    if (!isObservable(returned)) return returned;
    const last = await lastValueFrom(returned.pipe(takeUntil(fromEvent(signal, 'abort'))), { defaultValue: undefined });
    signal.throwIfAborted();
    return last;
  } finally {
    hasEnded = true;
  }
}

/** The stacks of an error and its causes. Its other members are left out, since an HTTP client's hold credentials. */
function traceOf(error: unknown, causesLeft = MAX_CAUSES_LOGGED): string {
  const { stack, message, cause } = isRecord(error) ? error : {};
  const trace = [stack, message, error].find(isString) ?? inspect(error, { depth: 0 });
  return cause === undefined || causesLeft === 0 ? trace : `${trace}\nCaused by: ${traceOf(cause, causesLeft - 1)}`;
}
