import { randomUUID } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { MISSING_CAPABILITY, TASKS_EXTENSION } from '../../contracts/protocol.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import type { TaskHandle, TaskReference } from '../../index.js';
import type { Fields } from '../../rpc/messages.js';
import { RpcError } from '../../rpc/rpc-error.js';
import { ignore } from '../../support/async/waiting.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { isRecord, jsonOrNothing } from '../../support/json/json.js';
import type { Translator } from '../../support/mcp/translator.js';
import type { Exchange } from '../session/exchange.js';
import { hasExtension } from '../session/meta.js';
import { textParam } from '../session/parsing.js';
import { type FormatResult, RelayedTask } from './relayed-task.js';
import { formatToolResult } from './results.js';
import { ResumableCall } from './resumable-call.js';
import { type TaskTable, unknownTask } from './task-table.js';

interface TaskSource {
  readonly provider: McpProvider;
  readonly uris: Translator;
  readonly tasks: TaskTable;
}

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

  /** In the extension, a result with `isError` still completes the task. */
  protected statusOf(): 'completed' {
    return 'completed';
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
  source: TaskSource,
  id = textParam(exchange.params, 'taskId'),
): Promise<ExtensionTask> {
  if (!hasExtension(exchange.capabilities, TASKS_EXTENSION)) {
    const data = { requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } } };
    throw new RpcError(MISSING_CAPABILITY, 'The client does not declare the tasks extension.', data);
  }
  const task = source.tasks.get(id) ?? (await resume(exchange, source, id).catch(ignore));
  if (task instanceof ExtensionTask) return task;
  throw unknownTask();
}

async function resume(exchange: Exchange, { provider, uris, tasks }: TaskSource, id: string): Promise<unknown> {
  const reference = hasDurableIds(exchange) && jsonOrNothing(Buffer.from(id, 'base64url').toString());
  if (!isRecord(reference)) return undefined;
  tasks.makeRoom();
  const call = new ResumableCall(exchange, uris);
  // This request only names the task, so its end must not cancel the task.
  const options = { ...call.options, signal: undefined, meta: undefined };
  const handle = await provider.resumeTask(reference as unknown as TaskReference, options);
  const format: FormatResult = (result) =>
    formatToolResult(uris.toClient(handle.toJSON().server, result as CallToolResult), exchange.era);
  return tasks.get(id) ?? tasks.add(new ExtensionTask(call, handle, format, id));
}
