import type { IncomingMessage } from 'node:http';
import { SSEClientTransport } from '@modelcontextprotocol/client';
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { asConnectError, PatchbayError } from '../../../src/contracts/errors.js';
import type { TransportContext } from '../../../src/contracts/transport.js';
import { untilAborted } from '../../../src/support/waiting.js';
import { isEventStream, isSuccess, readEvents } from './bodies.js';
import { draftOf, type Endpoint, handOver, isRedirect, mannerOf } from './endpoint.js';
import { httpFailure, notMcp } from './failures.js';
import { isHarmlessRefusal, readRefusal } from './refusals.js';
import { RemoteTransport } from './remote-transport.js';

/**
 * HTTP+SSE: one stream carries all that the server says, and names the URL that takes the client's messages. The
 * session lives and dies with that stream, so it is never reopened: the host makes a new connection.
 */
export class SseTransport extends RemoteTransport {
  readonly #endpoint: Endpoint;
  readonly #sdk: SSEClientTransport;
  readonly #ending = new AbortController();
  #redirect: IncomingMessage | undefined;

  constructor(endpoint: Endpoint, context: TransportContext) {
    super(context);
    this.#endpoint = endpoint;
    this.#sdk = new SSEClientTransport(endpoint.url, {
      fetch: (url, init) =>
        init?.method === 'POST' ? this.#post(url, init) : this.#open(url, init).catch((error) => this.#end(error)),
    });
  }

  async start(): Promise<void> {
    await untilAborted(this.#sdk.start(), this.#ending.signal).catch((error: unknown) =>
      this.#end(this.#redirect ? httpFailure(this.#redirect) : error),
    );
  }

  setProtocolVersion(version: string): void {
    this.#sdk.setProtocolVersion(version);
  }

  send(message: JSONRPCMessage): Promise<void> {
    return this.#sdk.send(message as Parameters<SSEClientTransport['send']>[0]);
  }

  protected async release(): Promise<void> {
    this.#ending.abort(new PatchbayError('CLOSED', 'The connection was closed.'));
    await this.#sdk.close();
    this.#endpoint.close();
  }

  #end(error: unknown): never {
    const reason = asConnectError(error);
    this.#ending.abort(reason);
    this.lose(reason);
    throw reason;
  }

  /** The SDK is shown only the event that names the URL, which it checks. `Endpoint.exchange` says why. */
  async #open(url: string | URL, init: RequestInit | undefined): Promise<Response> {
    const { limits, secrets } = this.context;
    this.#redirect = undefined;
    const response = await this.#endpoint.request(url, draftOf(init), { isRepeatable: true, isBackground: false });
    if (isRedirect(response)) return handOver((this.#redirect = response));
    if (!isSuccess(response)) await readRefusal(response, { hasSession: false }, secrets);
    if (!isEventStream(response)) throw notMcp(response.destroy());

    const start = (shown: ReadableStreamDefaultController<Uint8Array>): Promise<never> =>
      readEvents(response, limits.maxMessageBytes, {
        onEvent: ({ event = 'message', data }) => {
          if (event === 'message') this.receive(data);
          if (event !== 'endpoint' || this.isClosed) return;
          shown.enqueue(Buffer.from(`event: endpoint\ndata: ${data.replaceAll('\n', '')}\n\n`));
        },
      })
        .then(() => new Error('The server ended its event stream.'), asConnectError)
        .then((reason) => this.#end(reason));
    return new Response(new ReadableStream({ start }), { headers: { 'content-type': 'text/event-stream' } });
  }

  async #post(url: string | URL, init: RequestInit): Promise<Response> {
    const message = JSON.parse(init.body as string) as JSONRPCMessage;
    const call = this.track(message);
    try {
      const response = await this.#endpoint.request(url, draftOf(init), mannerOf(message, call?.stopper));
      if (isRedirect(response)) return handOver(response);
      if (isSuccess(response)) response.resume();
      else this.deliver(await readRefusal(response, { id: call?.id, hasSession: true }, this.context.secrets));
    } catch (error) {
      if (this.failsSend(call) && !isHarmlessRefusal(message, error)) throw error;
    }
    return new Response(null, { status: 202 });
  }
}
