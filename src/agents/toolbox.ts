import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { AgentTool, ClientManager, ServerManager } from '../index.js';
import { isRecord, mapStrings } from '../support/json.js';
import { createDefaultLogger } from '../support/logger.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted, truncate } from '../support/text.js';
import { Pages, READER_NAME } from './pages.js';
import { type Budget, PDF, type Reply, replyTo, wellFormed } from './replies.js';
import { type AdaptedSchema, adaptSchema, type ParametersSchema, type Provider } from './schema/index.js';

const LEAST_RESULT_CHARS = 1000;
/** One runaway description must not fill the context in which every other tool is used. */
const MOST_DESCRIPTION_CHARS = 32_000;
const COMMON_MEDIA = ['image/png', 'image/jpeg', 'image/webp', PDF];
const PROVIDERS: Record<Provider, { mostTools: number; mediaTypes: readonly string[] }> = {
  openai: { mostTools: 128, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  anthropic: { mostTools: Infinity, mediaTypes: [...COMMON_MEDIA, 'image/gif'] },
  gemini: { mostTools: 512, mediaTypes: COMMON_MEDIA },
};

const READER = {
  name: READER_NAME,
  description: 'Read more of a tool result that was cut short.',
  inputSchema: {
    type: 'object' as const,
    properties: { result_id: { type: 'string' }, offset: { type: 'integer', description: 'In characters.' } },
    required: ['result_id', 'offset'],
  },
};

/** A `ClientManager` offers all of its tools; a `ServerManager` its six, and those of its active server. */
export type ToolSource = ClientManager | ServerManager;

export interface AdapterOptions {
  /** The most text of one result that a model gets at once. By default, 40,000; `Infinity` cuts nothing. */
  readonly maxResultChars?: number;
  /** The most bytes of images and files in one result. By default, 3,750,000, which is 5 MB in base64. */
  readonly maxMediaBytes?: number;
  /** The most tools offered. By default, the provider's limit. */
  readonly maxTools?: number;
  /** Told once of each tool that is left out. By default, a warning goes to stderr. */
  readonly onOmitted?: (tool: { readonly name: string; readonly reason: string }) => void;
}

export interface FrameworkOptions extends AdapterOptions {
  /** Whose rules the schemas follow. By default Anthropic's, whose schemas OpenAI accepts too. */
  readonly provider?: Provider;
}

export interface ModelTool {
  readonly name: string;
  readonly description: string;
  readonly parameters: ParametersSchema;
  /** Takes an object or its JSON, and never rejects. */
  execute(input: unknown, options?: CallOptions): Promise<CallToolResult>;
}

/** What all adapters share: a source's present tools as one provider accepts them, and their results within a budget. */
export class Toolbox {
  readonly #source: ToolSource;
  readonly #provider: Provider;
  readonly #budget: Budget;
  readonly #maxTools: number;
  readonly #onOmitted: NonNullable<AdapterOptions['onOmitted']>;
  readonly #pages: Pages;
  /** A string is the reason why a schema cannot be adapted. */
  readonly #schemas = new WeakMap<object, AdaptedSchema | string>();
  #omitted = new Set<string>();

  constructor(source: ToolSource, { provider = 'anthropic', ...options }: FrameworkOptions) {
    const need = (isValid: boolean, what: string): void => {
      if (!isValid) throw new PatchbayError('INVALID_CONFIG', `An adapter needs ${what}.`);
    };
    need(typeof source?.getAllTools === 'function', 'a ClientManager or a ServerManager');
    need(Object.hasOwn(PROVIDERS, provider), '"provider" to be "openai", "anthropic" or "gemini"');
    const { mostTools, mediaTypes } = PROVIDERS[provider];
    const { maxResultChars = 40_000, maxMediaBytes = 3_750_000, maxTools = mostTools, onOmitted = warn } = options;
    need(maxResultChars >= LEAST_RESULT_CHARS, `"maxResultChars" to be at least ${LEAST_RESULT_CHARS}`);
    need(maxMediaBytes >= 0, '"maxMediaBytes" to be 0 or more');
    need(maxTools >= 1, '"maxTools" to be 1 or more');
    this.#source = source;
    this.#provider = provider;
    this.#budget = { maxResultChars, maxMediaBytes, mediaTypes };
    this.#maxTools = maxTools;
    this.#onOmitted = onOmitted;
    this.#pages = new Pages(maxResultChars);
  }

  /** The tools that are on offer now, beside the agent's own, which keep their names and count towards the limit. */
  async list(ownNames: readonly string[] = []): Promise<ModelTool[]> {
    const offered = new Map<string, ModelTool>();
    const omitted = new Set<string>();
    for (const tool of [...this.#reader(), ...(await toolsOf(this.#source))]) {
      const adapted = this.#obstacleTo(tool.name, offered, ownNames) ?? this.#adapt(tool);
      if (typeof adapted === 'string') {
        omitted.add(tool.name);
        if (!this.#omitted.has(tool.name)) this.#onOmitted({ name: tool.name, reason: adapted });
      } else {
        offered.set(tool.name, modelTool(tool, adapted));
      }
    }
    this.#omitted = omitted;
    return [...offered.values()];
  }

  reply(result: CallToolResult): Reply {
    return replyTo(result, this.#budget, this.#pages);
  }

  #reader(): AgentTool[] {
    if (this.#budget.maxResultChars === Infinity) return [];
    return [
      { ...READER, execute: async (args = {}) => ({ content: [{ type: 'text', text: this.#pages.read(args) }] }) },
    ];
  }

  #obstacleTo(name: string, offered: ReadonlyMap<string, ModelTool>, ownNames: readonly string[]): string | undefined {
    if (offered.has(name) || ownNames.includes(name)) {
      return 'the agent or the adapter has a tool of that name; the "naming" option can give it another';
    }
    const isFull = offered.size + ownNames.length >= this.#maxTools;
    return isFull ? `at most ${this.#maxTools} tools are offered; search reaches the rest` : undefined;
  }

  #adapt({ inputSchema }: AgentTool): AdaptedSchema | string {
    let adapted = this.#schemas.get(inputSchema);
    try {
      adapted ??= adaptSchema(mapStrings(inputSchema, wellFormed), this.#provider);
    } catch (error) {
      adapted = messageOf(error);
    }
    this.#schemas.set(inputSchema, adapted);
    return adapted;
  }
}

async function toolsOf(source: ToolSource): Promise<AgentTool[]> {
  if (!('executeTool' in source)) return source.getAllTools();
  return Object.values(await source.getAllTools()).map(({ name, title, description, inputSchema, ...route }) => ({
    name,
    description: description ?? title ?? '',
    inputSchema,
    execute: (args, options) => source.executeTool(route.originalName, args, { ...options, server: route.server }),
  }));
}

function modelTool(tool: AgentTool, adapted: AdaptedSchema): ModelTool {
  const execute = async (input: unknown, options?: CallOptions): Promise<CallToolResult> =>
    tool.execute(adapted.restore(argumentsFrom(input)), options);
  return {
    name: tool.name,
    // Some providers refuse an empty description.
    description: wellFormed(truncate(tool.description, MOST_DESCRIPTION_CHARS)) || tool.name,
    parameters: adapted.schema,
    execute: (input, options) => execute(input, options).catch(failure),
  };
}

function argumentsFrom(input: unknown): ToolArguments {
  let args = input ?? {};
  try {
    if (typeof args === 'string') args = JSON.parse(args.trim() || '{}') as object;
  } catch (error) {
    throw new PatchbayError('INVALID_ARGUMENTS', `The arguments are not valid JSON: ${messageOf(error)}`);
  }
  if (isRecord(args)) return args;
  throw new PatchbayError('INVALID_ARGUMENTS', 'The arguments must be a JSON object.');
}

function failure(error: unknown): CallToolResult {
  const text = error instanceof PatchbayError ? `${error.code}: ${error.message}` : messageOf(error);
  return { content: [{ type: 'text', text }], isError: true };
}

/** The result of calling a tool that is not among those offered. */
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

function warn({ name, reason }: { name: string; reason: string }): void {
  (defaultLogger ??= createDefaultLogger()).warn(`The tool ${quoted(name)} is not offered to the model: ${reason}.`);
}
