import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { SearchResult } from '../contracts/search.js';
import { briefType } from '../schema/printing/print-type.js';
import { argumentsSchema } from '../schema/printing/tools-module.js';
import { stringifyExactly, withBigInts } from '../support/json/exact-json.js';
import { MAX_NAMES_IN_PAGE, type ServerInstructions } from '../support/mcp/look-ups.js';
import { localNameOf, type ServerWithTools } from '../support/mcp/providers.js';
import { publicMessageOf } from '../support/secrets/public-message.js';
import { oneLine, printable, quoted, truncate } from '../support/text/text.js';
import type { AgentTool } from './agent-tool.js';

/** A server's state, with the exposed names of its tools. */
export interface ServerSummary extends ServerWithTools {
  readonly active: boolean;
}

export type ActiveServer = { name: string; tools: readonly AgentTool[]; instructions: string | undefined };

// The text that the management tools return. Servers' text is truncated, and escaped or indented so that it cannot
// pass for a line of the report.

const NAMES_IN_LIST = 8;
const NAMES_WHEN_ACTIVE = 60;
const HOW_TO_SEE_ALL = 'Call list_mcp_servers with a server_name to see all its tools.';
const SUMMARY_CHARS = 300;
const FULL_TEXT_CHARS = 4000;
const BRIEF_INPUT_CHARS = 1500;
const FULL_INPUT_CHARS = 30_000;

const short = (text: string): string => truncate(oneLine(text.slice(0, FULL_TEXT_CHARS)), SUMMARY_CHARS);
const indented = (text: string): string =>
  printable(truncate(text.trim(), FULL_TEXT_CHARS)).replaceAll('\n', '\n      ');

function listOf(names: readonly string[], max: number): string {
  return names.slice(0, max).join(', ') + (names.length > max ? ` and ${names.length - max} more` : '');
}

function toolNames(names: readonly string[], max: number): string {
  if (names.length === 0) return 'no tools';
  return `${names.length} ${names.length === 1 ? 'tool' : 'tools'}: ${listOf(names, max)}`;
}

export function describeServers(servers: readonly ServerSummary[]): string {
  const lines = servers.flatMap(({ name, state, error, description, tools, active }) => {
    const status = `${state === 'idle' ? 'starts when used' : state}${active ? ', active' : ''}`;
    const known = tools.length > 0 || state === 'ready' ? toolNames(tools, NAMES_IN_LIST) : 'no tools known yet';
    const details = [description, state === 'failed' && error && publicMessageOf(error)].flatMap((text) =>
      text ? short(text) : [],
    );
    return [`- ${oneLine(name)} (${status}), ${known}`, ...details.map((detail) => `  ${detail}`)];
  });
  if (servers.some(({ tools }) => tools.length > NAMES_IN_LIST)) lines.push(HOW_TO_SEE_ALL);
  return lines.join('\n') || 'No MCP servers are registered.';
}

export function describeToolNames(server: string, names: readonly string[], offset: number): string {
  const end = offset + MAX_NAMES_IN_PAGE;
  return [
    `Tools of ${quoted(server)} (${names.length} in all): ${names.slice(offset, end).join(', ') || 'none here'}`,
    ...(end < names.length ? [`For the next ones, call again with "offset": ${end}.`] : []),
    "Search for a tool's name to see its input.",
  ].join('\n');
}

export function describeActiveServer(server: ActiveServer | undefined, detail?: 'with instructions'): string {
  if (!server) return 'No server is active. Choose one with connect_to_mcp_server.';
  const names = server.tools.map(({ name }) => name);
  const more = names.length > NAMES_WHEN_ACTIVE ? ` ${HOW_TO_SEE_ALL}` : '';
  const summary = `The active server is ${quoted(server.name)}, with ${toolNames(names, NAMES_WHEN_ACTIVE)}.${more}`;
  return detail && server.instructions ? `${summary}\nThe server says: ${indented(server.instructions)}` : summary;
}

export function withInstructions(report: string, instructions: readonly ServerInstructions[]): string {
  const notes = instructions.map(({ server, text }) => `The server ${quoted(server)} says: ${indented(text)}`);
  return [report, ...notes].join('\n');
}

export function describeSearch(results: readonly SearchResult[], servers: readonly ServerSummary[]): string {
  const unsearched = servers
    .filter(({ state, tools }) => tools.length === 0 && (state === 'failed' || state === 'connecting'))
    .map(({ name, state }) => `${quoted(name)} (${state})`);
  return [
    results.map(describeMatch).join('\n') || 'No tool matches. Try other words, or see list_mcp_servers.',
    ...(unsearched.length > 0 ? [`Not searched: ${listOf(unsearched, NAMES_IN_LIST)}.`] : []),
  ].join('\n');
}

/** A tool that the query names exactly is shown in full, so that a model can get what a summary left out. */
function describeMatch({ tool, score }: SearchResult, index: number, results: readonly SearchResult[]): string {
  const isNamed = score === 1 && results.findIndex((other) => localNameOf(other.tool) === localNameOf(tool)) === index;
  const description = (isNamed ? indented : short)(tool.description ?? tool.title ?? '');
  return [
    `${index + 1}. ${tool.name} (server: ${oneLine(tool.server)}, match: ${Math.round(score * 100)}%)`,
    ...(description ? [`   ${description}`] : []),
    `   Input: ${describeInput(withBigInts(tool.inputSchema), isNamed)}`,
  ].join('\n');
}

/** A TypeScript type, which is short. A tool that the query names gets its JSON Schema, which has every constraint. */
function describeInput(schema: Tool['inputSchema'], isNamed: boolean): string {
  const json = isNamed ? stringifyExactly({ ...schema, $schema: undefined }) : undefined;
  if (json && json.length <= FULL_INPUT_CHARS) return printable(json);
  // The end may be cut off, so required parameters come first.
  const required = new Set(schema.required);
  const properties = Object.entries(schema.properties ?? {}).sort(
    ([a], [b]) => Number(required.has(b)) - Number(required.has(a)),
  );
  const ordered = { ...schema, ...(schema.properties && { properties: Object.fromEntries(properties) }) };
  const maxChars = isNamed ? FULL_INPUT_CHARS : BRIEF_INPUT_CHARS;
  const { text, isShortened } = briefType(argumentsSchema({ inputSchema: ordered }), maxChars, { integer: 'integer' });
  if (!isShortened) return text;
  return `${text} (shortened${isNamed ? '' : "; search for the tool's exact name to see its whole schema"})`;
}
