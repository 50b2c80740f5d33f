import { randomUUID } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { MISSING_CAPABILITY, TASKS_EXTENSION } from '../../contracts/protocol.js';
import type { TaskHandle, TaskReference } from '../../index.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import { ignore, onAbort } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { type Fields, invalidParams, REFUSED, RpcError, textParam } from '../session/json-rpc.js';
import { hasExtension } from '../session/meta.js';
import { RelayedCall } from './relayed-call.js';
import { RelayedTask } from './relayed-task.js';
import { shownToolResult } from './results.js';

const MAX_TASKS = 1000;
/** A client has this long to fetch an outcome, however short a life the server gave the task. */
const MIN_TTL_MS = 60_000;

/** The tasks of one manager's clients. A handshake-era task belongs to its session, and ends with it. */
export class Tasks {
  readonly #byId = new Map<string, { readonly task: RelayedTask; readonly forget: () => void }>();

  /** Past the limit, the oldest finished task gives way. */
  makeRoom(): void {
    if (this.#byId.size < MAX_TASKS) return;
    for (const { task, forget } of this.#byId.values()) if (task.isFinished) return forget();
    throw new RpcError(REFUSED, `${MAX_TASKS} tasks are running already. Try again later.`);
  }

  add(call: RelayedCall, handle: TaskHandle, show: (result: Fields) => Fields, id = idFor(call, handle)): RelayedTask {
    const { session, state, isStateless } = call.origin;
    const task = new RelayedTask(id, call, handle, show);
    const forgotten = new Promise<void>((resolve) => {
      let expiry: NodeJS.Timeout | undefined;
      const stopWatching = onAbort(isStateless ? undefined : session.ended, () => void task.cancel().then(forget));
      const forget = (): void => {
        clearTimeout(expiry);
        stopWatching();
        if (this.#byId.get(id)?.task === task) this.#byId.delete(id);
        resolve();
      };
      this.#byId.set(id, { task, forget });
      void task.finished.then(() => (expiry = setTimeout(forget, Math.max(task.ttlMs, MIN_TTL_MS)).unref()));
    });
    state.holdDuring(forgotten);
    if (!isStateless) {
      const announce = (): void =>
        session.writer?.notify({ method: 'notifications/tasks/status', params: task.summarize() }, task);
      // The client must first learn the id.
      setImmediate(() => task.changes$.subscribe(announce));
    }
    return task;
  }

  /** The task that a request names. Another client's is as good as unknown. */
  async named(exchange: Exchange, id = textParam(exchange.params, 'taskId')): Promise<RelayedTask> {
    if (exchange.isStateless && !hasExtension(exchange.capabilities, TASKS_EXTENSION)) {
      const requiredCapabilities = { extensions: { [TASKS_EXTENSION]: {} } };
      throw new RpcError(MISSING_CAPABILITY, 'The client does not declare the tasks extension.', {
        requiredCapabilities,
      });
    }
    const task = this.#byId.get(id)?.task ?? (await this.#resume(exchange, id).catch(ignore));
    if (task && isVisible(task, exchange)) return task;
    throw invalidParams('No such task is known. It may have expired.');
  }

  list(exchange: Exchange): RelayedTask[] {
    return [...this.#byId.values()].map(({ task }) => task).filter((task) => isVisible(task, exchange));
  }

  /** The tasks of stateless clients go on at their servers. */
  close(): void {
    for (const { forget } of this.#byId.values()) forget();
  }

  async #resume(exchange: Exchange, id: string): Promise<RelayedTask | undefined> {
    const reference = isDurable(exchange) && jsonOrNothing(Buffer.from(id, 'base64url').toString());
    if (!isRecord(reference)) return undefined;
    this.makeRoom();
    const call = new RelayedCall(exchange);
    // The request that happens to name the task must not cancel it by ending.
    const options = { ...call.options, signal: undefined, meta: undefined };
    const { manager, uris } = exchange.state;
    const handle = await manager.resumeTask(reference as unknown as TaskReference, options);
    const show = (result: Fields): Fields =>
      shownToolResult(uris.toClient(handle.toJSON().server, result as CallToolResult), true, undefined);
    return this.#byId.get(id)?.task ?? this.add(call, handle, show, id);
  }
}

/**
 * Whether a task's id holds all that is needed to find it again, as after a restart of the gateway. A tenant's does
 * not, since another tenant could rewrite it.
 */
function isDurable({ isStateless, session }: Exchange): boolean {
  return isStateless && session.tenant === undefined;
}

function idFor({ origin }: RelayedCall, handle: TaskHandle): string {
  return isDurable(origin) ? Buffer.from(stringifyExactly(handle.toJSON())).toString('base64url') : randomUUID();
}

function isVisible({ call: { origin } }: RelayedTask, { isStateless, session }: Exchange): boolean {
  return origin.isStateless ? isStateless : origin.session === session;
}
