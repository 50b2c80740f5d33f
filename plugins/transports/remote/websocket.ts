import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js';
import { WebSocket } from 'ws';
import type { TransportConfig } from '../../../src/contracts/config.js';
import { NotDeliveredError, PatchbayError } from '../../../src/contracts/errors.js';
import type { TransportContext } from '../../../src/contracts/transport.js';
import { ignore, settledWithin } from '../../../src/support/waiting.js';
import { tooLarge } from '../too-large.js';
import { Address } from './address.js';
import { httpFailure, unreachable } from './failures.js';
import { proxyFor, tunnelAgent } from './proxy.js';
import { FAREWELL_MS, RemoteTransport } from './remote-transport.js';

const SUBPROTOCOL = 'mcp';
/** Pings keep proxies from dropping a quiet socket, and make one whose other end has vanished fail. */
const PING_MS = 30_000;
const NORMAL_CLOSURE = 1000;

/** One message in each WebSocket frame. It follows no redirect. */
export class WebSocketTransport extends RemoteTransport {
  readonly #address: Address;
  readonly #opening = new AbortController();
  #socket: WebSocket | undefined;
  #pings: NodeJS.Timeout | undefined;

  constructor(config: TransportConfig<'websocket'>, context: TransportContext) {
    super(context);
    this.#address = new Address(config, context.secrets);
  }

  async start(): Promise<void> {
    const { url } = this.#address;
    const { signal } = this.#opening;
    const { limits, secrets } = this.context;
    const headers = await this.#address.headers();
    signal.throwIfAborted();
    const proxy = proxyFor(url, secrets);
    const agent = proxy && tunnelAgent(proxy, url, signal);
    const socket = new WebSocket(url, SUBPROTOCOL, { headers, agent, maxPayload: limits.maxMessageBytes });
    this.#socket = socket;
    // Many servers speak MCP without naming the subprotocol, for which `ws` would hang up on them.
    socket.on('upgrade', (response) => (response.headers['sec-websocket-protocol'] ??= SUBPROTOCOL));
    socket.on('message', (data) => this.receive((data as Buffer).toString()));
    await new Promise<void>((resolve, reject) => {
      socket.on('error', (error) => reject(unreachable(url, proxy, error)));
      socket.on('unexpected-response', (_, response) => {
        reject(httpFailure(response));
        socket.terminate();
      });
      socket.on('open', () => resolve(this.#watch(socket)));
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    const socket = this.#socket;
    if (socket?.readyState !== WebSocket.OPEN) throw new NotDeliveredError('The WebSocket is closed.');
    this.track(message);
    await new Promise<void>((resolve, reject) => {
      socket.send(JSON.stringify(message), (error) => (error ? reject(error) : resolve()));
    });
  }

  protected async release(): Promise<void> {
    const socket = this.#socket;
    clearInterval(this.#pings);
    this.#opening.abort();
    if (socket?.readyState === WebSocket.OPEN) {
      socket.close(NORMAL_CLOSURE);
      await settledWithin(new Promise((resolve) => socket.once('close', resolve)), FAREWELL_MS);
    }
    socket?.terminate();
  }

  #watch(socket: WebSocket): void {
    const broken = (message: string, cause?: Error): void =>
      this.lose(new PatchbayError('CONNECT_FAILED', message, { cause }));
    this.#pings = setInterval(() => socket.ping(undefined, undefined, ignore), PING_MS).unref();
    socket.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') this.lose(tooLarge(this.context.limits.maxMessageBytes));
      else broken(`The WebSocket failed: ${error.message}`, error);
    });
    socket.on('close', (code, reason) => {
      broken(`The WebSocket was closed with code ${code}${reason.length > 0 ? `: ${reason.toString()}` : ''}.`);
    });
  }
}
