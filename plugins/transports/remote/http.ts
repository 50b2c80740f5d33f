import type { IncomingMessage } from 'node:http';
import {
  messageOf,
  NotDeliveredError,
  PatchbayError,
  routingHeaders,
  settledWithin,
  type TransportConfig,
  type TransportContext,
  type TransportTraits,
} from '../../../src/plugin/index.js';
import type { HeaderMap } from '../../http/address.js';
import { isEventStream, readText } from '../../http/bodies.js';
import { cutShort, isRefusal, notMcp, statusOf } from '../../http/failures.js';
import { RequestCanceller } from '../../http/http-pool.js';
import type { SendOptions } from '../sending.js';
import { Endpoint } from './endpoint.js';
import { EventStream } from './event-stream.js';
import {
  type AnyMessage,
  GRACEFUL_CLOSE_MS,
  type Outgoing,
  type PendingCall,
  RemoteTransport,
} from './remote-transport.js';

/** A server should end a request's stream after the response. If it does not, the socket is closed after this long. */
const LINGER_MS = 1000;
/** Only the transport and the config may set these. */
const RESERVED_HEADER = /^(authorization|dpop|accept|content-type|mcp-(protocol-version|method|name|session-id))$/;

/** Streamable HTTP: a POST for each message and, up to protocol 2025-11-25, a GET for the server's own messages. */
export class HttpTransport extends RemoteTransport {
  override readonly hasPerRequestStream = true;
  override readonly traits: TransportTraits;
  readonly #endpoint: Endpoint;
  readonly #listening = new RequestCanceller();
  /** The POSTs of notifications and responses that are in flight. A close waits for them. */
  readonly #pendingPosts = new Set<Promise<unknown>>();
  #sessionId: string | undefined;
  #protocolVersion: string | undefined;

  constructor(config: TransportConfig<'http'>, context: TransportContext, headers = config.headers) {
    super(context);
    this.#endpoint = new Endpoint(config, context, headers);
    this.traits = {
      fallback: { ...config, type: 'sse' },
      login: config,
      endsNegotiation: (error, isProbe) => endsNegotiation(config, error, isProbe),
    };
  }

  override get hasSession(): boolean {
    return this.#sessionId !== undefined;
  }

  start(): Promise<void> {
    return this.#endpoint.start();
  }

  override setProtocolVersion(version: string): void {
    this.#protocolVersion = version;
  }

