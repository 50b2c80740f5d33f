import { AsyncResource } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { JSONRPCMessage, RequestId } from '@modelcontextprotocol/sdk/types.js';
import {
  callerKey,
  isRecord,
  isResponse,
  messageOf,
  NotDeliveredError,
  PatchbayError,
} from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import type { HeaderMap } from '../../http/address.js';
import type { AnyMessage, RemoteTransport } from './remote-transport.js';

type HeadersGetter = () => Promise<HeaderMap>;

/** Two tokens are compared this many times before they count as different, since one may just have been renewed. */
const MAX_COMPARISONS = 3;

export interface SessionSource {
  /** Calls the config's `headers` function, in the current async context. */
  readonly ask: HeadersGetter;
  /** The names of the headers whose value changes on every call of `ask`. */
  readonly perRequest: Set<string>;
  readonly createTransport: (headers: HeadersGetter) => RemoteTransport;
  onMessage(session: CallerSession, message: JSONRPCMessage, extra: object | undefined): void;
  onClose(session: CallerSession, reason: Error | undefined): void;
}

export interface OpenRequest {
  readonly id: RequestId;
  session?: CallerSession;
  /** Set while the request waits for its headers or its session. */
  waiting?: { resolve(headers: HeaderMap | undefined): void; reject(reason: unknown): void };
  isSent?: boolean;
  /** Set for `resources/subscribe`. */
  subscribesTo?: unknown;
}

/** One session with a server. Every message carries the credentials of the caller who opened it (the opener). */
export class CallerSession {
  readonly transport: RemoteTransport;
  /** A prefix for the ids of the server's requests, which would otherwise clash between sessions. */
  readonly tag: string = randomUUID();
  /** The `callerKey` of its callers. The first session has none, since its credentials may be renewed. */
  readonly key: string | undefined;
  readonly requests = new Set<OpenRequest>();
  /** The ids of the requests that have not been reported to the host yet. */
  readonly newIds = new Set<RequestId>();
  /** Tells the host which requests a message may be about. Plugins see it, so it must not expose credentials. */
  readonly forHost = {
    takeNewRequestIds: (): RequestId[] => {
      const ids = [...this.newIds];
      this.newIds.clear();
      return ids;
    },
  };
  /** For each subscribed URI, the latest request that subscribed to it in this session. */
  readonly watched = new Map<unknown, OpenRequest>();
  /** From the server's answer to `initialize`. */
  instructions: unknown;
  opened: Promise<void> | undefined;
  isOpen = false;
  idleTimer: NodeJS.Timeout | undefined;
  readonly #source: SessionSource;
  readonly #askAsOpener: HeadersGetter;
  /** The opener's latest headers. */
  #headers: HeaderMap | undefined;
  #onHandshakeResponse: ((response: object) => void) | undefined;

