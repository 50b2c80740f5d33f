import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js';
import type { AuthPlugin } from '../../../src/contracts/auth.js';
import type { TransportConfig } from '../../../src/contracts/config.js';
import type { TransportContext, TransportPlugin } from '../../../src/contracts/transport.js';

/** Streamable HTTP, in either protocol era. */
export class HttpTransportPlugin implements TransportPlugin<'http'> {
  readonly type = 'http';
  readonly #auth: AuthPlugin | undefined;

  constructor(auth?: AuthPlugin) {
    this.#auth = auth;
  }

  async create(config: TransportConfig<'http'>, context: TransportContext): Promise<Transport> {
    const [{ HttpTransport }, { Endpoint }] = await Promise.all([import('./http.js'), import('./endpoint.js')]);
    return new HttpTransport(await Endpoint.open(config, context, this.#auth), context);
  }
}

/** The HTTP+SSE transport of 2024-11-05. */
export class SseTransportPlugin implements TransportPlugin<'sse'> {
  readonly type = 'sse';
  readonly #auth: AuthPlugin | undefined;

  constructor(auth?: AuthPlugin) {
    this.#auth = auth;
  }

  async create(config: TransportConfig<'sse'>, context: TransportContext): Promise<Transport> {
    const [{ SseTransport }, { Endpoint }] = await Promise.all([import('./sse.js'), import('./endpoint.js')]);
    return new SseTransport(await Endpoint.open(config, context, this.#auth), context);
  }
}

export class WebSocketTransportPlugin implements TransportPlugin<'websocket'> {
  readonly type = 'websocket';

  async create(config: TransportConfig<'websocket'>, context: TransportContext): Promise<Transport> {
    const { WebSocketTransport } = await import('./websocket.js');
    return new WebSocketTransport(config, context);
  }
}
