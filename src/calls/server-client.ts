import type {
  CallToolResult,
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  Prompt,
  ReadResourceResult,
  Resource,
  ResourceTemplate,
  ServerCapabilities,
  Tool,
} from '@modelcontextprotocol/sdk/types.js';
import { Observable, takeUntil } from 'rxjs';
import type { Connection } from '../connection/connection.js';
import type { Definitions, ListName } from '../connection/definitions.js';
import type { CallOptions, RequestOptions } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import type { ResourceUpdate } from '../contracts/events.js';
import { withBigInts } from '../support/json/exact-json.js';
import { copier } from '../support/json/json.js';
import { onAbort } from '../support/async/waiting.js';
import type { RoutedServer } from './pipeline.js';
import type { Requests } from './requests.js';
import type { ToolCalls } from './tool-calls.js';

/** An `McpClient`: one server under its own names. Its requests take the same path as the manager's. */
export class ServerClient implements McpClient {
  readonly #target: RoutedServer;
  readonly #connection: Connection;
  readonly #requests: Requests;
  readonly #calls: ToolCalls;
  readonly #copyOf: ReturnType<typeof copier>;

  constructor(target: RoutedServer, requests: Requests, calls: ToolCalls) {
    this.#target = target;
    this.#connection = target.connection;
    this.#requests = requests;
    this.#calls = calls;
    this.#copyOf = copier(requests.pipeline.bigIntegers);
  }

  /** Only for a client with no manager. A manager's client keeps its connection private, so that confirmation applies. */
  static connectionOf(client: object): Connection | undefined {
    return #connection in client && !client.#target.removed ? client.#connection : undefined;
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

  getPrompt(name: string, args?: Record<string, string>, options?: RequestOptions): Promise<GetPromptResult> {
    return this.#requests.getPrompt(args, options, () => ({ target: this.#target, originalName: name }));
  }

  listResources(): Promise<Resource[]> {
    return this.#list('resources');
  }

  listResourceTemplates(): Promise<ResourceTemplate[]> {
    return this.#list('resourceTemplates');
  }

  readResource(uri: string, options?: RequestOptions): Promise<ReadResourceResult> {
    return this.#requests.readResource(uri, options, () => ({ target: this.#target }));
  }

  watchResource(uri: string): Observable<ResourceUpdate> {
    const removed$ = new Observable<void>((subscriber) => onAbort(this.#target.removed, () => subscriber.next()));
    return this.#connection.watches.watch(uri).pipe(takeUntil(removed$));
  }

  complete(request: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult> {
    return this.#requests.complete(request, options, () => ({ target: this.#target }));
  }

  async #list<Name extends ListName>(name: Name): Promise<Definitions[Name][]> {
    const lists = await this.#connection.awaitItem(name);
    const { error } = this.#connection.catalogue.lists[name];
    if (error?.code === 'TOO_LARGE') throw error;
    return [...lists.list(name).items.values()].map(this.#copyOf);
  }
}
