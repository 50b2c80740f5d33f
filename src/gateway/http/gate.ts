import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Logger } from 'winston';
import { type GatewayOptions, HOST_NAME, invalidSetting, type TenantSource, TOKEN } from '../options.js';
import { type AccessRules, checkAccess, hostnameOf, isLoopbackAddress, Refusal } from './access.js';
import { asksForMetadata, serveMetadata } from './auth/metadata.js';
import { ResourceServer } from './auth/resource-server.js';
import type { TokenClaims } from './auth/settings.js';
import type { HttpRequest } from './frameworks.js';

/** Who has sent an HTTP request. */
export interface Caller {
  readonly tenant: string | undefined;
  /** Whom the request's token names. Only that user can reach a session that the request opens. */
  readonly user?: string;
  /** Those of the request's access token, with `auth`. */
  readonly claims?: TokenClaims;
  /** With `auth`, it adds the challenge to the response. Call it before refusing this caller with a 403. */
  readonly challenge?: () => void;
}

/** Decides whether an HTTP request may use the gateway, and for which tenant. */
export class Gate<Request extends HttpRequest> {
  readonly #rules: Omit<AccessRules, 'isLoopback'>;
  readonly #resourceServer: ResourceServer | undefined;

  constructor(
    private readonly source: TenantSource<Request> | undefined,
    options: GatewayOptions<never> & { readonly logger: Logger },
  ) {
    const { token, auth, allowedHosts: hosts, allowedOrigins, logger } = options;
    if (token !== undefined && auth) throw invalidSetting('takes "token" or "auth", but not both');
    if (token !== undefined && !TOKEN.accepts(token)) throw invalidSetting(`needs a token of ${TOKEN.expected}`);
    if (hosts !== 'any' && hosts?.some((host) => !HOST_NAME.accepts(host)))
      throw invalidSetting(`needs each of "allowedHosts" to be ${HOST_NAME.expected}`);
    const allowedHosts = hosts === 'any' ? hosts : hosts?.map((host) => hostnameOf(host) ?? host);
    this.#rules = { token, allowedHosts, allowedOrigins, resourceHost: auth && new URL(auth.resource).hostname };
    this.#resourceServer = auth && new ResourceServer(auth, logger);
  }

  /**
   * `given` is the application's own request object, and `request` is Node's. It rejects with a `Refusal`, and
   * resolves to `undefined` if it has answered by itself.
   */
  async admit(given: Request, request: IncomingMessage, response: ServerResponse): Promise<Caller | undefined> {
    const { localAddress } = request.socket;
    const rules = { ...this.#rules, isLoopback: localAddress !== undefined && isLoopbackAddress(localAddress) };
    const server = this.#resourceServer;
    if (server && asksForMetadata(request)) {
      // A page of any origin may read it.
      checkAccess({ host: request.headers.host }, rules);
      serveMetadata(server.auth, request, response);
      return undefined;
    }
    checkAccess(request.headers, rules);
    if (server) return this.#admitByToken(server, given, request, response);
    if (!this.source) return { tenant: undefined };
    const tenant = await this.source.tenantOf(given, {});
    if (tenant) return { tenant };
    throw new Refusal(401, 'This request has no valid credentials.');
  }

  async #admitByToken(
    server: ResourceServer,
    given: Request,
    request: IncomingMessage,
    response: ServerResponse,
  ): Promise<Caller> {
    const { claims, user } = await server.authenticate(request, response);
    const challenge = (): void => server.challenge(response);
    const tenant = await this.source?.tenantOf(given, claims);
    if (tenant || !this.source) return { tenant, user, claims, challenge };
    // The token is good, so a 401 would send the user through one login after another.
    challenge();
    throw new Refusal(403, 'This account may not use the gateway.');
  }
}
