import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplate,
  Tool,
} from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { CallOptions, RequestOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ResourceUpdate } from '../contracts/events.js';
import { isRecord } from '../support/json.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import { settledWithin, untilAborted } from '../support/waiting.js';
import type { Connection } from './connection.js';
import { type Definitions, LISTS, type ListName } from './definitions.js';
import { callTool, serialiseArguments } from './tool-calls.js';

const FRESHEN_WAIT_MS = 2000;
const RESOURCE_NOT_FOUND = -32002;
const INVALID_PARAMS = -32602;

/** An `McpClient` on one connection. */
export class ServerClient implements McpClient {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** The connection of a client that has no manager. A manager's client keeps its own, behind its confirmation. */
  static connectionOf(client: object): Connection | undefined {
    return #connection in client && client.constructor === ServerClient ? client.#connection : undefined;
  }

  get name(): string {
    return this.#connection.server.name;
  }

  get serverScript(): string | undefined {
    return this.#connection.server.settings.script;
  }

  get description(): string | undefined {
    return this.#connection.server.settings.config.description ?? this.#connection.catalogue.profile?.description;
  }

  get instructions(): string | undefined {
    return this.#connection.catalogue.profile?.instructions;
  }

  get protocolVersion(): string | undefined {
    return this.#connection.catalogue.profile?.protocolVersion;
  }

  connect(): Promise<void> {
    return this.#connection.connect();
  }

  disconnect(): Promise<void> {
    return this.#connection.disconnect();
  }

  isConnected(): boolean {
    return this.#connection.lifecycle.state === 'ready';
  }

  listTools(): Promise<Tool[]> {
    return this.#list('tools');
  }

  async getTools(): Promise<Record<string, Tool>> {
    return Object.fromEntries((await this.listTools()).map((tool) => [tool.name, tool]));
  }

  async callTool(name: string, args?: ToolArguments, options: CallOptions = {}): Promise<CallToolResult> {
    const json = serialiseArguments(name, args, this.name);
    await awaitItem(this.#connection, 'tools', name, options.signal);
    return callTool(this.#connection, name, json, options);
  }

  listPrompts(): Promise<Prompt[]> {
    return this.#list('prompts');
  }

  async getPrompt(
    name: string,
    args: Record<string, string> = {},
    options: RequestOptions = {},
  ): Promise<GetPromptResult> {
    const { server, catalogue } = this.#connection;
    await awaitItem(this.#connection, 'prompts', name, options.signal);
    const { items } = catalogue.list('prompts');
    const prompt = items.get(name);
    if (!prompt)
      throw server.error('NOT_FOUND', `It has no prompt ${quoted(name)}.${suggestionFor(name, items.keys())}`);
    const missing =
      prompt.arguments?.filter((argument) => argument.required && args[argument.name] === undefined) ?? [];
    if (missing.length > 0) {
      const names = missing.map((argument) => quoted(argument.name)).join(', ');
      throw server.error('INVALID_ARGUMENTS', `The prompt ${quoted(name)} needs ${names}.`);
    }
    return this.#read('prompts/get', { name, arguments: args }, options, ({ messages }) =>
      isListOf(messages, ({ content }) => isRecord(content)),
    );
  }

  listResources(): Promise<Resource[]> {
    return this.#list('resources');
  }

  listResourceTemplates(): Promise<ResourceTemplate[]> {
    return this.#list('resourceTemplates');
  }

  async readResource(uri: string, options: RequestOptions = {}): Promise<ReadResourceResult> {
    try {
      return await this.#read('resources/read', { uri }, options, ({ contents }) => isListOf(contents));
    } catch (error) {
      const code = error instanceof PatchbayError && isRecord(error.cause) ? error.cause.code : undefined;
      const isMissing = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS;
      throw isMissing ? this.#connection.server.recode(error as PatchbayError, 'NOT_FOUND') : error;
    }
  }

  watchResource(uri: string): Observable<ResourceUpdate> {
    return this.#connection.watches.watch(uri);
  }

  async complete(request: CompleteRequest['params'], options: RequestOptions = {}): Promise<CompleteResult> {
    const { server, catalogue } = this.#connection;
    await untilAborted(this.#connection.ensureListed(), options.signal, (reason) => server.aborted(reason));
    if (!catalogue.profile?.capabilities.completions) return { completion: { values: [] } };
    const isValid = ({ completion }: Record<string, unknown>): boolean =>
      isRecord(completion) && Array.isArray(completion.values);
    return this.#read('completion/complete', request, options, isValid);
  }

  async #list<Name extends ListName>(name: Name): Promise<Definitions[Name][]> {
    const { catalogue } = this.#connection;
    await this.#connection.ensureListed();
    const freshening = this.#connection.freshening(LISTS[name].kind);
    if (freshening) await settledWithin(freshening, FRESHEN_WAIT_MS);
    const error = catalogue.errorOf(name);
    if (error?.code === 'TOO_LARGE') throw error;
    return [...catalogue.list(name).items.values()];
  }

  async #read<Result>(
    method: string,
    params: Record<string, unknown>,
    options: RequestOptions,
    isValid: (result: Record<string, unknown>) => boolean,
  ): Promise<Result> {
    const result = await this.#connection.use('freely', options, (launch) =>
      launch.request({ method, params }, options),
    );
    if (isRecord(result) && isValid(result)) return result as Result;
    throw this.#connection.server.error('INVALID_RESULT', `Its answer to ${method} is malformed.`);
  }
}

function isListOf(list: unknown, isValid: (item: Record<string, unknown>) => boolean = () => true): boolean {
  return Array.isArray(list) && list.every((item) => isRecord(item) && isValid(item));
}

/** If a server is not known to have an item, waits for the first listing or the announced one that may bring it. */
export async function awaitItem(
  connection: Connection,
  list: ListName,
  id: string,
  signal?: AbortSignal,
): Promise<void> {
  const wait = async (): Promise<void> => {
    await connection.ensureListed();
    const freshening = !connection.has(list, id) && connection.freshening(LISTS[list].kind);
    if (freshening) await settledWithin(freshening, FRESHEN_WAIT_MS);
  };
  if (!connection.has(list, id)) await untilAborted(wait(), signal, (reason) => connection.server.aborted(reason));
}
