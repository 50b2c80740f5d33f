import { randomUUID } from 'node:crypto';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import {
  callerKey,
  failedResponse,
  isResponse,
  NotDeliveredError,
  type PluginTransport,
  RequestTable,
  type TransportTraits,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/ignore.js';
import { askHeaders, type HeaderFunction, type HeaderMap } from '../../http/address.js';
import { cutShort } from '../../http/failures.js';
import { cancelledId, cancelledUnsent, type SendOptions } from '../sending.js';
import { CallerSession, type SessionSource } from './caller-session.js';
import type { AnyMessage } from './remote-transport.js';

/** Above this many, the sessions that have been idle longest are ended. A session in use is never ended. */
const MAX_SESSIONS = 100;
const MAX_IDLE_MS = 30 * 60_000;
const TAG_LENGTH = 36;

/** A session, with what routing knows of it. */
interface SessionRoute {
  readonly session: CallerSession;
  /** A prefix for the ids of the server's requests, which would otherwise clash between sessions. */
  readonly tag: string;
  /** The `callerKey` of its callers. The first session has none, since its credentials may be renewed. */
  readonly key?: string;
  opened?: Promise<void>;
  isOpen: boolean;
  readonly requests: Set<OpenRequest>;
  /** The ids of the requests that the host has not yet been told of. */
  readonly newIds: Set<RequestId>;
  /** Tells the host which requests a message of this session may be about. */
  takeNewRequestIds(): RequestId[];
  idleTimer?: NodeJS.Timeout;
}

interface OpenRequest {
  readonly id: RequestId;
  route?: SessionRoute;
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
  readonly #first: SessionRoute;
  /** All that have not closed, by tag. */
  readonly #routes = new Map<string, SessionRoute>();
  /** Those that take new requests, by key. */
  readonly #byCaller = new Map<string, SessionRoute>();
  /** Those of them with no request and no subscription, the longest idle first. */
  readonly #idle = new Set<SessionRoute>();
  /** The sessions that have subscribed to each resource, by URI. */
  readonly #subscribers = new Map<unknown, Set<SessionRoute>>();
  readonly #requests = new RequestTable<OpenRequest>();
  /** The messages that set a session up, by method. */
  readonly #handshake = new Map<string, AnyMessage>();
  /** Set when a reconnect is needed. The connection closes once the other sessions have answered their requests. */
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
    if (!transport.hasSession) return transport.send(message, options);
    if (method !== 'initialize' && method !== 'server/discover') return this.#request({ id }, message, options);
    this.#first.newIds.add(id);
    return transport.send(message, options);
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
      this.#requests.set(request.id, Object.assign(request, { route: undefined, isSent: false }));
      try {
        // The wait is in another function, so that a `headers` function which hangs does not keep the message in
        // memory.
        const callerHeaders = await new Promise<HeaderMap | undefined>((resolve, reject) => {
          request.waiting = { resolve, reject };
          void this.#findRoute(request, message.method === 'resources/unsubscribe' ? message.params?.uri : undefined);
        });
        if (!this.#isOpen(request)) throw cancelledUnsent();
        const route = request.route as SessionRoute;
        if (message.method === 'resources/subscribe') this.#subscribe(route, message.params?.uri);
        if (message.method === 'resources/unsubscribe') this.#unsubscribe(route, message.params?.uri);
        request.isSent = true;
        return await route.session.transport.send(message, { ...options, callerHeaders });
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

  /** An unsubscribe from the URI `unwatched` goes to the session that subscribed, whoever sends it. */
  async #findRoute(request: OpenRequest, unwatched: unknown): Promise<void> {
    try {
      const [watcher] = (unwatched !== undefined && this.#subscribers.get(unwatched)) || [];
      if (watcher) {
        await this.#enter(request, watcher);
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

  #enter(request: OpenRequest, route: SessionRoute): Promise<void> | undefined {
    request.route = route;
    route.requests.add(request);
    route.newIds.add(request.id);
    this.#idle.delete(route);
    return route.opened;
  }

  #routeOf(headers: HeaderMap): SessionRoute | undefined {
    const key = callerKey(headers, this.#source.perRequest);
    return this.#byCaller.get(key) ?? (this.#first.session.isFor(key) ? this.#first : undefined);
  }

  #subscribe(route: SessionRoute, uri: unknown): void {
    route.session.watched.add(uri);
    this.#subscribers.set(uri, (this.#subscribers.get(uri) ?? new Set()).add(route));
  }

  #unsubscribe(route: SessionRoute, uri: unknown): void {
    const routes = this.#subscribers.get(uri);
    route.session.watched.delete(uri);
    if (routes?.delete(route) && routes.size === 0) this.#subscribers.delete(uri);
  }

  #openRoute(headers: HeaderMap): SessionRoute {
    for (const old of this.#idle) {
      if (this.#byCaller.size < MAX_SESSIONS) break;
      this.#end(old);
    }
    const key = callerKey(headers, this.#source.perRequest);
    const route = this.#addRoute(key, headers);
    this.#byCaller.set(key, route);
    const handshake = this.#handshake.has('notifications/initialized') ? [...this.#handshake.values()] : [];
    route.opened = route.session.open(handshake).then(() => {
      route.isOpen = true;
      this.hasPersonalInstructions ||= route.session.instructions !== this.#first.session.instructions;
    });
    route.idleTimer = setTimeout(() => this.#idle.has(route) && this.#end(route), MAX_IDLE_MS).unref();
    return route;
  }

  #addRoute(key?: string, headers?: HeaderMap): SessionRoute {
    const session = new CallerSession(
      this.#source,
      {
        onMessage: (message, extra) => this.#receive(route, message, extra),
        onClose: (reason) => this.#closed(route, reason),
      },
      headers,
    );
    const route: SessionRoute = {
      session,
      key,
      tag: randomUUID(),
      isOpen: key === undefined,
      requests: new Set(),
      newIds: new Set(),
      takeNewRequestIds() {
        const ids = [...this.newIds];
        this.newIds.clear();
        return ids;
      },
    };
    this.#routes.set(route.tag, route);
    return route;
  }

  async #notify(message: AnyMessage): Promise<void> {
    const request = this.#requests.get(cancelledId(message));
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

  #receive(route: SessionRoute, message: JSONRPCMessage, extra: object | undefined): void {
    const members = message as { id?: unknown; params?: { requestId?: unknown } };
    const tagged = (id: unknown): string => route.tag + JSON.stringify(id);
    if (isResponse(message)) {
      const request = this.#requests.get(members.id);
      route.newIds.delete(members.id as RequestId);
      // Deferred until the response is delivered, since a session may end with its last request.
      if (request?.route === route) queueMicrotask(() => this.#finish(request));
    } else if (route !== this.#first) {
      if (members.id !== undefined) members.id = tagged(members.id);
      else if (members.params && cancelledId(message as AnyMessage) !== undefined) {
        members.params.requestId = tagged(members.params.requestId);
      }
    }
    // With no session, all requests go to the first transport unrouted, and a message may be about any of them.
    const isInSession = !isResponse(message) && (route !== this.#first || route.session.transport.hasSession);
    this.onmessage?.(message, isInSession ? { ...extra, session: route } : extra);
  }

  #isOpen(request: OpenRequest): boolean {
    return this.#requests.get(request.id) === request;
  }

  #finish(request: OpenRequest, whyUnsent: () => Error = cancelledUnsent): void {
    if (!this.#isOpen(request)) return;
    this.#requests.take(request.id);
    request.waiting?.reject(whyUnsent());
    request.waiting = undefined;
    const { route } = request;
    route?.requests.delete(request);
    route?.newIds.delete(request.id);
    if (route?.requests.size === 0 && route.key !== undefined) {
      // A session that failed to open, or is still opening with no request waiting, is not kept.
      if (!route.isOpen || this.#byCaller.get(route.key) !== route) this.#end(route);
      else this.#markIdle(route);
    }
    if (this.#loss && this.#requests.size === 0) void this.close();
  }

  #markIdle(route: SessionRoute): void {
    if (route.session.watched.size === 0) this.#idle.add(route);
    route.idleTimer?.refresh();
  }

  /** Stops routing new requests to a session. It ends with its last open request. */
  #retire(route: SessionRoute): void {
    this.#idle.delete(route);
    if (route.key !== undefined && this.#byCaller.get(route.key) === route) this.#byCaller.delete(route.key);
  }

  #end(route: SessionRoute): void {
    this.#retire(route);
    void route.session.transport.close();
  }

  #closed(route: SessionRoute, reason: Error | undefined): void {
    this.#retire(route);
    this.#routes.delete(route.tag);
    clearTimeout(route.idleTimer);
    if (this.#closing) return;
    // A lost subscription needs a reconnect, since only then does the host subscribe again.
    if (route === this.#first || route.session.watched.size > 0) this.#loss ??= { reason };
    for (const uri of route.session.watched) this.#unsubscribe(route, uri);
    if (this.#loss && this.#requests.size === route.requests.size) return void this.close();
    // Wait one turn, so that a send which is about to fail with `NotDeliveredError` does so first.
    setImmediate(() => {
      for (const { id, isSent } of route.requests) {
        if (isSent) this.#receive(route, failedResponse(id, cutShort(reason ?? 'the connection closed')), undefined);
      }
    });
  }
}
