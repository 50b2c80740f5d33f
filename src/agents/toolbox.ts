import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { describeError, errorResult, withheldErrorOf } from '../support/secrets/error-results.js';
import { asOneCall, isOneCall } from '../support/mcp/internals.js';
import { callByLocalName, localNameOf } from '../support/mcp/providers.js';
import { type AgentTool, ServerManager, type ToolProvider } from '../index.js';
import { mapStrings } from '../support/json/json.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { exactSchema } from '../support/json/numeric-bounds.js';
import { WITHHELD } from '../support/secrets/public-message.js';
import { suggestionFor } from '../support/text/suggest.js';
import { printable, quoted, truncate } from '../support/text/text.js';
import { argumentsFrom, type ModelCall, mergeCallOptions } from './calls.js';
import type { AdapterOptions } from './options.js';
import { ResultPages } from './result-pages.js';
import { type ModelReply, replyTo, wellFormed } from './replies.js';
import { type AdaptedSchema, adaptSchema, type ProviderDialect, type ParametersSchema } from './schema/index.js';
import { withoutDeepParts } from './structured-content.js';
import type { ProviderProfile } from './provider-profiles.js';

/** Keeps one very long description from filling the model's context. */
const MAX_DESCRIPTION_CHARS = 32_000;
const DEFAULT_MAX_RESULT_CHARS = 40_000;
const DEFAULT_MAX_MEDIA_BYTES = 3_750_000;

/** What an adapter needs of a `ServerManager`, a `CodeMode` or a source of your own. */
interface AgentToolSource {
  getAllTools(): readonly AgentTool[];
  /** The manager or toolset behind the tools. Long results are stored for it, so its adapters share them. */
  readonly manager?: ToolProvider;
}

/** A manager or toolset offers all its tools. A `ServerManager` or `CodeMode` offers a few that reach the rest. */
export type ToolSource = ToolProvider | AgentToolSource;

export interface ModelTool {
  readonly name: string;
  readonly description: string;
  readonly parameters: ParametersSchema;
}

export interface ModelToolCall {
  readonly id: string;
  readonly name: string;
  /** An object or its JSON. */
  readonly input?: unknown;
  /** Marks a resumed call, whose model may have been shown another dialect. */
  readonly isProviderUnknown?: boolean;
}

type Invoke = (options: CallOptions) => Promise<CallToolResult>;
type CallWork = (options: CallOptions, invoke: Invoke) => Promise<CallToolResult>;

/** The tools of one model request. They stay callable for its whole turn, even if a call changes the active server. */
export interface ToolOffer<Profile = ProviderProfile> {
  readonly profile: Profile;
  readonly tools: ReadonlyMap<string, ModelTool>;
  /** Rejects only if `onError` throws, or with a framework's own signal. `work` takes the place of the plain call. */
  execute(call: ModelToolCall, options?: CallOptions, work?: CallWork): Promise<CallToolResult>;
  /** The adapter's `callOptions` for a call. */
  optionsFor(call: ModelToolCall): Promise<CallOptions>;
  /** Whether a tool makes one call to a server, unlike a search or a program. */
  isOneCall(name: string): boolean;
  /** `salt` goes into the id of a long result. By default, it is a secret of this process. */
  reply(result: CallToolResult, salt?: string): ModelReply;
}

type OfferedTool = ModelTool & AdaptedSchema & { readonly original: AgentTool };

/** The core of every adapter: it converts a source's tools for a provider, and fits results to the size limits. */
export class ModelToolbox {
  readonly #options: AdapterOptions;
  readonly #pages: ResultPages;
  /** Adapted schemas by original and dialect. A string is the reason why one cannot be adapted. */
  readonly #schemas = new WeakMap<object, Partial<Record<ProviderDialect, AdaptedSchema | string>>>();
  #omitted = new Set<string>();

  constructor(
    private readonly source: ToolSource,
    options: AdapterOptions,
    /** Finds, in an error, what a framework has thrown to steer its run. That is thrown on, and no model sees it. */
    private readonly signalIn?: (error: unknown) => unknown,
  ) {
    const { resolveTool, getAllTools } = (source ?? {}) as Partial<ToolProvider & AgentToolSource>;
    if (typeof resolveTool !== 'function' && typeof getAllTools !== 'function') {
      throw new PatchbayError(
        'INVALID_CONFIG',
        'An adapter needs a ClientManager, a toolset, a ServerManager or a CodeMode.',
      );
    }
    this.#options = { ...options };
    const owner = 'resolveTool' in source ? source : (source.manager ?? source);
    this.#pages = new ResultPages(options.maxResultChars ?? DEFAULT_MAX_RESULT_CHARS, owner);
  }

