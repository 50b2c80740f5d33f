import type { ClientCapabilities, LoggingLevel } from '@modelcontextprotocol/sdk/types.js';
import { messageOf } from '../../contracts/errors.js';
import {
  CAPABILITIES_KEY,
  INTERNAL_ERROR,
  LOG_LEVEL_KEY,
  SERVER_INFO_KEY,
  SUBSCRIPTION_KEY,
} from '../../contracts/protocol.js';
import { PACKAGE_INFO } from '../../support/mcp/package-info.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import type { ClientSession } from './client-session.js';
import type { GatewayState } from '../relay/gateway-state.js';
import {
  errorResponse,
  type Fields,
  type RequestId,
  RpcError,
  type RpcNotification,
  type RpcRequest,
} from './json-rpc.js';
import { isStatelessMessage, metaOf, withMeta } from './meta.js';
import type { ClientWriter } from './client-writer.js';
import type { Toolbox } from '../catalogue/toolbox.js';

const MAX_SPARE_CONTROLLERS = 256;

/** One watcher stays, so that the signal's listener is not added and removed with each request. */
function reusableController(): AbortController {
  const controller = new AbortController();
  onAbort(controller.signal, ignore);
  return controller;
}

/** One request of a client, from its arrival to its answer or cancellation. */
export class Exchange {
  readonly id: RequestId;
  readonly method: string;
  params: Fields;
  readonly isStateless: boolean;
  onEnd: () => void = ignore;
  readonly #cancellation: AbortController;
  #isOpen = true;

  constructor(
    request: RpcRequest,
    readonly session: ClientSession,
    readonly state: GatewayState,
    readonly writer: ClientWriter,
    readonly bytes: number,
  ) {
    this.#cancellation = session.spareControllers
      ? (session.spareControllers.pop() ?? reusableController())
      : new AbortController();
    this.id = request.id;
    this.method = request.method;
    this.params = request.params ?? {};
    this.isStateless = isStatelessMessage(request);
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  get isListen(): boolean {
    return this.isStateless && this.method === 'subscriptions/listen';
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }

  get toolbox(): Toolbox {
    return this.session.toolboxOn(this.state, this.isStateless);
  }

  get capabilities(): ClientCapabilities {
    return this.isStateless ? (metaOf(this.params)[CAPABILITIES_KEY] as ClientCapabilities) : this.session.capabilities;
  }

  get logLevel(): LoggingLevel | undefined {
    return this.isStateless ? (metaOf(this.params)[LOG_LEVEL_KEY] as LoggingLevel | undefined) : this.session.logLevel;
  }

  /** A handshake-era client may be told more after the answer, as of a task's progress. */
  notify(notification: RpcNotification, key?: unknown): void {
    if (this.#isOpen && this.writer.isOpen) this.writer.notify(notification, key);
    else if (!this.isStateless && !this.signal.aborted) this.session.writer?.notify(notification, key);
  }

  answer(result: Fields): void {
    const complete = this.isStateless
      ? withMeta({ resultType: 'complete', ...result }, { [SERVER_INFO_KEY]: PACKAGE_INFO })
      : result;
    this.#respond({ jsonrpc: '2.0', id: this.id, result: complete });
  }

  fail(error: RpcError): void {
    this.#respond(errorResponse(this.id, error));
  }

  /** It gets no answer, and the work that it began is aborted, also if that has outlasted it. */
  cancel(reason: unknown): void {
    this.#cancellation.abort(reason);
    this.#end();
  }

  /** For just before the answer, if no work that was given the signal goes on. */
  releaseSignal(): void {
    const spares = this.session.spareControllers;
    if (this.#isOpen && spares && spares.length < MAX_SPARE_CONTROLLERS) spares.push(this.#cancellation);
  }

  /** The client has gone, or the gateway is closing. */
  abandon(): void {
    if (this.isListen) this.answer(withMeta({}, { [SUBSCRIPTION_KEY]: this.id }));
    else this.fail(new RpcError(INTERNAL_ERROR, 'The connection to the gateway was closed before the answer came.'));
    this.#cancellation.abort('The client has gone.');
  }

  #respond(response: Fields): void {
    if (!this.#isOpen) return;
    this.writer.release(this);
    try {
      this.writer.send(response);
    } catch (error) {
      const message = `The server answered, but its answer is too large or too deeply nested to send: ${messageOf(error)}.`;
      this.writer.send(errorResponse(this.id, new RpcError(INTERNAL_ERROR, message)));
    }
    this.#end();
  }

  #end(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.writer.release(this);
    // The manager remembers the caller of an abandoned request for long, which must not keep its arguments alive.
    this.params = { _meta: this.params._meta };
    this.session.end(this);
    this.onEnd();
  }
}
