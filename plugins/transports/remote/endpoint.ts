import type { IncomingMessage } from 'node:http';
import { type Authorizer, callerKey, type TransportConfig, type TransportContext } from '../../../src/plugin/index.js';
import { Address, type HeaderMap, HeldSecrets } from '../../http/address.js';
import { Cookies } from '../../http/cookies.js';
import { HttpPool, RequestCanceller } from '../../http/http-pool.js';
import { followRedirects } from '../../http/redirects.js';
import type { Outgoing } from './remote-transport.js';

/** An HTTP request before the config's headers and any credentials are added. */
interface EndpointRequest {
  readonly method: string;
  readonly headers: HeaderMap;
  /** No caller awaits the request, so it must not start a login. */
  readonly isBackground: boolean;
  readonly outgoing: Outgoing;
}

/** These statuses mean that the server has not acted, so the request may be sent again. */
const NOT_ACTED_ON: unknown[] = [307, 308, 401, 403];

/** The methods that are harmless to run twice. An extension's method may have any effect. */
const REPEATABLE_METHOD =
  /^(initialize|ping|server\/discover|subscriptions\/listen|logging\/setLevel|completion\/complete|tools\/list|prompts\/(list|get)|resources\/(list|templates\/list|read|(un)?subscribe)|tasks\/(list|get|result))$/;

/** One server's HTTP requests, with its headers and credentials. It follows redirects within the origin. */
export class Endpoint {
  readonly #address: Address;
  readonly #pool: HttpPool;
  readonly #cookies: Cookies;
  #authorizer: Authorizer | undefined;
  /** The config's headers as they were when the session opened. */
  #openedWith: HeaderMap = {};

  constructor(
    private readonly config: TransportConfig<'http' | 'sse'>,
    private readonly context: TransportContext,
    headers = config.headers,
  ) {
    this.#address = new Address({ url: config.url, headers }, context.secrets);
    this.#pool = new HttpPool(context.secrets, context.guard);
    this.#cookies = Cookies.of(context);
  }

  get url(): URL {
    return this.#address.url;
  }

  async start(): Promise<void> {
    if (this.config.oauth === false) return;
    this.#authorizer = await this.context.auth?.authorizer(this.config, this.context);
  }

  /** Resolves to the response, unread. */
  post(url: URL, headers: HeaderMap, outgoing: Outgoing): Promise<IncomingMessage> {
    const isBackground = outgoing.method === 'notifications/cancelled' || outgoing.method === 'subscriptions/listen';
    return followRedirects(url, 'POST', (to) =>
      this.#authorize(to, { method: 'POST', headers, isBackground, outgoing }),
    );
  }

  /** A request to the server's own URL that carries no message. */
  async request(
    method: 'GET' | 'DELETE',
    headers: HeaderMap,
    { canceller = new RequestCanceller(), isBackground = true } = {},
  ): Promise<IncomingMessage> {
    const held = new HeldSecrets(this.context.secrets);
    const request = { method, headers, isBackground, outgoing: { canceller, held } };
    try {
      const response = await followRedirects(this.url, method, (url) => this.#authorize(url, request));
      return response.once('close', () => held.release());
    } catch (error) {
      held.release();
      throw error;
    }
  }

  close(): void {
    this.#pool.close();
  }

  async #authorize(url: URL, { method, headers, isBackground, outgoing }: EndpointRequest): Promise<IncomingMessage> {
    const configured = await this.#address.headers(outgoing.held, outgoing.callerHeaders);
    outgoing.callerHeaders = undefined;
    const isInSession = this.config.type === 'sse' ? method === 'POST' : 'mcp-session-id' in headers;
    if (!isInSession) this.#openedWith = configured;
    // A tenant is one user, so a new token in its session is a renewal and keeps the cookies. Without a tenant, a new
    // token may be another user's.
    const cookieHeaders = this.context.tenant === undefined ? configured : this.#openedWith;
    let latest: IncomingMessage | undefined;
    const send = async (credentials: HeaderMap, login?: string): Promise<IncomingMessage> => {
      latest?.resume();
      outgoing.held.add(credentials);
      // Several spreads in one literal take Node 20 several times as long.
      const all = Object.assign({}, configured, headers, credentials);
      const owner = (): string => callerKey(cookieHeaders) + (login ?? callerKey(credentials));
      this.#cookies.addTo(all, url, owner, outgoing.held);
      latest = await this.#pool.request(url, {
        method,
        headers: all,
        body: outgoing.body,
        canceller: outgoing.canceller,
        isRepeatable: outgoing.id === undefined || REPEATABLE_METHOD.test(outgoing.method ?? ''),
        onWritten: () => (outgoing.isWritten = true),
      });
      if (NOT_ACTED_ON.includes(latest.statusCode)) outgoing.isWritten = false;
      const cookies = latest.headers['set-cookie'];
      if (cookies) await this.#cookies.store(url, owner(), cookies);
      return latest;
    };
    // OAuth overrides a configured `Authorization` header only if the config has `oauth` settings.
    if (!this.#authorizer || (configured.authorization && !this.config.oauth)) return send({});
    try {
      return await this.#authorizer({ method, url: url.href, isBackground }, send);
    } catch (error) {
      latest?.destroy();
      throw error;
    }
  }
}
