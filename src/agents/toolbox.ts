import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { describeError, errorResult, withheldErrorOf } from '../support/secrets/error-results.js';
import { callByOriginalName } from '../support/mcp/providers.js';
import { type AgentTool, ServerManager, type ToolProvider } from '../index.js';
import { mapStrings } from '../support/json/json.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { exactSchema } from '../support/json/numeric-bounds.js';
import { WITHHELD } from '../support/secrets/public-message.js';
import { suggestionFor } from '../support/text/suggest.js';
import { printable, quoted, truncate } from '../support/text/text.js';
import { argumentsFrom, type ModelCall, mergeCallOptions } from './calls.js';
import type { AdapterOptions } from './options.js';
import { ResultPages, READER_NAME } from './result-pages.js';
import { type ModelReply, replyTo, wellFormed } from './replies.js';
import { type AdaptedSchema, adaptSchema, type ProviderDialect, type ParametersSchema } from './schema/index.js';
import { withoutDeepParts } from './structured-content.js';
import type { ProviderProfile } from './provider-profiles.js';

/** Keeps one very long description from filling the model's context. */
const MAX_DESCRIPTION_CHARS = 32_000;
const DEFAULT_MAX_RESULT_CHARS = 40_000;
const DEFAULT_MAX_MEDIA_BYTES = 3_750_000;

const READER = {
  name: READER_NAME,
  description: 'Read more of a tool result that was cut short.',
  inputSchema: {
    type: 'object' as const,
    properties: { result_id: { type: 'string' }, offset: { type: 'integer', description: 'In characters.' } },
    required: ['result_id', 'offset'],
  },
};

/** What an adapter needs of a `ServerManager`, a `CodeMode` or a source of your own. */
interface AgentToolSource {
  getAllTools(): readonly AgentTool[];
  /** The manager behind the tools. Long results are stored for it or its tenant, so its adapters share them. */
  readonly manager?: ToolProvider;
}

/** A `ClientManager` offers all its tools. A `ServerManager` or `CodeMode` offers a few that reach the rest. */
export type ToolSource = ToolProvider | AgentToolSource;

export interface ModelTool {
  readonly name: string;
  readonly description: string;
  readonly parameters: ParametersSchema;
  /**
   * Takes an object or its JSON, and rejects only if `onError` throws. `isProviderUnknown` marks a resumed call, whose
   * model may have been shown another dialect.
   */
  execute(
    input: unknown,
    toolCallId: string,
    options?: CallOptions,
    isProviderUnknown?: boolean,
  ): Promise<CallToolResult>;
}

/** The core of every adapter: it converts a source's tools for a provider, and fits results to the size limits. */
export class ModelToolbox {
  readonly #source: ToolSource;
  readonly #options: AdapterOptions;
  readonly #maxResultChars: number;
  readonly #pages: ResultPages;
  /** Adapted schemas by original and dialect. A string is the reason why one cannot be adapted. */
  readonly #schemas = new WeakMap<object, Partial<Record<ProviderDialect, AdaptedSchema | string>>>();
  #omitted = new Set<string>();

  constructor(source: ToolSource, options: AdapterOptions) {
    if (
      typeof (source as ToolProvider)?.resolveTool !== 'function' &&
      typeof (source as AgentToolSource)?.getAllTools !== 'function'
    ) {
      throw new PatchbayError('INVALID_CONFIG', 'An adapter needs a ClientManager, a ServerManager or a CodeMode.');
    }
    this.#source = source;
    this.#options = { ...options };
    this.#maxResultChars = options.maxResultChars ?? DEFAULT_MAX_RESULT_CHARS;
    this.#pages = new ResultPages(this.#maxResultChars, 'resolveTool' in source ? source : (source.manager ?? source));
  }

