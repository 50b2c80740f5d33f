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
import { MediaAllowance } from './media/allowance.js';
import type { AdapterOptions } from './options.js';
import { ResultPages } from './result-pages.js';
import { type ModelReply, replyTo, wellFormed } from './replies.js';
import { type AdaptedSchema, adaptSchema, type ParametersSchema, type SchemaRules } from './schema/index.js';
import { withNote } from './schema/transforms.js';
import { withoutDeepParts } from './structured-content.js';
import { GEMINI_SCHEMAS, PROVIDER_PROFILES, type ProviderProfile } from './provider-profiles.js';

/** Keeps one very long description from filling the model's context. */
const MAX_DESCRIPTION_CHARS = 32_000;
const DEFAULT_MAX_RESULT_CHARS = 40_000;
const DEFAULT_MAX_MEDIA_BYTES = 3_750_000;
const WIDEST_SCHEMA = PROVIDER_PROFILES.anthropic.schema;
const NAME_TAKEN = 'the agent or the adapter has a tool of that name; the "naming" option can give it another';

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
  /** In a provisional offer, the tool can be called but is not shown to the model. */
  readonly isHidden?: boolean;
}

export interface ModelToolCall {
  readonly id: string;
  readonly name: string;
  /** An object or its JSON. */
  readonly input?: unknown;
  /** Marks a resumed call, whose model may have been shown another provider's schema. */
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
  /**
   * `salt` goes into the id of a long result. By default, it is a secret of this process. The results of one turn share
   * an `allowance`.
   */
  reply(result: CallToolResult, options?: { salt?: string; allowance?: MediaAllowance }): ModelReply;
}

interface OfferSettings {
  /** The agent's own tools, which win a name conflict and count towards the limit. */
  readonly ownNames?: readonly string[];
  /** The model is not known yet. It may allow more and larger tools, and a resumed call may be to any of them. */
  readonly isProvisional?: boolean;
}

type OfferedTool = ModelTool & AdaptedSchema & { readonly original: AgentTool };

interface Selection {
  readonly tools: ReadonlyMap<string, OfferedTool>;
  /** The reason for each tool that is left out, and for each of `tools` that is hidden. */
  readonly omitted: ReadonlyMap<string, string>;
  readonly hidden: ReadonlyMap<string, string>;
}

/** The core of every adapter: it converts a source's tools for a provider, and fits results to the size limits. */
export class ModelToolbox {
  readonly #options: AdapterOptions;
  readonly #pages: ResultPages;
  /** Adapted schemas by original and rules. A string is the reason why one cannot be adapted. */
  readonly #schemas = new WeakMap<object, Map<SchemaRules, AdaptedSchema | string>>();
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

  async offer<Profile extends ProviderProfile>(
    profile: Profile,
    settings: OfferSettings = {},
  ): Promise<ToolOffer<Profile>> {
    const { maxMediaBytes = DEFAULT_MAX_MEDIA_BYTES } = this.#options;
    const { tools, omitted, hidden } = this.#select(await toolsOf(this.source), profile, settings);
    this.#report(omitted);
    return {
      profile,
      tools,
      execute: async (call, ofRun, work = (options, invoke) => invoke(options)) => {
        // A new call shows that the model was given this offer after all.
        if (hidden.size > 0 && !call.isProviderUnknown) this.#report(new Map([...omitted, ...hidden]));
        const tool = tools.get(call.name);
        if (!tool) return notOffered(call.name, [...tools.keys()]);
        const result = await this.#optionsFor(call, ofRun)
          .then((merged) => work(merged, (options) => this.#call(tool, call, options)))
          .catch(failure);
        return withoutDeepParts(await this.#reportWithheld(result, call));
      },
      optionsFor: (call) => this.#optionsFor(call),
      isOneCall: (name) => isOneCall(tools.get(name)?.original),
      reply: (result, { salt, allowance = new MediaAllowance(profile.media) } = {}) =>
        replyTo(result, { pages: this.#pages, maxMediaBytes, allowance }, salt),
    };
  }

  #select(candidates: readonly AgentTool[], profile: ProviderProfile, settings: OfferSettings): Selection {
    const { maxTools = profile.maxTools } = this.#options;
    const { ownNames = [], isProvisional = false } = settings;
    const tools = new Map<string, OfferedTool>();
    const omitted = new Map<string, string>();
    const hidden = new Map<string, string>();
    const reader = this.#pages.maxChars === Infinity ? [] : [this.#pages.reader];
    for (const original of [...reader, ...candidates]) {
      const { name } = original;
      if (tools.has(name) || ownNames.includes(name)) {
        omitted.set(name, NAME_TAKEN);
        continue;
      }
      const count = tools.size + ownNames.length;
      const fitted =
        count - hidden.size >= maxTools
          ? `at most ${maxTools} tools are offered; search reaches the rest`
          : this.#adapt(original, profile.schema);
      const isHidden = typeof fitted === 'string' && isProvisional && count < (this.#options.maxTools ?? Infinity);
      const adapted = isHidden ? this.#adapt(original, WIDEST_SCHEMA) : fitted;
      if (typeof adapted === 'string') {
        omitted.set(name, adapted);
        continue;
      }
      if (isHidden) hidden.set(name, fitted);
      tools.set(name, { name, original, isHidden, ...adapted, ...described(original, adapted, profile) });
    }
    return { tools, omitted, hidden };
  }

  /** Reports the tools that are left out now, and were not before. */
  #report(omitted: ReadonlyMap<string, string>): void {
    const { onOmitted = warnOfOmission } = this.#options;
    for (const [name, reason] of omitted) if (!this.#omitted.has(name)) onOmitted({ name, reason });
    this.#omitted = new Set(omitted.keys());
  }

  #adapt({ inputSchema }: AgentTool, rules: SchemaRules): AdaptedSchema | string {
    const known = this.#schemas.get(inputSchema) ?? new Map<SchemaRules, AdaptedSchema | string>();
    this.#schemas.set(inputSchema, known);
    try {
      if (!known.has(rules)) known.set(rules, adaptSchema(mapStrings(exactSchema(inputSchema), wellFormed), rules));
    } catch (error) {
      known.set(rules, messageOf(error));
    }
    return known.get(rules)!;
  }

  async #call(tool: OfferedTool, call: ModelToolCall, options: CallOptions): Promise<CallToolResult> {
    const { original } = tool;
    const args = argumentsFrom(call.input, tool, original.inputSchema);
    // Where a schema allows any value, Gemini behind a framework writes an object as JSON text, while the same text from
    // another model is a string.
    const gemini = call.isProviderUnknown && this.#adapt(original, GEMINI_SCHEMAS.aiSdk);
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

/** Where the provider takes only a short description, the rest of it goes into that of the parameters. */
function described(
  tool: AgentTool,
  { parameters }: AdaptedSchema,
  { maxDescriptionChars = Infinity }: ProviderProfile,
): Pick<ModelTool, 'description' | 'parameters'> {
  // Some providers refuse an empty description.
  const whole = wellFormed(truncate(tool.description, MAX_DESCRIPTION_CHARS)) || tool.name;
  const description = truncate(whole, maxDescriptionChars);
  if (description === whole) return { description, parameters };
  return {
    description,
    parameters: withNote(parameters, `…${whole.slice(description.length - 1)}`) as ParametersSchema,
  };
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
