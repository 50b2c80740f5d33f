import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { Connection } from '../connection/connection.js';
import type { ServerContext } from '../connection/server-context.js';
import type { Request } from '../protocol/request.js';
import type { Problem, SchemaCheck } from '../schema/checking/schema-check.js';
import { type ToolChecks, Validators } from '../schema/checking/validators.js';

const validatorsByConnection = new WeakMap<Connection, Validators>();

export function checksFor(connection: Connection, tool: Tool, request: Request): ToolChecks | Promise<ToolChecks> {
  let validators = validatorsByConnection.get(connection);
  if (!validators) validatorsByConnection.set(connection, (validators = new Validators(connection.server.logger)));
  return validators.for(tool, request);
}

/** Checks a request's arguments or result. The request's timeout applies while a slow check waits or runs. */
export function problemIn(
  value: unknown,
  schema: SchemaCheck,
  request: Request,
  server: ServerContext,
): Problem | Promise<Problem> {
  const problem = schema.check(value, request);
  if (!(problem instanceof Promise)) return problem;
  const deadline = server.deadlineFor(request);
  return problem.finally(() => deadline.stop());
}
