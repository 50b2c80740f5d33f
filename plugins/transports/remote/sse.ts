import type { IncomingMessage } from 'node:http';
import {
  asConnectError,
  type HeaderSource,
  NotDeliveredError,
  PatchbayError,
  type TransportConfig,
  type TransportContext,
  type TransportTraits,
} from '../../../src/plugin/index.js';
import type { HeaderMap } from '../../http/address.js';
import { isEventStream, isSuccess, readEvents } from '../../http/bodies.js';
import { notMcp } from '../../http/failures.js';
import { Endpoint } from './endpoint.js';
import type { Outgoing } from './outgoing.js';
import { isHarmlessRefusal, readRefusal } from './refusals.js';
import { RemoteTransport } from './remote-transport.js';

/**
 * HTTP+SSE: one stream carries all that the server says, and names the URL that takes the client's messages. The
 * session lives and dies with that stream, so it is never reopened: the host makes a new connection.
 */
export class SseTransport extends RemoteTransport {
  override readonly traits: TransportTraits;
  readonly #endpoint: Endpoint;
  readonly #postHeaders: HeaderMap = { accept: '*/*', 'content-type': 'application/json' };
  #postUrl: URL | undefined;

  constructor(config: TransportConfig<'sse'>, context: TransportContext, headers?: HeaderSource) {
    super(context);
    this.#endpoint = new Endpoint(config, context, headers);
    this.traits = { login: config };
  }

  async start(): Promise<void> {
    await this.#endpoint.start();
    const headers = { accept: 'text/event-stream', 'cache-control': 'no-cache' };
    const response = await this.#endpoint.request('GET', headers, { isBackground: false });
    if (!isSuccess(response)) await readRefusal(response, { hasSession: false }, this.context.secrets);
    if (!isEventStream(response)) throw notMcp(response.destroy());
    return this.#read(response);
  }

  override setProtocolVersion(version: string): void {
    this.#postHeaders['mcp-protocol-version'] = version;
  }

  protected async write(outgoing: Outgoing): Promise<void> {
    if (!this.#postUrl) throw new NotDeliveredError('The connection is not open.');
    try {
      const response = await this.#endpoint.post(this.#postUrl, this.#postHeaders, outgoing);
      if (isSuccess(response)) response.resume();
      else this.deliver(await readRefusal(response, { id: outgoing.id, hasSession: true }, this.context.secrets));
    } catch (error) {
      if (!isHarmlessRefusal(outgoing.method, error)) throw error;
    }
  }

  protected async release(): Promise<void> {
    this.#endpoint.close();
  }

  /** Resolves once the stream has named the URL for messages, and goes on reading. */
  #read(response: IncomingMessage): Promise<void> {
    return new Promise((resolve, reject) => {
      const end = (reason: unknown): void => {
        const error = asConnectError(reason);
        reject(error);
        this.lose(error);
      };
      readEvents(response, this.context.limits.maxMessageBytes, {
        onEvent: ({ event = 'message', data }) => {
          if (event === 'message') this.receive(data);
          if (event !== 'endpoint') return;
          const { origin, href } = new URL(response.url as string);
          const url = URL.parse(data, href);
          if (url?.origin !== origin) return end(foreignEndpoint(url));
          this.#postUrl = url;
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
