import { isString } from '../../../support/json/json.js';
import type { GatewayAuth, TokenClaims } from './settings.js';

/** The token is no good, and a new one may be. The message goes to the client, so it quotes nothing. */
export class InvalidToken extends Error {}

/** The token cannot be checked at present. A new login would not help. */
export class CannotVerify extends Error {}

export interface TokenVerifier {
  /** Rejects with `InvalidToken` or `CannotVerify`. `digest` stands for the token wherever one is remembered. */
  claimsOf(token: string, digest: string): Promise<TokenClaims>;
}

/** For `nbf` only. A client recovers from an expiry that is a little early by renewing its token. */
export const CLOCK_TOLERANCE_SECONDS = 60;

/** The checks that hold for JWTs and opaque tokens alike. */
export function checkClaims(claims: TokenClaims, auth: GatewayAuth): void {
  const { iss, aud, exp, nbf, cnf } = claims;
  if (iss !== undefined && iss !== auth.issuer) throw new InvalidToken('The token is from another issuer.');
  const audience = canonical(auth.audience ?? auth.resource);
  if (![aud].flat().some((named) => isString(named) && canonical(named) === audience))
    throw new InvalidToken('The audience of the token is not this gateway.');
  const now = Date.now() / 1000;
  if (exp !== undefined && !(Number.isFinite(exp) && now < exp)) throw new InvalidToken('The token has expired.');
  if (nbf !== undefined && !(typeof nbf === 'number' && nbf <= now + CLOCK_TOLERANCE_SECONDS))
    throw new InvalidToken('The token is not valid yet.');
  // Without the proof of DPoP or mutual TLS, a stolen copy of such a token would work.
  if (cnf !== undefined) throw new InvalidToken('The token is bound to a key, and the gateway takes bearer tokens.');
}

/** Clients differ in the case of the scheme and host, and in whether a bare origin ends in a slash. */
function canonical(audience: string): string {
  const [, origin, path] = /^(https?:\/\/[^/]*)(.*)$/is.exec(audience) ?? [];
  return origin ? origin.toLowerCase() + (path || '/') : audience;
}

export function scopesOf({ scope, scp }: TokenClaims): string[] {
  return [scope ?? scp]
    .flat()
    .filter(isString)
    .flatMap((text) => text.split(' '));
}

/** A key for whom the token names. There is one issuer, so it needs no `iss`. */
export function userOf({ sub, client_id }: TokenClaims): string | undefined {
  if (isString(sub) && sub) return `sub ${sub}`;
  return isString(client_id) && client_id ? `client ${client_id}` : undefined;
}
