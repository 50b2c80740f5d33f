import type { RegisteredTool } from '../contracts/events.js';
import { MAX_NAMES_IN_PAGE } from '../support/mcp/look-ups.js';
import { localNameOf, type ServerWithTools } from '../support/mcp/providers.js';
import { argumentsSchema } from '../schema/printing/tools-module.js';
import { comment, TypeNames } from '../schema/printing/source-text.js';
import { briefType } from '../schema/printing/print-type.js';
import { publicMessageOf } from '../support/secrets/public-message.js';
import { oneLine, truncate } from '../support/text/text.js';
import { pathOf } from './program-result.js';

// The text of `find_tools`. Text from a server is truncated and kept inside comments.

const BRIEF = { descriptionChars: 400, typeChars: 1500 };
const FULL = { descriptionChars: 4000, typeChars: 15_000 };
const NAMES_IN_LIST = 12;
const SUMMARY_CHARS = 200;

const shortName = (name: string): string => oneLine(truncate(name, SUMMARY_CHARS));

/** If `query` is the name of a tool, that tool is shown in full, so that a model can get what was shortened. */
export function describeTools(tools: readonly RegisteredTool[], query: string): string {
  const names = new TypeNames();
  const signatures = tools.map((tool) => {
    const path = pathOf(tool.server, localNameOf(tool));
    const isNamed = [tool.name, localNameOf(tool), path].includes(query);
    const { descriptionChars, typeChars } = isNamed ? FULL : BRIEF;
    const description = tool.description ?? tool.title ?? '';
    // A large integer literal is shown as a string, which a program can copy without rounding.
    const input = briefType(argumentsSchema(tool), typeChars, { names, hasDigits: true });
    const output = tool.outputSchema && briefType(tool.outputSchema, typeChars, { names });
    const isShortened = description.length > descriptionChars || input.isShortened || output?.isShortened;
    const parameter = input.type === 'Record<string, never>' ? '' : `args: ${input.type}`;
    return [
      comment(truncate(description, descriptionChars)),
      `${path}(${parameter}): Promise<${output?.type ?? 'string'}>`,
      ...input.aliases,
      ...(output?.aliases ?? []),
      isShortened && !isNamed && '// Shortened. Find the tool by its name to see all of it.',
    ];
  });
  return signatures.map((lines) => lines.filter(Boolean).join('\n')).join('\n\n');
}

/** Some of a server's tools as signatures, and those after them by name. */
export function describePage(tools: readonly RegisteredTool[], offset: number, limit: number): string {
  const shown = describeTools(tools.slice(offset, offset + limit), '');
  const rest = tools.slice(offset + limit);
  if (rest.length === 0) return shown || `The server has ${tools.length || 'no'} tools.`;
  const names = rest.slice(0, MAX_NAMES_IN_PAGE).map((tool) => shortName(localNameOf(tool)));
  const unnamed = rest.length - names.length;
  const next = offset + limit + (unnamed > 0 ? names.length : 0);
  return [
    `${shown}\n`,
    `// ${rest.length} more: ${names.join(', ')}${unnamed > 0 ? ` and ${unnamed} others` : ''}`,
    `// Give a name as "query" to see its signature, or go on with "offset": ${next}.`,
  ].join('\n');
}

export function describeServers(servers: readonly ServerWithTools[]): string {
  const lines = servers.map(({ name, description, state, error, tools }) => {
    const listed = tools.slice(0, NAMES_IN_LIST).map(shortName);
    const more = tools.length > listed.length ? ` and ${tools.length - listed.length} more` : '';
    const about = comment(truncate(description ?? '', SUMMARY_CHARS));
    const failure =
      state === 'failed' ? ` (failed: ${oneLine(truncate(error ? publicMessageOf(error) : '', SUMMARY_CHARS))})` : '';
    return `${pathOf(name)}: ${listed.join(', ') || 'no tools known'}${more}${failure} ${about}`.trimEnd();
  });
  if (servers.some(({ tools }) => tools.length > NAMES_IN_LIST)) lines.push('// Give "server" to see all its tools.');
  return lines.join('\n') || 'No servers are registered.';
}
