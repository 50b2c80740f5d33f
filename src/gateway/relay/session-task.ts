import { randomUUID } from 'node:crypto';
import { firstValueFrom, Subject } from 'rxjs';
import type { HandlerContext } from '../../contracts/handlers.js';
import { RELATED_TASK_KEY } from '../../contracts/protocol.js';
import type { TaskHandle } from '../../contracts/tasks.js';
import type { Fields, RpcNotification } from '../../rpc/messages.js';
import { untilAborted } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { withMeta } from '../session/meta.js';
import type { RelayedCall } from './relayed-call.js';
import { type FormatResult, RelayedTask } from './relayed-task.js';

/** A task of protocol 2025-11-25. It belongs to a session, and the server's requests are sent during `tasks/result`. */
export class SessionTask extends RelayedTask {
  readonly #resultRequests$ = new Subject<Exchange>();
  #resultRequest: Exchange | undefined;
  #openServerRequests = 0;

  constructor(call: RelayedCall, handle: TaskHandle, format: FormatResult) {
    super(randomUUID(), call, handle, format);
    call.task = this;
    const { session } = call.origin;
    const announce = (): void => {
      if (call.isShownToSession)
        session.writer?.notify({ method: 'notifications/tasks/status', params: this.describe() }, this);
    };
    // The response that tells the client the task's id must go out first.
    setImmediate(() => this.changes$.subscribe(announce));
  }

  describe(): Fields {
    const { ttlMs: ttl, pollIntervalMs: pollInterval, ...summary } = this.summarize();
    // Unlike in the tasks extension, a result with `isError` fails the task.
    return { ...summary, ...(this.outcome?.result?.isError === true && { status: 'failed' }), ttl, pollInterval };
  }

  async result(exchange: Exchange): Promise<Fields> {
    this.#resultRequest = exchange;
    this.#resultRequests$.next(exchange);
    const { result, error } = await untilAborted(this.finished, exchange.signal);
    if (error) throw error;
    return this.#withTaskId(result);
  }

  async requestClient({ method, params }: RpcNotification, { signal }: HandlerContext): Promise<Fields> {
    this.#openServerRequests++;
    this.changes$.next();
    try {
      const open = this.#resultRequest?.isOpen && this.#resultRequest.writer.isOpen ? this.#resultRequest : undefined;
      const { session, writer } = open ?? (await untilAborted(firstValueFrom(this.#resultRequests$), signal));
      const request = { method, params: this.#withTaskId(params) };
      const { _meta, ...response } = await session.request(request, signal, writer);
      return response;
    } finally {
      this.#openServerRequests--;
      this.changes$.next();
    }
  }

  protected get needsInput(): boolean {
    return this.#openServerRequests > 0;
  }

  #withTaskId(fields: Fields | undefined): Fields {
    return withMeta(fields, { [RELATED_TASK_KEY]: { taskId: this.id } });
  }
}
