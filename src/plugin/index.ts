export type {
  AuthPlugin,
  AuthorizedRequest,
  AuthorizedResponse,
  Authorizer,
  LoginLink,
  LoginRequest,
  OAuthOptions,
} from '../contracts/auth.js';
export type { Middleware, ToolArguments, ToolCall } from '../contracts/calls.js';
export type {
  HeaderSource,
  InMemoryConfig,
  InMemoryServer,
  RemoteConfig,
  ServerOAuthConfig,
  StdioConfig,
  TransportConfig,
  TransportConfigs,
} from '../contracts/config.js';
export type { ConfirmationPlugin, ConfirmationRequest, DefinitionChange } from '../contracts/confirmation.js';
export type { ConnectionContext, Secrets } from '../contracts/context.js';
export { NotDeliveredError, PatchbayError, asConnectError, messageOf } from '../contracts/errors.js';
export type { RegisteredTool, ToolChange } from '../contracts/events.js';
export type { ElicitationHandler } from '../contracts/handlers.js';
export { DEFAULT_LIMITS, type Limits } from '../contracts/limits.js';
export {
  FIRST_STATELESS_VERSION,
  LIST_KINDS,
  METHOD_NOT_FOUND,
  NAME_PARAMS,
  VERSION_KEY,
  isResponse,
  isSet,
} from '../contracts/protocol.js';
export type { SearchContext, SearchIndex, SearchOptions, SearchPlugin, SearchResult } from '../contracts/search.js';
export type { StorePlugin, StoreWriteOptions } from '../contracts/store.js';
export {
  type PluginTransport,
  type TransportContext,
  type TransportPlugin,
  type TransportTraits,
  failedResponse,
} from '../contracts/transport.js';
export { LineSplitter } from '../rpc/line-splitter.js';
export { RequestTable } from '../rpc/request-table.js';
export { KeyedQueue } from '../support/async/keyed-queue.js';
export { forEachInSlices, nextFreeTurn } from '../support/async/slices.js';
export { MAX_TIMER_MS, backoffMs, onAbort, settledWithin, untilAborted } from '../support/async/waiting.js';
export { printData } from '../support/json/deep-json.js';
export {
  withBigInts,
  isIntegerDigits,
  parseMessage,
  stringifyExactly,
  withNearestNumbers,
} from '../support/json/exact-json.js';
export { hashOf, isRecord, jsonOrNothing, textOrNothing } from '../support/json/json.js';
export { type PluginLogger, pluginLogger } from '../support/logging/loggers.js';
export { findConfigProblem } from '../support/options/tables.js';
export { checkOptions, type Rule, rules, type Rules, type RuleTable } from '../support/options/check.js';
export { withHome } from '../support/process/paths.js';
export { callerKey, mayBeRenewal } from '../support/secrets/caller-key.js';
export { childEnvironment, proxySecrets } from '../support/process/child-environment.js';
export { REDACTED, SecretSet } from '../support/secrets/secrets.js';
export { type RecordFormat, Records } from '../support/storage/records.js';
export { matchesAny } from '../support/text/glob.js';
export { encodeHeaderValue } from '../support/mcp/headers.js';
export { oneLine, printable, quoted, truncate } from '../support/text/text.js';
export { PACKAGE_INFO } from '../support/mcp/package-info.js';

// To be replaced by the plugins' contexts.
export { handlerOwners } from '../support/handler-owners.js';
export { PurgeFence } from '../support/storage/purge-fence.js';
export { registerWriter, storeOfTenant } from '../support/storage/tenant-store.js';
