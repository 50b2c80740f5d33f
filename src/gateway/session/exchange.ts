import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { messageOf } from '../../contracts/errors.js';
import { EVENT_STREAM_METHOD, INTERNAL_ERROR, SUBSCRIPTION_KEY } from '../../contracts/protocol.js';
import type { Fields, RequestId, RpcNotification, RpcRequest } from '../../rpc/messages.js';
import { errorResponse, RpcError } from '../../rpc/rpc-error.js';
import type { WorkOwner } from '../../support/async/turns.js';
import { andThen, ignore, onAbort } from '../../support/async/waiting.js';
import type { Hold } from '../../support/budget/hold.js';
import type { ClientSession, IncomingRequest } from './client-session.js';
import type { ClientWriter } from './client-writer.js';
import { withMeta } from './meta.js';
import { overBudget } from './refusals.js';

const MAX_SPARE_CONTROLLERS = 256;

/** A session of protocol 2025-11-25 and earlier has these for all of its requests. A stateless request has its own. */
type RequestSettings = Readonly<Pick<ClientSession, 'capabilities' | 'logLevel' | 'forwardsLogs'>>;

/** The part of `ClientEra` that shared code uses: it finds a request's settings and formats messages. */
export interface EraRules {
  /** The method that stays open to carry notifications. */
  readonly listenMethod?: string;
  /** The session, if the client may be sent messages outside its open requests. */
  pushTarget(session: ClientSession): ClientSession | undefined;
  settingsOf(params: Fields, session: ClientSession): RequestSettings;
  /** The fields that tell a client how long it may cache a result, given the server's `ttlMs` if there is one. */
  cacheFields(ttlMs?: unknown): Fields;
  formatResult(result: Fields): Fields;
  formatStructuredContent(content: unknown, schema: Tool['outputSchema']): unknown;
  /** For a server's error that has a code of its own. `generic` reports the same failure with the gateway's code. */
  formatServerError(error: RpcError, generic: RpcError): RpcError;
}

/** One watcher stays attached, so that the signal's listener is not added and removed with each request. */
function reusableController(): AbortController {
  const controller = new AbortController();
  onAbort(controller.signal, ignore);
  return controller;
}

/** One request of a client, from its arrival to its response or cancellation. */
export class Exchange implements IncomingRequest, WorkOwner {
  readonly id: RequestId;
  readonly method: string;
  params: Fields;
  readonly settings: RequestSettings;
  onEnd: () => void = ignore;
  readonly #cancellation: AbortController;
  #isOpen = true;

  constructor(
    request: RpcRequest,
    readonly era: EraRules,
    readonly session: ClientSession,
    readonly writer: ClientWriter,
    /** What the request takes of the budget. Work that outlives the response retains it. */
    readonly hold: Hold,
  ) {
    this.#cancellation = session.spareControllers
      ? (session.spareControllers.pop() ?? reusableController())
      : new AbortController();
    this.id = request.id;
    this.method = request.method;
    this.params = request.params ?? {};
    this.settings = era.settingsOf(this.params, session);
  }

  get isOpen(): boolean {
    return this.#isOpen;
  }

  get isStream(): boolean {
    return this.method === this.era.listenMethod || this.method === EVENT_STREAM_METHOD;
  }

  get caller(): ClientSession {
    return this.session;
  }

  get signal(): AbortSignal {
    return this.#cancellation.signal;
  }

  /** After the response, as for a task's progress, the notification goes to the session if the era allows that. */
  notify(notification: RpcNotification, key?: unknown): void {
    if (this.#isOpen && this.writer.isOpen) this.writer.notify(notification, key);
    else if (!this.signal.aborted) this.era.pushTarget(this.session)?.writer?.notify(notification, key);
  }

  answer(result: Fields): void {
    this.#respond({ jsonrpc: '2.0', id: this.id, result: this.era.formatResult(result) });
  }

  fail(error: RpcError): void {
    this.#respond(errorResponse(this.id, error));
  }

  /** This also aborts work that has outlived the response, such as a suspended call. */
  cancel(reason: unknown): void {
    this.#cancellation.abort(reason);
    this.#end();
  }

  abandon(): void {
    if (this.method === this.era.listenMethod) this.answer(withMeta({}, { [SUBSCRIPTION_KEY]: this.id }));
    else this.fail(new RpcError(INTERNAL_ERROR, 'The connection to the gateway was closed before the answer came.'));
    // A session may have thousands of requests, and each abort is passed on to a server.
    void andThen(this.session.budget.step(), () => this.#cancellation.abort('The client has gone.'));
  }

  /** Lets a later request reuse the signal. Call it just before the response, and only if nothing still holds it. */
  releaseSignal(): void {
    const spares = this.session.spareControllers;
    if (this.#isOpen && spares && spares.length < MAX_SPARE_CONTROLLERS) spares.push(this.#cancellation);
  }

  #respond(response: Fields): void {
    if (!this.#isOpen) return;
    this.writer.flushHeld(this);
    try {
      this.writer.send(this.writer.hasRoomFor(response) ? response : errorResponse(this.id, this.#droppedAnswer()));
    } catch (error) {
      const message = `The server answered, but its answer is too large or too deeply nested to send: ${messageOf(error)}.`;
      this.writer.send(errorResponse(this.id, new RpcError(INTERNAL_ERROR, message)));
    }
    this.#end();
  }

  #droppedAnswer(): RpcError {
    const { message } = this.session.budget.refusal('bytes', 0);
    return overBudget({ message: `The request was served, but its answer was dropped. ${message}` });
  }

  #end(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.writer.flushHeld(this);
    // The manager keeps a cancelled request's callbacks for a long time. They must not keep its arguments alive.
    this.params = { _meta: this.params._meta };
    this.hold.release();
    this.session.remove(this);
    this.onEnd();
  }
}
