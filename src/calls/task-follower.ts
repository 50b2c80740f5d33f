import type { Connection } from '../connection/connection.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import { PatchbayError } from '../contracts/errors.js';
import { INVALID_PARAMS, METHOD_NOT_FOUND, RELATED_TASK_KEY } from '../contracts/protocol.js';
import type { TaskStatus } from '../contracts/tasks.js';
import { notNeeded, type Params, type Request, runAs } from '../protocol/request.js';
import { fromErrorResponse, rpcErrorOf } from '../protocol/failures.js';
import { reportProgress } from '../protocol/server-messages.js';
import { answer, inputRequestsIn, type ServerRequest } from '../protocol/server-requests.js';
import { readResult } from '../protocol/stateless.js';
import { hasEnded, statusOf, type TaskState, withoutMeta } from '../protocol/task-state.js';
import { isOverBudget } from '../support/budget/budget.js';
import { inWantedForm } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { backoffMs, delay, ignore, settledWithin, untilAborted } from '../support/async/waiting.js';

/** Bounds on a server's polling interval. The minimum also throttles status notifications, so a flood costs little. */
const MIN_POLL_MS = 50;
const DEFAULT_POLL_MS = 1000;
const MAX_POLL_MS = 60_000;

/** Gets the statuses of a task that has a handle. Such a task keeps running on its server after following stops. */
export interface TaskObserver {
  onStatus(status: TaskStatus, follower: TaskFollower): void;
}

/** Follows one task to its result, in any protocol version and across reconnects. */
export class TaskFollower {
  readonly id: string;
  /** Aborts when the task is no longer followed. */
  readonly #following = new AbortController();
  /** The input requests that a handler has been given, by key, since a server repeats them at each poll. */
  readonly #inputRequests = new Map<string, AbortController>();
  /** The connection attempt on which the task was last seen. */
  #attempt: ConnectionAttempt | undefined;
  #leaveAttempt: (hasEnded: boolean) => void = ignore;
  #cancellation: Promise<unknown> | undefined;
  #notifiedState: Params | undefined;
  #wake = ignore;
  #blockingResult: Promise<unknown> | undefined;
  #reported: TaskStatus | undefined;
  #reports = 0;

  constructor(
    readonly request: Request,
    private readonly connection: Connection,
    private readonly initialState: TaskState,
    private readonly observer: TaskObserver | undefined,
  ) {
    this.id = initialState.taskId;
  }

  /** Resolves to the unchecked result. With no `attempt` it resumes a stored task, and begins with a poll. */
  async followFrom(attempt: ConnectionAttempt | undefined): Promise<unknown> {
    const { request } = this;
    const { server } = this.connection;
    const release = this.connection.holdTask(request);
    // `timeout` applies to each poll. Only `maxTotalTimeout` applies to the whole task.
    const deadline = (request.deadline = server.deadlineFor(request, Infinity));
    if (attempt) this.#attachTo(attempt);
    const stopWatching = request.onCancel((reason) => this.#giveUp(reason));
    let task: Params = this.initialState;
    try {
      if (!attempt) task = await this.#poll();
      for (this.#report(task); !hasEnded(task); this.#report(task)) {
        this.#provideInput(task);
        task = await this.#next(task);
      }
      return await this.#finalResult(task);
    } catch (error) {
      const failure = server.expose(error, 'SERVER_ERROR');
      if (!hasEnded(task)) this.#giveUp(failure);
      throw failure;
    } finally {
      stopWatching();
      deadline.stop();
      this.#following.abort(notNeeded());
      for (const handling of this.#inputRequests.values()) handling.abort(notNeeded());
      this.#leaveAttempt(hasEnded(task));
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
      if (attempt && this.#isReachable) return attempt.requestBeforeClose(cancellation);
      // Up to protocol 2025-11-25, a new session may have given this id to another caller's task, so nothing is sent.
      return attempt?.isStateless && this.connection.use('freely', (next) => next.request(cancellation));
    }));
  }

  /** The attempt of the task, if that has been replaced and stays open for it. */
  readonly #keptAttempt = (): ConnectionAttempt | undefined => (this.#attempt?.keepsTasks ? this.#attempt : undefined);

  get #isReachable(): boolean {
    return this.#attempt === (this.#keptAttempt() ?? this.connection.lifecycle.ready);
  }

