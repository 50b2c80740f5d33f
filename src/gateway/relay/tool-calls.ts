import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { TaskHandle } from '../../index.js';
import type { Fields } from '../../rpc/messages.js';
import type { ResolvedCall, Toolbox } from '../catalogue/toolbox.js';
import { objectParam, textParam } from '../session/parsing.js';
import type { RelayedCall } from './relayed-call.js';
import type { FormatResult } from './relayed-task.js';
import { formatToolResult } from './results.js';
import type { TaskTable } from './task-table.js';

/** How an era runs a call as a task. */
export interface TaskMode {
  readonly tasks: TaskTable;
  appliesTo(resolved: ResolvedCall): boolean;
  /** Returns the result of the `tools/call`. */
  onStarted(handle: TaskHandle, format: FormatResult): Fields | Promise<Fields>;
}

/** Serves `tools/call`. If the server makes a task and `taskMode` does not apply, the manager waits for its result. */
export async function callTool(call: RelayedCall, toolbox: Toolbox, taskMode?: TaskMode): Promise<Fields> {
  const { origin } = call;
  const { params, era, capabilities } = origin;
  const name = textParam(params, 'name');
  const found = toolbox.route(name, objectParam(params, 'arguments'), capabilities, origin.signal);
  const resolved = found instanceof Promise ? await found : found;
  const schema = resolved.tool?.outputSchema;
  if (resolved.startTask && taskMode?.appliesTo(resolved)) {
    taskMode.tasks.makeRoom();
    const handle = await resolved.startTask(call.options);
    return taskMode.onStarted(handle, (result) => formatToolResult(result as CallToolResult, era, schema));
  }
  const result = await resolved.call(call.options);
  // A server's own tool is done with the signal. Another, such as code mode's, may have kept it.
  if (resolved.startTask) origin.releaseSignal();
  return formatToolResult(result, era, schema);
}
