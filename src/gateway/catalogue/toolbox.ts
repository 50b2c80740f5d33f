import type { CallToolResult, ClientCapabilities, Tool } from '@modelcontextprotocol/sdk/types.js';
import { EMPTY, type Observable, skip } from 'rxjs';
import type { CallOptions, ToolArguments } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import { type AgentTool, type ClientManager, ServerManager, type TaskHandle } from '../../index.js';
import { exactSchema } from '../../support/json/numeric-bounds.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { quoted } from '../../support/text/text.js';
import { shownTool } from './definitions.js';
import type { Listings } from './listings.js';
import { APPS_EXTENSION, hasExtension } from '../session/meta.js';
import type { Target, ToolDirectory } from './tool-directory.js';

/** Where a call goes. */
export interface ResolvedCall {
  /** If one server is known to get it. */
  readonly server?: string;
  /** As it is listed. */
  readonly tool?: Tool;
  call(options: CallOptions): Promise<CallToolResult>;
  /** Only a server's own tool can run as a task. */
  readonly startTask?: (options: CallOptions) => Promise<TaskHandle>;
}

/** The tools that one client is offered. */
export interface Toolbox {
  /** Emits when `list` would give something else. */
  readonly changes$: Observable<unknown>;
  instructions(): string | Promise<string>;
  list(capabilities: ClientCapabilities): Promise<Tool[]>;
  route(name: string, args: ToolArguments, capabilities: ClientCapabilities): ResolvedCall | Promise<ResolvedCall>;
}

/** What a toolbox is made from. */
export interface Catalogue {
  readonly manager: ClientManager;
  readonly listings: Listings;
  readonly tools: ToolDirectory;
}

export type ToolboxFactory = (catalogue: Catalogue, isStateless: boolean) => Toolbox;

/** A fixed set of tools that stand in for the servers' own, such as a `CodeMode`. */
export interface AgentToolSet {
  readonly instructions?: string;
  getAllTools(): readonly AgentTool[];
}

const USE_TOOL = 'use_tool_from_server';
const NEED_NO_ACTIVE_SERVER = new Set(['list_mcp_servers', 'search_mcp_tools', USE_TOOL]);

export function serversOwnTools({ manager, listings, tools }: Catalogue): Toolbox {
  return {
    changes$: manager.toolChanges$,
    instructions: () => listings.instructions(),
    list: (capabilities) => tools.list(hasExtension(capabilities, APPS_EXTENSION)),
    route(name, args, capabilities) {
      const known = hasExtension(capabilities, APPS_EXTENSION) ? undefined : tools.known(name);
      if (known) return routeTo(manager, known, args);
      return tools.find(name).then((target) => routeTo(manager, target ?? { originalName: name }, args));
    },
  };
}

/** With no server, the name is an exposed one. */
function routeTo(
  manager: ClientManager,
  target: Omit<Target, 'server'> & Partial<Target>,
  args: ToolArguments,
): ResolvedCall {
  const { server, originalName } = target;
  return {
    server,
    tool: target.inputSchema && shownTool(target as Required<Target>),
    call: (options) => manager.executeTool(originalName, args, { server, ...options }),
    startTask: (options) => manager.startTask(originalName, args, { server, ...options }),
  };
}

/** The Server Manager's tools. The active server is a session's own, so a stateless client has none. */
export function searchTools({ manager, listings, tools }: Catalogue, isStateless: boolean): Toolbox {
  const servers = new ServerManager(manager);
  const management = servers.getServerManagementTools();
  const isManagement = (name: string): boolean => management.some((tool) => tool.name === name);
  const offered = async (): Promise<AgentTool[]> =>
    isStateless ? management.filter(({ name }) => NEED_NO_ACTIVE_SERVER.has(name)) : servers.listAllTools();
  return {
    changes$: isStateless ? EMPTY : servers.tools$.pipe(skip(1)),
    instructions: () => `Find a tool with search_mcp_tools, then call it with ${USE_TOOL}.`,
    list: async () =>
      (await offered()).map((tool) => {
        // An agent tool lacks the annotations by which a host decides what to confirm.
        const inFull = isManagement(tool.name) ? undefined : tools.known(tool.name);
        return inFull ? tools.shown(inFull) : definitionOf(tool);
      }),
    async route(name, args) {
      const tool = toolNamed(name, await offered());
      const inFull = isManagement(name) ? undefined : tools.known(name);
      if (inFull) return routeTo(manager, inFull, args);
      // A search in the first moments would otherwise find nothing.
      if (name !== USE_TOOL) await listings.started;
      return { call: (options) => tool.execute(args, options) };
    },
  };
}

export function agentTools(create: (manager: ClientManager) => AgentToolSet): ToolboxFactory {
  const toolboxes = new WeakMap<Catalogue, Toolbox>();
  return (catalogue) => {
    const toolbox = toolboxes.get(catalogue) ?? toolboxOf(create(catalogue.manager), catalogue);
    toolboxes.set(catalogue, toolbox);
    return toolbox;
  };
}

function toolboxOf(set: AgentToolSet, { listings }: Catalogue): Toolbox {
  return {
    changes$: EMPTY,
    instructions: () => set.instructions ?? '',
    list: async () => set.getAllTools().map(definitionOf),
    async route(name, args) {
      const tool = toolNamed(name, set.getAllTools());
      await listings.started;
      return { call: (options) => tool.execute(args, withCountedProgress(options)) };
    },
  };
}

/** One such call may make many, each with numbers of its own, and a request's progress must only rise. */
function withCountedProgress(options: CallOptions): CallOptions {
  let progress = 0;
  return { ...options, onProgress: ({ message }) => options.onProgress?.({ progress: ++progress, message }) };
}

function definitionOf({ name, description, inputSchema }: AgentTool): Tool {
  return { name, description, inputSchema: exactSchema(inputSchema) };
}

function toolNamed(name: string, tools: readonly AgentTool[]): AgentTool {
  const tool = tools.find((offered) => offered.name === name);
  if (tool) return tool;
  const names = tools.map((offered) => offered.name);
  throw new PatchbayError('TOOL_NOT_FOUND', `No tool ${quoted(name)} is offered.${suggestionFor(name, names)}`);
}
