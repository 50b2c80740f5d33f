import type { IncomingMessage } from 'node:http';
import type { Logger } from 'winston';
import type { BudgetOptions } from '../contracts/budget.js';
import { PatchbayError } from '../contracts/errors.js';
import type { McpProvider } from '../contracts/mcp-provider.js';
import type { Toolset } from '../contracts/toolset.js';
import type { ClientManager, TenantPool } from '../index.js';
import { BUDGET_RULE } from '../support/budget/limits.js';
import { isRecord } from '../support/json/json.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import type { AgentToolSet } from './catalogue/toolbox.js';
import { hostnameOf } from './http/access.js';
import { AUTH_RULES, type GatewayAuth, type TokenClaims } from './http/auth/settings.js';
import type { HttpLimits } from './http/endpoint.js';
import type { HttpRequest } from './http/frameworks.js';

/** Gives each client the servers, tokens and approvals of its tenant. */
export interface TenantSource<Request extends HttpRequest = IncomingMessage> {
  readonly pool: TenantPool;
  /**
   * Called for every request. With `auth`, `claims` are those of its checked token, and `undefined` refuses it with a
   * 403. Without `auth`, they are empty, and `undefined` is a 401.
   */
  tenantOf(request: Request, claims: TokenClaims): string | undefined | Promise<string | undefined>;
  /**
   * What a request may use of its tenant's manager. Called for every HTTP request, and `undefined` refuses it with a 403.
   * `serveStreams` calls it once for each connection, with no request and empty claims.
   */
  toolsetOf?(
    manager: ClientManager,
    request: Request,
    claims: TokenClaims,
  ): Toolset | undefined | Promise<Toolset | undefined>;
}

export interface GatewayOptions<Provider extends McpProvider = ClientManager> extends Partial<HttpLimits> {
  /** Offer the Server Manager's tools in place of the servers' own. */
  readonly search?: boolean;
  /** Offer these tools in place of the servers' own, as in `(manager) => new CodeMode(manager)`. It gets the gateway's source, or the request's toolset. */
  readonly tools?: (provider: Provider) => AgentToolSet;
  /** The bearer token that every HTTP request must carry. */
  readonly token?: string;
  /** Ask every HTTP request for an OAuth access token, in place of `token`. */
  readonly auth?: GatewayAuth;
  /**
   * The names allowed in the `Host` header, besides that of `auth.resource`. By default, loopback names on loopback,
   * and any name elsewhere.
   */
  readonly allowedHosts?: readonly string[] | 'any';
  /** The origins of web pages on other hosts that may call, such as `https://app.example.com`. */
  readonly allowedOrigins?: readonly string[];
  /** Without a pool, the budget that all clients share. */
  readonly budget?: BudgetOptions;
  /** By default, warnings go to stderr. */
  readonly logger?: Logger;
}

export const TOKEN = rules.custom(
  'one or more printable ASCII characters, with no space',
  (value) => typeof value === 'string' && /^[!-~]+$/.test(value),
);

export const HOST_NAME = rules.custom(
  'a host name or address, such as tools.example.com, with no scheme, path or wildcard',
  (value) => typeof value === 'string' && !/[/*@,]/.test(value) && hostnameOf(value) !== undefined,
);

/** For the options that apply on any transport. */
export const COMMON_RULES = { search: rules.boolean, tools: rules.function, budget: BUDGET_RULE, logger: rules.logger };

export const GATEWAY_RULES: Rules<GatewayOptions> = {
  ...COMMON_RULES,
  token: rules.text,
  auth: rules.nested(AUTH_RULES),
  allowedHosts: rules.either(rules.textList, rules.oneOf(['any'])),
  allowedOrigins: rules.textList,
  maxBodyBytes: rules.custom('a positive number', (value) => typeof value === 'number' && value > 0),
  idleTimeout: rules.duration,
  maxSessions: rules.count,
};

export const PROVIDER = rules.withMethods('a provider', 'executeTool');
const POOL = rules.withMethods('a TenantPool', 'use');
const TENANT_SOURCE_RULES: Rules<TenantSource> = {
  pool: POOL,
  tenantOf: rules.required(rules.function),
  toolsetOf: rules.function,
};

export function invalidSetting(problem: string, cause?: unknown): PatchbayError {
  return new PatchbayError('INVALID_CONFIG', `The gateway ${problem}.`, { cause });
}

export function checkSource(source: unknown): void {
  if (isRecord(source) && source.toolsetOf !== undefined && !POOL.accepts(source.pool))
    throw invalidSetting(
      'takes "toolsetOf" only beside "pool" and "tenantOf". Without a pool, give it the toolset itself',
    );
  if (PROVIDER.accepts(source)) return;
  if (!isRecord(source) || !POOL.accepts(source.pool))
    throw invalidSetting('needs a ClientManager, or { pool, tenantOf }');
  // The source may be one of the application's services, whose other members are not misspelt options.
  const isLiteral = Object.getPrototypeOf(source) === Object.prototype;
  const { pool, tenantOf, toolsetOf } = source;
  checkOptions("The gateway's source", isLiteral ? source : { pool, tenantOf, toolsetOf }, TENANT_SOURCE_RULES);
}
