import { filter, firstValueFrom, merge, type Observable, Subject } from 'rxjs';
import { RELATED_TASK_KEY } from '../../contracts/protocol.js';
import type { HandlerContext } from '../../contracts/handlers.js';
import type { TaskHandle, TaskStatus } from '../../index.js';
import { untilAborted } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { toRpcError } from './failures.js';
import { type Fields, invalidParams, type RpcError, type RpcNotification } from '../session/json-rpc.js';
import { withMeta } from '../session/meta.js';
import type { RelayedCall } from './relayed-call.js';

/** How long the outcome of a task is kept, at most. */
const MAX_TTL_MS = 60 * 60_000;
const DEFAULT_POLL_INTERVAL_MS = 1000;

type Outcome =
  | { readonly status: 'completed' | 'failed'; readonly result: Fields; readonly error?: undefined }
  | { readonly status: 'failed' | 'cancelled'; readonly error: RpcError; readonly result?: undefined };

/** A server's task as a client sees it: under the gateway's id, and in the form of the client's era. */
export class RelayedTask {
  /** Emits when `describe` would give something else. */
  readonly changes$: Observable<unknown>;
  readonly finished: Promise<Outcome>;
  readonly #handle: TaskHandle;
  readonly #changed$ = new Subject<void>();
  readonly #createdAt = new Date().toISOString();
  /** The open `tasks/result` of a handshake-era client, on which it is asked. */
  readonly #awaited$ = new Subject<Exchange>();
  #awaitedBy: Exchange | undefined;
  #openQuestions = 0;
  #latest: Partial<TaskStatus> = {};
  #outcome: Outcome | undefined;

  constructor(
    readonly id: string,
    readonly call: RelayedCall,
    handle: TaskHandle,
    show: (result: Fields) => Fields,
  ) {
    const { isStateless } = call.origin;
    this.#handle = handle;
    this.changes$ = merge(this.#changed$, call.inputRequests.changes$);
    this.finished = firstValueFrom(this.#changed$.pipe(filter(() => this.isFinished))).then(() => this.#outcome!);
    if (!isStateless) call.ask = (request, asker) => this.#askDuringResult(request, asker);
    handle.status$.subscribe((status) => this.#update(status));
    handle
      .result()
      .then(show)
      .then(
        // Only the handshake era counts a tool's own error as a failure of the task.
        (result) => this.#finish({ status: result.isError && !isStateless ? 'failed' : 'completed', result }),
        (error: unknown) => {
          const status = this.#latest.status === 'cancelled' ? 'cancelled' : 'failed';
          this.#finish({ status, error: toRpcError(error, call.origin) });
        },
      );
  }

  get isFinished(): boolean {
    return this.#outcome !== undefined;
  }

  get ttlMs(): number {
    return Math.min(this.#latest.ttlMs ?? Infinity, MAX_TTL_MS);
  }

  /** Without its result or its questions. */
  summarize(): Fields {
    const { createdAt = this.#createdAt, lastUpdatedAt = createdAt, statusMessage, ttlMs = null } = this.#latest;
    const { pollIntervalMs = DEFAULT_POLL_INTERVAL_MS } = this.#latest;
    const { origin, inputRequests } = this.call;
    const isAsking = this.#openQuestions + inputRequests.size > 0;
    return {
      taskId: this.id,
      status: this.#outcome?.status ?? (isAsking ? 'input_required' : 'working'),
      statusMessage: this.#outcome?.error?.message ?? statusMessage,
      createdAt,
      lastUpdatedAt,
      ...(origin.isStateless ? { ttlMs, pollIntervalMs } : { ttl: ttlMs, pollInterval: pollIntervalMs }),
    };
  }

  /** As `tasks/get` gives it. */
  describe(): Fields {
    const summary = this.summarize();
    if (!this.call.origin.isStateless) return summary;
    const { result, error } = this.#outcome ?? {};
    if (result) return { ...summary, result: { resultType: 'complete', ...result } };
    if (summary.status === 'input_required') return { ...summary, inputRequests: this.call.inputRequests.toJSON() };
    if (summary.status !== 'failed' || !error) return summary;
    return { ...summary, error: { code: error.code, message: error.message, data: error.data } };
  }

  /** Serves a `tasks/result`. */
  async result(exchange: Exchange): Promise<Fields> {
    this.#awaitedBy = exchange;
    this.#awaited$.next(exchange);
    const { result, error } = await untilAborted(this.finished, exchange.signal);
    if (error) throw error;
    return this.#related(result);
  }

  async cancel(): Promise<void> {
    if (this.isFinished) return;
    this.#finish({ status: 'cancelled', error: invalidParams('The task was cancelled.') });
    await this.#handle.cancel().catch((error: unknown) => this.call.origin.state.note(error));
  }

  async #askDuringResult({ method, params }: RpcNotification, { signal }: HandlerContext): Promise<Fields> {
    this.#openQuestions++;
    this.#changed$.next();
    try {
      const current = this.#awaitedBy?.isOpen && this.#awaitedBy.writer.isOpen ? this.#awaitedBy : undefined;
      const { session, writer } = current ?? (await untilAborted(firstValueFrom(this.#awaited$), signal));
      const { _meta, ...answer } = await session.ask({ method, params: this.#related(params) }, signal, writer);
      return answer;
    } finally {
      this.#openQuestions--;
      this.#changed$.next();
    }
  }

  #related(fields: Fields | undefined): Fields {
    return withMeta(fields, { [RELATED_TASK_KEY]: { taskId: this.id } });
  }

  #update(status: TaskStatus): void {
    if (this.isFinished) return;
    this.#latest = status;
    // The end is announced when its outcome is here too.
    if (status.status === 'working') this.#changed$.next();
  }

  #finish(outcome: Outcome): void {
    if (this.isFinished) return;
    this.#outcome = outcome;
    this.#changed$.next();
    this.#changed$.complete();
  }
}
