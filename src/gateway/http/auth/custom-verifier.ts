import { messageOf } from '../../../contracts/errors.js';
import { untilAborted } from '../../../support/async/waiting.js';
import { isRecord, isString } from '../../../support/json/json.js';
import { CannotVerify, checkClaims, InvalidToken, type TokenVerifier } from './claims.js';
import type { GatewayAuth, TokenClaims } from './settings.js';

const TIMEOUT_MS = 10_000;
/** Anyone can cause a call, and each may hold a socket to the issuer. */
const MAX_OPEN_CALLS = 256;

/** Asks the application's `verify`. No answer is kept, so that a revoked token fails at once. */
export class CustomVerifier implements TokenVerifier {
  readonly #openCalls = new Map<string, Promise<unknown>>();

  constructor(
    private readonly auth: GatewayAuth,
    private readonly warn: (message: string) => void,
  ) {}

  async claimsOf(token: string, digest: string): Promise<TokenClaims> {
    const claims = await (this.#openCalls.get(digest) ?? this.#open(token, digest));
    // `verify` may return an introspection response (RFC 7662) as it is.
    if (!isRecord(claims) || ('active' in claims && claims.active !== true))
      throw new InvalidToken('The token is not valid.');
    if (isString(claims.token_type) && !/^(bearer|access_token)$/i.test(claims.token_type))
      throw new InvalidToken('The token is not a bearer access token.');
    checkClaims(claims, this.auth);
    return claims;
  }

  #open(token: string, digest: string): Promise<unknown> {
    if (this.#openCalls.size >= MAX_OPEN_CALLS) {
      this.warn(`The gateway refuses new tokens while ${MAX_OPEN_CALLS} calls of "auth.verify" are open.`);
      throw new CannotVerify();
    }
    const call = this.#call(token).finally(() => this.#openCalls.delete(digest));
    this.#openCalls.set(digest, call);
    return call;
  }

  async #call(token: string): Promise<unknown> {
    const timeout = new AbortController();
    const { signal } = timeout;
    const timer = setTimeout(() => timeout.abort(new Error(`No answer in ${TIMEOUT_MS} ms.`)), TIMEOUT_MS).unref();
    try {
      return await untilAborted(Promise.resolve(this.auth.verify?.(token, { signal })), signal);
    } catch (error) {
      // An HTTP library's error may quote the request that carried the token.
      const forms = [token, encodeURIComponent(token), new URLSearchParams({ '': token }).toString().slice(1)];
      const message = forms.reduce((text, form) => text.replaceAll(form, '[token]'), messageOf(error));
      this.warn(`The gateway got an error from "auth.verify": ${message}`);
      throw new CannotVerify();
    } finally {
      clearTimeout(timer);
    }
  }
}
