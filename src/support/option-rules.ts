import type { OAuthOptions } from '../contracts/auth.js';
import type { ExecuteOptions, RequestOptions } from '../contracts/calls.js';
import type { CommonServerOptions } from '../contracts/config.js';
import { DEFAULT_LIMITS } from '../contracts/limits.js';
import type { ClientManagerOptions, ConnectionOptions, StartOptions } from '../contracts/options.js';
import { LOG_LEVELS, PROTOCOL_CHOICES } from '../contracts/protocol.js';
import type { SearchOptions } from '../contracts/search.js';
import type { StoreWriteOptions } from '../contracts/store.js';
import { isRecord } from './json/json.js';
import {
  ANY,
  COUNT,
  DURATION,
  either,
  FLAG,
  FUNCTION,
  LOGGER,
  nested,
  OBJECT,
  oneOf,
  oneOrMany,
  type Rules,
  rule,
  SIGNAL,
  STORE,
  TEXT,
  TEXT_LIST,
  WAIT,
  withMethods,
} from './options.js';

// The rules for the options that several layers take.

const HANDLER_RULES = {
  onElicitation: FUNCTION,
  onElicitationComplete: FUNCTION,
  onSampling: FUNCTION,
  roots: either(rule('a list', Array.isArray), FUNCTION),
  capabilities: OBJECT,
};

export const REQUEST_RULES: Rules<RequestOptions> = {
  ...HANDLER_RULES,
  signal: SIGNAL,
  timeout: DURATION,
  context: ANY,
  meta: OBJECT,
  bigIntegers: FLAG,
  onProgress: FUNCTION,
  onLog: FUNCTION,
  logLevel: oneOf(LOG_LEVELS),
  onNotification: FUNCTION,
};

export const ROUTED_REQUEST_RULES: Rules<ExecuteOptions> = { ...REQUEST_RULES, server: TEXT };

export const START_RULES: Rules<StartOptions> = { lazy: FLAG, waitMs: WAIT, fromCache: FLAG };

export const SEARCH_RULES: Rules<SearchOptions> = {
  limit: rule('a number, 0 or more', (value) => typeof value === 'number' && value >= 0),
  server: TEXT,
};

export const WRITE_RULES: Rules<StoreWriteOptions> = { ttlMs: WAIT, keepTtl: FLAG };

/** For what any server's config may say. A transport plugin checks its own fields. */
export const SERVER_RULES: Rules<CommonServerOptions> = {
  description: TEXT,
  disabled: FLAG,
  lazy: FLAG,
  includeTools: TEXT_LIST,
  excludeTools: TEXT_LIST,
  retryTools: TEXT_LIST,
  protocol: oneOf(PROTOCOL_CHOICES),
  timeout: DURATION,
  maxTotalTimeout: DURATION,
  connectTimeout: DURATION,
  idleTimeout: DURATION,
  maxConcurrent: COUNT,
  logLevel: oneOf(LOG_LEVELS),
};

const OAUTH_RULES: Rules<OAuthOptions> = {
  interactive: FLAG,
  openUrl: FUNCTION,
  authorize: FUNCTION,
  redirectUri: TEXT,
  clientMetadataUrl: TEXT,
  clientName: TEXT,
  loginTimeout: DURATION,
};

const LIMIT = rule('a positive number', (value) => typeof value === 'number' && value > 0);

export const CONNECTION_RULES: Rules<ConnectionOptions> = {
  ...HANDLER_RULES,
  samplingTools: FLAG,
  extensions: rule(
    `an object of settings for each id, as in { 'io.modelcontextprotocol/ui': {} }`,
    (value) =>
      isRecord(value) && Object.entries(value).every(([id, settings]) => id.includes('/') && isRecord(settings)),
  ),
  transports: rule('a list of transport plugins', Array.isArray),
  logger: LOGGER,
  stateDir: TEXT,
  store: STORE,
  oauth: nested(OAUTH_RULES),
  limits: nested(Object.fromEntries(Object.keys(DEFAULT_LIMITS).map((name) => [name, LIMIT]))),
  tenant: TEXT,
  interceptors: oneOrMany(rule('a function of (request, next)', FUNCTION.accepts)),
  bigIntegers: FLAG,
  modules: rule('a list of inversify modules', Array.isArray),
};

export const MANAGER_RULES: Rules<ClientManagerOptions> = {
  ...CONNECTION_RULES,
  confirmation: oneOrMany(
    either(
      oneOf(['prompt', 'allow', 'deny']),
      withMethods('an object with a requestConfirmation method', 'requestConfirmation'),
    ),
  ),
  middleware: oneOrMany(rule('a function of (call, next)', FUNCTION.accepts)),
  naming: either(oneOf(['first-wins', 'qualified']), FUNCTION),
  nameScope: TEXT,
  search: OBJECT,
};
