import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { lastValueFrom, Subject } from 'rxjs';
import type { TaskHandle, TaskStatus } from '../../contracts/tasks.js';
import type { Fields } from '../../rpc/messages.js';
import type { RpcError } from '../../rpc/rpc-error.js';
import { invalidParams } from '../session/parsing.js';
import { CallAccess } from './call-access.js';
import { toRpcError } from './failures.js';
import type { RelayedCall } from './relayed-call.js';

const DEFAULT_POLL_INTERVAL_MS = 1000;

interface TaskOutcome {
  readonly status: 'completed' | 'failed' | 'cancelled';
  readonly result?: Fields;
  readonly error?: RpcError;
}

export type FormatResult = (result: CallToolResult) => Fields;

/** Follows a server's task under an id of the gateway's. Each protocol era has a subclass for its own messages. */
export abstract class RelayedTask<Call extends RelayedCall = RelayedCall> {
  /** Emits when `describe` would return something else, and completes when the task has ended. */
  readonly changes$ = new Subject<void>();
  readonly finished = lastValueFrom(this.changes$).then(() => this.outcome!);
  readonly access: CallAccess;
  protected outcome: TaskOutcome | undefined;
  readonly #createdAt = new Date().toISOString();
  #latest: Partial<TaskStatus> = {};

  constructor(
    readonly id: string,
    readonly call: Call,
    private readonly handle: TaskHandle,
    format: FormatResult,
  ) {
    this.access = new CallAccess(call);
    handle.status$.subscribe((status) => {
      if (this.isFinished) return;
      this.#latest = status;
      // A final status is announced by `#finish`, once the result or error is here too.
      if (status.status === 'working') this.changes$.next();
    });
    const fail = (error: unknown): void => {
      const status = this.#latest.status === 'cancelled' ? 'cancelled' : 'failed';
      this.#finish({ status, error: toRpcError(error, call.origin) });
    };
    const complete = (result: Fields): void => this.#finish({ status: 'completed', result });
    handle.result().then(format).then(complete, fail);
  }

  /** The task as `tasks/get` returns it. */
  abstract describe(): Fields;
  protected abstract get needsInput(): boolean;

  get isFinished(): boolean {
    return this.outcome !== undefined;
  }

  get ttlMs(): number | null {
    return this.#latest.ttlMs ?? null;
  }

  /** The task without its result or input requests. */
  summarize(): Fields {
    const { createdAt = this.#createdAt, lastUpdatedAt = createdAt, statusMessage } = this.#latest;
    const { pollIntervalMs = DEFAULT_POLL_INTERVAL_MS } = this.#latest;
    return {
      taskId: this.id,
      status: this.outcome?.status ?? (this.needsInput ? 'input_required' : 'working'),
      statusMessage: this.outcome?.error?.message ?? statusMessage,
      createdAt,
      lastUpdatedAt,
      ttlMs: this.ttlMs,
      pollIntervalMs,
    };
  }

  async cancel(): Promise<void> {
    if (this.isFinished) return;
    this.#finish({ status: 'cancelled', error: invalidParams('The task was cancelled.') });
    await this.handle.cancel().catch((error: unknown) => this.call.origin.session.debug(error));
  }

  #finish(outcome: TaskOutcome): void {
    if (this.isFinished) return;
    this.outcome = outcome;
    this.changes$.next();
    this.changes$.complete();
  }
}
