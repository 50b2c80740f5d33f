import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { type AgentTool, type ClientManager, ServerManager } from '../index.js';
import { repairArguments } from '../schema/repair.js';
import { mapStrings } from '../support/json.js';
import { createDefaultLogger } from '../support/logger.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted, truncate } from '../support/text.js';
import { argumentsFrom, type CallOptionsSource, mergeCallOptions } from './calls.js';
import { Pages, READER_NAME } from './pages.js';
import { type Reply, replyTo, wellFormed } from './replies.js';
import { type AdaptedSchema, adaptSchema, type Dialect, type ParametersSchema, type Provider } from './schema/index.js';
import { type Target, TARGETS } from './targets.js';

const LEAST_RESULT_CHARS = 1000;
/** One runaway description must not fill the context in which every other tool is used. */
const MOST_DESCRIPTION_CHARS = 32_000;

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
  /** The manager behind the tools. Long results are kept for it, or for its tenant, from one adapter to the next. */
  readonly manager?: ClientManager;
}

/** A `ClientManager` offers all of its tools; a `ServerManager` or `CodeMode` a few with which to reach the rest. */
export type ToolSource = ClientManager | AgentToolSource;

export interface AdapterOptions {
  /** The most text of one result that a model gets at once. By default, 40,000; `Infinity` cuts nothing. */
  readonly maxResultChars?: number;
  /** The most bytes of images and files in one result. By default, 3,750,000, which is 5 MB in base64. */
  readonly maxMediaBytes?: number;
  /** The most tools offered. By default, the provider's limit. */
  readonly maxTools?: number;
  /** Told once of each tool that is left out. By default, a warning goes to stderr. */
  readonly onOmitted?: (tool: { readonly name: string; readonly reason: string }) => void;
  /** Options for each call, such as `context`, `onProgress` and `onElicitation`, or a function that gives them. */
  readonly callOptions?: CallOptionsSource;
}

export interface FrameworkOptions extends AdapterOptions {
  /** Whose rules to follow. By default the model's where the framework shows it, and otherwise Anthropic's. */
  readonly provider?: Provider;
}

export interface ModelTool {
  readonly name: string;
  readonly description: string;
  readonly parameters: ParametersSchema;
  /** Takes an object or its JSON, and never rejects. */
  execute(input: unknown, toolCallId: string, options?: CallOptions): Promise<CallToolResult>;
}

/** What all adapters share: a source's present tools as one provider accepts them, and their results within a budget. */
export class Toolbox {
  readonly #list: () => Promise<readonly AgentTool[]>;
  readonly #maxResultChars: number;
  readonly #maxMediaBytes: number;
  readonly #maxTools: number | undefined;
  readonly #onOmitted: NonNullable<AdapterOptions['onOmitted']>;
  readonly #callOptions: CallOptionsSource | undefined;
  readonly #pages: Pages;
  /** A string is the reason why a schema cannot be adapted. */
  readonly #schemas = new WeakMap<object, Partial<Record<Dialect, AdaptedSchema | string>>>();
  #omitted = new Set<string>();

  constructor(source: ToolSource, { provider = 'anthropic', ...options }: FrameworkOptions) {
    const need = (isValid: boolean, what: string): void => {
      if (!isValid) throw new PatchbayError('INVALID_CONFIG', `An adapter needs ${what}.`);
    };
    need(typeof source?.getAllTools === 'function', 'a ClientManager, a ServerManager or a CodeMode');
    need(Object.hasOwn(TARGETS, provider), '"provider" to be "openai", "anthropic" or "gemini"');
    const { maxResultChars = 40_000, maxMediaBytes = 3_750_000, maxTools, onOmitted = warn, callOptions } = options;
    need(maxResultChars >= LEAST_RESULT_CHARS, `"maxResultChars" to be at least ${LEAST_RESULT_CHARS}`);
    need(maxMediaBytes >= 0, '"maxMediaBytes" to be 0 or more');
    need(maxTools === undefined || maxTools >= 1, '"maxTools" to be 1 or more');
    need(['undefined', 'object', 'function'].includes(typeof callOptions), '"callOptions" to be an object or function');
    this.#list = 'executeTool' in source ? () => toolsOf(source) : async () => source.getAllTools();
    this.#maxResultChars = maxResultChars;
    this.#maxMediaBytes = maxMediaBytes;
    this.#maxTools = maxTools;
    this.#onOmitted = onOmitted;
    this.#callOptions = callOptions;
    const manager = 'executeTool' in source ? source : source.manager;
    this.#pages = new Pages(maxResultChars, manager?.tenant ?? manager ?? source);
  }

