import type { OAuthOptions, ServerOAuthConfig } from '../../src/contracts/auth.js';
import type { TransportConfig } from '../../src/contracts/config.js';
import { PatchbayError } from '../../src/contracts/errors.js';
import type { TransportContext } from '../../src/contracts/transport.js';
import { isRecord } from '../../src/support/json.js';
import { quoted } from '../../src/support/text.js';
import { Address } from '../../src/http/address.js';
import type { Grant } from './formats.js';

const TEXT_FIELDS = ['clientId', 'clientSecret', 'privateKey', 'algorithm', 'issuer', 'scope', 'redirectUri'] as const;
const GRANT_TYPES = ['authorization_code', 'device_code', 'client_credentials'];
/** The login's safety rests on these, or they have settings of their own. */
const RESERVED_PARAMS =
  /^(client_(id|secret)|code_challenge(_method)?|redirect_uri|resource|response_type|scope|state)$/;
const DEFAULT_LOGIN_TIMEOUT_MS = 5 * 60_000;

export type HttpConfig = TransportConfig<'http' | 'sse'>;

/** One server's checked OAuth settings, with its address and context. */
export interface Setup {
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
  const fault = faultIn(oauth);
  if (fault) throw new PatchbayError('INVALID_CONFIG', `Its config needs ${fault}.`);
  if (options.redirectUri && !URL.canParse(options.redirectUri)) {
    throw new PatchbayError('INVALID_CONFIG', 'The manager needs its "oauth.redirectUri" to be a whole URL.');
  }
  const hasTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);
  const hasHook = Boolean(options.authorize ?? options.openUrl);
  return {
    address: new Address(config, context.secrets),
    oauth,
    options,
    context,
    redirectUri: oauth.redirectUri ?? options.redirectUri,
    loginTimeout: options.loginTimeout ?? DEFAULT_LOGIN_TIMEOUT_MS,
    needsPerson: oauth.grant !== 'client_credentials' && !oauth.assertion,
    // The terminal is the operator's, so it is no place for a tenant's login.
    isInteractive: options.interactive ?? (hasHook || (hasTerminal && context.tenant === undefined)),
  };
}

function faultIn(oauth: ServerOAuthConfig): string | undefined {
  if (!isRecord(oauth as unknown)) return '"oauth" to be an object or false';
  const { clientId, clientSecret, privateKey, redirectUri, grant = 'authorization_code', assertion } = oauth;
  const notText = TEXT_FIELDS.find((field) => oauth[field] !== undefined && typeof oauth[field] !== 'string');
  if (notText) return `"oauth.${notText}" to be text`;
  if (redirectUri && !URL.canParse(redirectUri)) return '"oauth.redirectUri" to be a URL';
  if (assertion !== undefined && typeof assertion !== 'function') return '"oauth.assertion" to be a function';
  if (!GRANT_TYPES.includes(grant)) return `"oauth.grant" to be one of ${GRANT_TYPES.map(quoted).join(', ')}`;
  if (typeof (oauth.resource ?? true) !== 'boolean') return '"oauth.resource" to be true or false';
  if (!clientId && (clientSecret || privateKey)) return '"oauth.clientId" beside the secret or key';
  if (grant === 'client_credentials' && !assertion && !clientSecret && !privateKey) {
    return '"oauth.clientId" and a "clientSecret" or "privateKey" for client credentials';
  }
  return faultInParams(oauth.authorizationParams ?? {});
}

function faultInParams(params: unknown): string | undefined {
  if (!isRecord(params) || Object.values(params).some((value) => typeof value !== 'string')) {
    return '"oauth.authorizationParams" to be an object of strings';
  }
  const reserved = Object.keys(params).find((name) => RESERVED_PARAMS.test(name));
  return reserved && `"oauth.authorizationParams" to leave out ${quoted(reserved)}, which the login sets itself`;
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
