import type { OAuthOptions } from '../contracts/auth.js';
import type { ExecuteOptions, RequestOptions } from '../contracts/calls.js';
import { DEFAULT_LIMITS } from '../contracts/limits.js';
import type { ClientManagerOptions, ConnectionOptions, StartOptions } from '../contracts/options.js';
import { LOG_LEVELS } from '../contracts/protocol.js';
import { isRecord } from './json.js';
import {
  ANY,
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
  search: OBJECT,
};
