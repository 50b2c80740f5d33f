import { MISSING_CAPABILITY, TASKS_EXTENSION } from '../../contracts/protocol.js';
import type { TaskHandle } from '../../contracts/tasks.js';
import type { Fields } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { ignore } from '../../support/async/waiting.js';
import type { Exchange } from '../session/exchange.js';
import { hasExtension } from '../session/meta.js';
import { textParam } from '../session/parsing.js';
import type { GatewayState } from './gateway-state.js';
import { type FormatResult, RelayedTask } from './relayed-task.js';
import { formatToolResult } from './results.js';
import { ResumableCall } from './suspended-calls.js';
import { contentOf, verifiedReference } from './task-ids.js';
import { unknownTask } from './task-table.js';

/** A task of the tasks extension. It belongs to no session, and `tasks/get` carries its result and input requests. */
export class ExtensionTask extends RelayedTask<ResumableCall> {
  constructor(id: string, call: ResumableCall, handle: TaskHandle, format: FormatResult) {
    super(id, call, handle, format);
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
  const call = new ResumableCall(exchange, state);
  const task = state.shared.tasks.get(id) ?? (await resume(call, state, id));
  if (task instanceof ExtensionTask && (task.call === call || (await task.access.allows(call)))) return task;
  throw unknownTask();
}

async function resume(call: ResumableCall, { provider, uris, shared }: GatewayState, id: string): Promise<unknown> {
  const { tasks } = shared;
  const content = contentOf(id, call);
  if (!content) return undefined;
  // One request may name many tasks, so each has a hold of its own.
  call.hold = shared.budget.hold();
  try {
    call.hold.set('tasks', 1);
    const reference = await verifiedReference(content, call);
    if (!reference) return undefined;
    // This request only names the task, so its end must not cancel the task.
    const options = { ...call.options, signal: undefined, meta: undefined };
    const handle = await provider.resumeTask(reference, options).catch(ignore);
    if (!handle) return undefined;
    const format: FormatResult = (result) => formatToolResult(uris.toClient(reference.server, result), call.origin.era);
    return tasks.get(id) ?? tasks.add(new ExtensionTask(id, call, handle, format));
  } finally {
    call.hold.release();
  }
}
