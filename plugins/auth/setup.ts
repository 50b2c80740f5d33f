import {
  checkOptions,
  type OAuthOptions,
  PatchbayError,
  quoted,
  type ServerOAuthConfig,
  type TransportConfig,
  type TransportContext,
} from '../../src/plugin/index.js';
import { Address } from '../http/address.js';
import type { Grant } from './formats.js';
import { conflictIn, SERVER_OAUTH } from './settings.js';

const DEFAULT_LOGIN_TIMEOUT_MS = 5 * 60_000;

export type HttpConfig = TransportConfig<'http' | 'sse'>;

/** One server's checked OAuth settings, with its address and context. */
export interface Setup {
  readonly config: HttpConfig;
  readonly address: Address;
  readonly oauth: ServerOAuthConfig;
  readonly options: OAuthOptions;
  readonly context: TransportContext;
  readonly redirectUri: string | undefined;
  readonly loginTimeout: number;
  /** Whether tokens come from a person's login, and not from the client's own credentials. */
  readonly needsPerson: boolean;
  /** Whether a refusal may start a login. */
  readonly isInteractive: boolean;
}

export function setupFor(config: HttpConfig, context: TransportContext, options: OAuthOptions): Setup {
  const oauth = config.oauth || {};
  checkOptions('Its config', { oauth }, { oauth: SERVER_OAUTH });
  const problem = conflictIn(oauth);
  if (problem) throw new PatchbayError('INVALID_CONFIG', `Its config ${problem}.`);
  if (options.redirectUri && !URL.canParse(options.redirectUri)) {
    throw new PatchbayError('INVALID_CONFIG', 'The manager needs its "oauth.redirectUri" to be a whole URL.');
  }
  const hasTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);
  const hasHook = Boolean(options.authorize ?? options.openUrl);
  return {
    config,
    address: new Address(config, context.secrets),
    oauth,
    options,
    context,
    redirectUri: oauth.redirectUri ?? options.redirectUri,
    loginTimeout: options.loginTimeout ?? DEFAULT_LOGIN_TIMEOUT_MS,
    needsPerson: needsPerson(oauth),
    // The terminal is the operator's, so it is no place for a tenant's login.
    isInteractive: options.interactive ?? (hasHook || (hasTerminal && context.tenant === undefined)),
  };
}

export function needsPerson({ grant, assertion }: ServerOAuthConfig): boolean {
  return grant !== 'client_credentials' && !assertion;
}

/** The error for a server that needs a person's login which cannot be had now. */
export function loginRequired({ context }: Setup, problem: string, cause?: unknown): PatchbayError {
  const { name } = context;
  const argument = /^\w[\w.-]*$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`;
  const remedy = `Run \`patchbay login ${argument}\`, or call manager.login(${quoted(name)}).`;
  return new PatchbayError('AUTH_REQUIRED', `${problem} ${remedy}`, { cause });
}

export function addSecretsOf({ context }: Setup, { accessToken, refreshToken, client }: Partial<Grant>): void {
  for (const secret of [accessToken, refreshToken, client?.client_secret]) if (secret) context.secrets.add(secret);
}

export const sameIssuer = (a: string, b: string): boolean => a.replace(/\/$/, '') === b.replace(/\/$/, '');

export function isLoopback({ hostname }: URL): boolean {
  return /^(127\.\d+\.\d+\.\d+|\[::1\]|(.+\.)?localhost)$/.test(hostname);
}
