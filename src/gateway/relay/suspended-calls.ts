import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { firstValueFrom } from 'rxjs';
import { onAbort } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { type Fields, invalidParams } from '../session/json-rpc.js';
import { RelayedCall } from './relayed-call.js';

/** How long a stateless client has to come back with its answers. */
const ANSWER_WAIT_MS = 10 * 60_000;
const MAX_PARKED = 1000;

type Send = (call: RelayedCall) => Promise<Fields>;

/** Serves a request by a call to a server, which may ask the client for input on the way. */
export function relay(exchange: Exchange, send: Send): Promise<Fields> {
  return exchange.isStateless ? exchange.state.suspendedCalls.serve(exchange, send) : send(new RelayedCall(exchange));
}

interface Running {
  readonly call: RelayedCall;
  readonly result: Promise<Fields>;
  readonly subject: unknown;
}

/**
 * A stateless client cannot be asked anything during a request. It is handed the server's requests as a result, and
 * repeats its own with the answers. The call stays open meanwhile, so that it is confirmed and run once.
 */
export class SuspendedCalls {
  /** By their unguessable, single-use `requestState`. */
  readonly #parked = new Map<string, Running & { readonly expiry: NodeJS.Timeout }>();

  async serve(exchange: Exchange, send: Send): Promise<Fields> {
    const { requestState } = exchange.params;
    let { inputResponses } = exchange.params;
    const running = requestState === undefined ? start(exchange, send) : this.#resume(exchange);
    const { call, result } = running;
    const { inputRequests } = call;
    if (requestState !== undefined) {
      inputRequests.answer(inputResponses);
      inputResponses = undefined;
    }
    while (inputRequests.size === 0) {
      const outcome = await Promise.race([result, firstValueFrom(inputRequests.changes$)]);
      if (outcome) return outcome;
      // The requests of one round arrive one by one.
      await nextTurn();
      // A client that knows what will be asked may have sent the answers with its first request.
      inputRequests.answer(inputResponses);
      inputResponses = undefined;
    }
    exchange.signal.throwIfAborted();
    return { resultType: 'input_required', inputRequests: inputRequests.toJSON(), requestState: this.#park(running) };
  }

  close(): void {
    for (const state of this.#parked.keys()) this.#giveUp(state);
  }

  #park(running: Running): string {
    const state = randomUUID();
    const expiry = setTimeout(() => this.#giveUp(state), ANSWER_WAIT_MS).unref();
    this.#parked.set(state, { ...running, expiry });
    const [oldest = state] = this.#parked.keys();
    if (this.#parked.size > MAX_PARKED) this.#giveUp(oldest);
    return state;
  }

  #resume(exchange: Exchange): Running {
    const state = exchange.params.requestState as string;
    const running = isDeepStrictEqual(this.#parked.get(state)?.subject, subjectOf(exchange)) && this.#unpark(state);
    if (!running) throw invalidParams('The requestState has expired, was used, or belongs to another request.');
    running.call.exchange = exchange;
    onAbort(exchange.signal, () => running.call.origin.cancel(exchange.signal.reason));
    return running;
  }

  #giveUp(state: string): void {
    this.#unpark(state)?.call.origin.cancel('The client did not answer.');
  }

  #unpark(state: string): Running | undefined {
    const parked = this.#parked.get(state);
    clearTimeout(parked?.expiry);
    this.#parked.delete(state);
    return parked;
  }
}

function start(exchange: Exchange, send: Send): Running {
  const call = new RelayedCall(exchange);
  const result = send(call);
  exchange.state.holdDuring(result);
  return { call, result, subject: subjectOf(exchange) };
}

/** What a later round must repeat. */
function subjectOf({ method, params: { name, uri, arguments: args = {} } }: Exchange): unknown {
  return { method, name, uri, args };
}
