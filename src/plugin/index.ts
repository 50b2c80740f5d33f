export type {
  AuthPlugin,
  AuthorizedRequest,
  AuthorizedResponse,
  Authorizer,
  LoginLink,
  LoginRequest,
  OAuthOptions,
  ServerOAuthConfig,
} from '../contracts/auth.js';
export type { Middleware, ToolArguments, ToolCall } from '../contracts/calls.js';
export type {
  HeaderSource,
  InMemoryConfig,
  InMemoryServer,
  RemoteConfig,
  StdioConfig,
  TransportConfig,
  TransportConfigs,
} from '../contracts/config.js';
export type { ConfirmationPlugin, ConfirmationRequest, DefinitionChange } from '../contracts/confirmation.js';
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
  type Secrets,
  type TransportContext,
  type TransportPlugin,
  type TransportTraits,
  failedResponse,
} from '../contracts/transport.js';
export { KeyedListeners, KeyedQueue } from '../support/async/keyed.js';
export { forEachInSlices, ownTurn } from '../support/async/slices.js';
export { MAX_TIMER_MS, backoffMs, ignore, onAbort, settledWithin, untilAborted } from '../support/async/waiting.js';
export { CallTable } from '../support/call-table.js';
export { handlerOwners } from '../support/handler-owners.js';
export { printData } from '../support/json/deep-json.js';
export {
  exactly,
  isIntegerDigits,
  parseMessage,
  stringifyExactly,
  withNearestNumbers,
} from '../support/json/exact-json.js';
export { hashOf, isRecord, jsonOrNothing, textOrNothing } from '../support/json/json.js';
export { createDefaultLogger, serverLogger } from '../support/logger.js';
export { CONNECTION_RULES, SERVER_RULES, WRITE_RULES } from '../support/option-rules.js';
export {
  ANY,
  COUNT,
  DURATION,
  FLAG,
  FUNCTION,
  LOGGER,
  OBJECT,
  type RuleTable,
  type Rules,
  STORE,
  TEXT,
  TEXT_LIST,
  TEXT_MAP,
  WAIT,
  checkOptions,
  either,
  findProblem,
  findWrongValue,
  nested,
  oneOf,
  oneOrMany,
  required,
  rule,
  sentence,
  withMethods,
} from '../support/options.js';
export { withHome } from '../support/paths.js';
export { callerKey, mayBeRenewal } from '../support/secrets/caller-key.js';
export { environmentWith, isWindows, proxySecrets } from '../support/secrets/child-environment.js';
export { REDACTED, SecretSet } from '../support/secrets/secrets.js';
export { PurgeFence } from '../support/storage/purge-fence.js';
export { CACHE_TTL_MS, type RecordFormat, Records } from '../support/storage/records.js';
export { registerWriter, storeOfTenant } from '../support/storage/tenant-store.js';
export { matchesAny } from '../support/text/glob.js';
export { encodeHeaderValue } from '../support/text/header-value.js';
export { oneLine, printable, quoted, truncate } from '../support/text/text.js';
export { PACKAGE_INFO } from '../support/version.js';
export { publicAddressesOnly } from '../support/public-addresses.js';
