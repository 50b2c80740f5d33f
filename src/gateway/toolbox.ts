import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { EMPTY, filter, merge, type Observable, Subject } from 'rxjs';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import { PatchbayError } from '../contracts/errors.js';
import { type AgentTool, ServerManager } from '../index.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import type { Hub } from './hub.js';

/** The tools that one client is offered. */
export interface Toolbox {
  /** Emits when `list` would give something else. */
  readonly changes$: Observable<unknown>;
  instructions(): string;
  list(): Promise<Tool[]>;
  /** The server that a call will reach, if that is known beforehand. */
  targetOf(name: string, args: ToolArguments): McpClient | undefined;
  call(name: string, args: ToolArguments, options: CallOptions): Promise<CallToolResult>;
}

const USE_TOOL = 'use_tool_from_server';
const NEED_NO_ACTIVE_SERVER = new Set(['list_mcp_servers', 'search_mcp_tools', USE_TOOL]);

export function toolboxFor(hub: Hub, isStateless: boolean): Toolbox {
  return hub.isSearch ? searchTools(hub, isStateless) : serversOwnTools(hub);
}

function serversOwnTools({ manager, listings }: Hub): Toolbox {
  return {
    changes$: manager.toolChanges$,
    instructions: () => listings.instructions(),
    list: () => listings.tools(),
    targetOf: (name) => manager.getToolClient(name),
    call: (name, args, options) => manager.executeTool(name, args, options),
  };
}

/** The Server Manager's tools. The active server is a session's own, so a stateless client has none. */
function searchTools({ manager, listings }: Hub, isStateless: boolean): Toolbox {
  const servers = new ServerManager(manager);
  const switched$ = new Subject<void>();
  const activeChanged$ = manager.toolChanges$.pipe(filter(({ server }) => server === servers.getActiveServer()));
  const offered = (): AgentTool[] =>
    isStateless
      ? servers.getServerManagementTools().filter(({ name }) => NEED_NO_ACTIVE_SERVER.has(name))
      : servers.getAllTools();
  return {
    changes$: isStateless ? EMPTY : merge(switched$, activeChanged$),
    instructions: () => `Find a tool with search_mcp_tools, then call it with ${USE_TOOL}.`,
    list: async () => offered().map(({ name, description, inputSchema }) => ({ name, description, inputSchema })),
    targetOf: (name, args) =>
      name === USE_TOOL ? manager.getClients().get(String(args.server_name)) : manager.getToolClient(name),
    async call(name, args, options) {
      const tools = offered();
      const tool = tools.find((candidate) => candidate.name === name);
      if (!tool) {
        const suggestion = suggestionFor(
          name,
          tools.map((other) => other.name),
        );
        throw new PatchbayError('TOOL_NOT_FOUND', `No tool ${quoted(name)} is offered.${suggestion}`);
      }
      const active = servers.getActiveServer();
      const result = await tool.execute(args, options);
      if (servers.getActiveServer() !== active) switched$.next();
      return result;
    },
  };
}
