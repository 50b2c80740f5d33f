import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplate,
  Result,
  ServerCapabilities,
  Tool,
} from '@modelcontextprotocol/sdk/types.js';
import { Observable, takeUntil } from 'rxjs';
import type { Connection } from '../connection/connection.js';
import type { Definitions, ListName } from '../connection/definitions.js';
import type { CallOptions, RequestOptions } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ResourceUpdate } from '../contracts/events.js';
import { INVALID_PARAMS, RESOURCE_NOT_FOUND } from '../contracts/protocol.js';
import { rpcErrorOf } from '../protocol/failures.js';
import type { Params } from '../protocol/request.js';
import { withBigInts } from '../support/json/exact-json.js';
import { copier, isRecord } from '../support/json/json.js';
import { suggestionFor } from '../support/text/suggest.js';
import { quoted } from '../support/text/text.js';
import { onAbort } from '../support/async/waiting.js';
import type { Pipeline, RoutedServer } from './pipeline.js';
import { RESULT_SHAPES } from './results.js';
import { snapshot } from './snapshot.js';
import type { ToolCalls } from './tool-calls.js';

/** `request` refuses these, since it would bypass the validation, confirmation or state that they need. */
const RESERVED_METHODS =
  /^(initialize$|server\/|tools\/|tasks\/|subscriptions\/|notifications\/|resources\/(un)?subscribe$)/;

/** An `McpClient`: one server under its own names. Its requests take the same path as the manager's. */
export class ServerClient implements McpClient {
  readonly #target: RoutedServer;
  readonly #connection: Connection;
  readonly #pipeline: Pipeline;
  readonly #calls: ToolCalls;
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(target: RoutedServer, pipeline: Pipeline, calls: ToolCalls) {
    this.#target = target;
    this.#connection = target.connection;
    this.#pipeline = pipeline;
    this.#calls = calls;
    this.#copyOf = copier(pipeline.bigIntegers);
  }

  /** The connection of a client that has no manager. A manager's client keeps its own, behind its confirmation. */
  static connectionOf(client: object): Connection | undefined {
    return #connection in client && !client.#target.removed ? client.#connection : undefined;
  }

  /** A request that the protocol's core does not have, such as an extension's. It is sent once at most. */
  static async request(
    client: ServerClient,
    method: string,
    params: unknown,
    options?: RequestOptions,
  ): Promise<Result> {
    if (typeof method !== 'string' || RESERVED_METHODS.test(method)) {
      throw new PatchbayError('INVALID_ARGUMENTS', `${quoted(String(method))} cannot be sent as a plain request.`);
    }
    const { server } = client.#connection;
    if (method === 'logging/setLevel' && server.isShared && (params as Params)?.level !== 'debug') {
      throw server.error('DENIED', 'It is shared, so a log level above "debug" would hide the logs of other tenants.');
    }
    return client.#send(method, params, options);
  }

  get name(): string {
    return this.#connection.server.name;
  }

  get serverScript(): string | undefined {
    return this.#connection.server.settings.script;
  }

  get description(): string | undefined {
    return this.#connection.server.settings.config.description ?? this.#connection.catalogue.serverInfo?.description;
  }

  get instructions(): string | undefined {
    return this.#connection.catalogue.serverInfo?.instructions;
  }

  get protocolVersion(): string | undefined {
    return this.#connection.catalogue.serverInfo?.protocolVersion;
  }

  get capabilities(): ServerCapabilities | undefined {
    const { serverInfo } = this.#connection.catalogue;
    return serverInfo && this.#copyOf(withBigInts(serverInfo.capabilities));
  }

  get extensions(): Readonly<Record<string, object>> | undefined {
    const { capabilities } = this;
    return capabilities && (capabilities.extensions ?? {});
  }

  connect(): Promise<void> {
    return this.#connection.connect();
  }

