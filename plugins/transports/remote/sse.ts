import type { IncomingMessage } from 'node:http';
import {
  messageOf,
  NotDeliveredError,
  PatchbayError,
  type TransportConfig,
  type TransportContext,
  type TransportTraits,
} from '../../../src/plugin/index.js';
import type { HeaderMap } from '../../http/address.js';
import { readEvents } from '../../http/bodies.js';
import { Endpoint } from './endpoint.js';
import { MessageUrl } from './message-url.js';
import { type Outgoing, RemoteTransport } from './remote-transport.js';

/**
 * HTTP+SSE: one stream carries all of the server's messages, and names the URL to POST to. The session ends with that
 * stream, so the stream is never reopened: the host reconnects instead.
 */
export class SseTransport extends RemoteTransport {
  override readonly traits: TransportTraits;
  readonly #endpoint: Endpoint;
  readonly #postHeaders: HeaderMap = { accept: '*/*', 'content-type': 'application/json' };
  #messageUrl: MessageUrl | undefined;

  constructor(config: TransportConfig<'sse'>, context: TransportContext, headers = config.headers) {
    super(context);
    this.#endpoint = new Endpoint(config, context, headers);
    this.traits = { login: config };
  }

  async start(): Promise<void> {
    await this.#endpoint.start();
    const headers = { accept: 'text/event-stream', 'cache-control': 'no-cache' };
    return this.#read(await this.#endpoint.openStream(headers, { isBackground: false }));
  }

  override setProtocolVersion(version: string): void {
    this.#postHeaders['mcp-protocol-version'] = version;
  }

  protected async write(outgoing: Outgoing): Promise<void> {
    if (!this.#messageUrl) throw new NotDeliveredError('The connection is not open.');
    const { response, answer } = await this.#messageUrl.post(outgoing.method, (url) =>
      this.#endpoint.post(outgoing, this.#postHeaders, url),
    );
    response?.resume();
    if (answer) this.deliver(answer);
  }

  protected async release(): Promise<void> {
    this.#endpoint.close();
  }

  /** Resolves once the stream has named the URL for messages, and goes on reading. */
  #read(response: IncomingMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      const end = (cause: unknown): void => {
        const error =
          cause instanceof PatchbayError ? cause : new PatchbayError('CONNECT_FAILED', messageOf(cause), { cause });
        reject(error);
        this.disconnect(error);
      };
      readEvents(response, this.context.limits.maxMessageBytes, this.context.budget, {
        onEvent: ({ event = 'message', data }) => {
          if (event === 'message') this.receive(data);
          if (event !== 'endpoint' || !data) return;
          const stream = new URL(response.url as string);
          const url = URL.parse(data, stream.href);
          if (url?.origin !== stream.origin) return end(foreignEndpoint(url));
          this.#messageUrl ??= new MessageUrl(url, stream, this.context.secrets);
          this.#messageUrl.named = url;
          resolve();
        },
      }).then(() => end('The server ended its event stream.'), end);
    });
  }
}

function foreignEndpoint(url: URL | null): PatchbayError {
  const where = url ? `whose origin does not match its own (${url.origin})` : 'that is not a URL';
  const remedy = 'If it is behind a proxy, have it name a relative path.';
  return new PatchbayError('CONNECT_FAILED', `The server names an endpoint for messages ${where}. ${remedy}`);
}
