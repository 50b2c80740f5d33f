import type { OAuthOptions, ServerOAuthConfig } from '../../src/contracts/auth.js';
import type { TransportConfig } from '../../src/contracts/config.js';
import { PatchbayError } from '../../src/contracts/errors.js';
import type { TransportContext } from '../../src/contracts/transport.js';
import { isRecord } from '../../src/support/json.js';
import { quoted } from '../../src/support/text.js';
import { Address } from '../transports/remote/address.js';

const TEXT_FIELDS = ['clientId', 'clientSecret', 'privateKey', 'algorithm', 'issuer', 'scope', 'redirectUri'] as const;

/** All that is fixed about one server's OAuth. */
export interface Setup {
  readonly address: Address;
  readonly oauth: ServerOAuthConfig;
  readonly options: OAuthOptions;
  readonly context: TransportContext;
  /** Whether tokens come from a person's login, and not from the client's own credentials. */
  readonly needsPerson: boolean;
  /** Whether a refusal may start a login. */
  readonly isInteractive: boolean;
}

export function setupFor(
  config: TransportConfig<'http' | 'sse'>,
  context: TransportContext,
  options: OAuthOptions,
): Setup {
  const oauth = config.oauth || {};
  const fault = faultIn(oauth);
  if (fault) throw new PatchbayError('INVALID_CONFIG', `Its config needs ${fault}.`);
  const hasTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);
  const hasHook = Boolean(options.authorize ?? options.openUrl);
  return {
    address: new Address(config, context.secrets),
    oauth,
    options,
    context,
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
  if (!['authorization_code', 'client_credentials'].includes(grant)) {
    return '"oauth.grant" to be "authorization_code" or "client_credentials"';
  }
  if (!clientId && (clientSecret || privateKey)) return '"oauth.clientId" beside the secret or key';
  if (grant === 'client_credentials' && !assertion && !clientSecret && !privateKey) {
    return '"oauth.clientId" and a "clientSecret" or "privateKey" for client credentials';
  }
  return undefined;
}

/** The error for a server that needs a person's login which cannot be had now. */
export function loginRequired({ context }: Setup, problem: string, cause?: unknown): PatchbayError {
  const { name } = context;
  const argument = /^\w[\w.-]*$/.test(name) ? name : `'${name.replaceAll("'", `'\\''`)}'`;
  const remedy = `Run \`patchbay login ${argument}\`, or call manager.login(${quoted(name)}).`;
  return new PatchbayError('AUTH_REQUIRED', `${problem} ${remedy}`, { cause });
}

export function isLoopback({ hostname }: URL): boolean {
  return /^(127\.\d+\.\d+\.\d+|\[::1\]|(.+\.)?localhost)$/.test(hostname);
}
