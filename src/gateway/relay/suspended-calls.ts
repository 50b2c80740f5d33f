import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { firstValueFrom, Subject } from 'rxjs';
import type { HandlerContext } from '../../contracts/handlers.js';
import { INTERNAL_ERROR, MAX_OPEN_INPUT_REQUESTS } from '../../contracts/protocol.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { onAbort } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';
import { unusedName } from '../../support/text/text.js';
import type { Exchange } from '../session/exchange.js';
import { ExpiringMap } from '../session/expiring-map.js';
import { invalidParams } from '../session/parsing.js';
import { CallAccess } from './call-access.js';
import { RelayedCall } from './relayed-call.js';

/** How long a client has to come back with its input responses. */
const INPUT_WAIT_MS = 10 * 60_000;

/** A call whose client cannot be sent requests. The server's requests wait here until the client brings responses. */
export class ResumableCall extends RelayedCall {
  readonly inputChanges$ = new Subject<void>();
  readonly #waiting = new Map<string, { request: RpcNotification; resolve: (response: Fields) => void }>();
  #unnamed = 0;

  get needsInput(): boolean {
    return this.#waiting.size > 0;
  }

  get inputRequests(): Record<string, RpcNotification> {
    return Object.fromEntries([...this.#waiting].map(([key, { request }]) => [key, request]));
  }

  /** The request keeps the server's own key, if it has one that is not in use. */
  override requestClient({ method, params = {} }: RpcNotification, context: HandlerContext): Promise<Fields> {
    const { signal } = context;
    // Protocol 2026-07-28 has no ids for elicitations.
    const { elicitationId: _id, ...rest } = params;
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      if (this.#waiting.size >= MAX_OPEN_INPUT_REQUESTS)
        throw new RpcError(INTERNAL_ERROR, `${MAX_OPEN_INPUT_REQUESTS} requests already await an answer.`);
      const key = unusedName(context.key ?? `question-${++this.#unnamed}`, (name) => this.#waiting.has(name));
      const settle = (response: Fields | undefined): void => {
        stopWatching();
        if (response) resolve(response);
        else reject(signal.reason);
        this.#waiting.delete(key);
        this.inputChanges$.next();
      };
      const stopWatching = onAbort(signal, () => settle(undefined));
      this.#waiting.set(key, { request: { method, params: rest }, resolve: settle });
      this.inputChanges$.next();
    });
  }

  /** Ignores a response that is malformed, or for which no request waits. */
  provideInput(responses: unknown): void {
    for (const [key, response] of Object.entries(isRecord(responses) ? responses : {})) {
      if (isRecord(response)) this.#waiting.get(key)?.resolve(response);
    }
  }
}

interface RunningCall {
  readonly call: ResumableCall;
  readonly result: Promise<Fields>;
  /** The method, name and arguments, which the client must repeat to resume the call. */
  readonly identity: unknown;
  /** Set when the call is first suspended. */
  access?: CallAccess;
}

/**
 * In protocol 2026-07-28, a client gets a server's requests as an `input_required` result, and repeats its own request
 * with the responses. The call to the server stays open meanwhile, so that it is confirmed and run only once.
 */
export class SuspendedCalls {
  /** By their unguessable, single-use `requestState`. */
  readonly #suspended = new ExpiringMap<unknown, RunningCall>(({ call }) =>
    call.origin.cancel('The client did not answer.'),
  );

  constructor(private readonly keepOpenDuring: (work: Promise<unknown>) => void) {}

  /** Starts a call with `send`, or resumes the one that the request names. Resolves when it ends or needs input. */
  async serve(asked: ResumableCall, send: (call: ResumableCall) => Promise<Fields>): Promise<Fields> {
    const exchange = asked.origin;
    const { requestState, inputResponses } = exchange.params;
    const running = requestState === undefined ? this.#start(asked, send) : await this.#resume(asked);
    const { call, result } = running;
    // A client that knows what will be asked may send the responses with its first request.
    let earlyResponses = requestState === undefined ? inputResponses : undefined;
    while (!call.needsInput) {
      const outcome = await Promise.race([result, firstValueFrom(call.inputChanges$)]);
      if (outcome) return outcome;
      // Wait for the other requests of this round, which arrive one by one.
      await nextTurn();
      call.provideInput(earlyResponses);
      earlyResponses = undefined;
    }
    exchange.signal.throwIfAborted();
    return { resultType: 'input_required', inputRequests: call.inputRequests, requestState: this.#suspend(running) };
  }

  close(): void {
    while (this.#suspended.expireOldest());
  }

  #start(call: ResumableCall, send: (call: ResumableCall) => Promise<Fields>): RunningCall {
    const result = send(call);
    this.keepOpenDuring(result);
    return { call, result, identity: identityOf(call.origin) };
  }

  #suspend(running: RunningCall): string {
    const requestState = randomUUID();
    const { call, result } = running;
    const { hold, session } = call.origin;
    if (!running.access) {
      const release = hold.retain();
      result.then(release, release);
    }
    running.access ??= new CallAccess(call);
    this.#suspended.add(requestState, running, INPUT_WAIT_MS);
    // Abandoned calls must leave room for new ones. Each may hold a socket, its own request and one of its server's.
    const limit = Math.min(session.budget.maxOf('requests') / 4, session.budget.maxOf('sockets') / 2);
    if (this.#suspended.size > Math.ceil(limit)) this.#suspended.expireOldest();
    return requestState;
  }

  async #resume(asked: RelayedCall): Promise<RunningCall> {
    const exchange = asked.origin;
    const { requestState, inputResponses } = exchange.params;
    const running = this.#suspended.get(requestState);
    const isOwn =
      running && isDeepStrictEqual(running.identity, identityOf(exchange)) && (await running.access?.allows(asked));
    // Another request may have used it during the check.
    if (!isOwn || !this.#suspended.get(requestState))
      throw invalidParams('The requestState has expired, was used, or belongs to another request.');
    this.#suspended.delete(requestState);
    running.call.exchange = exchange;
    onAbort(exchange.signal, () => running.call.origin.cancel(exchange.signal.reason));
    running.call.provideInput(inputResponses);
    return running;
  }
}

function identityOf({ method, params: { name, uri, arguments: args = {} } }: Exchange): unknown {
  return { method, name, uri, args };
}
