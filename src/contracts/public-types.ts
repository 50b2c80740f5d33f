// The types that both `mcp-patchbay` and `mcp-patchbay/plugin` export.
export type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
export type {
  CallToolResult,
  ClientCapabilities,
  CompleteRequest,
  CompleteResult,
  CreateMessageRequest,
  CreateMessageResult,
  CreateMessageResultWithTools,
  ElicitRequest,
  ElicitResult,
  GetPromptResult,
  JSONRPCMessage,
  LoggingLevel,
  Progress,
  Prompt,
  ReadResourceResult,
  RequestId,
  Resource,
  ResourceTemplate,
  Result,
  Root,
  ServerCapabilities,
  Tool,
} from '@modelcontextprotocol/sdk/types.js';
export type {
  AuthorizedRequest,
  AuthorizedResponse,
  Authorizer,
  AuthPlugin,
  IssuerRequest,
  LoginLink,
  LoginRequest,
  OAuthOptions,
} from './auth.js';
export type {
  CallOptions,
  ExecuteOptions,
  InterceptedRequest,
  Interceptor,
  Middleware,
  RequestOptions,
  ResourceOptions,
  ToolArguments,
  ToolCall,
} from './calls.js';
export type { ClientCallOptions, McpClient, McpClientLike } from './client.js';
export type {
  AssertionRequest,
  HeaderSource,
  InMemoryConfig,
  InMemoryServer,
  RemoteConfig,
  ServerConfig,
  ServerOAuthConfig,
  StdioConfig,
  TransportConfig,
  TransportConfigs,
} from './config.js';
export type {
  ApprovalMemory,
  ConfirmationPlugin,
  ConfirmationRequest,
  StandingApproval,
  StandingApprovals,
  ToolSelector,
} from './confirmation.js';
export type { DefinitionChange } from './definition-change.js';
export type { Budget, BudgetHold, BudgetLimits, BudgetOptions } from './budget.js';
export type { ConnectionContext, MiddlewareHost, PluginHost, Secrets } from './context.js';
export type { ApproveOptions, DeferredCalls, DeferredCallsOptions, DenyOptions } from './deferred.js';
export type { DeferredCall } from './deferred-call.js';
export type { ErrorCode } from './errors.js';
export type {
  CallEvent,
  PromptChange,
  RegisteredPrompt,
  RegisteredTool,
  ResourceChange,
  ResourceUpdate,
  ServerLog,
  ServerState,
  ServerStatus,
  TenantEvent,
  ToolChange,
} from './events.js';
export type { ElicitationHandler, HandlerContext, Roots, SamplingHandler, ToolSamplingHandler } from './handlers.js';
export type { Limits } from './limits.js';
export type { McpProvider, ServerResources } from './mcp-provider.js';
export type { Lock, LockChange, LockOptions, LockSource } from './lock.js';
export type { Naming, NamingFunction } from './naming.js';
export type {
  ClientManagerOptions,
  GuardedRequest,
  GuardOptions,
  ListOptions,
  McpClientOptions,
  ScriptOptions,
  StartOptions,
  TenantOptions,
} from './options.js';
export type { SearchContext, SearchIndex, SearchOptions, SearchPlugin, SearchResult } from './search.js';
export type { StorePlugin, StoreWriteOptions } from './store.js';
export type { TaskHandle, TaskReference, TaskStatus } from './tasks.js';
export type { ServerDetails, ToolProvider, ToolReference } from './tool-provider.js';
export type { BindContext, ToolOverride, Toolset, ToolsetOptions } from './toolset.js';
export type { PluginTransport, TransportContext, TransportPlugin, TransportTraits } from './transport.js';
export type { TypedResult, TypedTools } from './typed.js';
export type { ToolView } from './views.js';
