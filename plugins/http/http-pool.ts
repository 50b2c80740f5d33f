import type { Agent, AgentOptions, ClientRequest, IncomingMessage, RequestOptions } from 'node:http';
import type { Socket } from 'node:net';
import { urlToHttpOptions } from 'node:url';
import { type Budget, type BudgetHold, PatchbayError, type Secrets } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import type { HeaderMap } from './address.js';
import { agentFor, moduleFor } from './agents.js';
import { cutShort, isRefusal, unreachable } from './failures.js';
import type { Guard } from './networks.js';
import { type Proxy, proxyFor } from './proxy.js';

/** A socket in use has no timeout. TCP keep-alive detects one whose peer has vanished. */
const POOLING: AgentOptions = { keepAlive: true, keepAliveMsecs: 30_000 };
/** A server that closes a reused socket may close every one unannounced, so none is reused for this long. */
const NO_REUSE_MS = 10 * 60_000;
/**
 * A request sent just as the server closes an idle socket fails like one that ran and lost its response, so it cannot
 * be retried. Sockets are therefore dropped after this much idle time, well before servers drop them.
 */
const IDLE_MS = 1000;
const MAX_ROUTES = 32;

/** Cancels the current step of one request. An `AbortController` would add a tenth to each call's time on Node 20. */
export class RequestCanceller {
  #isStopped = false;
  #endStep: () => void = ignore;

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Sets the function that cancels the step which begins now. It replaces the previous step's. */
  during(endStep: () => void): void {
    this.#endStep = endStep;
    if (this.#isStopped) endStep();
  }

  stop(): void {
    this.#isStopped = true;
    this.#endStep();
  }
}

interface HttpRequest {
  readonly method: string;
  readonly headers: HeaderMap;
  readonly body?: string;
  /** Also ends a response that is being read. */
  readonly canceller?: RequestCanceller;
  /** The request takes one of its sockets until the response has ended. */
  readonly budget?: Budget;
  readonly isUrgent?: boolean;
  /** Whether it is harmless for the server to act on the request twice. */
  readonly isRepeatable: boolean;
  /** Called when the request has a connected socket. From then on the server may act on it. */
  readonly onWritten?: () => void;
}

/** `remoteAddress` is the IP address that answered, unless a proxy did. */
type HttpResponse = IncomingMessage & { readonly remoteAddress?: string };

interface HttpRoute {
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

/** Makes an agent drop its idle sockets. Its own `timeout` option would restart a timer at each read and write. */
function dropIdleSockets(agent: Agent): Agent {
  const timers = new WeakMap<Socket, NodeJS.Timeout>();
  const isIdle = (socket: Socket): boolean => Object.values(agent.freeSockets).some((free) => free?.includes(socket));
  return agent.on('free', (socket: Socket) => {
    if (timers.get(socket)?.refresh()) return;
    const timer = setTimeout(() => isIdle(socket) && socket.destroy(), IDLE_MS).unref();
    timers.set(socket, timer);
    // The agent would hand out an ended socket until it is destroyed.
    socket.once('end', () => socket.destroy()).once('close', () => clearTimeout(timer));
  });
}

/** Resolves once the event loop has polled its sockets, and so knows which of them the server has closed. */
const socketsPolled = (): Promise<void> => new Promise((resolve) => setImmediate(() => setImmediate(resolve)));

/** The sockets of one connection, direct or through a proxy. It follows no redirect. */
export class HttpPool {
  readonly #routes = new Map<string, Promise<HttpRoute>>();
  readonly #closing = new AbortController();
  #noReuseUntil = 0;

  constructor(
    private readonly secrets: Secrets,
    private readonly guard?: Guard,
  ) {}

  /** Resolves at the headers. Rejects with a `NotDeliveredError`, `OUTCOME_UNKNOWN`, `ABORTED`, or a guard's or budget's error. */
  async request(url: URL, request: HttpRequest): Promise<HttpResponse> {
    const route = await (this.#routes.get(url.href) ?? this.#addRoute(url));
    for (;;) {
      const hold = request.budget && (await request.budget.holdSocket(request.isUrgent));
      try {
        const turn = request.budget?.step();
        if (turn) await turn;
        await socketsPolled();
        if (this.#closing.signal.aborted || request.canceller?.isStopped) throw stopped();
        const response = await this.#send(route, request, hold);
        if (response !== STALE) return response;
        hold?.release();
      } catch (error) {
        hold?.release();
        throw error;
      }
    }
  }

  close(): void {
    this.#closing.abort();
    for (const route of this.#routes.values()) route.then(({ options }) => options.agent.destroy(), ignore);
  }

  #send(route: HttpRoute, given: HttpRequest, hold: BudgetHold | undefined): Promise<HttpResponse | typeof STALE> {
    const { method, headers, body, canceller, isRepeatable, onWritten } = given;
    const { url, proxy, options } = route;
    const avoidsReuse = this.#noReuseUntil > 0 && performance.now() < this.#noReuseUntil;
    const routed = route.headers ? { ...headers, ...route.headers } : headers;
    const all = avoidsReuse ? { ...routed, connection: 'close' } : routed;
    return new Promise((resolve, reject) => {
      const request = route.send(Object.assign({ method, headers: all }, options));
      if (hold) request.once('close', () => hold.release());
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
        const remoteAddress = proxy ? undefined : response.socket.remoteAddress;
        resolve(Object.assign(response.on('error', ignore), { remoteAddress }));
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        if (isAnswered || canceller?.isStopped) return;
        if (isRefusal(error)) return reject(error);
        const wasSent = isConnected && error.syscall !== 'write';
        if (request.reusedSocket) this.#noReuseUntil = performance.now() + NO_REUSE_MS;
        if (request.reusedSocket && (isRepeatable || !wasSent)) resolve(STALE);
        else reject(wasSent ? cutShort(error) : unreachable(url, proxy, error));
      });
      request.end(body);
    });
  }

  #addRoute(url: URL): Promise<HttpRoute> {
    // Bounds memory if a server keeps redirecting to new URLs. An evicted route's idle sockets close by themselves.
    for (const oldest of this.#routes.keys()) if (this.#routes.size >= MAX_ROUTES) this.#routes.delete(oldest);
    const route = this.#newRoute(url, proxyFor(url, this.secrets));
    this.#routes.set(url.href, route);
    return route;
  }

  async #newRoute(url: URL, proxy: Proxy | undefined): Promise<HttpRoute> {
    const { protocol, hostname, port, path } = urlToHttpOptions(url);
    const settings = { url, guard: this.guard, signal: this.#closing.signal, pooling: POOLING };
    // A forwarding proxy resolves the host itself, so with a guard even plain HTTP goes through a tunnel.
    if (!proxy || protocol === 'https:' || this.guard) {
      const options = { protocol, hostname, port, path, agent: dropIdleSockets(await agentFor(settings, proxy)) };
      return { url, proxy, options, send: moduleFor(url).request };
    }
    const proxyUrl = new URL(proxy.origin);
    const agent = dropIdleSockets(await agentFor({ ...settings, url: proxyUrl }));
    const options = { ...proxy.options, path: url.origin + path, agent };
    return { url, proxy, options, headers: { ...proxy.headers, host: url.host }, send: moduleFor(proxyUrl).request };
  }
}
