import type { Icon, Implementation } from '@modelcontextprotocol/sdk/types.js';
import type { OAuthOptions } from '../../contracts/auth.js';
import type { ExecuteOptions, RequestOptions } from '../../contracts/calls.js';
import type { CommonServerOptions } from '../../contracts/config.js';
import type { DeferredCallsOptions } from '../../contracts/deferred.js';
import type { ClientManagerOptions, ConnectionOptions, StartOptions } from '../../contracts/options.js';
import { LOG_LEVELS, PROTOCOL_CHOICES } from '../../contracts/protocol.js';
import type { SearchOptions } from '../../contracts/search.js';
import { isRecord, isString } from '../json/json.js';
import { findProblem, type Rules, rules, type RuleTable } from './check.js';

const HANDLER_RULES = {
  onElicitation: rules.function,
  onElicitationComplete: rules.function,
  onSampling: rules.function,
  roots: rules.either(rules.custom('a list', Array.isArray), rules.function),
  capabilities: rules.object,
};

export const REQUEST_RULES: Rules<RequestOptions> = {
  ...HANDLER_RULES,
  signal: rules.signal,
  timeout: rules.duration,
  context: rules.any,
  meta: rules.object,
  bigIntegers: rules.boolean,
  onProgress: rules.function,
  onLog: rules.function,
  logLevel: rules.oneOf(LOG_LEVELS),
  onNotification: rules.function,
};

export const ROUTED_REQUEST_RULES: Rules<ExecuteOptions> = { ...REQUEST_RULES, server: rules.text };

export const START_RULES: Rules<StartOptions> = { lazy: rules.boolean, waitMs: rules.wait, fromCache: rules.boolean };

export const SEARCH_RULES: Rules<SearchOptions> = {
  limit: rules.custom('a number, 0 or more', (value) => typeof value === 'number' && value >= 0),
  server: rules.text,
  filter: rules.function,
};

/** For what any server's config may say. A transport plugin checks its own fields. */
export const SERVER_RULES: Rules<CommonServerOptions> = {
  description: rules.text,
  disabled: rules.boolean,
  lazy: rules.boolean,
  includeTools: rules.textList,
  excludeTools: rules.textList,
  retryTools: rules.textList,
  protocol: rules.oneOf(PROTOCOL_CHOICES),
  timeout: rules.duration,
  maxTotalTimeout: rules.duration,
  connectTimeout: rules.duration,
  idleTimeout: rules.duration,
  maxConcurrent: rules.count,
  logLevel: rules.oneOf(LOG_LEVELS),
};

/**
 * For a transport plugin's `checkConfig`: describes the first wrong or unknown field of a config.
 * `table` covers the plugin's own fields. The fields that every server has are allowed too.
 */
export function findConfigProblem(config: object, table: RuleTable): string | undefined {
  return findProblem(config, { ...table, type: rules.text, ...SERVER_RULES })?.text;
}

export const OAUTH_RULES: Rules<OAuthOptions> = {
  interactive: rules.boolean,
  openUrl: rules.function,
  authorize: rules.function,
  confirmIssuer: rules.function,
  redirectUri: rules.text,
  clientMetadataUrl: rules.text,
  clientName: rules.text,
  loginTimeout: rules.duration,
};

const ICON_RULES: Rules<Icon> = {
  src: rules.required(rules.text),
  mimeType: rules.text,
  sizes: rules.textList,
  theme: rules.oneOf(['light', 'dark']),
};

const CLIENT_INFO_RULES: Rules<Implementation> = {
  name: rules.required(rules.custom('text that is not empty', (value) => isString(value) && value !== '')),
  version: rules.required(rules.text),
  title: rules.text,
  description: rules.text,
  websiteUrl: rules.text,
  icons: rules.custom(
    'a list of { src, mimeType?, sizes?, theme? }',
    (value) => Array.isArray(value) && value.every((icon) => isRecord(icon) && !findProblem(icon, ICON_RULES)),
  ),
};

export const CONNECTION_RULES: Rules<ConnectionOptions> = {
  ...HANDLER_RULES,
  clientInfo: rules.nested(CLIENT_INFO_RULES),
  samplingTools: rules.boolean,
  extensions: rules.custom(
    `an object of settings for each id, as in { 'io.modelcontextprotocol/ui': {} }`,
    (value) =>
      isRecord(value) && Object.entries(value).every(([id, settings]) => id.includes('/') && isRecord(settings)),
  ),
  transports: rules.custom('a list of transport plugins', Array.isArray),
  logger: rules.logger,
  stateDir: rules.text,
  store: rules.store,
  oauth: rules.nested(OAUTH_RULES),
  limits: rules.limits,
  tenant: rules.text,
  interceptors: rules.oneOrMany(rules.custom('a function of (request, next)', rules.function.accepts)),
  bigIntegers: rules.boolean,
  modules: rules.custom('a list of inversify modules', Array.isArray),
};

const DEFERRED_CALLS_RULES: Rules<DeferredCallsOptions> = {
  timeout: rules.custom(
    'a positive, finite number of milliseconds',
    (value) => rules.duration.accepts(value) && Number.isSafeInteger(Math.ceil(value as number)),
  ),
  maxCalls: rules.count,
  maxBytes: rules.count,
  showContext: rules.function,
};

export const MANAGER_RULES: Rules<ClientManagerOptions> = {
  ...CONNECTION_RULES,
  confirmation: rules.oneOrMany(
    rules.either(
      rules.oneOf(['prompt', 'allow', 'deny', 'defer']),
      rules.withMethods('an object with a requestConfirmation method', 'requestConfirmation'),
    ),
  ),
  deferredCalls: rules.nested(DEFERRED_CALLS_RULES),
  middleware: rules.oneOrMany(rules.custom('a function of (call, next)', rules.function.accepts)),
  naming: rules.either(rules.oneOf(['first-wins', 'qualified']), rules.function),
  nameScope: rules.text,
  search: rules.object,
  lock: rules.custom("a lock file's path or content", (value) => isRecord(value) || (isString(value) && value !== '')),
};
