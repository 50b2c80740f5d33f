import { messageOf } from '../contracts/errors.js';
import { INTERNAL_ERROR } from '../contracts/protocol.js';
import { untilAborted } from '../support/async/waiting.js';
import { type Fields, kindOf, type RpcNotification, type RpcRequest } from './messages.js';
import { RequestTable } from './request-table.js';
import { errorResponse, readRpcError, RpcError } from './rpc-error.js';

interface RpcPeerOptions {
  /** Throws if the message cannot be serialized. */
  send(message: Fields): void;
  /** Returns the result. `signal` aborts on `notifications/cancelled` and on `close`; no response is sent then. */
  onRequest(request: RpcRequest, signal: AbortSignal): unknown;
  onNotification(notification: RpcNotification): void;
}

/** One end of a JSON-RPC connection, with MCP's cancellation in both directions. It does no I/O itself. */
export class RpcPeer {
  readonly #outgoing = new RequestTable<{ resolve(result: unknown): void; reject(error: Error): void }>();
  readonly #incoming = new RequestTable<AbortController>();
  #closeReason: Error | undefined;

  constructor(private readonly options: RpcPeerOptions) {}

  /** Resolves to the result. Rejects with an `RpcError`, or with the reason of `close` or of `signal`. */
  async request(method: string, params?: object, { signal }: { signal?: AbortSignal } = {}): Promise<unknown> {
    if (this.#closeReason) throw this.#closeReason;
    signal?.throwIfAborted();
    const id = this.#outgoing.nextId();
    const response = new Promise((resolve, reject) => {
      this.#outgoing.set(id, { resolve, reject });
      this.options.send({ jsonrpc: '2.0', id, method, params });
    });
    try {
      return await untilAborted(response, signal);
    } finally {
      if (this.#outgoing.take(id)) this.notify('notifications/cancelled', { requestId: id });
    }
  }

  notify(method: string, params?: object): void {
    if (!this.#closeReason) this.options.send({ jsonrpc: '2.0', method, params });
  }

  /** Handles one parsed message. Anything that is not JSON-RPC is ignored. */
  receive(message: unknown): void {
    if (this.#closeReason) return;
    const kind = kindOf(message);
    if (kind === 'request') void this.#answer(message as RpcRequest);
    else if (kind === 'notification') this.#notice(message as RpcNotification);
    else if (kind === 'response') this.#settle(message as Fields);
  }

  /** Rejects the outgoing requests and aborts the incoming ones. */
  close(reason: Error): void {
    this.#closeReason ??= reason;
    for (const controller of this.#incoming.takeAll()) controller.abort();
    for (const pending of this.#outgoing.takeAll()) pending.reject(reason);
  }

  #settle({ id, result, error }: Fields): void {
    const pending = this.#outgoing.take(id);
    if (error) pending?.reject(readRpcError(error));
    else pending?.resolve(result);
  }

  #notice(notification: RpcNotification): void {
    if (notification.method === 'notifications/cancelled') this.#incoming.take(notification.params?.requestId)?.abort();
    else this.options.onNotification(notification);
  }

  async #answer(request: RpcRequest): Promise<void> {
    const { id } = request;
    const controller = new AbortController();
    this.#incoming.set(id, controller);
    let response: Fields;
    try {
      response = { jsonrpc: '2.0', id, result: (await this.options.onRequest(request, controller.signal)) ?? {} };
    } catch (error) {
      response = errorResponse(id, error instanceof RpcError ? error : new RpcError(INTERNAL_ERROR, messageOf(error)));
    }
    if (controller.signal.aborted) return;
    this.#incoming.take(id);
    try {
      this.options.send(response);
    } catch (error) {
      const message = `The server answered, but its answer is too large or too deeply nested to send: ${messageOf(error)}.`;
      this.options.send(errorResponse(id, new RpcError(INTERNAL_ERROR, message)));
    }
  }
}
