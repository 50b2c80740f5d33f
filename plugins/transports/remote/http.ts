import type { IncomingMessage } from 'node:http';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { messageOf, PatchbayError } from '../../../src/contracts/errors.js';
import { FIRST_STATELESS_VERSION, LIST_KINDS } from '../../../src/contracts/protocol.js';
import type { TransportContext } from '../../../src/contracts/transport.js';
import { settledWithin } from '../../../src/support/waiting.js';
import { isEventStream, isSuccess, readText } from './bodies.js';
import { type Draft, type Endpoint, isRedirect, type Manner, mannerOf } from './endpoint.js';
import { EventStream } from './event-stream.js';
import { cutShort, notMcp } from './failures.js';
import { isHarmlessRefusal, readRefusal } from './refusals.js';
import { type Call, FAREWELL_MS, RemoteTransport } from './remote-transport.js';
import { Stopper } from './stopper.js';

/** A server should end a reply's stream after the answer. One that does not must not hold the socket. */
const LINGER_MS = 1000;

interface SendOptions {
  /** Arguments that 2026-07-28 repeats in headers. */
  readonly headers?: Readonly<Record<string, string>>;
  readonly requestSignal?: AbortSignal;
}

type SdkMessage = Parameters<StreamableHTTPClientTransport['send']>[0];

/** Streamable HTTP: a POST for each message, and in the handshake era a GET for what the server has to say unasked. */
export class HttpTransport extends RemoteTransport {
  readonly hasPerRequestStream = true;
  readonly #endpoint: Endpoint;
  readonly #listening = new Stopper();
  /** Notifications and responses on their way, which a close lets arrive. */
  readonly #notices = new Set<Promise<void>>();
  readonly #headersByTool = new Map<unknown, Draft['headers']>();
  #sessionId: string | undefined;
  #protocolVersion: string | undefined;

  constructor(endpoint: Endpoint, context: TransportContext) {
    super(context);
    this.#endpoint = endpoint;
  }

  async start(): Promise<void> {}

  setProtocolVersion(version: string): void {
    this.#protocolVersion = version;
    this.#headersByTool.clear();
  }

  async send(message: JSONRPCMessage, options: object & SendOptions = {}): Promise<void> {
    const call = this.track(message);
    if (!call) return this.#notify(message);
    const { requestSignal } = options;
    // The signal is this request's own, so the listener goes when it does.
    if (requestSignal?.aborted) this.abandon(call);
    else requestSignal?.addEventListener('abort', () => this.abandon(call));
    try {
      const response = await this.#post(message, call, options.headers);
      if (response) void this.#readReply(response, call);
    } catch (error) {
      if (this.failsSend(call)) throw error;
    }
  }

  protected async release(): Promise<void> {
    this.#listening.stop();
    const manner = { isRepeatable: true, isBackground: true };
    const farewell = Promise.allSettled(this.#notices).then(() =>
      this.#sessionId ? this.#ask(manner, (sdk) => sdk.terminateSession()) : undefined,
    );
    await settledWithin(farewell, FAREWELL_MS);
    this.#endpoint.close();
  }