  /** The current tools. `ownNames` are the agent's own tools, which win a name conflict and count towards the limit. */
  async list({ dialect, maxTools }: ProviderProfile, ownNames: readonly string[] = []): Promise<ModelTool[]> {
    const { maxTools: limit = maxTools, onOmitted = warnOfOmission } = this.#options;
    const offered = new Map<string, ModelTool>();
    const omitted = new Set<string>();
    const reasonToOmit = (name: string): string | undefined => {
      if (offered.has(name) || ownNames.includes(name)) {
        return 'the agent or the adapter has a tool of that name; the "naming" option can give it another';
      }
      const isFull = offered.size + ownNames.length >= limit;
      return isFull ? `at most ${limit} tools are offered; search reaches the rest` : undefined;
    };
    for (const tool of [...this.#reader(), ...(await toolsOf(this.#source))]) {
      const adapted = reasonToOmit(tool.name) ?? this.#adapt(tool, dialect);
      if (typeof adapted === 'string') {
        omitted.add(tool.name);
        if (!this.#omitted.has(tool.name)) onOmitted({ name: tool.name, reason: adapted });
      } else {
        offered.set(tool.name, this.#modelTool(tool, adapted));
      }
    }
    this.#omitted = omitted;
    return [...offered.values()];
  }

  reply(result: CallToolResult, { mediaTypes }: ProviderProfile): ModelReply {
    const { maxMediaBytes = DEFAULT_MAX_MEDIA_BYTES } = this.#options;
    return replyTo(result, { maxResultChars: this.#maxResultChars, maxMediaBytes, mediaTypes }, this.#pages);
  }

  #reader(): AgentTool[] {
    if (this.#maxResultChars === Infinity) return [];
    const execute: AgentTool['execute'] = async (args = {}) => ({
      content: [{ type: 'text', text: await this.#pages.read(args) }],
    });
    return [{ ...READER, execute }];
  }

  #adapt({ inputSchema }: AgentTool, dialect: ProviderDialect): AdaptedSchema | string {
    const known = this.#schemas.get(inputSchema) ?? {};
    this.#schemas.set(inputSchema, known);
    try {
      return (known[dialect] ??= adaptSchema(mapStrings(exactSchema(inputSchema), wellFormed), dialect));
    } catch (error) {
      return (known[dialect] = messageOf(error));
    }
  }

  #modelTool(tool: AgentTool, adapted: AdaptedSchema): ModelTool {
    const { name, inputSchema } = tool;
    const call: ModelTool['execute'] = async (input, toolCallId, options, isProviderUnknown) => {
      const args = argumentsFrom(input, adapted, inputSchema);
      if (isProviderUnknown) this.#assertUnambiguous(tool, input, args);
      const merged = await mergeCallOptions(this.#options.callOptions, { toolCallId, toolName: name }, options);
      return tool.execute(args, merged);
    };
    return {
      name,
      // Some providers refuse an empty description.
      description: wellFormed(truncate(tool.description, MAX_DESCRIPTION_CHARS)) || name,
      parameters: adapted.schema,
      execute: async (input, toolCallId, ...rest) => {
        const result = await call(input, toolCallId, ...rest).catch(failure);
        return withoutDeepParts(await this.#reportWithheld(result, { toolCallId, toolName: name }));
      },
    };
  }

  /**
   * Where a schema allows any value, Gemini behind a framework writes an object as JSON text, while the same text from
   * another model is a string. This throws if the two readings of a call differ.
   */
  #assertUnambiguous(tool: AgentTool, input: unknown, args: ToolArguments): void {
    const gemini = this.#adapt(tool, 'gemini-ai-sdk');
    if (typeof gemini === 'string' || isDeepStrictEqual(argumentsFrom(input, gemini, tool.inputSchema), args)) return;
    throw new PatchbayError(
      'INVALID_CONFIG',
      'The tool was not called: an argument may be text or the JSON that it spells, depending on the model. ' +
        `To resume such a call, the application must set the adapter's "provider".`,
    );
  }

  async #reportWithheld(result: CallToolResult, call: ModelCall): Promise<CallToolResult> {
    const error = withheldErrorOf(result);
    const shown = error === undefined ? undefined : await (this.#options.onError ?? warnOfError)(error, call);
    return typeof shown === 'string' ? mapStrings(result, (text) => text.replace(WITHHELD, () => shown)) : result;
  }
}

async function toolsOf(source: ToolSource): Promise<readonly AgentTool[]> {
  if (!('resolveTool' in source)) return source instanceof ServerManager ? source.listAllTools() : source.getAllTools();
  await source.whenListed();
  return (await source.listTools()).map(({ name, title, description, inputSchema, server, originalName }) => ({
    name,
    description: description ?? title ?? '',
    inputSchema,
    execute: (args, options) => callByOriginalName(source, server, originalName, args, options),
  }));
}

const failure = (error: unknown): CallToolResult => errorResult(describeError(error), error);

export function notOffered(name: string, offered: readonly ModelTool[]): CallToolResult {
  const names = offered.map((tool) => tool.name);
  const advice = names.includes('use_tool_from_server')
    ? ' A tool of a server that is not active is called with use_tool_from_server.'
    : '';
  return failure(
    new PatchbayError('TOOL_NOT_FOUND', `No tool ${quoted(name)} is offered.${suggestionFor(name, names)}${advice}`),
  );
}

let defaultLogger: ReturnType<typeof createDefaultLogger> | undefined;

const warn = (message: string): void => void (defaultLogger ??= createDefaultLogger()).warn(message);

function warnOfOmission({ name, reason }: { name: string; reason: string }): void {
  warn(`The tool ${quoted(name)} is not offered to the model: ${reason}.`);
}

function warnOfError(error: unknown, { toolName }: ModelCall): void {
  warn(`A call to ${quoted(toolName)} failed, and the model is not told why: ${printable(messageOf(error))}`);
}