  protected write(outgoing: Outgoing, message: AnyMessage, options: SendOptions): Promise<void> {
    if (message.method === 'initialize') this.#sessionId = this.#protocolVersion = undefined;
    // A session keeps its negotiated version, whatever a caller puts in `_meta`.
    const isNegotiated = message.method === 'initialize' || (this.#protocolVersion !== undefined && !this.#isStateless);
    const routing = isNegotiated ? undefined : routingHeaders(message);
    this.#protocolVersion = routing?.['mcp-protocol-version'] ?? this.#protocolVersion;
    const headers = this.#headers('application/json, text/event-stream');
    headers['content-type'] = 'application/json';
    if (this.#isStateless) Object.assign(headers, routing);
    for (const [name, value] of Object.entries(options.headers ?? {})) {
      if (!RESERVED_HEADER.test(name.toLowerCase())) headers[name.toLowerCase()] = value;
    }
    return outgoing.id === undefined
      ? this.#notify(outgoing, headers)
      : this.#request(outgoing as PendingCall, headers);
  }

  protected async release(): Promise<void> {
    this.#listening.stop();
    const ending = Promise.allSettled(this.#pendingPosts).then(() =>
      this.#sessionId ? this.#endpoint.request('DELETE', this.#headers('*/*')) : undefined,
    );
    await settledWithin(ending, GRACEFUL_CLOSE_MS);
    this.#endpoint.close();
  }

  /** Versions are dates, so they compare as text. */
  get #isStateless(): boolean {
    return (this.#protocolVersion ?? '') >= '2026-07-28';
  }

  #headers(accept: string): HeaderMap {
    const headers: HeaderMap = { accept };
    if (this.#protocolVersion) headers['mcp-protocol-version'] = this.#protocolVersion;
    if (this.#sessionId) headers['mcp-session-id'] = this.#sessionId;
    return headers;
  }

  async #request(call: PendingCall, headers: HeaderMap): Promise<void> {
    const { response, answer } = await this.#endpoint.post(call, headers);
    if (!response) return answer && this.deliver(answer, call);
    if (call.method === 'initialize') this.#sessionId = response.headers['mcp-session-id'] as string | undefined;
    // Whoever knows a session's id may be able to act in that session.
    if (call.method === 'initialize' && this.#sessionId) this.context.secrets.add(this.#sessionId);
    void this.#readReply(response, call);
  }

  async #notify(outgoing: Outgoing, headers: HeaderMap): Promise<void> {
    const { method } = outgoing;
    // In protocol 2026-07-28 a request is cancelled by closing its stream, which has been done.
    if (method === 'notifications/cancelled' && this.#isStateless) return;
    const post = this.#endpoint.post(outgoing, headers);
    this.#pendingPosts.add(post);
    const { response } = await post.finally(() => this.#pendingPosts.delete(post));
    response?.resume();
    if (method === 'notifications/initialized') void this.#listen();
  }

  async #readReply(response: IncomingMessage, call: PendingCall): Promise<void> {
    let linger: NodeJS.Timeout | undefined;
    try {
      if (isEventStream(response)) {
        const stream = this.#eventStream(call, (data) => {
          this.receive(data, call);
          if (this.isOpen(call) || response.complete) return;
          linger ??= setTimeout(() => call.canceller.stop(), LINGER_MS).unref();
        });
        await stream.followReply(response, () => !this.isOpen(call));
      } else {
        const body = await readText(response, this.context.limits.maxMessageBytes, call.budget);
        this.receive(body, call);
        if (this.isOpen(call)) throw notMcp(response, this.context.secrets.redact(body));
      }
    } catch (error) {
      const failure = error instanceof PatchbayError ? error : cutShort(error);
      // After a 202, the response may still arrive on the notification stream.
      if (response.statusCode !== 202 || failure.code === 'TOO_LARGE') this.fail(call, failure);
    }
    clearTimeout(linger);
  }

  #listen(): Promise<void> {
    const { logger, budget } = this.context;
    return this.#eventStream({ canceller: this.#listening, budget }, (data) => this.receive(data)).listen({
      waitOutRateLimit: (open) => this.waitOutRateLimit(open),
      missed: () => {
        for (const kind of ['tools', 'prompts', 'resources']) {
          this.deliver({ jsonrpc: '2.0', method: `notifications/${kind}/list_changed` });
        }
      },
      // An open call detects the lost session itself, and can then be sent again.
      sessionGone: (reason) => this.isIdle && this.disconnect(reason),
      failed(error) {
        const isDropped = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        logger.log(isDropped ? 'warn' : 'debug', `The stream of notifications failed: ${messageOf(error)}`);
      },
    });
  }

  #eventStream(
    { canceller, budget }: Pick<Outgoing, 'canceller' | 'budget'>,
    receive: (data: string) => void,
  ): EventStream {
    const open = (lastEventId: string | undefined): Promise<IncomingMessage> => {
      const headers = this.#headers('text/event-stream');
      // Node writes headers as Latin-1, and the id must go back in the UTF-8 bytes in which it came.
      if (lastEventId) headers['last-event-id'] = Buffer.from(lastEventId).toString('latin1');
      return this.#endpoint.openStream(headers, { canceller, budget });
    };
    const { maxMessageBytes: maxBytes } = this.context.limits;
    return new EventStream({ maxBytes, budget, canceller, isResumable: !this.#isStateless, open, receive });
  }
}

/** Whether another protocol version, or HTTP+SSE, would fail in the same way. */
function endsNegotiation({ headers, oauth }: TransportConfig<'http'>, error: unknown, isProbe: boolean): boolean {
  if (isRefusal(error)) return true;
  if (!(error instanceof PatchbayError)) return false;
  const status = statusOf(error) ?? 0;
  // Some servers answer 401 to any request without a session. With a configured key, a retry starts no login.
  const hasKey = !oauth && Object.keys(headers ?? {}).some((name) => name.toLowerCase() === 'authorization');
  if (status === 401 && hasKey && isProbe) return false;
  if (error.code === 'OVER_BUDGET') return true;
  return error.code === 'AUTH_REQUIRED' || error instanceof NotDeliveredError || (!isProbe && status >= 500);
}
