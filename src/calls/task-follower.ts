import type { Connection } from '../connection/connection.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import { PatchbayError } from '../contracts/errors.js';
import { INVALID_PARAMS, METHOD_NOT_FOUND, RELATED_TASK_KEY } from '../contracts/protocol.js';
import type { TaskStatus } from '../contracts/tasks.js';
import { runAs } from '../protocol/caller.js';
import { fromErrorResponse, rpcErrorOf } from '../protocol/failures.js';
import { notNeeded, type Params, type Request } from '../protocol/request.js';
import { reportProgress } from '../protocol/server-messages.js';
import { answer, inputRequestsIn, type ServerRequest } from '../protocol/server-requests.js';
import { readResult } from '../protocol/stateless.js';
import { hasEnded, statusOf, type TaskState, withoutMeta } from '../protocol/task-state.js';
import { inWantedForm } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { backoffMs, delay, ignore, settledWithin, untilAborted } from '../support/async/waiting.js';

/** Bounds on a server's polling interval. Notifications are taken no faster than the shortest, so a flood costs little. */
const MIN_POLL_MS = 50;
const DEFAULT_POLL_MS = 1000;
const MAX_POLL_MS = 60_000;

/** Hears of a task that its caller holds a handle to. Such a task is left running when it is no longer followed. */
export interface TaskObserver {
  onStatus(status: TaskStatus, follower: TaskFollower): void;
}

/** Follows one task to its result, in either era and across connections. */
export class TaskFollower {
  readonly id: string;
  readonly request: Request;
  readonly #connection: Connection;
  readonly #observer: TaskObserver | undefined;
  readonly #first: TaskState;
  /** Aborts when the task is no longer followed. */
  readonly #following = new AbortController();
  /** The keys of the questions that have been put to a handler, since a server repeats them at each poll. */
  readonly #questions = new Map<string, AbortController>();
  /** The attempt on which the task was last seen. */
  #attempt: ConnectionAttempt | undefined;
  #leaveLaunch: (hasEnded: boolean) => void = ignore;
  #cancellation: Promise<unknown> | undefined;
  #pushed: Params | undefined;
  #wake = ignore;
  #blockingResult: Promise<unknown> | undefined;
  #reported: TaskStatus | undefined;
  #reports = 0;

  constructor(request: Request, connection: Connection, task: TaskState, observer: TaskObserver | undefined) {
    this.id = task.taskId;
    this.request = request;
    this.#connection = connection;
    this.#first = task;
    this.#observer = observer;
  }

