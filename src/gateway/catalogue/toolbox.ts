import type { ClientCapabilities, Tool } from '@modelcontextprotocol/sdk/types.js';
import { EMPTY, type Observable, skip } from 'rxjs';
import type { CallOptions } from '../../contracts/calls.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import { type AgentTool, ServerManager } from '../../index.js';
import type { Semaphore } from '../../support/async/semaphore.js';
import { exactSchema } from '../../support/json/numeric-bounds.js';
import { PROGRAM_SLOTS } from '../../support/mcp/internals.js';
import { instructionsOf } from '../../support/mcp/look-ups.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { quoted } from '../../support/text/text.js';
import { APPS_EXTENSION, hasExtension } from '../session/meta.js';
import type { Listings } from './listings.js';
import type { ToolDirectory } from './tool-directory.js';

/** A server's own tool, or one of the gateway's. */
type ResolvedTool = RegisteredTool | AgentTool;

/** A server's definition may have any member, but none that is a function. */
export const isAgentTool = (tool: ResolvedTool): tool is AgentTool =>
  'execute' in tool && typeof tool.execute === 'function';

/** The tools that one client is offered. */
export interface Toolbox {
  /** Emits when `list` would give something else. */
  readonly changes$: Observable<unknown>;
  instructions(): Promise<string>;
  list(capabilities: ClientCapabilities): Promise<Tool[]>;
  /** A server's own tool, if it is offered under this name. It waits for no server. */
  known?(name: string): Promise<Tool | undefined>;
  resolve(name: string, capabilities: ClientCapabilities, signal: AbortSignal): ResolvedTool | Promise<ResolvedTool>;
}

interface ToolboxSource {
  readonly provider: McpProvider;
  readonly listings: Listings;
  readonly tools: ToolDirectory;
  readonly shared: { readonly source: McpProvider; readonly programSlots: Map<number, Semaphore> };
}

/** Without `session`, the toolbox serves all requests that have none, so it must keep nothing per caller. */
export type ToolboxFactory = (source: ToolboxSource, session?: object) => Toolbox;

/** A fixed set of tools that stand in for the servers' own, such as a `CodeMode`. */
export interface AgentToolSet {
  readonly instructions?: string;
  getAllTools(): readonly AgentTool[];
}

const USE_TOOL = 'use_tool_from_server';
const TOOLS_WITHOUT_ACTIVE_SERVER = new Set(['list_mcp_servers', 'search_mcp_tools', USE_TOOL]);

export function serversOwnTools({ provider, listings, tools }: ToolboxSource): Toolbox {
  return {
    changes$: provider.toolChanges$,
    instructions: () => listings.instructions(),
    list: (capabilities) => tools.list(hasExtension(capabilities, APPS_EXTENSION)),
    known: (name) => tools.known(name),
    resolve: (name, capabilities, signal) => tools.resolve(name, hasExtension(capabilities, APPS_EXTENSION), signal),
  };
}

/** The Server Manager's tools. The active server belongs to a session, so a shared toolbox has none. */
export function searchTools(source: ToolboxSource, session?: object): Toolbox {
  const { provider, listings, tools } = source;
  const isShared = session === undefined;
  const servers = session ? ServerManager.of(session, provider) : new ServerManager(provider);
  const management = servers.getServerManagementTools();
  const registeredAs = async (name: string): Promise<RegisteredTool | undefined> =>
    management.some((tool) => tool.name === name) ? undefined : tools.known(name);
  const offered = async (): Promise<AgentTool[]> =>
    isShared ? management.filter(({ name }) => TOOLS_WITHOUT_ACTIVE_SERVER.has(name)) : servers.listAllTools();
  return {
    changes$: isShared ? EMPTY : servers.tools$.pipe(skip(1)),
    instructions: () =>
      withServersInstructions(`Find a tool with search_mcp_tools, then call it with ${USE_TOOL}.`, source),
    async list() {
      const shown = (await offered()).map(async (tool) => {
        // An agent tool lacks the annotations by which a host decides what to confirm.
        const registered = await registeredAs(tool.name);
        return registered ? tools.shown(registered) : definitionOf(tool);
      });
      return Promise.all(shown);
    },
    async resolve(name) {
      const tool = toolNamed(name, await offered());
      const registered = await registeredAs(name);
      if (registered) return registered;
      // Without this wait, a search just after the start would find nothing.
      if (name !== USE_TOOL) await listings.started;
      return tool;
    },
  };
}

/** All clients of a provider share one set. */
export function agentTools(create: (provider: McpProvider) => AgentToolSet): ToolboxFactory {
  const sets = new WeakMap<McpProvider, AgentToolSet>();
  return (source) => {
    const { provider, listings, shared } = source;
    const set = sets.get(provider) ?? create(provider);
    sets.set(provider, set);
    // Each request's toolset gets a new `CodeMode`, whose own limit would count only that request's program.
    const slots = provider !== shared.source && { [PROGRAM_SLOTS]: shared.programSlots };
    return {
      changes$: EMPTY,
      instructions: () => withServersInstructions(set.instructions, source),
      list: async () => set.getAllTools().map(definitionOf),
      async resolve(name) {
        const tool = toolNamed(name, set.getAllTools());
        await listings.started;
        const execute: AgentTool['execute'] = (args, options = {}) =>
          tool.execute(args, { ...withCountedProgress(options), ...slots });
        return { name, description: tool.description, inputSchema: tool.inputSchema, execute };
      },
    };
  };
}

/** The look-up tools repeat the instructions, for a server that comes up later and a host that shows the model none. */
async function withServersInstructions(
  own: string | undefined,
  { provider, listings }: ToolboxSource,
): Promise<string> {
  await listings.tools();
  const sections = instructionsOf(provider).map(({ server, text }) => `# ${server}\n\n${text}`);
  return [own, ...sections].filter(Boolean).join('\n\n');
}

/** Such a tool may make several calls, each with its own progress numbers, but a request's progress must increase. */
function withCountedProgress(options: CallOptions): CallOptions {
  let progress = 0;
  return { ...options, onProgress: ({ message }) => options.onProgress?.({ progress: ++progress, message }) };
}

function definitionOf({ name, description, inputSchema, annotations }: AgentTool): Tool {
  return { name, description, inputSchema: exactSchema(inputSchema), annotations };
}

function toolNamed(name: string, tools: readonly AgentTool[]): AgentTool {
  const tool = tools.find((offered) => offered.name === name);
  if (tool) return tool;
  const names = tools.map((offered) => offered.name);
  throw new PatchbayError('TOOL_NOT_FOUND', `No tool ${quoted(name)} is offered.${suggestionFor(name, names)}`);
}
