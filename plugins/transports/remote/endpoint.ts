import type { IncomingMessage } from 'node:http';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import type { AuthPlugin, Authorizer } from '../../../src/contracts/auth.js';
import type { TransportConfig } from '../../../src/contracts/config.js';
import type { TransportContext } from '../../../src/contracts/transport.js';
import { Address, type HeaderMap } from './address.js';
import { httpFailure } from './failures.js';
import { HttpPool } from './http-pool.js';
import type { Stopper } from './stopper.js';

export interface Manner {
  readonly stopper?: Stopper;
  /** Whether it does no harm if the server acts on the request twice. */
  readonly isRepeatable: boolean;
  /** Nobody awaits the request, so no login may start for its sake. */
  readonly isBackground: boolean;
}

/** A request as the protocol has it, before the config's headers and any credentials. */
export interface Draft {
  readonly method: string;
  readonly headers: HeaderMap;
  readonly body?: string;
}

type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** What an SDK transport is told of each response: a success, with nothing in it to read. */
const TAKEN = new Response(null, { headers: { 'content-type': 'text/event-stream' } });

/** One server's HTTP requests, with its headers and credentials. */
export class Endpoint {
  readonly #address: Address;
  readonly #pool: HttpPool;
  readonly #authorizer: Authorizer | undefined;
  /** Whether OAuth was asked for by name, and so wins over an `Authorization` header in the config. */
  readonly #prefersOAuth: boolean;

  static async open(
    config: TransportConfig<'http' | 'sse'>,
    context: TransportContext,
    auth: AuthPlugin | undefined,
  ): Promise<Endpoint> {
    return new Endpoint(config, context, config.oauth === false ? undefined : await auth?.authorizer(config, context));
  }

  private constructor(config: TransportConfig<'http' | 'sse'>, { secrets }: TransportContext, authorizer?: Authorizer) {
    this.#address = new Address(config, secrets);
    this.#pool = new HttpPool(secrets);
    this.#authorizer = authorizer;
    this.#prefersOAuth = Boolean(config.oauth);
  }

  get url(): URL {
    return this.#address.url;
  }

  /**
   * Has an SDK transport make one request through the `fetch` that `ask` is given, and resolves to the response unread.
   * The SDK writes each era's headers and follows redirects within the origin. It does not get to read, because its
   * readers have no size limit, drop a whole reply for one stray member, and pay for two web streams on each call.
   * `onDirect` is shown the request if it met no redirect.
   */
  async exchange(
    manner: Manner,
    ask: (fetch: Fetch) => Promise<void>,
    onDirect?: (draft: Draft) => void,
  ): Promise<IncomingMessage> {
    let response!: IncomingMessage;
    let redirect: IncomingMessage | undefined;
    await ask(async (url, init) => {
      const draft = draftOf(init);
      const isFirst = !redirect;
      redirect = undefined;
      response = await this.request(url, draft, manner);
      redirect = isRedirect(response) ? response : undefined;
      if (isFirst && !redirect) onDirect?.(draft);
      return redirect ? handOver(redirect) : TAKEN;
    }).catch((error: unknown) => {
      throw redirect ? httpFailure(redirect) : error;
    });
    return response;
  }

  async request(url: string | URL, draft: Draft, manner: Manner): Promise<IncomingMessage> {
    const { stopper, isRepeatable, isBackground } = manner;
    const { method, body } = draft;
    const configured = await this.#address.headers();
    let latest: IncomingMessage | undefined;
    const send = async (credentials: HeaderMap): Promise<IncomingMessage> => {
      latest?.resume();
      const request = {
        method,
        headers: { ...configured, ...draft.headers, ...credentials },
        body,
        stopper,
        isRepeatable,
      };
      return (latest = await this.#pool.request(url, request));
    };
    if (!this.#authorizer || (configured.authorization && !this.#prefersOAuth)) return send({});
    return this.#authorizer({ method, url: String(url), isBackground }, send).catch((error: unknown) => {
      latest?.destroy();
      throw error;
    });
  }

  close(): void {
    this.#pool.close();
  }
}

export function draftOf({ method = 'GET', headers, body }: RequestInit = {}): Draft {
  return { method, headers: Object.fromEntries(headers as Headers), body: body as string | undefined };
}

export function isRedirect({ statusCode = 0, headers }: IncomingMessage): boolean {
  return [301, 302, 303, 307, 308].includes(statusCode) && headers.location !== undefined;
}

/** A redirect, for the SDK to follow or refuse. */
export function handOver(redirect: IncomingMessage): Response {
  const { statusCode: status, headers } = redirect.resume();
  return new Response(null, { status, headers: { location: headers.location ?? '' } });
}

export function mannerOf(message: JSONRPCMessage, stopper: Stopper | undefined): Manner {
  const method = 'method' in message ? message.method : undefined;
  const isBackground = method === 'notifications/cancelled' || method === 'subscriptions/listen';
  return { stopper, isRepeatable: method !== 'tools/call', isBackground };
}