  /** Resolves to the unchecked result. With no `attempt`, the task is resumed, and the server is asked for it first. */
  async followFrom(attempt: ConnectionAttempt | undefined): Promise<unknown> {
    const { request } = this;
    const { server } = this.#connection;
    const release = this.#connection.holdTask(request);
    // Each poll has the timeout for silence, so a task that works is bounded only in total.
    const deadline = (request.deadline = server.deadlineFor(request, Infinity));
    if (attempt) this.#adopt(attempt);
    const stopWatching = request.onCancel((reason) => this.#giveUp(reason));
    let task: Params = this.#first;
    try {
      if (!attempt) task = await this.#poll();
      for (this.#report(task); !hasEnded(task); this.#report(task)) {
        this.#provideInput(task);
        task = await this.#next(task);
      }
      return await this.#outcome(task);
    } catch (error) {
      const failure = server.expose(error, 'SERVER_ERROR');
      if (!hasEnded(task)) this.#giveUp(failure);
      throw failure;
    } finally {
      stopWatching();
      deadline.stop();
      this.#following.abort(notNeeded());
      for (const question of this.#questions.values()) question.abort(notNeeded());
      this.#leaveLaunch(hasEnded(task));
      release();
    }
  }

  /** Sends `tasks/cancel`, once, with its caller's credentials. It settles when the server has answered. */
  cancelOnServer(): Promise<unknown> {
    return (this.#cancellation ??= runAs(this.request.caller, async () => {
      const cancellation = this.request.fork('tasks/cancel', { taskId: this.id });
      const attempt = this.#attempt;
      if (attempt && !attempt.isStateless && !attempt.serverInfo.capabilities.tasks?.cancel) {
        throw new Error(`It cannot cancel tasks, so ${quoted(this.id)} runs on.`);
      }
      if (attempt && attempt === this.#connection.lifecycle.ready) return attempt.requestBeforeClose(cancellation);
      // Not in the handshake era, where a new session may have given this id to another caller's task.
      return attempt?.isStateless && this.#connection.use('freely', (next) => next.request(cancellation));
    }));
  }

  /** Stops following the task, and cancels it unless a handle to it may still be resumed. */
  #giveUp(reason: PatchbayError): void {
    if (this.#following.signal.aborted) return;
    this.#following.abort(reason);
    // Only an abort is worth a new connection.
    const isReachable = this.#attempt === this.#connection.lifecycle.ready;
    const isUnwanted = !this.#observer && reason.code !== 'NOT_FOUND';
    if (reason.code === 'ABORTED' || (isUnwanted && isReachable)) this.cancelOnServer().catch(ignore);
  }

  /** Makes the task's notifications and questions on this attempt reach its caller. */
  #adopt(attempt: ConnectionAttempt): void {
    if (attempt === this.#attempt) return;
    this.#leaveLaunch(false);
    this.#attempt = attempt;
    const pending = attempt.session?.wire?.pending;
    const open = pending?.openTask(this.id, this.request);
    if (!open) return void (this.#leaveLaunch = ignore);
    open.onStatus = (task) => {
      this.#pushed = inWantedForm(task, this.request.caller?.wantsBigIntegers);
      this.#wake();
    };
    const stopListening = attempt.session?.listenToTask?.(this.id);
    this.#leaveLaunch = (hasEnded) => {
      stopListening?.();
      pending?.closeTask(this.id, { hasEnded });
    };
  }

  /** The next state: from a notification if one comes in time, else from a poll. */
  async #next(task: Params): Promise<Params> {
    const { signal } = this.#following;
    const woken = new Promise<void>((resolve) => (this.#wake = resolve));
    await delay(MIN_POLL_MS, signal);
    const intervalMs = Math.min(statusOf(task).pollIntervalMs ?? DEFAULT_POLL_MS, MAX_POLL_MS) - MIN_POLL_MS;
    if (!this.#pushed && intervalMs > 0)
      await untilAborted(settledWithin(woken, intervalMs), signal).finally(() => this.#wake());
    const pushed = this.#pushed;
    this.#pushed = undefined;
    return pushed ? { ...task, statusMessage: undefined, inputRequests: undefined, ...pushed } : this.#poll();
  }

  async #poll(): Promise<Params> {
    const { server } = this.#connection;
    const { result, attempt } = await this.#send('tasks/get').catch((error: unknown) => {
      const code = rpcErrorOf(error)?.code;
      throw code === INVALID_PARAMS || code === METHOD_NOT_FOUND ? this.#lost((error as Error).cause) : error;
    });
    if (!isRecord(result) || typeof result.status !== 'string') {
      throw server.error('INVALID_RESULT', 'Its answer to tasks/get has no status.');
    }
    // A restarted server may count its ids from the start again.
    const [then, now] = [this.#first, result].map(({ createdAt }) => Date.parse(String(createdAt)));
    if (attempt !== this.#attempt && !attempt.isStateless && then && now && then !== now) throw this.#lost();
    if (!this.#following.signal.aborted) this.#adopt(attempt);
    return result;
  }

  #lost(cause?: unknown): PatchbayError {
    const message = `It does not know the task ${quoted(this.id)}: that has expired, or belonged to a session that was lost. Start it again.`;
    return this.#connection.server.error('NOT_FOUND', message, cause);
  }

  /** Sends a request about the task. While the server cannot be reached it tries again, for as long as the timeout. */
  async #send(
    method: string,
    params?: Params,
    timeout?: number,
  ): Promise<{ result: unknown; attempt: ConnectionAttempt }> {
    const { signal } = this.#following;
    const giveUpAt = performance.now() + (this.request.timeout ?? this.#connection.server.settings.timeout);
    for (let failures = 1; ; failures++) {
      const request = this.request.fork(method, { taskId: this.id, ...params });
      request.timeout = timeout ?? request.timeout;
      request.cancelOn(signal, true);
      try {
        return await request.run(() =>
          this.#connection.use('freely', async (attempt) => {
            // A poll shows whether the id still means this task on a new connection.
            if (attempt !== this.#attempt && method !== 'tasks/get') await this.#poll();
            return { result: await attempt.request(request), attempt };
          }),
        );
      } catch (error) {
        if (!isOutage(error) || performance.now() > giveUpAt) throw error;
        await delay(backoffMs(failures, 100, 2000), signal);
      }
    }
  }

  #report(task: Params): void {
    const { secrets, logger } = this.#connection.server;
    const fresh = statusOf(task);
    const status = { ...fresh, statusMessage: fresh.statusMessage && secrets.redact(fresh.statusMessage) };
    if (status.status === this.#reported?.status && status.statusMessage === this.#reported.statusMessage) return;
    this.#reported = status;
    this.#observer?.onStatus(status, this);
    // If the server reports progress itself, its latest numbers are repeated. Otherwise the reports are counted.
    const progress = this.request.lastProgress ?? { progress: ++this.#reports };
    reportProgress(this.request, { ...progress, message: status.statusMessage ?? status.status }, logger);
  }

  #provideInput(task: Params): void {
    if (!this.#attempt?.isStateless) {
      // The server sends its questions as ordinary requests, but only while the result is being waited for.
      if (task.status === 'input_required') this.#awaitResult(Infinity).then(() => this.#wake(), ignore);
      return;
    }
    const open = inputRequestsIn(task);
    for (const [key, question] of this.#questions) {
      if (open.has(key)) continue;
      question.abort(notNeeded());
      // It is asked again if it comes back, as it does after a notification that was late or left it out.
      this.#questions.delete(key);
    }
    for (const [key, question] of open) if (!this.#questions.has(key)) void this.#answer(key, question);
  }

  async #answer(key: string, question: ServerRequest): Promise<void> {
    const { server } = this.#connection;
    const asking = new AbortController();
    this.#questions.set(key, asking);
    const host = { transport: server.transportContext(asking.signal), features: server.features };
    try {
      const response = await answer(question, this.request.caller, host, asking.signal);
      await this.#send('tasks/update', { inputResponses: { [key]: response } });
      this.#wake();
    } catch (error) {
      if (!asking.signal.aborted) this.#giveUp(server.expose(error, 'SERVER_ERROR'));
    }
  }

  /** `tasks/result`, which the server holds until the task ends. */
  #awaitResult(timeout?: number): Promise<unknown> {
    this.#blockingResult ??= this.#send('tasks/result', {}, timeout).then(
      ({ result }) => result,
      (error: unknown) => {
        this.#blockingResult = undefined;
        throw error;
      },
    );
    return this.#blockingResult;
  }

