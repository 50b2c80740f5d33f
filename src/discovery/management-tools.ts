import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions, ToolArguments } from '../contracts/calls.js';
import { aborted, PatchbayError } from '../contracts/errors.js';
import type { SearchResult } from '../contracts/search.js';
import { untilAborted } from '../support/async/waiting.js';
import { parsedOrText } from '../support/json/exact-json.js';
import { isRecord } from '../support/json/json.js';
import { asOneCall } from '../support/mcp/internals.js';
import { LOOK_UP, offsetOf, type ServerInstructions } from '../support/mcp/look-ups.js';
import { localNameOf } from '../support/mcp/providers.js';
import { quoted } from '../support/text/text.js';
import { type AgentTool, agentTool, type ToolHandler } from './agent-tool.js';
import {
  type ActiveServer,
  describeActiveServer,
  describeSearch,
  describeServers,
  describeToolNames,
  type ServerSummary,
  withInstructions,
} from './reports.js';

const DEFAULT_RESULTS = 5;
const MAX_RESULTS = 25;
/** Choosing the active server changes what is offered, and runs no tool. */
const SWITCH = Object.freeze({ destructiveHint: false, idempotentHint: true, openWorldHint: false });

interface ServerControls {
  list(signal: AbortSignal | undefined): Promise<ServerSummary[]>;
  /** Waits for the server's list, and starts it if it must. */
  toolNames(server: string, signal: AbortSignal | undefined): Promise<string[]>;
  search(query: string, limit: number): Promise<SearchResult[]>;
  instructions(servers: readonly string[]): ServerInstructions[];
  connect(server: string, signal: AbortSignal | undefined): Promise<unknown>;
  active(): Promise<ActiveServer | undefined>;
  /** Returns the name of the server that was active. */
  disconnect(): string | undefined;
  /** Takes the tool's name as a search shows it. */
  use(server: string, tool: string, input: ToolArguments, options: CallOptions): Promise<CallToolResult>;
}

export function managementTools(controls: ServerControls): AgentTool[] {
  const serverName = { type: 'string', description: 'As given by search_mcp_tools or list_mcp_servers.' };
  const count = `How many results: ${DEFAULT_RESULTS} by default, ${MAX_RESULTS} at most.`;
  const input = "The arguments, as the tool's input type describes them.";
  return [
    tool(
      'list_mcp_servers',
      'List the MCP servers, with their state and some of their tools, or all the tools of one.',
      { optional: { server_name: { type: 'string' }, offset: { type: 'integer' } }, annotations: LOOK_UP },
      async (args, { signal }) => {
        if (args.server_name) {
          const [server, offset] = [textArgument(args, 'server_name'), offsetOf(args)];
          const report = describeToolNames(server, await controls.toolNames(server, signal), offset);
          return withInstructions(report, controls.instructions([server]));
        }
        const servers = await controls.list(signal);
        return withInstructions(describeServers(servers), controls.instructions(servers.map(({ name }) => name)));
      },
    ),
    tool(
      'connect_to_mcp_server',
      "Make one server active: its tools are offered to you from your next step, in place of the last active server's.",
      { required: { server_name: serverName }, annotations: SWITCH },
      async (args, { signal }) => {
        await controls.connect(textArgument(args, 'server_name'), signal);
        return describeActiveServer(await controls.active(), 'with instructions');
      },
    ),
    tool('get_active_mcp_server', 'Show the active server and its tools.', { annotations: LOOK_UP }, async () =>
      describeActiveServer(await controls.active()),
    ),
    tool('disconnect_from_mcp_server', "Stop being offered the active server's tools.", { annotations: SWITCH }, () => {
      const name = controls.disconnect();
      return name === undefined ? 'No server was active.' : `Disconnected from ${quoted(name)}. No server is active.`;
    }),
    tool(
      'search_mcp_tools',
      'Find tools on all MCP servers. Each result has the server and input type that use_tool_from_server needs. ' +
        'Search for one step of a task at a time.',
      {
        required: { query: { type: 'string', description: "Keywords for what the tool should do, or tools' names." } },
        optional: { top_k: { type: 'integer', description: count } },
        annotations: LOOK_UP,
      },
      async (args, { signal }) => {
        const search = searchFor(textArgument(args, 'query'), args.top_k, controls);
        const results = await untilAborted(search, signal, aborted);
        const report = describeSearch(results, await controls.list(signal));
        return withInstructions(report, controls.instructions(results.map(({ tool }) => tool.server)));
      },
    ),
    asOneCall(
      tool(
        'use_tool_from_server',
        'Call a tool on any MCP server. There is no need to connect first.',
        {
          required: { server_name: serverName, tool_name: { type: 'string' } },
          optional: { tool_input: { type: 'object', description: input, additionalProperties: true } },
        },
        (args, options) =>
          controls.use(textArgument(args, 'server_name'), textArgument(args, 'tool_name'), toolInput(args), options),
      ),
    ),
  ];
}

interface ToolDetails extends Pick<AgentTool, 'annotations'> {
  readonly required?: Record<string, object>;
  readonly optional?: Record<string, object>;
}

function tool(name: string, description: string, details: ToolDetails, handler: ToolHandler): AgentTool {
  const { required, optional, ...rest } = details;
  const properties = { ...required, ...optional };
  const inputSchema = { type: 'object' as const, properties, ...(required && { required: Object.keys(required) }) };
  return agentTool({ name, description, inputSchema, ...rest }, handler);
}

const invalid = (problem: string): PatchbayError => new PatchbayError('INVALID_ARGUMENTS', problem);

function textArgument(args: ToolArguments, name: string): string {
  const value = args[name];
  if (typeof value === 'string' && value.trim() !== '') return value;
  throw invalid(`"${name}" is required, and must be text.`);
}

/** Unless the model gave a count, the results grow to include every tool that the query names exactly. */
async function searchFor(query: string, count: unknown, controls: ServerControls): Promise<SearchResult[]> {
  const results = await controls.search(query, resultCount(count));
  if ((count ?? null) !== null || results[DEFAULT_RESULTS - 1]?.score !== 1) return results;
  const more = await controls.search(query, MAX_RESULTS);
  const names = new Set(more.filter(({ score }) => score === 1).map(({ tool }) => localNameOf(tool)));
  return more.slice(0, Math.max(DEFAULT_RESULTS, names.size));
}

function resultCount(given: unknown): number {
  const count = Number(given ?? DEFAULT_RESULTS);
  if (Number.isInteger(count) && count > 0) return Math.min(count, MAX_RESULTS);
  throw invalid(`"top_k" must be a whole number from 1 to ${MAX_RESULTS}.`);
}

function toolInput(args: ToolArguments): ToolArguments {
  // Ignoring misplaced arguments would run the tool with its defaults, which is not what the model asked for.
  const misplaced = Object.keys(args).find((key) => !['server_name', 'tool_name', 'tool_input'].includes(key));
  if (misplaced !== undefined) throw invalid(`Put the tool's arguments in "tool_input", not in ${quoted(misplaced)}.`);
  const given = args.tool_input ?? {};
  // Models often write a free-form object as JSON text.
  const input = typeof given === 'string' ? parsedOrText(given.trim() || '{}') : given;
  if (isRecord(input)) return input;
  throw invalid('"tool_input" must be a JSON object.');
}
