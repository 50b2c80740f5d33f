import type { Agent, AgentOptions, IncomingMessage, RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { PatchbayError } from '../../../src/contracts/errors.js';
import type { Secrets } from '../../../src/contracts/transport.js';
import { ignore } from '../../../src/support/waiting.js';
import type { HeaderMap } from './address.js';
import { cutShort, unreachable } from './failures.js';
import { moduleFor, type Proxy, proxyFor, tunnelAgent } from './proxy.js';
import type { Stopper } from './stopper.js';

/**
 * A request that crosses the server's closing of an idle socket fails just like one that ran and was cut, so it
 * cannot be sent again. Hence a socket is dropped when it has been idle for `timeout`, well before servers drop it.
 * Nothing limits a socket that is in use; TCP keep-alive finds one whose other end has vanished.
 */
const POOLING: AgentOptions = { keepAlive: true, timeout: 1000, keepAliveMsecs: 30_000 };
/** A server that has hung up on a kept socket may close each one without saying so. For this long, none is kept. */
const DISTRUST_MS = 10 * 60_000;

export interface HttpRequest {
  readonly method: string;
  readonly headers: HeaderMap;
  readonly body?: string;
  /** It also ends a response that is being read. */
  readonly stopper?: Stopper;
  /** Whether it does no harm if the server acts on the request twice. */
  readonly isRepeatable: boolean;
}

interface Route {
  readonly url: URL;
  readonly proxy: Proxy | undefined;
  readonly options: RequestOptions;
  readonly headers: HeaderMap;
  readonly agent: Agent;
}

const STALE = Symbol('stale socket');
const stopped = (): PatchbayError => new PatchbayError('ABORTED', 'The request was stopped.');

/** Resolves once the event loop has polled its sockets, and so knows which of them the server has closed. */
const socketsPolled = (): Promise<void> => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));

function destroySelf(this: Socket): void {
  this.destroy();
}

/** The sockets of one connection, direct or through a proxy. It follows no redirect. */
export class HttpPool {
  readonly #secrets: Secrets;
  readonly #routes = new Map<string, Route>();
  readonly #closing = new AbortController();
  #distrustedUntil = 0;

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  /** Resolves at the response's head. It rejects with a `NotDeliveredError`, `OUTCOME_UNKNOWN` or `ABORTED`. */
  async request(url: string | URL, request: HttpRequest): Promise<IncomingMessage> {
    for (;;) {
      await socketsPolled();
      if (this.#closing.signal.aborted || request.stopper?.isStopped) throw stopped();
      const response = await this.#send(this.#routeTo(String(url)), request);
      if (response !== STALE) return response;
    }
  }

  close(): void {
    this.#closing.abort();
    for (const { agent } of this.#routes.values()) agent.destroy();
  }

  #send(
    route: Route,
    { method, headers, body, stopper, isRepeatable }: HttpRequest,
  ): Promise<IncomingMessage | typeof STALE> {
    const { url, proxy, options, agent } = route;
    const all = {
      ...headers,
      ...route.headers,
      ...(performance.now() < this.#distrustedUntil && { connection: 'close' }),
    };
    return new Promise((resolve, reject) => {
      const request = moduleFor(options).request({ ...options, agent, method, headers: all });
      let isConnected = request.reusedSocket;
      let isAnswered = false;
      // Once the response has ended this does nothing, so it cannot harm the socket's next user.
      stopper?.during(() => {
        reject(stopped());
        request.destroy();
      });
      request.on('socket', (socket) => {
        if (request.reusedSocket) return;
        // The agent would hand out an ended socket until it is destroyed.
        socket.once('end', destroySelf);
        if (options.protocol === 'https:') socket.once('secureConnect', () => (isConnected = true));
        else socket.once('connect', () => (isConnected = true));
      });
      request.on('response', (response) => {
        isAnswered = true;
        resolve(response.on('error', ignore));
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        if (isAnswered || stopper?.isStopped) return;
        const wasSent = isConnected && error.syscall !== 'write';
        if (request.reusedSocket) this.#distrustedUntil = performance.now() + DISTRUST_MS;
        if (request.reusedSocket && (isRepeatable || !wasSent)) resolve(STALE);
        else reject(wasSent ? cutShort(error) : unreachable(url, proxy, error));
      });
      request.end(body);
    });
  }

  #routeTo(href: string): Route {
    const route = this.#routes.get(href) ?? this.#newRoute(new URL(href));
    this.#routes.set(href, route);
    return route;
  }

  #newRoute(url: URL): Route {
    const proxy = proxyFor(url, this.#secrets);
    const { protocol, hostname, port, path } = urlToHttpOptions(url);
    const isForwarded = proxy && protocol === 'http:';
    const options = isForwarded ? { ...proxy.options, path: url.origin + path } : { protocol, hostname, port, path };
    const headers = isForwarded ? { ...proxy.headers, host: url.host } : {};
    const agent =
      proxy && !isForwarded
        ? tunnelAgent(proxy, url, this.#closing.signal, POOLING)
        : new (moduleFor(options).Agent)(POOLING);
    return { url, proxy, options, headers, agent };
  }
}