  async #outcome(last: Params): Promise<unknown> {
    const { server } = this.#connection;
    const because = typeof last.statusMessage === 'string' ? ` ${last.statusMessage}` : '';
    if (last.status === 'cancelled')
      throw server.error('ABORTED', `The task ${quoted(this.id)} was cancelled.${because}`);
    const failed = (cause?: unknown): PatchbayError =>
      server.error('SERVER_ERROR', `The task ${quoted(this.id)} failed.${because}`, cause);
    const result = await this.#resultOf(last).catch((error: unknown) => {
      const isExplained = rpcErrorOf(error) && because && !this.#attempt?.isStateless;
      throw isExplained ? failed((error as Error).cause) : error;
    });
    // Some servers give an empty result for a task that failed, which would read as a success.
    if (last.status === 'failed' && !(isRecord(result) && result.isError === true)) throw failed();
    return result;
  }

  async #resultOf(last: Params): Promise<unknown> {
    if (!this.#attempt?.isStateless) {
      const result = await this.#awaitResult();
      return isRecord(result) ? withoutMeta(result, RELATED_TASK_KEY) : result;
    }
    const { result, error } = (last.result ?? last.error) ? last : await this.#poll();
    if (error && !result) throw fromErrorResponse(error);
    return readResult(result);
  }
}

/** Whether a failure says nothing of the task: the connection is down, or something in front of the server refused. */
function isOutage(error: unknown): boolean {
  if (!(error instanceof PatchbayError)) return false;
  const status = isRecord(error.cause) ? Number(error.cause.status) : 0;
  return error.code === 'CONNECT_FAILED' || error.code === 'OUTCOME_UNKNOWN' || status === 429 || status >= 500;
}