  /** Stops following the task, and cancels it unless a handle to it may still be resumed. */
  #giveUp(reason: PatchbayError): void {
    if (this.#following.signal.aborted) return;
    this.#following.abort(reason);
    // Only an abort justifies reconnecting to cancel the task.
    const isUnwanted = !this.observer && reason.code !== 'NOT_FOUND';
    if (reason.code === 'ABORTED' || (isUnwanted && this.#isReachable)) this.cancelOnServer().catch(ignore);
  }

  /** Routes the task's notifications and the server's requests about it, on this attempt, to the task's caller. */
  #attachTo(attempt: ConnectionAttempt): void {
    if (attempt === this.#attempt) return;
    this.#leaveAttempt(false);
    this.#attempt = attempt;
    const removeTask = attempt.addTask(this);
    const pending = attempt.session?.wire?.pending;
    const open = pending?.openTask(this.id, this.request);
    if (!open) return void (this.#leaveAttempt = removeTask);
    open.onStatus = (task) => {
      this.#notifiedState = inWantedForm(task, this.request.caller?.wantsBigIntegers);
      this.#wake();
    };
    const stopListening = attempt.session?.subscriptions?.listenToTask(this.id);
    this.#leaveAttempt = (hasEnded) => {
      stopListening?.();
      pending?.closeTask(this.id, { hasEnded });
      removeTask();
    };
  }

  /** The next state: from a notification if one comes in time, else from a poll. */
  async #next(task: Params): Promise<Params> {
    const { signal } = this.#following;
    const woken = new Promise<void>((resolve) => (this.#wake = resolve));
    await delay(MIN_POLL_MS, signal);
    const intervalMs = Math.min(statusOf(task).pollIntervalMs ?? DEFAULT_POLL_MS, MAX_POLL_MS) - MIN_POLL_MS;
    if (!this.#notifiedState && intervalMs > 0)
      await untilAborted(settledWithin(woken, intervalMs), signal).finally(() => this.#wake());
    const pushed = this.#notifiedState;
    this.#notifiedState = undefined;
    return pushed ? { ...task, statusMessage: undefined, inputRequests: undefined, ...pushed } : this.#poll();
  }

  async #poll(): Promise<Params> {
    const { server } = this.connection;
    const { result, attempt } = await this.#send('tasks/get').catch((error: unknown) => {
      const code = rpcErrorOf(error)?.code;
      throw code === INVALID_PARAMS || code === METHOD_NOT_FOUND ? this.#unknownTask((error as Error).cause) : error;
    });
    if (!isRecord(result) || typeof result.status !== 'string') {
      throw server.error('INVALID_RESULT', 'Its answer to tasks/get has no status.');
    }
    // A restarted server may reuse the id for another task, which then has another creation time.
    const [then, now] = [this.initialState, result].map(({ createdAt }) => Date.parse(String(createdAt)));
    if (attempt !== this.#attempt && !attempt.isStateless && then && now && then !== now) throw this.#unknownTask();
    if (!this.#following.signal.aborted) this.#attachTo(attempt);
    return result;
  }

  #unknownTask(cause?: unknown): PatchbayError {
    const message = `It does not know the task ${quoted(this.id)}: that has expired, or belonged to a session that was lost. Start it again.`;
    return this.connection.server.error('NOT_FOUND', message, cause);
  }

  /** Sends a request about the task. While the server cannot be reached it tries again, for as long as the timeout. */
  async #send(
    method: string,
    params?: Params,
    timeout?: number,
  ): Promise<{ result: unknown; attempt: ConnectionAttempt }> {
    const { signal } = this.#following;
    const giveUpAt = performance.now() + (this.request.timeout ?? this.connection.server.settings.timeout);
    for (let failures = 1; ; failures++) {
      const request = this.request.fork(method, { taskId: this.id, ...params });
      request.timeout = timeout ?? request.timeout;
      request.cancelOn(signal, true);
      try {
        const sendOn = async (attempt: ConnectionAttempt) => {
          // A poll shows whether the id still means this task on a new connection.
          if (attempt !== this.#attempt && method !== 'tasks/get') await this.#poll();
          return { result: await attempt.request(request), attempt };
        };
        return await request.run(() => this.connection.use('freely', sendOn, undefined, this.#keptAttempt));
      } catch (error) {
        // The task is running, so it must not fail with a code which says that nothing was sent.
        if (!isOverBudget(error) && (!isOutage(error) || performance.now() > giveUpAt)) throw error;
        await delay(backoffMs(failures, 100, 2000), signal);
      }
    }
  }

  #report(task: Params): void {
    const { secrets, logger } = this.connection.server;
    const fresh = statusOf(task);
    const status = { ...fresh, statusMessage: fresh.statusMessage && secrets.redact(fresh.statusMessage) };
    if (status.status === this.#reported?.status && status.statusMessage === this.#reported.statusMessage) return;
    this.#reported = status;
    this.observer?.onStatus(status, this);
    // If the server sends progress notifications, repeat its latest numbers. Otherwise count the status reports.
    const progress = this.request.lastProgress ?? { progress: ++this.#reports };
    reportProgress(this.request, { ...progress, message: status.statusMessage ?? status.status }, logger);
  }

  #provideInput(task: Params): void {
    if (!this.#attempt?.isStateless) {
      // The server sends elicitation and sampling as ordinary requests, but only while `tasks/result` is open.
      if (task.status === 'input_required') this.#awaitResult(Infinity).then(() => this.#wake(), ignore);
      return;
    }
    const open = inputRequestsIn(task);
    for (const [key, handling] of this.#inputRequests) {
      if (open.has(key)) continue;
      handling.abort(notNeeded());
      // The handler is called again if the request reappears, as after a stale or incomplete notification.
      this.#inputRequests.delete(key);
    }
    for (const [key, inputRequest] of open) if (!this.#inputRequests.has(key)) void this.#answer(key, inputRequest);
  }

  async #answer(key: string, inputRequest: ServerRequest): Promise<void> {
    const { server } = this.connection;
    const handling = new AbortController();
    this.#inputRequests.set(key, handling);
    const host = { transport: server.transportContext(handling.signal), features: server.features };
    try {
      const response = await answer(inputRequest, this.request.caller, host, handling.signal);
      await this.#send('tasks/update', { inputResponses: { [key]: response } });
      this.#wake();
    } catch (error) {
      if (!handling.signal.aborted) this.#giveUp(server.expose(error, 'SERVER_ERROR'));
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

  async #finalResult(last: Params): Promise<unknown> {
    const { server } = this.connection;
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

/** Whether a failure is the connection's or a proxy's, and so says nothing about the task. */
function isOutage(error: unknown): boolean {
  if (!(error instanceof PatchbayError)) return false;
  const status = isRecord(error.cause) ? Number(error.cause.status) : 0;
  return error.code === 'CONNECT_FAILED' || error.code === 'OUTCOME_UNKNOWN' || status === 429 || status >= 500;
}
