import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocket } from 'ws';
import {
  type BudgetHold,
  callerKey,
  NotDeliveredError,
  PatchbayError,
  settledWithin,
  type TransportConfigs,
  type TransportContext,
} from '../../../src/plugin/index.js';
import { Address, type HeaderMap, HeldSecrets } from '../../http/address.js';
import { agentFor } from '../../http/agents.js';
import { Cookies } from '../../http/cookies.js';
import { httpFailure, isRefusal, unreachable } from '../../http/failures.js';
import { MessageCounter } from '../../http/message-counter.js';
import { proxyFor } from '../../http/proxy.js';
import { followRedirects } from '../../http/redirects.js';
import { ignore, tooLarge } from '../../shared/errors.js';
import { GRACEFUL_CLOSE_MS, type Outgoing, RemoteTransport } from './remote-transport.js';

const SUBPROTOCOL = 'mcp';
/** Pings keep proxies from dropping a quiet socket, and detect a peer that has vanished. */
const PING_MS = 30_000;
const SWITCHING_PROTOCOLS = 101;
const NORMAL_CLOSURE = 1000;
const CONTROL_HEADER_BYTES = 2;
/** A message in the socket's buffer cannot be cancelled, so above this size messages wait in the transport. */
const MAX_BUFFERED_BYTES = 64 * 1024;

export class WebSocketTransport extends RemoteTransport {
  readonly #address: Address;
  readonly #held = new HeldSecrets(this.context.secrets);
  readonly #closing = new AbortController();
  /** The messages that wait for a slow server, each with the function that settles its `send`. */
  readonly #waiting = new Map<Outgoing, (error?: Error) => void>();
  /** The front of `#waiting`, reversed. Iterating the map for each flush would have to skip its deleted entries. */
  #front: Outgoing[] = [];
  #socket: WebSocket | undefined;
  #socketHold: BudgetHold | undefined;
  #pings: NodeJS.Timeout | undefined;

  constructor(config: TransportConfigs['websocket'], context: TransportContext, headers = config.headers) {
    super(context);
    this.#address = new Address({ url: config.url, headers }, context.secrets, context.clientInfo);
  }

  async start(): Promise<void> {
    const cookies = Cookies.of(this.context);
    // A start that a rate limit has refused is repeated.
    this.#socketHold?.release();
    this.#socketHold = await this.context.budget?.holdSocket();
    if (this.isClosed) this.#socketHold?.release();
    const response = await followRedirects(this.#address.url, 'GET', async (url) => {
      const headers = { ...(await this.#address.headers(this.#held)) };
      const owner = callerKey(headers);
      cookies.addTo(headers, url, () => owner, this.#held);
      const answer = await this.#connect(url, headers);
      if (answer.headers['set-cookie']) await cookies.store(url, owner, answer.headers['set-cookie']);
      return answer;
    });
    if (response.statusCode !== SWITCHING_PROTOCOLS) throw httpFailure(response);
  }

  protected write(outgoing: Outgoing): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#waiting.set(outgoing, (error) => (error ? reject(error) : resolve()));
      outgoing.canceller.during(() => this.#waiting.delete(outgoing));
      this.#flush();
    });
  }

