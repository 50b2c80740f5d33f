import type { Agent, AgentOptions, ClientRequest, IncomingMessage, RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { PatchbayError, type Secrets } from '../../src/plugin/index.js';
import { ignore } from '../shared/ignore.js';
import type { HeaderMap } from './address.js';
import { agentFor, moduleFor } from './agents.js';
import { cutShort, unreachable } from './failures.js';
import { type Guard, isRefusal } from './guard.js';
import { dropIdleSockets, socketsPolled } from './idle-sockets.js';
import { type Proxy, proxyFor } from './proxy.js';
import type { RequestCanceller } from './request-canceller.js';

/** Nothing limits a socket that is in use. TCP keep-alive finds one whose other end has vanished. */
const POOLING: AgentOptions = { keepAlive: true, keepAliveMsecs: 30_000 };
/** A server that has hung up on a kept socket may close each one without saying so. For this long, none is kept. */
const DISTRUST_MS = 10 * 60_000;
const MAX_ROUTES = 32;

export interface HttpRequest {
  readonly method: string;
  readonly headers: HeaderMap;
  readonly body?: string;
  /** It also ends a response that is being read. */
  readonly canceller?: RequestCanceller;
  /** Whether it does no harm if the server acts on the request twice. */
  readonly isRepeatable: boolean;
  /** Called when the request has a connected socket, from which moment the server may act on it. */
  readonly onWritten?: () => void;
}

interface Route {
  readonly url: URL;
  readonly proxy: Proxy | undefined;
  readonly options: RequestOptions & { readonly agent: Agent };
  /** For a proxy that forwards the request. */
  readonly headers?: HeaderMap;
  readonly send: (options: RequestOptions) => ClientRequest;
}

const STALE = Symbol('stale socket');
const stopped = (): PatchbayError => new PatchbayError('ABORTED', 'The request was stopped.');

function whenConnected(socket: Socket, isSecure: boolean, connected: () => void): void {
  if (isSecure) socket.once('secureConnect', connected);
  else if (socket.connecting) socket.once('connect', connected);
  else connected();
}

/** The sockets of one connection, direct or through a proxy. It follows no redirect. */
export class HttpPool {
  readonly #secrets: Secrets;
  readonly #guard: Guard | undefined;
  readonly #onAddress: ((address: string) => void) | undefined;
  readonly #routes = new Map<string, Promise<Route>>();
  readonly #closing = new AbortController();
  #distrustedUntil = 0;

  /** `onAddress` is told where each new socket leads, unless that is to a proxy. */
  constructor(secrets: Secrets, guard?: Guard, onAddress?: (address: string) => void) {
    this.#secrets = secrets;
    this.#guard = guard;
    this.#onAddress = onAddress;
  }

  /** Resolves at the response's head. It rejects with a `NotDeliveredError`, `OUTCOME_UNKNOWN`, `ABORTED` or a refusal. */
  async request(url: URL, request: HttpRequest): Promise<IncomingMessage> {
    const route = await (this.#routes.get(url.href) ?? this.#addRoute(url));
    for (;;) {
      await socketsPolled();
      if (this.#closing.signal.aborted || request.canceller?.isStopped) throw stopped();
      const response = await this.#send(route, request);
      if (response !== STALE) return response;
    }
  }

  close(): void {
    this.#closing.abort();
    for (const route of this.#routes.values()) route.then(({ options }) => options.agent.destroy(), ignore);
  }

  #send(
    route: Route,
    { method, headers, body, canceller, isRepeatable, onWritten }: HttpRequest,
  ): Promise<IncomingMessage | typeof STALE> {
    const { url, proxy, options } = route;
    const isDistrusted = this.#distrustedUntil > 0 && performance.now() < this.#distrustedUntil;
    const routed = route.headers ? { ...headers, ...route.headers } : headers;
    const all = isDistrusted ? { ...routed, connection: 'close' } : routed;
    return new Promise((resolve, reject) => {
      const request = route.send(Object.assign({ method, headers: all }, options));
      let isConnected = false;
      let isAnswered = false;
      const connected = (): void => {
        isConnected = true;
        onWritten?.();
      };
      if (request.reusedSocket) connected();
      else request.once('socket', (socket) => whenConnected(socket, options.protocol === 'https:', connected));
      // Once the response has ended this does nothing, so it cannot harm the socket's next user.
      canceller?.during(() => {
        reject(stopped());
        request.destroy();
      });
      request.on('response', (response) => {
        isAnswered = true;
        const address = !proxy && !request.reusedSocket && response.socket.remoteAddress;
        if (address) this.#onAddress?.(address);
        resolve(response.on('error', ignore));
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        if (isAnswered || canceller?.isStopped) return;
        if (isRefusal(error)) return reject(error);
        const wasSent = isConnected && error.syscall !== 'write';
        if (request.reusedSocket) this.#distrustedUntil = performance.now() + DISTRUST_MS;
        if (request.reusedSocket && (isRepeatable || !wasSent)) resolve(STALE);
        else reject(wasSent ? cutShort(error) : unreachable(url, proxy, error));
      });
      request.end(body);
    });
  }

  #addRoute(url: URL): Promise<Route> {
    // A server that redirects to ever new URLs must not fill the memory. The idle sockets of a route end by themselves.
    for (const oldest of this.#routes.keys()) if (this.#routes.size >= MAX_ROUTES) this.#routes.delete(oldest);
    const route = this.#newRoute(url, proxyFor(url, this.#secrets));
    this.#routes.set(url.href, route);
    return route;
  }

  async #newRoute(url: URL, proxy: Proxy | undefined): Promise<Route> {
    const { protocol, hostname, port, path } = urlToHttpOptions(url);
    const settings = { url, guard: this.#guard, signal: this.#closing.signal, pooling: POOLING };
    // A proxy that forwards a request looks the host up itself, so under a guard plain HTTP goes by a tunnel too.
    if (!proxy || protocol === 'https:' || this.#guard) {
      const options = { protocol, hostname, port, path, agent: dropIdleSockets(await agentFor(settings, proxy)) };
      return { url, proxy, options, send: moduleFor(url).request };
    }
    const proxyUrl = new URL(proxy.origin);
    const options = {
      ...proxy.options,
      path: url.origin + path,
      agent: dropIdleSockets(await agentFor({ ...settings, url: proxyUrl })),
    };
    return { url, proxy, options, headers: { ...proxy.headers, host: url.host }, send: moduleFor(proxyUrl).request };
  }
}
