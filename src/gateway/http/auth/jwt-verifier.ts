import { decodeJwt, decodeProtectedHeader, errors, type JWTVerifyGetKey, jwtVerify } from 'jose';
import { isString } from '../../../support/json/json.js';
import { CLOCK_TOLERANCE_SECONDS, checkClaims, InvalidToken, scopesOf, type TokenVerifier } from './claims.js';
import { IssuerKeys, type KeySet } from './issuer-keys.js';
import type { GatewayAuth, TokenClaims } from './settings.js';

/** Asymmetric only: with HMAC, the published key would be enough to sign. */
const ALGORITHMS = ['RS', 'PS', 'ES']
  .flatMap((family) => [256, 384, 512].map((bits) => family + bits))
  .concat('EdDSA', 'Ed25519');
const VERIFY_OPTIONS = { algorithms: ALGORITHMS, clockTolerance: CLOCK_TOLERANCE_SECONDS };
/** The total length of the tokens whose claims are remembered. */
const MAX_REMEMBERED_BYTES = 4 * 1024 * 1024;

interface Verified {
  readonly claims: TokenClaims;
  readonly bytes: number;
}

/** Checks JWT access tokens. It remembers only those with a good signature, and only until the keys change. */
export class JwtVerifier implements TokenVerifier {
  readonly #keys: IssuerKeys;
  readonly #verified = new Map<string, Verified>();
  #verifiedBytes = 0;
  #verifiedWith: KeySet | undefined;

  constructor(
    private readonly auth: GatewayAuth,
    warn: (message: string) => void,
  ) {
    this.#keys = new IssuerKeys(auth.issuer, warn);
  }

  async claimsOf(token: string, digest: string): Promise<TokenClaims> {
    const claims = this.#verified.get(digest)?.claims ?? readAccessToken(token, this.auth);
    // Before the signature, so that a token which fails anyway causes no fetch, and is a 401 in an outage too.
    checkClaims(claims, this.auth);
    const keys = await this.#keys.current();
    if (keys !== this.#verifiedWith) this.#forgetAll(keys);
    if (this.#verified.has(digest)) return claims;
    if (await isSignedBy(token, keys.find)) this.#remember(digest, { claims, bytes: token.length }, keys);
    else {
      const newer = await this.#keys.newerThan(keys);
      if (!newer || !(await isSignedBy(token, newer.find)))
        throw new InvalidToken('The token is not signed by a key of the issuer.');
    }
    return claims;
  }

  #remember(digest: string, entry: Verified, keys: KeySet): void {
    if (keys !== this.#verifiedWith || this.#verified.has(digest)) return;
    // Starting afresh costs each client one more check of its signature, and drops the expired tokens.
    if (this.#verifiedBytes + entry.bytes > MAX_REMEMBERED_BYTES) this.#forgetAll(keys);
    // Later requests get the same object, so the application must not be able to change it.
    freezeDeeply(entry.claims);
    this.#verified.set(digest, entry);
    this.#verifiedBytes += entry.bytes;
  }

  #forgetAll(keys: KeySet): void {
    this.#verified.clear();
    this.#verifiedBytes = 0;
    this.#verifiedWith = keys;
  }
}

/** The claims of a token that has the form of a JWT access token. Its signature is not checked yet. */
function readAccessToken(token: string, auth: GatewayAuth): TokenClaims {
  const { header, claims } = decode(token);
  if (!isString(header.alg) || !ALGORITHMS.includes(header.alg))
    throw new InvalidToken('The token is not signed with a public-key algorithm.');
  if (claims.iss === undefined || claims.exp === undefined)
    throw new InvalidToken('The token lacks an issuer or an expiry.');
  if (![claims.sub, claims.client_id].every((name) => name === undefined || isString(name)))
    throw new InvalidToken('The subject or client of the token is not text.');
  if (!isAccessToken(header.typ, claims, auth)) throw new InvalidToken('The token is not an access token.');
  return claims;
}

function decode(token: string): { header: Record<string, unknown>; claims: TokenClaims } {
  try {
    return { header: decodeProtectedHeader(token), claims: decodeJwt(token) };
  } catch {
    throw new InvalidToken('The token is not a signed JWT.');
  }
}

/** Many issuers do not use the type `at+jwt` of RFC 9068, and sign their ID tokens with the same keys. */
function isAccessToken(typ: unknown = 'jwt', claims: TokenClaims, auth: GatewayAuth): boolean {
  const type = isString(typ) && typ.toLowerCase().replace(/^application\//, '');
  if (type !== 'jwt') return type === 'at+jwt';
  // `token_use` is Cognito's, and the claim `typ` is Keycloak's.
  if (claims.token_use === 'id' || claims.typ === 'ID' || 'at_hash' in claims || 'c_hash' in claims) return false;
  // An `audience` is often a client id, which is also the `aud` of that client's ID tokens. Those have no scopes.
  return scopesOf(claims).length > 0 || (auth.audience === undefined && !('nonce' in claims));
}

async function isSignedBy(token: string, key: JWTVerifyGetKey): Promise<boolean> {
  try {
    await jwtVerify(token, key, VERIFY_OPTIONS);
    return true;
  } catch (error) {
    // A token with no `kid` may fit several keys.
    if (error instanceof errors.JWKSMultipleMatchingKeys)
      for await (const candidate of error) if (await isSignedBy(token, () => candidate)) return true;
    return false;
  }
}

function freezeDeeply(root: object): void {
  const values: unknown[] = [root];
  for (const value of values) {
    if (typeof value === 'object' && value !== null) values.push(...Object.values(Object.freeze(value)));
  }
}
