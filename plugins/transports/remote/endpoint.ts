import type { IncomingMessage } from 'node:http';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import {
  type Authorizer,
  type Budget,
  callerKey,
  type TransportConfig,
  type TransportContext,
} from '../../../src/plugin/index.js';
import { Address, type HeaderMap, HeldSecrets } from '../../http/address.js';
import { isEventStream, isSuccess } from '../../http/bodies.js';
import { Cookies } from '../../http/cookies.js';
import { notMcp, statusOf } from '../../http/failures.js';
import { HttpPool, RequestCanceller } from '../../http/http-pool.js';
import { followRedirects } from '../../http/redirects.js';
import { readFailure } from './failed-responses.js';
import type { Outgoing } from './remote-transport.js';

/** An HTTP request before the config's headers and any credentials are added. */
interface EndpointRequest {
  readonly method: string;
  readonly headers: HeaderMap;
  /** No caller awaits the request, so it must not start a login. */
  readonly isBackground: boolean;
  readonly outgoing: Outgoing;
}

interface RequestSettings {
  readonly canceller?: RequestCanceller;
  readonly isBackground?: boolean;
  readonly budget?: Budget;
}

export type PostOutcome = { response?: IncomingMessage; answer?: JSONRPCMessage };

/** These statuses mean that the server has not acted, so the request may be sent again. */
const NOT_ACTED_ON: unknown[] = [307, 308, 401, 403];
/** The statuses that mean a server has no handler for a message, as opposed to being too busy. */
const NOT_UNDERSTOOD: unknown[] = [400, 404, 405, 422, 500, 501];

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
    headers: typeof config.headers,
  ) {
    this.#address = new Address({ url: config.url, headers }, context.secrets, context.clientInfo);
    this.#pool = new HttpPool(context.secrets, context.guard);
    this.#cookies = Cookies.of(context);
  }

  async start(): Promise<void> {
    if (this.config.oauth === false) return;
    this.#authorizer ??= await this.context.auth?.authorizer(this.config, this.context);
  }

  /** Resolves to a successful response, unread, or to the JSON-RPC error with which the server answers a request. */
  async post(outgoing: Outgoing, headers: HeaderMap, url = this.#address.url): Promise<PostOutcome> {
    const { id, method } = outgoing;
    const isBackground = method === 'notifications/cancelled' || method === 'subscriptions/listen';
    const request = { method: 'POST', headers, isBackground, outgoing };
    try {
      const response = await followRedirects(url, 'POST', (to) => this.#authorize(to, request));
      if (isSuccess(response)) return { response };
      return { answer: await readFailure(response, this.#isInSession('POST', headers), this.context.secrets, id) };
    } catch (error) {
      // A server without notification support rejects this one, but still serves requests.
      if (method === 'notifications/initialized' && NOT_UNDERSTOOD.includes(statusOf(error))) return {};
      throw error;
    }
  }

  async openStream(headers: HeaderMap, options: RequestSettings): Promise<IncomingMessage> {
    const response = await this.request('GET', headers, options);
    if (!isSuccess(response)) await readFailure(response, this.#isInSession('GET', headers), this.context.secrets);
    if (isEventStream(response)) return response;
    throw notMcp(response.destroy());
  }

  /** A request to the server's own URL that carries no message. */
  async request(
    method: 'GET' | 'DELETE',
    headers: HeaderMap,
    { canceller = new RequestCanceller(), isBackground = true, budget = this.context.budget }: RequestSettings = {},
  ): Promise<IncomingMessage> {
    const held = new HeldSecrets(this.context.secrets);
    const request = { method, headers, isBackground, outgoing: { canceller, held, budget } };
    try {
      const response = await followRedirects(this.#address.url, method, (url) => this.#authorize(url, request));
      return response.once('close', () => held.release());
    } catch (error) {
      held.release();
      throw error;
    }
  }

  close(): void {
    this.#pool.close();
  }

  #isInSession(method: string, headers: HeaderMap): boolean {
    return this.config.type === 'sse' ? method === 'POST' : 'mcp-session-id' in headers;
  }

  async #authorize(url: URL, { method, headers, isBackground, outgoing }: EndpointRequest): Promise<IncomingMessage> {
    const configured = await this.#address.headers(outgoing.held, outgoing.callerHeaders);
    outgoing.callerHeaders = undefined;
    if (!this.#isInSession(method, headers)) this.#openedWith = configured;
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
        budget: outgoing.budget,
        isUrgent: (outgoing.id === undefined && method !== 'GET') || outgoing.method === 'tasks/cancel',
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