  /** One tenant cannot stop a server that all of them use. */
  async disconnect(): Promise<void> {
    if (!this.#connection.server.isShared) await this.#connection.disconnect();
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

  callTool(name: string, args?: object, options?: CallOptions): Promise<CallToolResult> {
    return this.#calls.callOnServer(name, args, options, () => ({ target: this.#target, originalName: name }));
  }

  listPrompts(): Promise<Prompt[]> {
    return this.#list('prompts');
  }

  getPrompt(name: string, args: Record<string, string> = {}, options?: RequestOptions): Promise<GetPromptResult> {
    const { server } = this.#connection;
    return this.#send<GetPromptResult>('prompts/get', { name, arguments: args }, options, async () => {
      const { items } = (await this.#connection.awaitItem('prompts', name)).list('prompts');
      const prompt = items.get(name);
      if (!prompt)
        throw server.error('NOT_FOUND', `It has no prompt ${quoted(name)}.${suggestionFor(name, items.keys())}`);
      const missing =
        prompt.arguments?.filter((argument) => argument.required && args[argument.name] === undefined) ?? [];
      const names = missing.map((argument) => quoted(argument.name)).join(', ');
      if (names) throw server.error('INVALID_ARGUMENTS', `The prompt ${quoted(name)} needs ${names}.`);
      return undefined;
    });
  }

  listResources(): Promise<Resource[]> {
    return this.#list('resources');
  }

  listResourceTemplates(): Promise<ResourceTemplate[]> {
    return this.#list('resourceTemplates');
  }

  readResource(uri: string, options?: RequestOptions): Promise<ReadResourceResult> {
    return this.#send<ReadResourceResult>('resources/read', { uri }, options).catch((error: unknown) => {
      const code = rpcErrorOf(error)?.code;
      const isMissing = code === RESOURCE_NOT_FOUND || code === INVALID_PARAMS;
      throw isMissing ? this.#connection.server.recode(error as PatchbayError, 'NOT_FOUND') : error;
    });
  }

  watchResource(uri: string): Observable<ResourceUpdate> {
    const removed$ = new Observable<void>((subscriber) => onAbort(this.#target.removed, () => subscriber.next()));
    return this.#connection.watches.watch(uri).pipe(takeUntil(removed$));
  }

  complete(request: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult> {
    return this.#send<CompleteResult>('completion/complete', request, options, async () => {
      await this.#connection.ensureListed();
      return this.#connection.catalogue.serverInfo?.capabilities.completions
        ? undefined
        : { completion: { values: [] } };
    });
  }

  async #list<Name extends ListName>(name: Name): Promise<Definitions[Name][]> {
    const { catalogue } = this.#connection;
    const lists = await this.#connection.awaitItem(name);
    const error = catalogue.errorOf(name);
    if (error?.code === 'TOO_LARGE') throw error;
    return [...lists.list(name).items.values()].map(this.#copyOf);
  }

  /** `prepare` checks the request against the server's lists, and may answer in its place. */
  #send<T>(
    method: string,
    params: unknown,
    options?: RequestOptions,
    prepare?: () => Promise<T | undefined>,
  ): Promise<T> {
    const connection = this.#connection;
    const isValid = RESULT_SHAPES.get(method);
    return this.#pipeline.run(method, options, async (request) => {
      const copy = snapshot(params, () => `The params of ${quoted(method)}`, this.name);
      const meta = request.caller?.options.meta;
      request.params = meta ? { ...copy, _meta: { ...(copy._meta as Params), ...meta } } : copy;
      this.#pipeline.bind(request, this.#target);
      return (
        (await prepare?.()) ??
        this.#pipeline.intercept(request, this.#target, async (attempt) => {
          // Reads, prompts and completions are safe to repeat. An unknown method may not be.
          const result = await connection.send(attempt, isValid ? 'freely' : 'if-undelivered');
          if (isRecord(result) && (isValid?.(result) ?? true)) return result as T;
          throw connection.server.error('INVALID_RESULT', `Its answer to ${method} is malformed.`);
        })
      );
    });
  }
}
