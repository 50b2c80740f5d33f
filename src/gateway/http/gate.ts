import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Logger } from 'winston';
import { type GatewayOptions, invalidSetting, type TenantSource, TOKEN } from '../options.js';
import { checkAccess, hostnameOf, isLoopbackAddress, Refusal } from './access.js';

/** Who has sent an HTTP request. */
export interface Caller {
  readonly tenant: string | undefined;
  /** Whom the request's token names. Only that user can reach a session that the request opens. */
  readonly user?: string;
}

/** Decides whether an HTTP request may use the gateway, and for which tenant. */
export class Gate<Request extends IncomingMessage> {
  readonly #options: GatewayOptions<never>;

  constructor(
    private readonly source: TenantSource<Request> | undefined,
    options: GatewayOptions<never> & { readonly logger: Logger },
  ) {
    if (options.token !== undefined && !TOKEN.accepts(options.token))
      throw invalidSetting(`needs a token of ${TOKEN.expected}`);
    const { allowedHosts: hosts } = options;
    const allowedHosts = hosts === 'any' ? hosts : hosts?.map((host) => hostnameOf(host) ?? host);
    this.#options = { ...options, allowedHosts };
  }

  /**
   * `given` is the application's own request object, and `request` is Node's. It rejects with a `Refusal`, and
   * resolves to `undefined` if it has answered by itself.
   */
  async admit(given: Request, request: IncomingMessage, _response: ServerResponse): Promise<Caller | undefined> {
    const { localAddress } = request.socket;
    const isLoopback = localAddress !== undefined && isLoopbackAddress(localAddress);
    checkAccess(request.headers, { ...this.#options, isLoopback });
    if (!this.source) return { tenant: undefined };
    const tenant = await this.source.tenantOf(given);
    if (tenant) return { tenant };
    throw new Refusal(401, 'This request has no valid credentials.');
  }
}