  async #notify(message: JSONRPCMessage): Promise<void> {
    const method = 'method' in message ? message.method : undefined;
    // In that era a request is cancelled by closing its stream, which has been done.
    if (method === 'notifications/cancelled' && (this.#protocolVersion ?? '') >= FIRST_STATELESS_VERSION) return;
    const notice = this.#post(message).then(
      (response) => void response?.resume(),
      (error: unknown) => {
        if (!isHarmlessRefusal(message, error)) throw error;
      },
    );
    this.#notices.add(notice);
    await notice.finally(() => this.#notices.delete(notice));
    if (method === 'notifications/initialized') void this.#listen();
  }

  /** Resolves to nothing if the response was a refusal that has answered the call. */
  async #post(message: JSONRPCMessage, call?: Call, headers?: SendOptions['headers']): Promise<IncomingMessage | void> {
    const isGreeting = 'method' in message && message.method === 'initialize';
    const refused = { id: call?.id, hasSession: !isGreeting && this.#sessionId !== undefined };
    const manner = mannerOf(message, call?.stopper);
    const response = await this.#request(message, manner, headers);
    if (!isSuccess(response)) return this.deliver(await readRefusal(response, refused, this.context.secrets));
    if (isGreeting) this.#sessionId = (response.headers['mcp-session-id'] as string | undefined) || undefined;
    return response;
  }

  /** The SDK's checks of a message are a tenth of a call's cost, so it is asked once for each tool's headers. */
  async #request(message: JSONRPCMessage, manner: Manner, more: SendOptions['headers']): Promise<IncomingMessage> {
    const tool = 'method' in message && message.method === 'tools/call' && !more ? message.params?.name : undefined;
    const headers = this.#headersByTool.get(tool);
    if (headers) {
      const draft = { method: 'POST', headers, body: JSON.stringify(message) };
      const response = await this.#endpoint.request(this.#endpoint.url, draft, manner);
      if (!isRedirect(response)) return response;
      response.resume();
      this.#headersByTool.delete(tool);
    }
    const keep = tool === undefined ? undefined : (draft: Draft) => this.#headersByTool.set(tool, draft.headers);
    return this.#ask(manner, (sdk) => sdk.send(message as SdkMessage, { headers: more }), keep);
  }

  async #readReply(response: IncomingMessage, call: Call): Promise<void> {
    let linger: NodeJS.Timeout | undefined;
    try {
      if (isEventStream(response)) {
        const stream = this.#eventStream(call.stopper, (data) => {
          this.receive(data, call);
          if (!this.isOpen(call)) linger ??= setTimeout(() => call.stopper.stop(), LINGER_MS).unref();
        });
        await stream.followReply(response, () => !this.isOpen(call));
      } else {
        const body = await readText(response, this.context.limits.maxMessageBytes);
        this.receive(body, call);
        if (this.isOpen(call)) throw notMcp(response, this.context.secrets.redact(body));
      }
    } catch (error) {
      const failure = error instanceof PatchbayError ? error : cutShort(error);
      // A request that is merely accepted may yet get its answer on the stream of notifications.
      if (response.statusCode !== 202 || failure.code === 'TOO_LARGE') this.fail(call, failure);
    }
    clearTimeout(linger);
  }

  #listen(): Promise<void> {
    const { logger } = this.context;
    return this.#eventStream(this.#listening, (data) => this.receive(data)).listen({
      missed: () => {
        for (const kind of LIST_KINDS) {
          this.deliver({ jsonrpc: '2.0', method: `notifications/${kind}/list_changed` });
        }
      },
      // A call under way finds out by itself, and can then be sent again.
      sessionGone: (reason) => this.isIdle && this.lose(reason),
      failed(error) {
        const isDropped = error instanceof PatchbayError && error.code === 'TOO_LARGE';
        logger.log(isDropped ? 'warn' : 'debug', `The stream of notifications failed: ${messageOf(error)}`);
      },
    });
  }

  #eventStream(stopper: Stopper, receive: (data: string) => void): EventStream {
    const { limits, secrets } = this.context;
    const open = async (lastEventId = ''): Promise<IncomingMessage> => {
      const manner = { stopper, isRepeatable: true, isBackground: true };
      const response = await this.#ask(manner, (sdk) => sdk.resumeStream(lastEventId));
      if (!isSuccess(response)) await readRefusal(response, { hasSession: this.#sessionId !== undefined }, secrets);
      if (isEventStream(response)) return response;
      throw notMcp(response.destroy());
    };
    return new EventStream({ maxBytes: limits.maxMessageBytes, stopper, open, receive });
  }

  /** An SDK transport has one `fetch`, so each request gets its own. They hold nothing, and cost little. */
  #ask(
    manner: Manner,
    ask: (sdk: StreamableHTTPClientTransport) => Promise<void>,
    onDirect?: (draft: Draft) => void,
  ): Promise<IncomingMessage> {
    const session = { sessionId: this.#sessionId, protocolVersion: this.#protocolVersion };
    return this.#endpoint.exchange(
      manner,
      (fetch) => ask(new StreamableHTTPClientTransport(this.#endpoint.url, { ...session, fetch })),
      onDirect,
    );
  }
}
