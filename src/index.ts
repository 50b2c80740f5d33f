import 'reflect-metadata';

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
export { NotDeliveredError, PatchbayError } from './contracts/errors.js';
export type * from './contracts/public-types.js';
export { TOKENS } from './contracts/tokens.js';
export { failedResponse } from './contracts/transport.js';
export type { AgentTool } from './discovery/agent-tool.js';
export type { ServerSummary } from './discovery/reports.js';
export { ServerManager } from './discovery/server-manager.js';
export { ClientManager } from './manager/client-manager.js';
export { TenantPool } from './tenants/tenant-pool.js';
