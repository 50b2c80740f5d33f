import type { CallToolResult, Tool } from '@modelcontextprotocol/sdk/types.js';
import { EMPTY, type Observable, skip } from 'rxjs';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import type { McpClient } from '../contracts/client.js';
import { PatchbayError } from '../contracts/errors.js';
import { type AgentTool, ServerManager } from '../index.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted } from '../support/text.js';
import type { Hub } from './hub.js';

/** What is known of a call before it is made. */
interface Route {
  /** Whether the gateway answers it without calling a server. */
  readonly isLocal?: boolean;
  readonly target?: McpClient;
  /** As it is listed. */
  readonly outputSchema?: Tool['outputSchema'];
}

/** The tools that one client is offered. */
export interface Toolbox {
  /** Emits when `list` would give something else. */
  readonly changes$: Observable<unknown>;
  instructions(): string;
  list(): Promise<Tool[]>;
  route(name: string, args: ToolArguments): Route;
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
    route: (name) => ({
      target: manager.getToolClient(name),
      outputSchema: listings.tool(name)?.outputSchema,
    }),
    call: (name, args, options) => manager.executeTool(name, args, options),
  };
}

/** The Server Manager's tools. The active server is a session's own, so a stateless client has none. */
function searchTools({ manager, listings }: Hub, isStateless: boolean): Toolbox {
  const servers = new ServerManager(manager);
  const management = servers.getServerManagementTools();
  const isManagement = (name: string): boolean => management.some((tool) => tool.name === name);
  const isLocal = (name: string): boolean => name !== USE_TOOL && isManagement(name);
  const offered = (): AgentTool[] =>
    isStateless ? management.filter(({ name }) => NEED_NO_ACTIVE_SERVER.has(name)) : servers.getAllTools();
  /** An agent tool lacks the annotations by which a host decides what to confirm. */
  const inFull = (name: string): Tool | undefined => (isManagement(name) ? undefined : listings.tool(name));
  return {
    changes$: isStateless ? EMPTY : servers.tools$.pipe(skip(1)),
    instructions: () => `Find a tool with search_mcp_tools, then call it with ${USE_TOOL}.`,
    list: async () =>
      offered().map(({ name, description, inputSchema }) => inFull(name) ?? { name, description, inputSchema }),
    route(name, args) {
      const server = name === USE_TOOL ? args.server_name : servers.getActiveServer();
      const target = typeof server === 'string' ? manager.getClients().get(server) : undefined;
      return { isLocal: isLocal(name), target, outputSchema: inFull(name)?.outputSchema };
    },
    async call(name, args, options) {
      // A search in the first moments would otherwise find nothing.
      if (isLocal(name)) await listings.started;
      const tools = new Map(offered().map((tool) => [tool.name, tool]));
      const tool = tools.get(name);
      if (tool) return tool.execute(args, options);
      const message = `No tool ${quoted(name)} is offered.${suggestionFor(name, tools.keys())}`;
      throw new PatchbayError('TOOL_NOT_FOUND', message);
    },
  };
}
