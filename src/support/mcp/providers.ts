import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool, ServerStatus } from '../../contracts/events.js';
import type { ToolProvider, ToolReference } from '../../contracts/tool-provider.js';
import { ignore } from '../async/waiting.js';
import { quoted } from '../text/text.js';
import { hiddenField } from '../json/hidden-field.js';

/** The name that a toolset gave a tool. It is not a member, since a server's definition could have any member. */
export const givenNames = hiddenField<string>();

/** The name to show for a tool under its server: the one that a toolset gave it, or else the original one. */
export const localNameOf = (tool: RegisteredTool): string => givenNames.get(tool) ?? tool.originalName;

export interface ServerWithTools extends ServerStatus {
  readonly description: string | undefined;
  /** The names of the tools that are known so far. */
  readonly tools: readonly string[];
}

/**
 * Calls a tool by its `localNameOf`, or else by any other name. The tool is resolved at each call, so that an old list
 * cannot reach one that models are no longer offered.
 */
export async function callByLocalName(
  provider: ToolProvider,
  server: string,
  name: string,
  args?: ToolArguments,
  options?: CallOptions,
): Promise<CallToolResult> {
  const scope = { server, signal: options?.signal };
  let tool = await provider.resolveTool(name, { ...scope, prefer: 'original' });
  // A toolset may have given this tool's original name to another.
  if (localNameOf(tool) !== name) tool = await provider.resolveTool(name, scope);
  return provider.executeTool(tool, args, options);
}

/** The tool as this provider shows it, to models or to views. It rejects if the provider has no such tool. */
export async function currentTool(
  provider: ToolProvider,
  { server, originalName }: ToolReference,
): Promise<RegisteredTool> {
  for (const audience of ['model', 'app'] as const) {
    const tool = await provider.resolveTool(originalName, { server, audience, prefer: 'original' }).catch(ignore);
    // Another tool may be exposed under that name.
    if (tool?.originalName === originalName) return tool;
  }
  throw new PatchbayError('TOOL_NOT_FOUND', `No tool ${quoted(originalName)} is known.`);
}

/** Each server, with the names of its `tools`. */
export function summarize(
  provider: ToolProvider,
  tools: readonly RegisteredTool[],
  nameOf: (tool: RegisteredTool) => string,
): ServerWithTools[] {
  const servers = provider.servers();
  const names = new Map(servers.map(({ name }): [string, string[]] => [name, []]));
  for (const tool of tools) names.get(tool.server)?.push(nameOf(tool));
  return servers.map(({ name, state, error, description }) => ({
    name,
    state,
    ...(error && { error }),
    description,
    tools: names.get(name) ?? [],
  }));
}
