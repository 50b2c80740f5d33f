import { randomUUID } from 'node:crypto';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import {
  callerKey,
  CallTable,
  failedResponse,
  isResponse,
  NotDeliveredError,
  type PluginTransport,
  type TransportTraits,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import { askHeaders, type HeaderFunction, type HeaderMap } from '../../http/address.js';
import { cutShort } from '../../http/failures.js';
import { cancelledId, cancelledUnsent, type SendOptions } from '../sending.js';
import { CallerSession, type SessionSource } from './caller-session.js';
import type { AnyMessage } from './remote-transport.js';

/** Past this many, the sessions that have been idle longest are ended. One in use never is. */
const MAX_SESSIONS = 100;
const MAX_IDLE_MS = 30 * 60_000;
const TAG_LENGTH = 36;

/** A session, with what routing knows of it. */
interface Route {
  readonly session: CallerSession;
  /** Begins the ids of the server's requests, which would clash between sessions. */
  readonly tag: string;
  /** The credentials under which callers find it. The first session has none, since its own may be renewed. */
  readonly key?: string;
  opened?: Promise<void>;
  isOpen: boolean;
  requestCount: number;
  idleTimer?: NodeJS.Timeout;
}

interface OpenRequest {
  readonly id: RequestId;
  route?: Route;
  /** Set while it waits for its headers or its session. */
  waiting?: { resolve(headers: HeaderMap | undefined): void; reject(reason: unknown): void };
  isSent?: boolean;
}

/**
 * The transport for a config whose headers come from a function, and so may be any caller's. A server may keep state
 * in a session, or check credentials only as it opens, so each caller's credentials get a session of their own.
 */
export class CallerSessions implements PluginTransport {
  onmessage?: (message: JSONRPCMessage, extra?: object) => void;
  onerror?: (error: Error) => void;
  onclose?: () => void;
  readonly hasPerRequestStream: boolean | undefined;
  readonly traits: TransportTraits | undefined;
  hasPersonalInstructions = false;
  readonly #source: SessionSource;
  readonly #first: Route;
  /** All that have not closed, by tag. */
  readonly #routes = new Map<string, Route>();
  /** Those that take new requests, by key, the most recently used last. */
  readonly #byCaller = new Map<string, Route>();
  readonly #requests = new CallTable<string, OpenRequest>();
  /** The messages that set a session up, by method. */
  readonly #handshake = new Map<string, AnyMessage>();
  /** Set once the connection has to be made anew. It ends when the other sessions have answered their requests. */
  #loss: { readonly reason: Error | undefined } | undefined;
  #closing: Promise<void> | undefined;

  constructor(headers: HeaderFunction, createTransport: SessionSource['createTransport']) {
    this.#source = { ask: () => askHeaders(headers), perRequest: new Set(), createTransport };
    this.#first = this.#addRoute();
    ({ hasPerRequestStream: this.hasPerRequestStream, traits: this.traits } = this.#first.session.transport);
  }

  start(): Promise<void> {
    return this.#first.session.transport.start();
  }

  setProtocolVersion(version: string): void {
    this.#first.session.transport.setProtocolVersion?.(version);
  }

  async send(message: AnyMessage, options: object & SendOptions = {}): Promise<void> {
    const { id, method } = message;
    const { transport } = this.#first.session;
    if (method === undefined) return this.#answer(message);
    if (['initialize', 'notifications/initialized', 'logging/setLevel'].includes(method)) {
      this.#handshake.set(method, message);
    }
    if (id === undefined) return this.#notify(message);
    const isForAnyone = !transport.hasSession || method === 'initialize' || method === 'server/discover';
    return isForAnyone ? transport.send(message, options) : this.#request({ id }, message, options);
  }

  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      for (const request of this.#requests.values) this.#finish(request, () => new NotDeliveredError('It is closed.'));
      await Promise.all([...this.#routes.values()].map(({ session }) => session.transport.close()));
      if (this.#loss?.reason) this.onerror?.(this.#loss.reason);
      this.onclose?.();
    });
    return this.#closing;
  }

  async #request(request: OpenRequest, message: AnyMessage, options: SendOptions): Promise<void> {
    if (options.requestSignal?.aborted) throw cancelledUnsent();
    options.requestSignal?.addEventListener('abort', () => this.#finish(request));
    for (let mayRetry = true; ; mayRetry = false) {
      if (this.#loss ?? this.#closing) throw new NotDeliveredError('The connection is closed.');
      this.#requests.set(String(request.id), Object.assign(request, { route: undefined, isSent: false }));
      try {
        // The wait is apart from this function, so that a `headers` function which hangs keeps no message alive.
        const given = await new Promise<HeaderMap | undefined>((resolve, reject) => {
          request.waiting = { resolve, reject };
          void this.#findRoute(request, message.method === 'resources/unsubscribe' ? message.params?.uri : undefined);
        });
        if (!this.#isOpen(request)) throw cancelledUnsent();
        const { session } = request.route as Route;
        if (message.method === 'resources/subscribe') session.watched.add(message.params?.uri);
        if (message.method === 'resources/unsubscribe') session.watched.delete(message.params?.uri);
        request.isSent = true;
        return await session.transport.send(message, { ...options, given });
      } catch (error) {
        const { route } = request;
        // One caller's session has expired, which is no reason to end the others'.
        const isRetried = mayRetry && error instanceof NotDeliveredError && route?.key && this.#isOpen(request);
        if (isRetried) this.#retire(route);
        this.#finish(request);
        if (!isRetried) throw error;
      }
    }
  }

  /** A subscription to `unwatched` is ended in the session that has it, whoever ends it. */
  async #findRoute(request: OpenRequest, unwatched: unknown): Promise<void> {
    try {
      const watcher = unwatched && [...this.#routes.values()].find(({ session }) => session.watched.has(unwatched));
      if (watcher) {
        await this.#enter(request, watcher as Route);
        return request.waiting?.resolve(undefined);
      }
      const headers = await this.#source.ask();
      const isOpener = !this.#routeOf(headers) && (await this.#first.session.isOpener(headers).catch(ignore));
      if (request.waiting)
        await this.#enter(request, isOpener ? this.#first : (this.#routeOf(headers) ?? this.#openRoute(headers)));
      request.waiting?.resolve(headers);
    } catch (error) {
      request.waiting?.reject(error);
    } finally {
      request.waiting = undefined;
    }
  }

  #enter(request: OpenRequest, route: Route): Promise<void> | undefined {
    request.route = route;
    route.requestCount++;
    return route.opened;
  }

  #routeOf(headers: HeaderMap): Route | undefined {
    const key = callerKey(headers, this.#source.perRequest);
    const route = this.#byCaller.get(key);
    if (!route) return this.#first.session.isFor(key) ? this.#first : undefined;
    this.#byCaller.delete(key);
    this.#byCaller.set(key, route);
    return route;
  }

  #openRoute(headers: HeaderMap): Route {
    for (const old of this.#byCaller.values()) {
      if (this.#byCaller.size < MAX_SESSIONS) break;
      this.#endIfUnused(old);
    }
    const key = callerKey(headers, this.#source.perRequest);
    const route = this.#addRoute(key, headers);
    this.#byCaller.set(key, route);
    const handshake = this.#handshake.has('notifications/initialized') ? [...this.#handshake.values()] : [];
    route.opened = route.session.open(handshake).then(() => {
      route.isOpen = true;
      this.hasPersonalInstructions ||= route.session.instructions !== this.#first.session.instructions;
    });
    route.idleTimer = setTimeout(() => this.#endIfUnused(route), MAX_IDLE_MS).unref();
    return route;
  }

  #addRoute(key?: string, headers?: HeaderMap): Route {
    const session = new CallerSession(
      this.#source,
      {
        onMessage: (message, extra) => this.#receive(route, message, extra),
        onClose: (reason) => this.#closed(route, reason),
      },
      headers,
    );
    const route: Route = { session, key, tag: randomUUID(), isOpen: key === undefined, requestCount: 0 };
    this.#routes.set(route.tag, route);
    return route;
  }

  async #notify(message: AnyMessage): Promise<void> {
    const request = this.#requests.get(String(cancelledId(message)));
    if (request) {
      const sending = request.isSent ? request.route?.session.transport.send(message) : undefined;
      this.#finish(request);
      return sending;
    }
    if (message.method === 'notifications/roots/list_changed') {
      for (const { session, isOpen } of this.#byCaller.values())
        if (isOpen) session.transport.send(message).catch(ignore);
    }
    return this.#first.session.transport.send(message);
  }

  async #answer(response: AnyMessage): Promise<void> {
    const { id } = response;
    const route = typeof id === 'string' ? this.#routes.get(id.slice(0, TAG_LENGTH)) : undefined;
    if (!route) return this.#first.session.transport.send(response);
    const sending = route.session.transport.send({
      ...response,
      id: JSON.parse(String(id).slice(TAG_LENGTH)) as RequestId,
    });
    // A failure here says nothing of the other sessions.
    return sending.catch(ignore);
  }

  #receive(route: Route, message: JSONRPCMessage, extra: object | undefined): void {
    const members = message as { id?: unknown; params?: { requestId?: unknown } };
    const tagged = (id: unknown): string => route.tag + JSON.stringify(id);
    if (isResponse(message)) {
      const request = this.#requests.get(String(members.id));
      // After the answer has been passed on, since its session may end with its last request.
      if (request?.route === route) queueMicrotask(() => this.#finish(request));
    } else if (route !== this.#first) {
      if (members.id !== undefined) members.id = tagged(members.id);
      else if (members.params && cancelledId(message as AnyMessage) !== undefined) {
        members.params.requestId = tagged(members.params.requestId);
      }
    }
    // A message can only be about a request of its own session. One that has ended may have been in any.
    const isInSession = (id: unknown): boolean => (this.#requests.get(String(id)) ?? { route }).route === route;
    this.onmessage?.(message, isResponse(message) ? extra : { ...extra, isInSession });
  }

  #isOpen(request: OpenRequest): boolean {
    return this.#requests.get(String(request.id)) === request;
  }

  #finish(request: OpenRequest, whyUnsent: () => Error = cancelledUnsent): void {
    if (!this.#isOpen(request)) return;
    this.#requests.take(String(request.id));
    request.waiting?.reject(whyUnsent());
    request.waiting = undefined;
    const { route } = request;
    if (route && --route.requestCount === 0 && route.key !== undefined) {
      // An opening that failed, or that nobody waits for any more, is not kept for the caller's next request.
      if (!route.isOpen || this.#byCaller.get(route.key) !== route) this.#end(route);
      else route.idleTimer?.refresh();
    }
    if (this.#loss && this.#requests.size === 0) void this.close();
  }

  /** It takes no new requests, and ends with the last of those under way. */
  #retire(route: Route): void {
    if (route.key !== undefined && this.#byCaller.get(route.key) === route) this.#byCaller.delete(route.key);
  }

  #endIfUnused(route: Route): void {
    if (route.requestCount === 0 && route.session.watched.size === 0) this.#end(route);
  }

  #end(route: Route): void {
    this.#retire(route);
    void route.session.transport.close();
  }

  #closed(route: Route, reason: Error | undefined): void {
    this.#retire(route);
    this.#routes.delete(route.tag);
    clearTimeout(route.idleTimer);
    if (this.#closing) return;
    // Only a new connection subscribes to the resources again.
    if (route === this.#first || route.session.watched.size > 0) this.#loss ??= { reason };
    if (this.#loss && this.#requests.values.every((request) => request.route === route)) return void this.close();
    // One turn later, so that a send which is about to fail as not delivered can say so first.
    setImmediate(() => {
      for (const { id, isSent } of this.#requests.values.filter((request) => request.route === route)) {
        if (isSent) this.#receive(route, failedResponse(id, cutShort(reason ?? 'the connection closed')), undefined);
      }
    });
  }
}
