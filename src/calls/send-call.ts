import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { ConnectionAttempt } from '../connection/connection-attempt.js';
import type { OpenCall } from '../connection/open-calls.js';
import { PatchbayError } from '../contracts/errors.js';
import { HEADER_MISMATCH } from '../contracts/protocol.js';
import { rpcErrorOf } from '../protocol/failures.js';
import type { Params, Request } from '../protocol/request.js';
import { taskIn } from '../protocol/task-state.js';
import type { ToolChecks } from '../schema/checking/validators.js';
import { matchesAny } from '../support/text/glob.js';
import { quoted } from '../support/text/text.js';
import { checkedToolResult } from './results.js';
import { TaskFollower, type TaskObserver } from './task-follower.js';
import type { ToolRoute } from './tool-route.js';

/** A routed call. Each `next` of a middleware makes a copy with its own arguments. */
export interface RoutedCall {
  readonly route: ToolRoute;
  readonly args: Params;
  readonly meta: Params | undefined;
  readonly observer: TaskObserver | undefined;
  readonly open: OpenCall;
}

const OLD_SESSION_ENDED =
  'Its config changed after this call was made, and the old config has no session left. Make the call again.';

/** The call was not sent, since the definition that was validated and approved has been replaced. */
export class RedefinedError extends PatchbayError {}

/**
 * The errors with which a 2026-07-28 server refused a call's headers, and so did not run it. The same code says nothing
 * of whether the tool ran if it comes from an older server, from a task, or after an input request or progress.
 */
export const headerRefusals = new WeakSet<object>();

/** Connects, sends, follows the task if the server makes one, and checks the result. `mayRepeat` lets `retryTools` apply. */
export function send(
  request: Request,
  { route, observer, open }: RoutedCall,
  checks: ToolChecks,
  mayRepeat = true,
): Promise<CallToolResult> {
  const { target, originalName: name } = route;
  const { connection } = target;
  const { server } = connection;
  const { retryTools } = server.settings.config;
  const repeat = mayRepeat && retryTools && matchesAny(name, retryTools) ? 'freely' : 'if-undelivered';
  let sentOn: ConnectionAttempt | undefined;
  const prepare = (attempt: ConnectionAttempt): boolean => {
    const { tool } = request;
    const { pinned } = open;
    if (pinned && attempt !== pinned.attempt) throw server.error('CLOSED', OLD_SESSION_ENDED);
    const isInForce = (pinned?.hadTool && tool === open.tool) || (tool && connection.catalogue.isInForce(tool));
    sentOn = isInForce ? attempt : undefined;
    if (sentOn && asksForTask(attempt, tool, observer)) request.params = { ...request.params, task: {} };
    return sentOn !== undefined;
  };
  const pinnedAttempt = (): ConnectionAttempt | undefined => open.pinned?.attempt;
  return connection.send(request, repeat, prepare, pinnedAttempt).then(
    (result) => {
      if (!sentOn) throw redefined(server.name, name);
      const task = taskIn(result);
      if (!task) return checkedToolResult(request, connection, name, checks.output, result);
      return new TaskFollower(request, connection, task, observer)
        .followFrom(sentOn)
        .then((final) => checkedToolResult(request, connection, name, checks.output, final));
    },
    (error: unknown) => {
      const isHeaderRefusal = sentOn?.isStateless && rpcErrorOf(error)?.code === HEADER_MISMATCH;
      if (isHeaderRefusal && !request.continuation && !request.lastProgress) headerRefusals.add(error as object);
      throw error;
    },
  );
}

function redefined(server: string, tool: string): RedefinedError {
  const message = `Server ${quoted(server)}: It keeps redefining ${quoted(tool)}, so the call was not sent. Try again later.`;
  return new RedefinedError('SERVER_ERROR', message, { server });
}

/** Before 2026-07-28 the client asks for a task, which it may only do if both the server and the tool support one. */
function asksForTask(attempt: ConnectionAttempt, tool: Tool | undefined, observer: TaskObserver | undefined): boolean {
  const support = tool?.execution?.taskSupport;
  const isWanted = support === 'required' || (support === 'optional' && observer !== undefined);
  return isWanted && !attempt.isStateless && Boolean(attempt.serverInfo.capabilities.tasks?.requests?.tools?.call);
}
