import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../contracts/errors.js';
import type { CallEvent, RegisteredTool } from '../contracts/events.js';
import type { Request } from '../protocol/request.js';

export interface CallEvents {
  readonly isObserved: boolean;
  next(event: CallEvent): void;
}

/** Makes the end of a request emit the event of a call to `tool`. */
export function reportEnd(events: CallEvents, request: Request, tool: RegisteredTool, startedAt: number): void {
  request.onEnd = (result, error) => {
    if (events.isObserved) events.next(eventOf(request, tool, startedAt, result, error));
  };
}

function eventOf(
  request: Request,
  tool: RegisteredTool,
  startedAt: number,
  result: unknown,
  thrown: unknown,
): CallEvent {
  const { server, name: toolName, originalName } = tool;
  const durationMs = performance.now() - startedAt;
  const outcome = result ? ((result as CallToolResult).isError ? 'tool-error' : 'ok') : 'failed';
  // Members are added one by one, since spreads took as long as validation.
  const event: { -readonly [Key in keyof CallEvent]: CallEvent[Key] } = {
    server,
    toolName,
    originalName,
    durationMs,
    outcome,
  };
  const { caller } = request;
  if (caller?.tenant !== undefined) event.tenant = caller.tenant;
  if (caller?.options.context !== undefined) event.context = caller.options.context;
  if (!result) event.error = thrown instanceof PatchbayError ? thrown : request.server?.expose(thrown, 'SERVER_ERROR');
  return event;
}
