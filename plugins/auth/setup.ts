import {
  checkOptions,
  type ConnectionContext,
  type OAuthOptions,
  PatchbayError,
  quoted,
  type ServerOAuthConfig,
  type TransportConfig,
} from '../../src/plugin/index.js';
import { Address } from '../http/address.js';
import { refuseConfig } from '../shared/errors.js';
import type { Grant, GrantRequest } from './formats.js';
import { conflictIn, SERVER_OAUTH } from './settings.js';

const DEFAULT_LOGIN_TIMEOUT_MS = 5 * 60_000;

export type HttpConfig = TransportConfig<'http' | 'sse'>;

export interface OAuthSetup {
  readonly config: HttpConfig;
  readonly address: Address;
  readonly oauth: ServerOAuthConfig;
  readonly options: OAuthOptions;
  readonly context: ConnectionContext;
  readonly redirectUri: string | undefined;
  readonly loginTimeout: number;
  /** Whether tokens come from a user's login, and not from the client's own credentials. */
  readonly needsUser: boolean;
  /** Whether a 401 or 403 may start a login. */
  readonly isInteractive: boolean;
}

export function setupFor(config: HttpConfig, context: ConnectionContext, options: OAuthOptions): OAuthSetup {
  const oauth = config.oauth || {};
  checkOptions('Its config', { oauth }, { oauth: SERVER_OAUTH });
  const problem = conflictIn(oauth);
  if (problem) refuseConfig(`Its config ${problem}.`);
  if (options.redirectUri && !URL.canParse(options.redirectUri)) {
    refuseConfig('The manager needs its "oauth.redirectUri" to be a whole URL.');
  }
  const hasTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);
  const hasHook = Boolean(options.authorize ?? options.openUrl);
  return {
    config,
    address: new Address(config, context.secrets, context.clientInfo),
    oauth,
    options,
    context,
    redirectUri: oauth.redirectUri ?? options.redirectUri,
    loginTimeout: options.loginTimeout ?? DEFAULT_LOGIN_TIMEOUT_MS,
    needsUser: needsUser(oauth),
    // The terminal belongs to the operator, so a tenant's login must not be shown there.
    isInteractive: options.interactive ?? (hasHook || (hasTerminal && context.tenant === undefined)),
  };
}

export function needsUser({ grant, assertion }: ServerOAuthConfig): boolean {
  return grant !== 'client_credentials' && !assertion;
}

/** The error for a server that needs a login which cannot be started here. */
export function loginRequired({ context }: OAuthSetup, problem: string, cause?: unknown): PatchbayError {
  const { name } = context;
  const argument = /^\w[\w.-]*$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`;
  const remedy = `Run \`patchbay login ${argument}\`, or call manager.login(${quoted(name)}).`;
  return new PatchbayError('AUTH_REQUIRED', `${problem} ${remedy}`, { cause });
}

export function addSecretsOf({ context }: OAuthSetup, { accessToken, refreshToken, client }: Partial<Grant>): void {
  for (const secret of [accessToken, refreshToken, client?.client_secret]) if (secret) context.secrets.add(secret);
}

export const sameIssuer = (a: string, b: string): boolean => a.replace(/\/$/, '') === b.replace(/\/$/, '');

/** Whether the config's secret, key or assertion may go to the issuer of a request or a stored login. */
export function isTrusted({ oauth }: OAuthSetup, { authority, isIssuerUnconfirmed }: GrantRequest): boolean {
  return oauth.issuer === undefined ? !isIssuerUnconfirmed : sameIssuer(oauth.issuer, authority.issuer);
}

export function isLoopback({ hostname }: URL): boolean {
  return /^(127\.\d+\.\d+\.\d+|\[::1\]|(.+\.)?localhost)$/.test(hostname);
}
