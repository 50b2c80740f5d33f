import { createHash } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Logger } from 'winston';
import { oneLine, truncate } from '../../../support/text/text.js';
import { bearerTokenOf, Refusal } from '../access.js';
import { CannotVerify, InvalidToken, scopesOf, type TokenVerifier, userOf } from './claims.js';
import { CustomVerifier } from './custom-verifier.js';
import { endAtExpiry } from './expiry.js';
import { metadataUrlOf } from './metadata.js';
import type { GatewayAuth, TokenClaims } from './settings.js';

const RETRY_AFTER_SECONDS = 5;
/** Anyone can cause a warning, so they must not be able to fill the log. */
const WARNING_PAUSE_MS = 60_000;
const MAX_WARNING_LENGTH = 1000;

/** Checks each request's access token, and tells a client that is refused where to log in. */
export class ResourceServer {
  #verifier: Promise<TokenVerifier> | undefined;
  #warnedAt = -Infinity;

  constructor(
    readonly auth: GatewayAuth,
    private readonly logger: Logger,
  ) {}

  /** It rejects with a `Refusal`, whose headers it has set on `response`. */
  async authenticate(
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<{ readonly claims: TokenClaims; readonly user: string }> {
    const token = bearerTokenOf(request.headers);
    if (token === undefined) {
      // RFC 6750 gives no error code to a request that has not tried to authenticate.
      this.challenge(response);
      throw new Refusal(401, 'Log in, and send the access token in the header "Authorization: Bearer <token>".');
    }
    const digest = createHash('sha256').update(token).digest('base64');
    const claims = await this.#claimsOf(token, digest, response);
    const granted = scopesOf(claims);
    if (this.auth.scopes?.some((scope) => !granted.includes(scope)))
      throw this.#refuse(response, 403, 'insufficient_scope', 'The token lacks a scope that the gateway needs.');
    endAtExpiry(claims, request, response);
    // A token that names nobody shares its sessions with no other token.
    return { claims, user: userOf(claims) ?? `token ${digest}` };
  }

  /** Sets `WWW-Authenticate`. On a 403 with no `error`, clients start no new login. */
  challenge(response: ServerResponse, error?: string, description?: string): void {
    const parameters = {
      error,
      scope: this.auth.scopes?.join(' '),
      resource_metadata: metadataUrlOf(this.auth),
      error_description: description,
    };
    const pairs = Object.entries(parameters).flatMap(([name, value]) =>
      value ? [`${name}="${value.replace(/["\\]/g, '\\$&')}"`] : [],
    );
    response.setHeader('www-authenticate', `Bearer ${pairs.join(', ')}`);
  }

  async #claimsOf(token: string, digest: string, response: ServerResponse): Promise<TokenClaims> {
    try {
      const verifier = await (this.#verifier ??= this.#createVerifier());
      return await verifier.claimsOf(token, digest);
    } catch (error) {
      if (error instanceof InvalidToken) throw this.#refuse(response, 401, 'invalid_token', error.message);
      if (!(error instanceof CannotVerify)) throw error;
      response.setHeader('retry-after', RETRY_AFTER_SECONDS);
      throw new Refusal(503, 'The gateway cannot check tokens at present. Try again later.');
    }
  }

  async #createVerifier(): Promise<TokenVerifier> {
    if (this.auth.verify) return new CustomVerifier(this.auth, this.#warn);
    // Imported here, so that only a gateway that checks JWTs loads jose.
    const { JwtVerifier } = await import('./jwt-verifier.js');
    return new JwtVerifier(this.auth, this.#warn);
  }

  #refuse(response: ServerResponse, status: number, error: string, reason: string): Refusal {
    this.logger.debug(`The gateway refused a token: ${reason}`);
    this.challenge(response, error, reason);
    return new Refusal(status, reason);
  }

  readonly #warn = (message: string): void => {
    if (performance.now() - this.#warnedAt < WARNING_PAUSE_MS) return;
    this.#warnedAt = performance.now();
    this.logger.warn(oneLine(truncate(message, MAX_WARNING_LENGTH)));
  };
}
