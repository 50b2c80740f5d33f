import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import type { ToolSelector } from '../contracts/confirmation.js';
import { matchesGlobs } from '../support/mcp/selectors.js';
import { misspeltName, suggestionFor } from '../support/text/suggest.js';
import { printable, quoted, truncate } from '../support/text/text.js';
import { isExactName } from '../toolsets/options.js';
import type { SelectorKind, ToolFilter } from '../toolsets/tool-filter.js';
import type { Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';

const KINDS: readonly SelectorKind[] = ['include', 'exclude', 'overrides'];
/** Bounds the cost of a long list of wrong names, each of which is compared with every tool. */
const MAX_UNMATCHED = 10;
const MAX_SELECTOR_CHARS = 200;

/** A warning for each selector or override of a filter that matches no tool, although its servers have listed. */
export function unmatchedSelectors(
  filter: ToolFilter,
  entries: readonly ServerEntry[],
  publisher: Publisher,
): string[] {
  const toolsOf = ({ connection }: ServerEntry): ReadonlyMap<string, Tool> => connection.catalogue.list('tools').items;
  const isPending = (entry: ServerEntry): boolean =>
    !publisher.hasAllToolsOf(entry) && entry.connection.lifecycle.state !== 'failed' && filter.mayInclude(entry.name);

  /** `undefined` if the selector matches, or may yet. Otherwise a hint, which may be empty. */
  const hintFor = (kind: SelectorKind, selector: ToolSelector): string | undefined => {
    const { server, tool, annotations } = selector;
    const servers = entries.filter(({ name }) => matchesGlobs(name, server));
    if (servers.length === 0) {
      // A server may be registered later, so only a likely misspelling is reported.
      const meant =
        isExactName(server) &&
        misspeltName(
          server,
          entries.map(({ name }) => name),
        );
      return meant ? ` Did you mean the server ${quoted(meant)}?` : undefined;
    }
    const listed = servers.filter((entry) => publisher.hasAllToolsOf(entry));
    if (listed.length === 0 || servers.some(isPending)) return undefined;
    const hasMatch = (entry: ServerEntry): boolean => {
      const matches = (definition: Tool | undefined): boolean =>
        !!definition && filter.matches(kind, selector, publisher.tools.entryFor(entry.name, definition));
      if (isExactName(tool) && matches(toolsOf(entry).get(tool))) return true;
      for (const definition of toolsOf(entry).values()) if (matches(definition)) return true;
      return false;
    };
    if (listed.some(hasMatch)) return undefined;
    if (annotations) return ' Annotations count only for "trustedServers".';
    return isExactName(tool) ? suggestionFor(tool, new Set(listed.flatMap((entry) => [...toolsOf(entry).keys()]))) : '';
  };

  const warnings: string[] = [];
  for (const kind of KINDS) {
    for (const { server, tool, annotations } of (filter.shape[kind] ?? []) as readonly ToolSelector[]) {
      const selector = { server, tool, annotations };
      const hint = hintFor(kind, selector);
      if (hint === undefined) continue;
      const text = printable(truncate(JSON.stringify(selector), MAX_SELECTOR_CHARS));
      if (warnings.push(`In a toolset's "${kind}", ${text} matches no tool.${hint}`) === MAX_UNMATCHED) return warnings;
    }
  }
  return warnings;
}