  protected async release(): Promise<void> {
    const socket = this.#socket;
    clearInterval(this.#pings);
    if (socket?.readyState === WebSocket.OPEN) {
      socket.close(NORMAL_CLOSURE);
      await settledWithin(new Promise((resolve) => socket.once('close', resolve)), GRACEFUL_CLOSE_MS);
    }
    socket?.terminate();
    this.#closing.abort();
    this.#flush();
    this.#held.release();
    this.#socketHold?.release();
  }

  /** Resolves to the server's response, whether or not it has opened the WebSocket. */
  async #connect(url: URL, headers: HeaderMap): Promise<IncomingMessage> {
    const { limits, secrets, guard, budget } = this.context;
    const { signal } = this.#closing;
    const proxy = proxyFor(url, secrets);
    const agent = await agentFor({ url, guard, signal }, proxy);
    if (this.isClosed) throw new NotDeliveredError('The WebSocket is closed.');
    // What a compressed message takes could not be counted as it arrives.
    const perMessageDeflate = budget === undefined;
    const socket = new WebSocket(url, SUBPROTOCOL, {
      headers,
      agent,
      maxPayload: limits.maxMessageBytes,
      perMessageDeflate,
    });
    this.#socket = socket;
    return new Promise((resolve, reject) => {
      socket.on('error', (error) => reject(isRefusal(error) ? error : unreachable(url, proxy, error)));
      socket.on('unexpected-response', (_, response) => {
        resolve(response);
        socket.terminate();
      });
      socket.on('upgrade', (response) => {
        // Many servers do not confirm the subprotocol, and `ws` would then close the connection.
        response.headers['sec-websocket-protocol'] ??= SUBPROTOCOL;
        socket.on('open', () => {
          this.#read(socket, response.socket);
          this.#watch(socket);
          resolve(response);
        });
      });
    });
  }

  #flush(): void {
    const socket = this.#socket?.readyState === WebSocket.OPEN ? this.#socket : undefined;
    while (this.#waiting.size > 0 && (socket?.bufferedAmount ?? 0) <= MAX_BUFFERED_BYTES) {
      if (this.#front.length === 0) this.#front = [...this.#waiting.keys()].reverse();
      const outgoing = this.#front.pop()!;
      const settle = this.#waiting.get(outgoing);
      if (!settle) continue;
      this.#waiting.delete(outgoing);
      outgoing.isWritten = socket !== undefined;
      if (!socket) settle(new NotDeliveredError('The WebSocket is closed.'));
      socket?.send(outgoing.body as string, (error) => {
        settle(error);
        this.#flush();
      });
    }
  }

  #read(socket: WebSocket, raw: Socket): void {
    const counter = new MessageCounter(this.context.budget);
    let unfinished = 0;
    let controlBytes = 0;
    let hasMessageEnded = false;
    const count = (change: number): void => {
      const refusal = counter.count((unfinished = Math.max(0, unfinished + change)));
      if (!refusal) return;
      this.disconnect(refusal);
      socket.terminate();
    };
    // A control frame may come between the parts of a message.
    const forgetFrame = ({ length }: Buffer): void => void (controlBytes += length + CONTROL_HEADER_BYTES);
    // This runs after the library's own listener, so a chunk in which a message has ended is not counted.
    raw.on('data', ({ length }: Buffer) => {
      count(hasMessageEnded ? 0 : length - controlBytes);
      hasMessageEnded = false;
      controlBytes = 0;
    });
    socket
      .on('ping', forgetFrame)
      .on('pong', forgetFrame)
      .on('close', () => counter.reset());
    socket.on('message', (data) => {
      unfinished = 0;
      hasMessageEnded = true;
      counter.reset();
      this.receive((data as Buffer).toString());
    });
  }

  #watch(socket: WebSocket): void {
    const broken = (message: string, cause?: Error): void =>
      this.disconnect(new PatchbayError('CONNECT_FAILED', message, { cause }));
    this.#pings = setInterval(() => socket.ping(undefined, undefined, ignore), PING_MS).unref();
    socket.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH')
        this.disconnect(tooLarge(this.context.limits.maxMessageBytes));
      else broken(`The WebSocket failed: ${error.message}`, error);
    });
    socket.on('close', (code, reason) => {
      const closed = `The WebSocket was closed with code ${code}`;
      if (reason.length === 0 || this.isClosed) return broken(`${closed}.`);
      const explained = `${closed}: ${reason.toString()}.`;
      if (this.context.isShared) this.context.logger.warn(explained);
      broken(this.context.isShared ? `${closed}.` : explained);
    });
  }
}
