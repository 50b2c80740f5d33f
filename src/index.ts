import 'reflect-metadata';

export { OAuthPlugin } from '../plugins/auth/index.js';
export {
  type ConfirmationRule,
  type ConfirmationRulesOptions,
  confirmationRules,
} from '../plugins/confirmation/rules.js';
export { TerminalPrompt, type TerminalPromptOptions } from '../plugins/confirmation/terminal-prompt.js';
export {
  type ApprovalAnswer,
  type PendingApproval,
  WebApprovals,
  type WebApprovalsOptions,
} from '../plugins/confirmation/web-approvals.js';
export { type PendingQuestion, WebQuestions, type WebQuestionsOptions } from '../plugins/confirmation/web-questions.js';
export { publicAddressesOnly } from '../plugins/http/public-addresses.js';
export {
  type EmbeddingEndpointOptions,
  EmbeddingSearch,
  type EmbeddingSearchOptions,
} from '../plugins/search/embedding.js';
export { KeywordSearch } from '../plugins/search/keyword.js';
export { DEFAULT_GLOSSARY, DEFAULT_SYNONYMS, type KeywordSearchOptions } from '../plugins/search/vocabulary.js';
export { EncryptedStore, type EncryptedStoreOptions } from '../plugins/stores/encrypted.js';
export { FileStore } from '../plugins/stores/file.js';
export { MemoryStore } from '../plugins/stores/memory.js';
export { InMemoryTransportPlugin } from '../plugins/transports/in-memory.js';
export {
  HttpTransportPlugin,
  SseTransportPlugin,
  WebSocketTransportPlugin,
} from '../plugins/transports/remote/index.js';
export { MCPProcess, type MCPProcessOptions } from '../plugins/transports/stdio/mcp-process.js';
export type { RpcMessage } from '../plugins/transports/stdio/messages.js';
export { StdioTransportPlugin } from '../plugins/transports/stdio/plugin.js';
export type { ConfigHost } from './config/hosts.js';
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
export { checkLock, writeLock } from './lock/write-lock.js';
export { ClientManager } from './manager/client-manager.js';
export { TenantPool } from './tenants/tenant-pool.js';