  /** The current tools. `ownNames` are the agent's own tools, which win a name conflict and count towards the limit. */
  async offer<Profile extends ProviderProfile>(profile: Profile, ownNames: string[] = []): Promise<ToolOffer<Profile>> {
    const { maxTools = profile.maxTools, maxMediaBytes = DEFAULT_MAX_MEDIA_BYTES, onOmitted } = this.#options;
    const tools = new Map<string, OfferedTool>();
    const omitted = new Set<string>();
    const reasonToOmit = (name: string): string | undefined => {
      if (tools.has(name) || ownNames.includes(name)) {
        return 'the agent or the adapter has a tool of that name; the "naming" option can give it another';
      }
      const isFull = tools.size + ownNames.length >= maxTools;
      return isFull ? `at most ${maxTools} tools are offered; search reaches the rest` : undefined;
    };
    const reader = this.#pages.maxChars === Infinity ? [] : [this.#pages.reader];
    for (const original of [...reader, ...(await toolsOf(this.source))]) {
      const { name } = original;
      const adapted = reasonToOmit(name) ?? this.#adapt(original, profile.dialect);
      if (typeof adapted === 'string') {
        omitted.add(name);
        if (!this.#omitted.has(name)) (onOmitted ?? warnOfOmission)({ name, reason: adapted });
        continue;
      }
      // Some providers refuse an empty description.
      const description = wellFormed(truncate(original.description, MAX_DESCRIPTION_CHARS)) || name;
      tools.set(name, { name, description, original, ...adapted });
    }
    this.#omitted = omitted;
    return {
      profile,
      tools,
      execute: async (call, ofRun, work = (options, invoke) => invoke(options)) => {
        const tool = tools.get(call.name);
        if (!tool) return notOffered(call.name, [...tools.keys()]);
        const result = await this.#optionsFor(call, ofRun)
          .then((merged) => work(merged, (options) => this.#call(tool, call, options)))
          .catch(failure);
        return withoutDeepParts(await this.#reportWithheld(result, call));
      },
      optionsFor: (call) => this.#optionsFor(call),
      isOneCall: (name) => isOneCall(tools.get(name)?.original),
      reply: (result, salt) => replyTo(result, { maxMediaBytes, mediaTypes: profile.mediaTypes }, this.#pages, salt),
    };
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

  async #call(tool: OfferedTool, call: ModelToolCall, options: CallOptions): Promise<CallToolResult> {
    const { original } = tool;
    const args = argumentsFrom(call.input, tool, original.inputSchema);
    // Where a schema allows any value, Gemini behind a framework writes an object as JSON text, while the same text from
    // another model is a string.
    const gemini = call.isProviderUnknown && this.#adapt(original, 'gemini-ai-sdk');
    if (
      typeof gemini === 'object' &&
      !isDeepStrictEqual(argumentsFrom(call.input, gemini, original.inputSchema), args)
    ) {
      throw new PatchbayError(
        'INVALID_CONFIG',
        'The tool was not called: an argument may be text or the JSON that it spells, depending on the model. ' +
          `To resume such a call, the application must set the adapter's "provider".`,
      );
    }
    return original.execute(args, options);
  }

  #optionsFor({ id, name }: ModelToolCall, ofRun?: CallOptions): Promise<CallOptions> {
    return mergeCallOptions(this.#options.callOptions, { toolCallId: id, toolName: name }, ofRun);
  }

  async #reportWithheld(result: CallToolResult, { id, name }: ModelToolCall): Promise<CallToolResult> {
    const error = withheldErrorOf(result);
    if (error === undefined) return result;
    const signal = this.signalIn?.(error);
    if (signal) throw signal;
    const shown = await (this.#options.onError ?? warnOfError)(error, { toolCallId: id, toolName: name });
    return typeof shown === 'string' ? mapStrings(result, (text) => text.replace(WITHHELD, () => shown)) : result;
  }
}

async function toolsOf(source: ToolSource): Promise<readonly AgentTool[]> {
  if (!('resolveTool' in source)) return source instanceof ServerManager ? source.listAllTools() : source.getAllTools();
  await source.whenListed();
  return (await source.listTools()).map((tool) =>
    asOneCall<AgentTool>({
      name: tool.name,
      description: tool.description ?? tool.title ?? '',
      inputSchema: tool.inputSchema,
      execute: (args, options) => callByLocalName(source, tool.server, localNameOf(tool), args, options),
    }),
  );
}

const failure = (error: unknown): CallToolResult => errorResult(describeError(error), error);

function notOffered(name: string, names: readonly string[]): CallToolResult {
  const advice = names.includes('use_tool_from_server')
    ? ' A tool of a server that is not active is called with use_tool_from_server.'
    : '';
  const message = `No tool ${quoted(name)} is offered.${suggestionFor(name, names)}${advice}`;
  return failure(new PatchbayError('TOOL_NOT_FOUND', message));
}

let defaultLogger: ReturnType<typeof createDefaultLogger> | undefined;

const warn = (message: string): void => void (defaultLogger ??= createDefaultLogger()).warn(message);

function warnOfOmission({ name, reason }: { name: string; reason: string }): void {
  warn(`The tool ${quoted(name)} is not offered to the model: ${reason}.`);
}

function warnOfError(error: unknown, { toolName }: ModelCall): void {
  warn(`A call to ${quoted(toolName)} failed, and the model is not told why: ${printable(messageOf(error))}`);
}
