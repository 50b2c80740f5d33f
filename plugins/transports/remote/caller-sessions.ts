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
import { ignore } from '../../shared/errors.js';
import { askHeaders, type HeaderFunction, type HeaderMap } from '../../http/address.js';
import { cutShort } from '../../http/failures.js';
import { cancelledId, cancelledUnsent, type SendOptions } from '../sending.js';
import { CallerSession, type OpenRequest, type SessionSource } from './caller-session.js';
import type { AnyMessage } from './remote-transport.js';

/** Above this limit, the sessions that have been idle longest are ended. A session in use is never ended. */
const MAX_SESSIONS = 100;
const MAX_IDLE_MS = 30 * 60_000;
const TAG_LENGTH = 36;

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
  readonly #first: CallerSession;
  /** Every session that has not closed. */
  readonly #byTag = new Map<string, CallerSession>();
  /** The sessions that accept new requests, by caller key. */
  readonly #byCaller = new Map<string | undefined, CallerSession>();
  /** The sessions in `#byCaller` with no request or subscription, the longest idle first. */
  readonly #idle = new Set<CallerSession>();
  /** The sessions that have subscribed to each resource, by URI. */
  readonly #subscribers = new Map<unknown, Set<CallerSession>>();
  readonly #requests = new RequestTable<OpenRequest>();
  /** The messages that set a session up, by method. */
  readonly #handshake = new Map<string, AnyMessage>();
  /** Set when a reconnect is needed. The connection closes once the other sessions have answered their requests. */
  #loss: { readonly reason: Error | undefined } | undefined;
  #closing: Promise<void> | undefined;

  constructor(headers: HeaderFunction, createTransport: SessionSource['createTransport']) {
    this.#source = {
      ask: () => askHeaders(headers),
      perRequest: new Set(),
      createTransport,
      onMessage: (session, message, extra) => this.#receive(session, message, extra),
      onClose: (session, reason) => this.#closed(session, reason),
    };
    this.#first = new CallerSession(this.#source);
    this.#byTag.set(this.#first.tag, this.#first);
    ({ hasPerRequestStream: this.hasPerRequestStream, traits: this.traits } = this.#first.transport);
  }

  start(): Promise<void> {
    return this.#first.transport.start();
  }

  setProtocolVersion(version: string): void {
    this.#first.transport.setProtocolVersion?.(version);
  }

  async send(message: AnyMessage, options: object & SendOptions = {}): Promise<void> {
    const { id, method } = message;
    const { transport } = this.#first;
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
      await Promise.all([...this.#byTag.values()].map(({ transport }) => transport.close()));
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
      this.#requests.set(request.id, Object.assign(request, { session: undefined, isSent: false }));
      try {
        // Waits in another function, so that a `headers` function which hangs does not keep the message in memory.
        const callerHeaders = await new Promise<HeaderMap | undefined>((resolve, reject) => {
          request.waiting = { resolve, reject };
          void this.#findSession(request, message.method === 'resources/unsubscribe' ? message.params?.uri : undefined);
        });
        if (!this.#isOpen(request)) throw cancelledUnsent();
        const session = request.session as CallerSession;
        if (message.method === 'resources/subscribe') this.#subscribe(session, message.params?.uri, request);
        if (message.method === 'resources/unsubscribe') this.#unsubscribe(session, message.params?.uri);
        request.isSent = true;
        return await session.transport.send(message, { ...options, callerHeaders });
      } catch (error) {
        const { session } = request;
        // One caller's session has expired, which is no reason to end the others'.
        const isRetried = mayRetry && error instanceof NotDeliveredError && session?.key && this.#isOpen(request);
        if (isRetried) this.#retire(session);
        this.#fail(request);
        if (!isRetried) throw error;
      }
    }
  }

  /** An unsubscribe from the URI `unwatched` goes to the session that subscribed, whoever sends it. */
  async #findSession(request: OpenRequest, unwatched: unknown): Promise<void> {
    try {
      const [watcher] = (unwatched !== undefined && this.#subscribers.get(unwatched)) || [];
      if (watcher) {
        await this.#enter(request, watcher);
        return request.waiting?.resolve(undefined);
      }
      const headers = await this.#source.ask();
      const isOpener = !this.#sessionOf(headers) && (await this.#first.isOpener(headers).catch(ignore));
      if (request.waiting)
        await this.#enter(request, isOpener ? this.#first : (this.#sessionOf(headers) ?? this.#openSession(headers)));
      request.waiting?.resolve(headers);
    } catch (error) {
      request.waiting?.reject(error);
    } finally {
      request.waiting = undefined;
    }
  }

  #enter(request: OpenRequest, session: CallerSession): Promise<void> | undefined {
    request.session = session;
    session.requests.add(request);
    session.newIds.add(request.id);
    this.#idle.delete(session);
    return session.opened;
  }

  #sessionOf(headers: HeaderMap): CallerSession | undefined {
    const key = callerKey(headers, this.#source.perRequest);
    return this.#byCaller.get(key) ?? (this.#first.isFor(key) ? this.#first : undefined);
  }

  #subscribe(session: CallerSession, uri: unknown, request: OpenRequest): void {
    request.subscribesTo = uri;
    session.watched.set(uri, request);
    this.#subscribers.set(uri, (this.#subscribers.get(uri) ?? new Set()).add(session));
  }

  #unsubscribe(session: CallerSession, uri: unknown): void {
    const sessions = this.#subscribers.get(uri);
    session.watched.delete(uri);
    if (sessions?.delete(session) && sessions.size === 0) this.#subscribers.delete(uri);
  }

  #openSession(headers: HeaderMap): CallerSession {
    for (const old of this.#idle) {
      if (this.#byCaller.size < MAX_SESSIONS) break;
      this.#end(old);
    }
    const session = new CallerSession(this.#source, headers);
    this.#byTag.set(session.tag, session);
    this.#byCaller.set(session.key, session);
    const handshake = this.#handshake.has('notifications/initialized') ? [...this.#handshake.values()] : [];
    session.opened = session.open(handshake).then(() => {
      session.isOpen = true;
      this.hasPersonalInstructions ||= session.instructions !== this.#first.instructions;
    });
    session.idleTimer = setTimeout(() => this.#idle.has(session) && this.#end(session), MAX_IDLE_MS).unref();
    return session;
  }

  async #notify(message: AnyMessage): Promise<void> {
    const request = this.#requests.get(cancelledId(message));
    if (request) {
      const sending = request.isSent ? request.session?.transport.send(message) : undefined;
      this.#finish(request);
      return sending;
    }
    if (message.method === 'notifications/roots/list_changed') {
      for (const { transport, isOpen } of this.#byCaller.values()) if (isOpen) transport.send(message).catch(ignore);
    }
    return this.#first.transport.send(message);
  }

  async #answer(response: AnyMessage): Promise<void> {
    const { id } = response;
    const session = typeof id === 'string' ? this.#byTag.get(id.slice(0, TAG_LENGTH)) : undefined;
    if (!session) return this.#first.transport.send(response);
    const ownId = JSON.parse(String(id).slice(TAG_LENGTH)) as RequestId;
    // A failure here says nothing of the other sessions.
    return session.transport.send({ ...response, id: ownId }).catch(ignore);
  }

  #receive(session: CallerSession, message: JSONRPCMessage, extra: object | undefined): void {
    const members = message as { id?: unknown; params?: { requestId?: unknown } };
    const tagged = (id: unknown): string => session.tag + JSON.stringify(id);
    if (isResponse(message)) {
      const request = this.#requests.get(members.id);
      session.newIds.delete(members.id as RequestId);
      // Deferred until the response is delivered, since a session may end with its last request.
      if (request?.session === session)
        queueMicrotask(() => ('error' in message ? this.#fail(request) : this.#finish(request)));
    } else if (session !== this.#first) {
      if (members.id !== undefined) members.id = tagged(members.id);
      else if (members.params && cancelledId(message as AnyMessage) !== undefined) {
        members.params.requestId = tagged(members.params.requestId);
      }
    }
    // With no session, all requests go to the first transport unrouted, and a message may be about any of them.
    const isInSession = !isResponse(message) && (session !== this.#first || session.transport.hasSession);
    this.onmessage?.(message, isInSession ? { ...extra, session: session.forHost } : extra);
  }

  #isOpen(request: OpenRequest): boolean {
    return this.#requests.get(request.id) === request;
  }

  /** A subscription that failed must not keep its session from going idle. */
  #fail(request: OpenRequest): void {
    const { session, subscribesTo: uri } = request;
    if (session?.watched.get(uri) === request) this.#unsubscribe(session, uri);
    this.#finish(request);
  }

  #finish(request: OpenRequest, whyUnsent: () => Error = cancelledUnsent): void {
    if (!this.#isOpen(request)) return;
    this.#requests.take(request.id);
    request.waiting?.reject(whyUnsent());
    request.waiting = undefined;
    const { session } = request;
    session?.requests.delete(request);
    session?.newIds.delete(request.id);
    if (session?.requests.size === 0 && session !== this.#first) {
      // A session that failed to open, or is still opening with no request waiting, is not kept.
      if (!session.isOpen || this.#byCaller.get(session.key) !== session) this.#end(session);
      else if (session.watched.size === 0) this.#idle.add(session);
      session.idleTimer?.refresh();
    }
    if (this.#loss && this.#requests.size === 0) void this.close();
  }

  /** Stops routing new requests to a session. It ends with its last open request. */
  #retire(session: CallerSession): void {
    this.#idle.delete(session);
    if (this.#byCaller.get(session.key) === session) this.#byCaller.delete(session.key);
  }

  #end(session: CallerSession): void {
    this.#retire(session);
    void session.transport.close();
  }

  #closed(session: CallerSession, reason: Error | undefined): void {
    this.#retire(session);
    this.#byTag.delete(session.tag);
    clearTimeout(session.idleTimer);
    if (this.#closing) return;
    // A lost subscription needs a reconnect, since only then does the host subscribe again.
    if (session === this.#first || session.watched.size > 0) this.#loss ??= { reason };
    for (const uri of session.watched.keys()) this.#unsubscribe(session, uri);
    if (this.#loss && this.#requests.size === session.requests.size) return void this.close();
    // Wait one turn, so that a send which is about to fail with `NotDeliveredError` does so first.
    setImmediate(() => {
      for (const { id, isSent } of session.requests) {
        if (isSent) this.#receive(session, failedResponse(id, cutShort(reason ?? 'the connection closed')), undefined);
      }
    });
  }
}
