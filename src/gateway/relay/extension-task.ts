import { randomUUID } from 'node:crypto';
import { MISSING_CAPABILITY, TASKS_EXTENSION } from '../../contracts/protocol.js';
import type { TaskHandle, TaskReference } from '../../contracts/tasks.js';
import type { Fields } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { ignore } from '../../support/async/waiting.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import type { Exchange } from '../session/exchange.js';
import { hasExtension } from '../session/meta.js';
import { textParam } from '../session/parsing.js';
import type { GatewayState } from './gateway-state.js';
import { type FormatResult, RelayedTask } from './relayed-task.js';
import { formatToolResult } from './results.js';
import { ResumableCall } from './suspended-calls.js';
import { unknownTask } from './task-table.js';

/** A task of the tasks extension. It belongs to no session, and `tasks/get` carries its result and input requests. */
export class ExtensionTask extends RelayedTask {
  constructor(
    readonly call: ResumableCall,
    handle: TaskHandle,
    format: FormatResult,
    id = hasDurableIds(call.origin)
      ? Buffer.from(stringifyExactly(handle.toJSON())).toString('base64url')
      : randomUUID(),
  ) {
    super(id, call.origin, handle, format);
    call.inputChanges$.subscribe(() => this.changes$.next());
  }

  describe(): Fields {
    const summary = this.summarize();
    const { result, error } = this.outcome ?? {};
    if (result) return { ...summary, result: { resultType: 'complete', ...result } };
    if (summary.status === 'input_required') return { ...summary, inputRequests: this.call.inputRequests };
    if (summary.status !== 'failed' || !error) return summary;
    return { ...summary, error: { code: error.code, message: error.message, data: error.data } };
  }

  protected get needsInput(): boolean {
    return this.call.needsInput;
  }
}

/**
 * A durable id is the task's encoded reference, so that a restarted gateway can find the task. Tenants get random ids,
 * since one tenant could edit a reference to reach another's task.
 */
const hasDurableIds = ({ session }: Exchange): boolean => session.tenant === undefined;

/** Finds the task that a request names. If an earlier gateway started it, it is resumed. */
export async function findExtensionTask(
  exchange: Exchange,
  state: GatewayState,
  id = textParam(exchange.params, 'taskId'),
): Promise<ExtensionTask> {
  if (!hasExtension(exchange.settings.capabilities, TASKS_EXTENSION)) {
    const data = { requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } } };
    throw new RpcError(MISSING_CAPABILITY, 'The client does not declare the tasks extension.', data);
  }
  const task = state.tasks.get(id) ?? (await resume(exchange, state, id));
  if (task instanceof ExtensionTask) return task;
  throw unknownTask();
}

function resume(exchange: Exchange, { provider, uris, tasks }: GatewayState, id: string): Promise<unknown> | undefined {
  const reference = hasDurableIds(exchange) && jsonOrNothing(Buffer.from(id, 'base64url').toString());
  if (!isRecord(reference)) return undefined;
  return tasks.reserve(async () => {
    const call = new ResumableCall(exchange, uris);
    // This request only names the task, so its end must not cancel the task.
    const options = { ...call.options, signal: undefined, meta: undefined };
    const handle = await provider.resumeTask(reference as unknown as TaskReference, options).catch(ignore);
    if (!handle) return undefined;
    const format: FormatResult = (result) =>
      formatToolResult(uris.toClient(handle.toJSON().server, result), exchange.era);
    return tasks.get(id) ?? tasks.add(new ExtensionTask(call, handle, format, id));
  });
}