  /** The tools that are on offer now, beside the agent's own, which keep their names and count towards the limit. */
  async list({ dialect, mostTools }: Target, ownNames: readonly string[] = []): Promise<ModelTool[]> {
    const limit = this.#maxTools ?? mostTools;
    const offered = new Map<string, ModelTool>();
    const omitted = new Set<string>();
    const obstacleTo = (name: string): string | undefined => {
      if (offered.has(name) || ownNames.includes(name)) {
        return 'the agent or the adapter has a tool of that name; the "naming" option can give it another';
      }
      const isFull = offered.size + ownNames.length >= limit;
      return isFull ? `at most ${limit} tools are offered; search reaches the rest` : undefined;
    };
    for (const tool of [...this.#reader(), ...(await this.#list())]) {
      const adapted = obstacleTo(tool.name) ?? this.#adapt(tool, dialect);
      if (typeof adapted === 'string') {
        omitted.add(tool.name);
        if (!this.#omitted.has(tool.name)) this.#onOmitted({ name: tool.name, reason: adapted });
      } else {
        offered.set(tool.name, this.#modelTool(tool, adapted));
      }
    }
    this.#omitted = omitted;
    return [...offered.values()];
  }

  reply(result: CallToolResult, { mediaTypes }: Target): Reply {
    const budget = { maxResultChars: this.#maxResultChars, maxMediaBytes: this.#maxMediaBytes, mediaTypes };
    return replyTo(result, budget, this.#pages);
  }

  #reader(): AgentTool[] {
    if (this.#maxResultChars === Infinity) return [];
    return [
      { ...READER, execute: async (args = {}) => ({ content: [{ type: 'text', text: this.#pages.read(args) }] }) },
    ];
  }

  #adapt({ inputSchema }: AgentTool, dialect: Dialect): AdaptedSchema | string {
    const known = this.#schemas.get(inputSchema) ?? {};
    this.#schemas.set(inputSchema, known);
    try {
      return (known[dialect] ??= adaptSchema(mapStrings(inputSchema, wellFormed), dialect));
    } catch (error) {
      return (known[dialect] = messageOf(error));
    }
  }

  #modelTool(tool: AgentTool, adapted: AdaptedSchema): ModelTool {
    const { name, inputSchema } = tool;
    const execute: ModelTool['execute'] = async (input, toolCallId, options) => {
      const args = repairArguments(argumentsFrom(input, adapted, inputSchema), inputSchema);
      return tool.execute(args, await mergeCallOptions(this.#callOptions, { toolCallId, toolName: name }, options));
    };
    return {
      name,
      // Some providers refuse an empty description.
      description: wellFormed(truncate(tool.description, MOST_DESCRIPTION_CHARS)) || name,
      parameters: adapted.schema,
      execute: (...call) => execute(...call).catch(failure),
    };
  }
}

async function toolsOf(manager: ClientManager): Promise<AgentTool[]> {
  // It checks at each call that the tool is still one for models, however old the list that an agent holds.
  const servers = new ServerManager(manager);
  return Object.values(await manager.getAllTools()).map(({ name, title, description, inputSchema, ...route }) => ({
    name,
    description: description ?? title ?? '',
    inputSchema,
    execute: (args, options) => servers.useToolFromServer(route.server, route.originalName, args, options),
  }));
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
