import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { firstValueFrom } from 'rxjs';
import type { Fields } from '../../rpc/messages.js';
import { onAbort } from '../../support/async/waiting.js';
import type { Translator } from '../../support/mcp/translator.js';
import type { Exchange } from '../session/exchange.js';
import { ExpiryQueue } from '../session/expiry-queue.js';
import { invalidParams } from '../session/parsing.js';
import { ResumableCall } from './resumable-call.js';

/** How long a client has to come back with its input responses. */
const INPUT_WAIT_MS = 10 * 60_000;
const MAX_SUSPENDED_CALLS = 1000;

interface RunningCall {
  readonly call: ResumableCall;
  readonly result: Promise<Fields>;
  /** The method, name and arguments, which the client must repeat to resume the call. */
  readonly identity: unknown;
}

/**
 * In protocol 2026-07-28, a client gets a server's requests as an `input_required` result, and repeats its own request
 * with the responses. The call to the server stays open meanwhile, so that it is confirmed and run only once.
 */
export class SuspendedCalls {
  /** By their unguessable, single-use `requestState`. */
  readonly #suspended = new Map<string, RunningCall & { readonly cancelExpiry: () => void }>();
  readonly #expiries = new ExpiryQueue();

  constructor(
    private readonly translator: Translator,
    private readonly keepOpenDuring: (work: Promise<unknown>) => void,
  ) {}

  /** Starts a call with `send`, or resumes the one that the request names. Resolves when it ends or needs input. */
  async serve(exchange: Exchange, send: (call: ResumableCall) => Promise<Fields>): Promise<Fields> {
    const { requestState, inputResponses } = exchange.params;
    const running = requestState === undefined ? this.#start(exchange, send) : this.#resume(exchange);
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
    while (this.#expiries.expireOldest());
  }

  #start(exchange: Exchange, send: (call: ResumableCall) => Promise<Fields>): RunningCall {
    const call = new ResumableCall(exchange, this.translator);
    const result = send(call);
    this.keepOpenDuring(result);
    return { call, result, identity: identityOf(exchange) };
  }

  #suspend(running: RunningCall): string {
    const requestState = randomUUID();
    const cancelExpiry = this.#expiries.add(INPUT_WAIT_MS, () => {
      this.#suspended.delete(requestState);
      running.call.origin.cancel('The client did not answer.');
    });
    this.#suspended.set(requestState, { ...running, cancelExpiry });
    if (this.#suspended.size > MAX_SUSPENDED_CALLS) this.#expiries.expireOldest();
    return requestState;
  }

  #resume(exchange: Exchange): RunningCall {
    const requestState = exchange.params.requestState as string;
    const running = this.#suspended.get(requestState);
    if (!running || !isDeepStrictEqual(running.identity, identityOf(exchange)))
      throw invalidParams('The requestState has expired, was used, or belongs to another request.');
    this.#suspended.delete(requestState);
    running.cancelExpiry();
    running.call.exchange = exchange;
    onAbort(exchange.signal, () => running.call.origin.cancel(exchange.signal.reason));
    running.call.provideInput(exchange.params.inputResponses);
    return running;
  }
}

function identityOf({ method, params: { name, uri, arguments: args = {} } }: Exchange): unknown {
  return { method, name, uri, args };
}