  /** Call it in the opener's async context. The connection's first session has no `headers` yet. */
  constructor(source: SessionSource, headers?: HeaderMap) {
    this.key = headers && callerKey(headers, source.perRequest);
    this.#source = source;
    this.#askAsOpener = AsyncResource.bind(source.ask);
    this.#headers = headers;
    this.transport = source.createTransport(() => this.#ownHeaders());
    let reason: Error | undefined;
    this.transport.onerror = (error) => (reason = error);
    this.transport.onclose = () => {
      this.#onHandshakeResponse?.({ error: reason ?? { message: 'The connection closed.' } });
      source.onClose(this, reason);
    };
    this.transport.onmessage = (message, extra) => {
      const { result } = message as { result?: unknown };
      if (isRecord(result) && result.protocolVersion) this.instructions ??= result.instructions;
      if (this.#onHandshakeResponse && isResponse(message)) this.#onHandshakeResponse(message);
      else source.onMessage(this, message, extra);
    };
  }

  /** Opens the session with the messages that opened the connection's first one. */
  async open(handshake: readonly AnyMessage[]): Promise<void> {
    try {
      const { transport } = this;
      await transport.waitOutRateLimit(() => transport.start());
      for (const message of handshake) await transport.waitOutRateLimit(() => this.#replay(message));
    } catch (error) {
      const isClear = error instanceof NotDeliveredError || (error as PatchbayError).code === 'AUTH_REQUIRED';
      if (isClear) throw error;
      const message = `No session could be opened with this caller's headers: ${messageOf(error)}`;
      throw new PatchbayError('CONNECT_FAILED', message, { cause: error });
    }
  }

  isFor(key: string): boolean {
    return this.#headers !== undefined && callerKey(this.#headers, this.#source.perRequest) === key;
  }

  /** Whether the current caller, whose `headers` match no session, is the opener with a renewed token. */
  async isOpener(headers: HeaderMap): Promise<boolean> {
    const { ask, perRequest } = this.#source;
    for (let round = 0, latest = headers; round < MAX_COMPARISONS; round++) {
      const answers = [...(await this.#refreshOpenerHeaders()), this.#headers ?? {}];
      if (!this.#mayBeRenewedAs(headers)) return false;
      const isOpeners = (own: HeaderMap): boolean =>
        answers.some((answer) => callerKey(answer, perRequest) === callerKey(own, perRequest));
      if (isOpeners(latest)) return true;
      latest = await ask();
      if (isOpeners(latest)) return true;
    }
    return false;
  }

  /** Calls `headers` in the opener's context, to pick up a renewed token and to find headers that never repeat. */
  async #refreshOpenerHeaders(): Promise<HeaderMap[]> {
    const first = await this.#askAsOpener();
    const second = await this.#askAsOpener();
    this.#adoptIfOwn(second, true);
    if (callerKey(first) === callerKey(second)) return [second];
    // Two results are not enough, since a token may have been renewed between them.
    const third = await this.#askAsOpener();
    for (const name in first) {
      const values = [first, second, third].map((headers) => callerKey({ [name]: headers[name] ?? '' }));
      if (new Set(values).size === values.length) this.#source.perRequest.add(name);
    }
    return [first, second, third];
  }

  async #replay(message: AnyMessage): Promise<void> {
    if (message.id === undefined) return this.transport.send(message);
    const answered = new Promise<{ result?: unknown; error?: unknown }>(
      (resolve) => (this.#onHandshakeResponse = resolve),
    );
    const [{ result, error }] = await Promise.all([answered, this.transport.send(message)]);
    this.#onHandshakeResponse = undefined;
    if (message.method !== 'initialize') return;
    if (!isRecord(result)) throw new Error(String(isRecord(error) ? error.message : error));
    this.transport.setProtocolVersion?.(String(result.protocolVersion));
  }

  /** The headers for a request with no caller, such as the notification stream. It may run in any async context. */
  async #ownHeaders(): Promise<HeaderMap> {
    if (!this.#headers || (!this.key && !this.transport.hasSession)) return (this.#headers = await this.#source.ask());
    const present = await this.#source.ask().catch(ignore);
    if (present && this.#adoptIfOwn(present, false)) return present;
    const openers = await this.#askAsOpener().catch(ignore);
    return openers && this.#adoptIfOwn(openers, true) ? openers : this.#headers;
  }

  #mayBeRenewedAs(headers: HeaderMap): boolean {
    const { perRequest } = this.#source;
    return callerKey(this.#headers ?? {}, perRequest, true) === callerKey(headers, perRequest, true);
  }

  /** Makes `headers` the session's if they are the opener's, and returns whether they are. */
  #adoptIfOwn(headers: HeaderMap, areOpeners: boolean): boolean {
    const { perRequest } = this.#source;
    const isRenewal = areOpeners && !this.key && this.#mayBeRenewedAs(headers);
    const isOwn = isRenewal || this.isFor(callerKey(headers, perRequest));
    if (isOwn) this.#headers = headers;
    return isOwn;
  }
}
