import { type Rules, rules } from '../../../support/options/check.js';
import { isLoopbackAddress } from '../access.js';

/** What an access token says, under the names of RFC 9068 and RFC 7662. */
export interface TokenClaims {
  readonly iss?: string;
  readonly sub?: string;
  readonly aud?: string | readonly string[];
  /** In seconds since 1970. */
  readonly exp?: number;
  readonly client_id?: string;
  readonly [name: string]: unknown;
}

/** Makes the gateway an OAuth resource server. */
export interface GatewayAuth {
  /** The authorization server, exactly as in its tokens' `iss`. */
  readonly issuer: string;
  /** The URL at which clients reach the gateway, such as `https://tools.example.com/mcp`. */
  readonly resource: string;
  /** A token needs all of these. */
  readonly scopes?: readonly string[];
  /** What a token's `aud` must name, if the issuer does not put `resource` there. */
  readonly audience?: string;
  /**
   * Takes the place of the JWT check, as for opaque tokens. `undefined` is a 401, and a throw is a 503. The claims
   * that it returns are still checked, and need an `aud`.
   */
  verify?(
    token: string,
    options: { readonly signal: AbortSignal },
  ): TokenClaims | undefined | Promise<TokenClaims | undefined>;
}

export function isLoopbackUrl({ hostname }: URL): boolean {
  return hostname === 'localhost' || isLoopbackAddress(hostname.replace(/^\[(.*)\]$/, '$1'));
}

const isWord = (value: unknown): value is string => typeof value === 'string' && /^[!-~]+$/.test(value);

const IDENTIFIER = rules.custom(
  'an https URL (or http on loopback) with no credentials, query or fragment',
  (value) => {
    const url = isWord(value) && /^https?:\/\/[^/@?#\\]+(\/[^?#\\]*)?$/i.test(value) ? URL.parse(value) : null;
    return url !== null && (url.protocol === 'https:' || isLoopbackUrl(url));
  },
);

/** The syntax is that of RFC 6749. `offline_access` asks for a refresh token, and many access tokens do not list it. */
const isScope = (value: unknown): boolean => isWord(value) && !/["\\]/.test(value) && value !== 'offline_access';

export const AUTH_RULES: Rules<GatewayAuth> = {
  issuer: rules.required(IDENTIFIER),
  resource: rules.required(IDENTIFIER),
  scopes: rules.custom(
    'a list of single scopes, with no spaces or quotes, other than offline_access',
    (value) => Array.isArray(value) && value.every(isScope),
  ),
  audience: rules.custom('text with no spaces', isWord),
  verify: rules.function,
};
