import 'reflect-metadata';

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
export { OAuthPlugin } from '../plugins/auth/index.js';
export {
  type ApprovalAnswer,
  type ConfirmationRule,
  confirmationRules,
  type ConfirmationRulesOptions,
  type PendingApproval,
  type PendingQuestion,
  TerminalPrompt,
  type TerminalPromptOptions,
  WebApprovals,
  type WebApprovalsOptions,
  WebQuestions,
  type WebQuestionsOptions,
} from '../plugins/confirmation/index.js';
export { publicAddressesOnly } from '../plugins/http/public-addresses.js';
export {
  DEFAULT_GLOSSARY,
  DEFAULT_SYNONYMS,
  type EmbeddingEndpointOptions,
  EmbeddingSearch,
  type EmbeddingSearchOptions,
  KeywordSearch,
  type KeywordSearchOptions,
} from '../plugins/search/index.js';
export { EncryptedStore, type EncryptedStoreOptions, FileStore, MemoryStore } from '../plugins/stores/index.js';
export {
  HttpTransportPlugin,
  InMemoryTransportPlugin,
  MCPProcess,
  type MCPProcessOptions,
  type RpcMessage,
  SseTransportPlugin,
  StdioTransportPlugin,
  WebSocketTransportPlugin,
} from '../plugins/transports/index.js';
export type { ConfigHost } from './config/dialects.js';
export { type ConfigProblem, type LoadConfigOptions, type LoadedConfig, loadConfig } from './config/load-config.js';
export { type ConfigWatcher, type WatchConfigOptions, watchConfig } from './config/watch-config.js';
export { createClientManager, createMcpClient, getClientManager } from './container/create.js';
export { clientManagerModule } from './container/module.js';
export type {
  AuthorizedRequest,
  AuthorizedResponse,
  Authorizer,
  AuthPlugin,
  LoginLink,
  LoginRequest,
  OAuthOptions,
} from './contracts/auth.js';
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
} from './contracts/calls.js';
export type { McpClient, McpClientLike } from './contracts/client.js';
export type {
  AssertionRequest,
  ServerConfig,
  ServerOAuthConfig,
  TransportConfig,
  TransportConfigs,
} from './contracts/config.js';
export type {
  ApprovalMemory,
  ConfirmationPlugin,
  ConfirmationRequest,
  DefinitionChange,
  StandingApproval,
  StandingApprovals,
} from './contracts/confirmation.js';
export type { PluginHost } from './contracts/context.js';
export { type ErrorCode, NotDeliveredError, PatchbayError } from './contracts/errors.js';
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
  ToolChange,
} from './contracts/events.js';
export type {
  ElicitationHandler,
  HandlerContext,
  Roots,
  SamplingHandler,
  ToolSamplingHandler,
} from './contracts/handlers.js';
export type { Limits } from './contracts/limits.js';
export type { McpProvider, ServerResources } from './contracts/mcp-provider.js';
export type { Naming, NamingFunction } from './contracts/naming.js';
export type {
  ClientManagerOptions,
  GuardedRequest,
  GuardOptions,
  ListOptions,
  McpClientOptions,
  ScriptOptions,
  StartOptions,
  TenantOptions,
} from './contracts/options.js';
export type { SearchContext, SearchIndex, SearchOptions, SearchPlugin, SearchResult } from './contracts/search.js';
export type { StorePlugin, StoreWriteOptions } from './contracts/store.js';
export type { TaskHandle, TaskReference, TaskStatus } from './contracts/tasks.js';
export { TOKENS } from './contracts/tokens.js';
export type { ServerDetails, ToolProvider, ToolReference } from './contracts/tool-provider.js';
export {
  failedResponse,
  type PluginTransport,
  type TransportContext,
  type TransportPlugin,
  type TransportTraits,
} from './contracts/transport.js';
export type { TypedResult, TypedTools } from './contracts/typed.js';
export type { ToolView } from './contracts/views.js';
export { type AgentTool, ServerManager, type ServerSummary } from './discovery/index.js';
export { ClientManager } from './manager/client-manager.js';
export { TenantPool } from './tenants/tenant-pool.js';
