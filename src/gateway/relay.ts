import type { ElicitResult } from '@modelcontextprotocol/sdk/types.js';
import {
  INVALID_PARAMS,
  type InputRequiredResult,
  ProtocolError,
  type ServerContext,
} from '@modelcontextprotocol/server';
import type { Observable, Subscription } from 'rxjs';
import type { Logger } from 'winston';
import type { RequestOptions } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import { PatchbayError } from '../contracts/errors.js';
import type { CallEvent } from '../contracts/events.js';
import type { ElicitationHandler, HandlerContext } from '../contracts/handlers.js';
import { FIRST_STATELESS_VERSION } from '../contracts/protocol.js';
import { hashOf } from '../support/json.js';
import { type Caller, type Question, RelayedCall, UNANSWERED } from './relayed-call.js';

/** How long a stateless client has to come back with its answers. */
const ANSWER_WAIT_MS = 10 * 60_000;
const MOST_PARKED = 1000;
/** A server may go on with a call that timed out or was cancelled, and still ask about it. */
const ABANDONED_MS = 60_000;

export interface RelayedRequest<Result> {
  readonly caller: Caller;
  readonly context: ServerContext;
  /** What a later round must repeat. */
  readonly params: unknown;
  /** The server that will get it, if that is known. */
  readonly target: McpClient | undefined;
  send(options: RequestOptions): Promise<Result>;
}

interface Parked {
  readonly call: RelayedCall;
  readonly digest: string;
  readonly expiry: NodeJS.Timeout;
}

const isTimeout = (error: unknown): boolean => error instanceof PatchbayError && error.code === 'TIMEOUT';

/** Carries progress, cancellation and questions between each request's client and its server. */
export class Relay {
  readonly #logger: Logger;
  readonly #running = new Set<RelayedCall>();
  /** Calls that wait for a stateless client's answers, by their unguessable, single-use `requestState`. */
  readonly #parked = new Map<string, Parked>();
  readonly #abandoned = new Set<{ caller: Caller; server: string | undefined; at: number }>();
  readonly #timeouts: Subscription;

  constructor(calls$: Observable<CallEvent>, logger: Logger) {
    this.#logger = logger;
    // The Server Manager's tools turn a timeout into a result, so it shows only here, and not whose it was.
    this.#timeouts = calls$.subscribe(({ server, error }) => {
      if (isTimeout(error)) for (const call of this.#running) if (call.server === server) this.#abandon(call);
    });
  }

  async forward<Result>(request: RelayedRequest<Result>): Promise<Result | InputRequiredResult> {
    const { caller, context, params } = request;
    const digest = (): string => hashOf([context.mcpReq.method, params]);
    const state = caller.isStateless ? context.mcpReq.requestState<string>() : undefined;
    const call = state === undefined ? this.#start(request) : (this.#resume(state, digest()) as RelayedCall<Result>);
    const outcome = await call.serve(context);
    if ('result' in outcome) return outcome.result;
    this.#park(String(outcome.questions.requestState), call, digest());
    return outcome.questions;
  }

  close(): void {
    this.#timeouts.unsubscribe();
    for (const state of this.#parked.keys()) this.#unpark(state);
    for (const call of this.#running) call.cancel('The gateway is closing.');
  }

  #start<Result>(request: RelayedRequest<Result>): RelayedCall<Result> {
    const { caller, context, target } = request;
    const call = new RelayedCall<Result>(caller, target?.name, context);
    const namesItsCall = (target?.protocolVersion ?? '') >= FIRST_STATELESS_VERSION;
    const onElicitation: ElicitationHandler = namesItsCall
      ? (question, asker) => this.#ask(call, question, asker)
      : this.#askSoleCaller;
    this.#running.add(call);
    const result = request.send({ signal: call.signal, onProgress: call.report, onElicitation });
    const end = (error?: unknown): void => {
      this.#running.delete(call);
      if (call.signal.aborted || isTimeout(error)) this.#abandon(call);
    };
    result.then(() => end(), end);
    call.start(result);
    return call;
  }

  /** A handshake-era server does not say which call a question is for, so it must be serving one client alone. */
  readonly #askSoleCaller: ElicitationHandler = (question, asker) => {
    this.#forgetOldCalls();
    const mayBeAsking = ({ server = asker.server }: { server: string | undefined }): boolean => server === asker.server;
    const calls = [...this.#running].filter(mayBeAsking);
    const callers = new Set([...calls, ...[...this.#abandoned].filter(mayBeAsking)].map(({ caller }) => caller));
    const newest = calls.findLast((call) => call.isAttended) ?? calls.at(-1);
    if (newest && callers.size === 1) return this.#ask(newest, question, asker);
    return this.#refuse(asker, 'several clients are using the server, and it does not say which one it asks');
  };

  #ask(call: RelayedCall, question: Question, asker: HandlerContext): ElicitResult | Promise<ElicitResult> {
    if (call.canAnswer(question)) return call.ask(question, asker.signal);
    return this.#refuse(asker, `the client does not support ${question.mode ?? 'form'} elicitation`);
  }

  #refuse({ server }: HandlerContext, cause: string): ElicitResult {
    this.#logger.warn(`A question was answered with "cancel": ${cause}.`, { server });
    return UNANSWERED;
  }

  #abandon({ caller, server }: RelayedCall): void {
    this.#forgetOldCalls();
    this.#abandoned.add({ caller, server, at: performance.now() });
  }

  #forgetOldCalls(): void {
    for (const call of this.#abandoned) {
      if (performance.now() - call.at < ABANDONED_MS) return;
      this.#abandoned.delete(call);
    }
  }

  #park(state: string, call: RelayedCall, digest: string): void {
    const giveUp = (parked: string): void => this.#unpark(parked)?.cancel('The client did not answer.');
    this.#parked.set(state, { call, digest, expiry: setTimeout(giveUp, ANSWER_WAIT_MS, state).unref() });
    const [oldest = state] = this.#parked.keys();
    if (this.#parked.size > MOST_PARKED) giveUp(oldest);
  }

  #resume(state: string, digest: string): RelayedCall {
    const call = this.#parked.get(state)?.digest === digest && this.#unpark(state);
    if (call) return call;
    throw new ProtocolError(INVALID_PARAMS, 'The requestState has expired, was used, or belongs to another request.');
  }

  #unpark(state: string): RelayedCall | undefined {
    const parked = this.#parked.get(state);
    clearTimeout(parked?.expiry);
    this.#parked.delete(state);
    return parked?.call;
  }
}
