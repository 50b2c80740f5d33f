import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { TASKS_EXTENSION } from '../../contracts/protocol.js';
import { isRecord } from '../../support/json/json.js';
import type { Exchange } from '../session/exchange.js';
import { toToolResult } from './failures.js';
import { type Fields, objectParam, textParam } from '../session/json-rpc.js';
import { hasExtension } from '../session/meta.js';
import { shownToolResult } from './results.js';
import { relay } from './suspended-calls.js';
import type { ResolvedCall } from '../catalogue/toolbox.js';

/** Serves a `tools/call`. For a client that takes no task, the manager waits for the result of one. */
export function callTool(exchange: Exchange): Promise<Fields> {
  const { params, toolbox, state, isStateless, capabilities } = exchange;
  const name = textParam(params, 'name');
  const args = objectParam(params, 'arguments');
  const demandsTask = !isStateless && isRecord(params.task);
  return relay(exchange, async (call) => {
    try {
      const route = await toolbox.route(name, args, capabilities);
      const show = (given: Fields): Fields =>
        shownToolResult(given as CallToolResult, isStateless, route.tool?.outputSchema);
      if (!route.startTask) return show(await route.call(call.options));
      if (!demandsTask && !mayBecomeTask(exchange, route)) {
        const result = await route.call(call.options);
        exchange.releaseSignal();
        return show(result);
      }

      state.tasks.makeRoom();
      const handle = await route.startTask(call.options);
      const hasAnsweredAtOnce = handle.toJSON().result !== undefined;
      if (isStateless && hasAnsweredAtOnce) return show(await handle.result());
      const task = state.tasks.add(call, handle, show).summarize();
      return isStateless ? { resultType: 'task', ...task } : { task };
    } catch (error) {
      // Such a client would take no result but a task.
      if (demandsTask) throw error;
      return toToolResult(error, exchange);
    }
  });
}

/** In the stateless era, the server decides. A handshake-era one says in advance which tools can. */
function mayBecomeTask({ isStateless, capabilities, state }: Exchange, { server, tool }: ResolvedCall): boolean {
  if (!isStateless || !hasExtension(capabilities, TASKS_EXTENSION) || server === undefined) return false;
  const support = tool?.execution?.taskSupport ?? 'forbidden';
  return support !== 'forbidden' || state.manager.getClient(server).extensions?.[TASKS_EXTENSION] !== undefined;
}
