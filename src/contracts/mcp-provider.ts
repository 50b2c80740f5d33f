import type {
  CompleteRequest,
  CompleteResult,
  GetPromptResult,
  ReadResourceResult,
  Resource,
  ResourceTemplate,
  Result,
} from '@modelcontextprotocol/sdk/types.js';
import type { Observable } from 'rxjs';
import type { CallOptions, RequestOptions, ResourceOptions, ToolArguments } from './calls.js';
import type { PromptChange, RegisteredPrompt, ResourceChange, ResourceUpdate, ServerLog } from './events.js';
import type { ListOptions } from './options.js';
import type { TaskHandle, TaskReference } from './tasks.js';
import type { ToolProvider, ToolReference } from './tool-provider.js';

/** What one server lists. URIs are never renamed, so two servers may list the same one. */
export interface ServerResources {
  readonly server: string;
  readonly resources: readonly Resource[];
  readonly resourceTemplates: readonly ResourceTemplate[];
}

/**
 * All that a gateway needs of a `ClientManager`: tools, prompts, resources, tasks, logs and extension requests.
 * Everything that goes in or out names its server, so an object that wraps a provider can hide a server completely.
 */
export interface McpProvider extends ToolProvider {
  readonly promptChanges$: Observable<PromptChange>;
  /** Changes to the lists of resources and templates. */
  readonly resourceChanges$: Observable<ResourceChange>;
  readonly logs$: Observable<ServerLog>;

  /** By exposed name. It starts the lazy servers that are not cached. */
  getAllPrompts(options?: ListOptions): Promise<Record<string, RegisteredPrompt>>;
  /** The prompt with this exposed name. If it is not known yet, this waits for the pending lists. */
  resolvePrompt(name: string, options?: Pick<RequestOptions, 'signal'>): Promise<RegisteredPrompt>;
  getPrompt(name: string, args?: Record<string, string>, options?: RequestOptions): Promise<GetPromptResult>;
  complete(params: CompleteRequest['params'], options?: RequestOptions): Promise<CompleteResult>;

  /** Each server's lists, in the order of registration. It starts the lazy servers that are not cached. */
  getAllResources(options?: ListOptions): Promise<ServerResources[]>;
  /** The server that lists this URI or a template for it, as far as is known now. */
  serverOfResource(uri: string): string | undefined;
  readResource(uri: string, options?: ResourceOptions): Promise<ReadResourceResult>;
  watchResource(uri: string, options?: Pick<ResourceOptions, 'server'>): Observable<ResourceUpdate>;

  startTask(tool: string | ToolReference, args?: ToolArguments | object, options?: CallOptions): Promise<TaskHandle>;
  /** A reference names the server and the tool that made the task, and is refused if either was changed. */
  resumeTask(reference: TaskReference, options?: CallOptions): Promise<TaskHandle>;

  /** Sends a request that has no member here, such as an extension's. It cannot call a tool or reach a task. */
  request(server: string, method: string, params?: object, options?: RequestOptions): Promise<Result>;
}
