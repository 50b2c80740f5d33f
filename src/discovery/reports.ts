import type { SearchResult } from '../contracts/search.js';
import { oneLine, printable, quoted, truncate } from '../support/text.js';
import { briefSchema } from './brief-schema.js';
import type { AgentTool, ServerSummary } from './types.js';

// What the management tools say. A server's text is bounded, and cannot pose as a line of the report.

const NAMES_IN_LIST = 8;
const NAMES_WHEN_ACTIVE = 60;
const SUMMARY_CHARS = 300;
const FULL_TEXT_CHARS = 4000;

const short = (text: string): string => truncate(oneLine(text.slice(0, FULL_TEXT_CHARS)), SUMMARY_CHARS);
const indented = (text: string): string =>
  printable(truncate(text.trim(), FULL_TEXT_CHARS)).replaceAll('\n', '\n      ');

function some(names: readonly string[], most: number): string {
  return names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');
}

function toolNames(names: readonly string[], most: number): string {
  if (names.length === 0) return 'no tools';
  return `${names.length} ${names.length === 1 ? 'tool' : 'tools'}: ${some(names, most)}`;
}

export function describeServers(servers: readonly ServerSummary[]): string {
  const lines = servers.flatMap(({ name, state, error, description, tools, active }) => {
    const status = `${state === 'idle' ? 'starts when used' : state}${active ? ', active' : ''}`;
    const known = tools.length > 0 || state === 'ready' ? toolNames(tools, NAMES_IN_LIST) : 'no tools known yet';
    const details = [description, state === 'failed' && error?.message].flatMap((text) => (text ? short(text) : []));
    return [`- ${oneLine(name)} (${status}), ${known}`, ...details.map((detail) => `  ${detail}`)];
  });
  return lines.join('\n') || 'No MCP servers are registered.';
}

export function describeActiveServer(
  server: { name: string; tools: readonly AgentTool[]; instructions: string | undefined } | undefined,
  detail?: 'with instructions',
): string {
  if (!server) return 'No server is active. Choose one with connect_to_mcp_server.';
  const names = server.tools.map(({ name }) => name);
  const summary = `The active server is ${quoted(server.name)}, with ${toolNames(names, NAMES_WHEN_ACTIVE)}.`;
  return detail && server.instructions ? `${summary}\nThe server says: ${indented(server.instructions)}` : summary;
}

export function describeSearch(results: readonly SearchResult[], servers: readonly ServerSummary[]): string {
  const unsearched = servers
    .filter(({ state, tools }) => tools.length === 0 && (state === 'failed' || state === 'connecting'))
    .map(({ name, state }) => `${quoted(name)} (${state})`);
  return [
    results.map(describeMatch).join('\n') || 'No tool matches. Try other words, or see list_mcp_servers.',
    ...(unsearched.length > 0 ? [`Not searched: ${some(unsearched, NAMES_IN_LIST)}.`] : []),
  ].join('\n');
}

/** The tool that was asked for by name is shown in full, which is how a model gets what a summary left out. */
function describeMatch({ tool, score }: SearchResult, index: number): string {
  const isNamed = index === 0 && score === 1;
  const description = (isNamed ? indented : short)(tool.description ?? tool.title ?? '');
  return [
    `${index + 1}. ${tool.name} (server: ${oneLine(tool.server)}, match: ${Math.round(score * 100)}%)`,
    ...(description ? [`   ${description}`] : []),
    `   Input: ${briefSchema(tool.inputSchema, isNamed)}`,
  ].join('\n');
}
