import type { ClientCapabilities, LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import { INTERNAL_ERROR, MAX_OPEN_QUESTIONS } from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import { ChangeFeed } from '../relay/change-feed.js';
import type { Exchange } from './exchange.js';
import type { GatewayState } from '../relay/gateway-state.js';
import { type Fields, RpcError, type RpcNotification, type RpcRequest } from './json-rpc.js';
import type { ClientWriter } from './client-writer.js';
import type { Toolbox } from '../catalogue/toolbox.js';

const MAX_OPEN_REQUESTS = 10_000;
const MAX_LISTENS = 1000;
const MAX_OPEN_BYTES = 64 * 1024 * 1024;

/** The requests of a client that wait for an answer, other than listen streams. */
export interface Load {
  requests: number;
  bytes: number;
}

export function isBusy({ requests, bytes }: Load): boolean {
  return requests >= MAX_OPEN_REQUESTS || bytes >= MAX_OPEN_BYTES;
}

/** One client: a connection on a pair of streams, an HTTP session, or a single stateless HTTP request. */
export class ClientSession {
  readonly load: Load = { requests: 0, bytes: 0 };
  /** From `initialize`. A stateless request brings its own. */
  capabilities: ClientCapabilities = {};
  logLevel: LoggingLevel | undefined;
  /** Set while `initialize` is being answered, since later requests wait for it. */
  initializing: Promise<unknown> | undefined;
  /** For messages that belong to no open request. */
  writer: ClientWriter | undefined;
  onLoadChange: () => void = ignore;
  onNotification: (notification: RpcNotification) => void = ignore;
  /** Whether it gets every log of the servers, so that a request need not pass on its own. */
  hearsAllLogs = false;
  isInitialized = false;
  /**
   * On Node 20, making and collecting an AbortSignal is a third of the cost of a relayed call. So they are used again
   * where no application's middleware could have kept one.
   */
  spareControllers: AbortController[] | undefined;
  readonly #open = new Set<Exchange>();
  readonly #openById = new Map<unknown, Exchange>();
  readonly #asked = new Map<unknown, (response: Fields) => void>();
  #lastAskedId = 0;
  #isClosed = false;
  #bound: { state: GatewayState; toolbox: Toolbox } | undefined;
  #feed: ChangeFeed | undefined;
  readonly #ending = new AbortController();

  constructor(
    readonly tenant: string | undefined,
    /** Given to the manager with each request. It also tells this client's requests from those of others. */
    readonly context: unknown,
  ) {}

  /** Aborts when the session has been closed. */
  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  get isAwaitingAnswers(): boolean {
    return this.#asked.size > 0;
  }

  get hasTooManyListens(): boolean {
    return this.#open.size - this.load.requests > MAX_LISTENS;
  }

  /** The changes that a handshake-era client hears of. */
  get feed(): ChangeFeed {
    this.#feed ??= new ChangeFeed((notification, key) => this.writer?.notify(notification, key));
    return this.#feed;
  }

  /** A tenant's manager may have been closed and opened again since the last request. */
  toolboxOn(state: GatewayState, isStateless: boolean): Toolbox {
    if (this.#bound?.state !== state) {
      this.#bound = { state, toolbox: state.createToolbox(isStateless) };
      this.#feed?.follow(state, this.#bound.toolbox);
    }
    return this.#bound.toolbox;
  }

  begin(exchange: Exchange): void {
    this.#open.add(exchange);
    this.#openById.set(exchange.id, exchange);
    this.#count(exchange, 1);
  }

  end(exchange: Exchange): void {
    this.#open.delete(exchange);
    if (this.#openById.get(exchange.id) === exchange) this.#openById.delete(exchange.id);
    this.#count(exchange, -1);
    this.onLoadChange();
  }

  cancel(id: unknown, reason: unknown): void {
    this.#openById.get(id)?.cancel(reason);
  }

  /** Sends a request to a handshake-era client, on `preferred` while that is open. An abort withdraws it. */
  ask(request: RpcNotification, signal: AbortSignal, preferred?: ClientWriter): Promise<Fields> {
    return new Promise((resolve, reject) => {
      const writer = preferred?.isOpen ? preferred : this.writer;
      signal.throwIfAborted();
      if (!writer?.isOpen || this.isClosed) throw new RpcError(INTERNAL_ERROR, 'The client has no stream open.');
      if (this.#asked.size >= MAX_OPEN_QUESTIONS) throw new RpcError(INTERNAL_ERROR, 'The client is not answering.');
      const id = ++this.#lastAskedId;
      const message: RpcRequest = { id, ...request };
      writer.notify(message, message);
      const stopWatching = onAbort(signal, () => {
        this.#asked.delete(id);
        const withdrawal = { method: 'notifications/cancelled', params: { requestId: id } };
        if (!writer.withdraw(message)) (writer.isOpen ? writer : this.writer)?.notify(withdrawal, withdrawal);
        reject(signal.reason);
      });
      this.#asked.set(id, ({ result, error }) => {
        this.#asked.delete(id);
        stopWatching();
        if (isRecord(result)) return resolve(result);
        const { code, message = 'The client gave no answer.', data } = isRecord(error) ? error : ({} as Fields);
        reject(new RpcError(typeof code === 'number' ? code : INTERNAL_ERROR, String(message), data));
      });
      this.onLoadChange();
    });
  }

  readonly announceCompletion = (elicitationId: string): void =>
    this.writer?.notify({ method: 'notifications/elicitation/complete', params: { elicitationId } }, elicitationId);

  takeAnswer(response: Fields): void {
    this.#asked.get(response.id)?.(response);
  }

  /** Cancels the open requests. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#feed?.close();
    for (const exchange of this.#open) exchange.abandon();
    for (const answer of this.#asked.values()) answer({});
    this.#ending.abort('The session has ended.');
  }

  #count({ isListen, bytes }: Exchange, sign: 1 | -1): void {
    if (isListen) return;
    this.load.requests += sign;
    this.load.bytes += sign * bytes;
  }
}
