import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { matchesAny } from '../support/glob.js';
import { isRecord } from '../support/json.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import type { Connection } from './connection.js';
import type { ServerContext } from './server-context.js';
import type { ToolChecks } from './validators.js';

/** How often a call starts again because its tool's definition changed before it could be sent. */
const MOST_REDEFINITIONS = 3;
const REDEFINED = Symbol('redefined');

/** The arguments as they will go on the wire, out of reach of whoever gave them. */
export function serialiseArguments(tool: string, args: unknown, server?: string): string {
  let problem = 'must be an object of names and values';
  try {
    const json: string | undefined = JSON.stringify(args ?? {});
    if (json?.startsWith('{')) return json;
  } catch (error) {
    problem = `are not JSON: ${messageOf(error)}`;
  }
  throw new PatchbayError('INVALID_ARGUMENTS', `The arguments of ${quoted(tool)} ${problem}.`, { server });
}

export function toolNotFound({ server, catalogue }: Connection, name: string): PatchbayError {
  const { items, refused } = catalogue.list('tools');
  const refusal = refused.get(name);
  if (refusal) return refusal.code === 'TOO_LARGE' ? refusal : server.recode(refusal, 'TOOL_NOT_FOUND');
  return server.error('TOOL_NOT_FOUND', `It has no tool ${quoted(name)}.${suggestionFor(name, items.keys())}`);
}

/**
 * Validates the arguments, has `approve` confirm them, sends them and validates the result. The definition that was
 * checked and approved is the one in force when the call is sent: if it changes on the way, the call starts again.
 */
export async function callTool(
  connection: Connection,
  name: string,
  json: string,
  options: CallOptions,
  approve?: (tool: Tool) => Promise<void>,
): Promise<CallToolResult> {
  const { server, catalogue, validators } = connection;
  const { retryTools } = server.settings.config;
  const repeat = retryTools && matchesAny(name, retryTools) ? 'freely' : 'if-undelivered';
  const args = JSON.parse(json) as ToolArguments;
  const params = options.meta ? { name, arguments: args, _meta: options.meta } : { name, arguments: args };

  for (let round = 0; round < MOST_REDEFINITIONS; round++) {
    const tool = catalogue.list('tools').items.get(name);
    if (!tool) throw toolNotFound(connection, name);
    const compiled = validators.for(tool);
    const checks = compiled instanceof Promise ? await compiled : compiled;
    const problem = checks.input(args);
    if (problem) throw server.error('INVALID_ARGUMENTS', `Wrong arguments for ${quoted(name)}: ${problem}.`);
    await approve?.(tool);
    const result = await connection.use(repeat, options, (launch) =>
      catalogue.list('tools').items.get(name) === tool
        ? launch.request({ method: 'tools/call', params, tool }, options)
        : Promise.resolve(REDEFINED),
    );
    if (result !== REDEFINED) return checkedResult(server, name, checks, result);
  }
  throw server.error('SERVER_ERROR', `It keeps redefining ${quoted(name)}, so the call was not sent. Try again later.`);
}

function checkedResult(server: ServerContext, name: string, { output }: ToolChecks, result: unknown): CallToolResult {
  const invalid = (problem: string): PatchbayError =>
    server.error('INVALID_RESULT', `${quoted(name)} ran, but its result ${problem}.`);
  if (!isRecord(result)) throw invalid('is not an object');
  const content = result.content ?? [];
  if (result.isError !== true) {
    if (!Array.isArray(content) || !content.every(isContentBlock)) throw invalid('has malformed content');
    const problem = output?.(result.structuredContent);
    if (problem && result.structuredContent === undefined)
      throw invalid('lacks the structuredContent that it promises');
    if (problem) throw invalid(`does not match its outputSchema: ${problem}`);
  }
  return (content === result.content ? result : { ...result, content }) as CallToolResult;
}

/** A type that this release does not know is passed on. */
function isContentBlock(block: unknown): boolean {
  if (!isRecord(block)) return false;
  switch (block.type) {
    case 'text':
      return typeof block.text === 'string';
    case 'image':
    case 'audio':
      return typeof block.data === 'string' && typeof block.mimeType === 'string';
    case 'resource':
      return isRecord(block.resource);
    case 'resource_link':
      return typeof block.uri === 'string';
    default:
      return typeof block.type === 'string';
  }
}
