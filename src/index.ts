import 'reflect-metadata';

export {
  type ApprovalAnswer,
  type ConfirmationRule,
  type ConfirmationRulesOptions,
  confirmationRules,
  type PendingApproval,
  TerminalPrompt,
  type TerminalPromptOptions,
  WebApprovals,
  type WebApprovalsOptions,
} from '../plugins/confirmation/index.js';
export { EmbeddingSearch, type EmbeddingSearchOptions, KeywordSearch } from '../plugins/search/index.js';
export { FileStore } from '../plugins/stores/file.js';
export { MemoryStore } from '../plugins/stores/memory.js';
export { MCPProcess, type MCPProcessOptions, type RpcMessage } from '../plugins/transports/stdio/index.js';
export {
  type ConfigProblem,
  type ConfigWatcher,
  type LoadConfigOptions,
  type LoadedConfig,
  loadConfig,
  type WatchConfigOptions,
  watchConfig,
} from './config/index.js';
export { createClientManager, createMcpClient, getClientManager } from './container/create.js';
export { clientManagerModule } from './container/module.js';
export type {
  AssertionRequest,
  AuthorizedRequest,
  AuthorizedResponse,
  Authorizer,
  AuthPlugin,
  LoginRequest,
  OAuthOptions,
  ServerOAuthConfig,
} from './contracts/auth.js';
export type {
  CallOptions,
  ExecuteOptions,
  Middleware,
  RequestOptions,
  ResourceOptions,
  ToolArguments,
  ToolCall,
} from './contracts/calls.js';
export type { McpClient, McpClientLike } from './contracts/client.js';
export type { ServerConfig, TransportConfig, TransportConfigs } from './contracts/config.js';
export type {
  ApprovalMemory,
  ConfirmationPlugin,
  ConfirmationRequest,
  DefinitionChange,
} from './contracts/confirmation.js';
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
export type { ElicitationHandler, HandlerContext, SamplingHandler } from './contracts/handlers.js';
export type { Limits } from './contracts/limits.js';
export type { Naming, NamingFunction } from './contracts/naming.js';
export type {
  ClientManagerOptions,
  ListOptions,
  McpClientOptions,
  ScriptOptions,
  StartOptions,
  TenantOptions,
} from './contracts/options.js';
export type { SearchIndex, SearchOptions, SearchPlugin, SearchResult } from './contracts/search.js';
export type { StorePlugin } from './contracts/store.js';
export { TOKENS } from './contracts/tokens.js';
export { failedResponse, type TransportContext, type TransportPlugin } from './contracts/transport.js';
export { type AgentTool, ServerManager, type ServerSummary } from './discovery/index.js';
export { ClientManager } from './manager/client-manager.js';
export { TenantPool } from './tenants/tenant-pool.js';
