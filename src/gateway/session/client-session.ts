import type { ClientCapabilities, LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import type { Logger } from 'winston';
import { messageOf } from '../../contracts/errors.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { INTERNAL_ERROR, MAX_OPEN_INPUT_REQUESTS } from '../../contracts/protocol.js';
import type { Fields, RequestId, RpcNotification, RpcRequest } from '../../rpc/messages.js';
import { RequestTable } from '../../rpc/request-table.js';
import { RpcError, readRpcError } from '../../rpc/rpc-error.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import type { TenantBudget } from '../../support/budget/budget.js';
import { isRecord } from '../../support/json/json.js';
import { oneLine } from '../../support/text/text.js';
import type { ClientWriter } from './client-writer.js';

export interface IncomingRequest {
  readonly id: RequestId;
  /** A stream of notifications stays open by design, so it does not keep a session from being idle. */
  readonly isStream: boolean;
  /** Aborts the work and sends no response. */
  cancel(reason: unknown): void;
  /** Sends a final response and aborts the work, because the session is closing. */
  abandon(): void;
}

/** One client: a connection on a pair of streams, an HTTP session, or a single stateless HTTP request. */
export class ClientSession {
  capabilities: ClientCapabilities = {};
  /** The version that `initialize` agreed on. */
  protocolVersion: string | undefined;
  logLevel: LoggingLevel | undefined;
  /** Whether each request forwards the logs that it causes. False if the client already gets every server's logs. */
  forwardsLogs = true;
  /** Set while `initialize` is being answered. Later requests wait for it. */
  initializing: Promise<unknown> | undefined;
  isInitialized = false;
  /** Carries the messages that belong to no open request. */
  writer: ClientWriter | undefined;
  /** Called when a client's request ends, and when a request is sent to the client. */
  onLoadChange: () => void = ignore;
  onNotification: (notification: RpcNotification) => void = ignore;
  /**
   * On Node 20, creating and collecting an AbortSignal is a third of the cost of a relayed call. So controllers are
   * reused, but only in `patchbay serve`, where no application's middleware could have kept a signal.
   */
  spareControllers: AbortController[] | undefined;
  readonly #incoming = new RequestTable<IncomingRequest>();
  /** Open requests whose id the client has used again. They cannot be cancelled by id. */
  readonly #shadowed = new Set<IncomingRequest>();
  readonly #outgoing = new RequestTable<(response: Fields) => void>();
  readonly #ending = new AbortController();
  readonly ended: AbortSignal = this.#ending.signal;
  #provider: McpProvider | undefined;
  #stopWatchingProvider = ignore;
  #openRequests = 0;
  #isClosed = false;

  constructor(
    readonly tenant: string | undefined,
    /** Whom the client's access token names. No other user can reach its tasks or suspended calls. */
    readonly user: string | undefined,
    /** Passed to the manager with each request. Its identity tells this client's requests from those of others. */
    readonly context: object,
    readonly logger: Logger,
    readonly budget: TenantBudget,
  ) {}

  /** The provider of an HTTP session's latest request. Each request may have another toolset. */
  get provider(): McpProvider | undefined {
    return this.#provider;
  }

  /** A session outlasts a manager that its pool closes, and must not keep it in memory after `closed` has aborted. */
  useProvider(provider: McpProvider, closed: AbortSignal): void {
    if (provider === this.#provider || this.#isClosed) return;
    this.#stopWatchingProvider();
    this.#provider = provider;
    this.#stopWatchingProvider = onAbort(closed, this.#forgetProvider);
  }

  readonly #forgetProvider = (): void => {
    this.#provider = undefined;
    this.#stopWatchingProvider = ignore;
  };

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** Whether no request is open, apart from streams. */
  get isIdle(): boolean {
    return this.#openRequests === 0;
  }

  /** False while the gateway awaits a response from the client, since it would never be read. */
  get mayBePaused(): boolean {
    return this.#outgoing.size === 0;
  }

  add(request: IncomingRequest): void {
    const namesake = this.#requestWith(request.id);
    if (namesake) this.#shadowed.add(namesake);
    this.#incoming.set(request.id, request);
    if (!request.isStream) this.#openRequests++;
  }

  remove(request: IncomingRequest): void {
    if (this.#shadowed.size === 0 || !this.#shadowed.delete(request)) this.#incoming.take(request.id);
    if (!request.isStream) this.#openRequests--;
    this.onLoadChange();
  }

  /** Sends a request to the client, on `preferred` if that is open. When `signal` aborts, the request is cancelled. */
  request(request: RpcNotification, signal: AbortSignal, preferred?: ClientWriter): Promise<Fields> {
    return new Promise((resolve, reject) => {
      const writer = preferred?.isOpen ? preferred : this.writer;
      signal.throwIfAborted();
      if (!writer?.isOpen || this.isClosed) throw new RpcError(INTERNAL_ERROR, 'The client has no stream open.');
      if (this.#outgoing.size >= MAX_OPEN_INPUT_REQUESTS)
        throw new RpcError(INTERNAL_ERROR, 'The client is not answering.');
      const id = this.#outgoing.nextId();
      const message: RpcRequest = { id, ...request };
      writer.notify(message, message);
      const stopWatching = onAbort(signal, () => {
        this.#outgoing.take(id);
        const cancelled = { method: 'notifications/cancelled', params: { requestId: id } };
        if (!writer.discardHeld(message)) (writer.isOpen ? writer : this.writer)?.notify(cancelled, cancelled);
        reject(signal.reason);
      });
      this.#outgoing.set(id, ({ result, error }) => {
        stopWatching();
        if (isRecord(result)) resolve(result);
        else reject(readRpcError(error ?? 'The client gave no answer.'));
      });
      this.onLoadChange();
    });
  }

  readonly notifyElicitationComplete = (elicitationId: string): void =>
    this.writer?.notify({ method: 'notifications/elicitation/complete', params: { elicitationId } }, elicitationId);

  receiveResponse(response: Fields): void {
    this.#outgoing.take(response.id)?.(response);
  }

  receiveNotification(notification: RpcNotification): void {
    const { method, params } = notification;
    if (method !== 'notifications/cancelled') return this.onNotification(notification);
    this.#requestWith(params?.requestId)?.cancel(params?.reason ?? 'The client cancelled the request.');
  }

  /** Logs a problem that the operator cannot fix, such as a client's malformed message. */
  debug(error: unknown): void {
    this.logger.debug(`Gateway: ${oneLine(messageOf(error))}`);
  }

  closeOn(signal: AbortSignal): this {
    const stopWatching = onAbort(signal, () => this.close());
    onAbort(this.ended, stopWatching);
    return this;
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const request of [...this.#shadowed, ...this.#incoming.values]) request.abandon();
    for (const settle of this.#outgoing.takeAll()) settle({});
    this.#ending.abort('The session has ended.');
    this.#stopWatchingProvider();
  }

  /** A client's ids `1` and `"1"` are different requests. */
  #requestWith(id: unknown): IncomingRequest | undefined {
    return this.#incoming.has(id) ? this.#incoming.get(id) : undefined;
  }
}
