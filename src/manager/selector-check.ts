import type { Tool } from '@modelcontextprotocol/sdk/types.js';
import { inject, injectable } from 'inversify';
import type { Logger } from 'winston';
import type { ToolSelector } from '../contracts/confirmation.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { matchesGlobs } from '../support/mcp/selectors.js';
import { misspeltName, suggestionFor } from '../support/text/suggest.js';
import { printable, quoted, truncate } from '../support/text/text.js';
import { isExactName } from '../toolsets/options.js';
import type { SelectorKind, ToolFilter } from '../toolsets/tool-filter.js';
import { Publisher } from './publisher.js';
import type { ServerEntry } from './server-entry.js';
import { ServerTable } from './server-table.js';

const KINDS: readonly SelectorKind[] = ['include', 'exclude', 'overrides'];
/** For one toolset at a time. It bounds the cost of a long list of wrong names, each of which is compared with every tool. */
const MAX_WARNINGS = 10;
const MAX_REMEMBERED = 1000;
const MAX_SELECTOR_CHARS = 200;

const toolsOf = ({ connection }: ServerEntry): ReadonlyMap<string, Tool> => connection.catalogue.list('tools').items;

/** Warns, once, of each selector or override that matches no tool although its servers have listed. */
@injectable()
export class SelectorCheck {
  /** For each selector, the publisher's `changeCount` when it last matched, or `'warned'`. Toolsets often share some. */
  readonly #verdicts = new Map<string, number | 'warned'>();

  constructor(
    @inject(ServerTable) private readonly servers: ServerTable,
    @inject(Publisher) private readonly publisher: Publisher,
    @inject(INTERNAL_TOKENS.Logger) private readonly logger: Logger,
  ) {}

  run(filter: ToolFilter): void {
    const { changeCount } = this.publisher;
    let warnings = 0;
    for (const kind of KINDS) {
      for (const { server, tool, annotations } of (filter.shape[kind] ?? []) as readonly ToolSelector[]) {
        const selector = { server, tool, annotations };
        const key = JSON.stringify([filter.parent?.key, filter.trustedServers, kind, selector]);
        const known = this.#verdicts.get(key);
        if (known === 'warned' || known === changeCount) continue;
        const verdict = this.#judge(filter, kind, selector);
        if (verdict === 'pending') continue;
        if (this.#verdicts.size >= MAX_REMEMBERED) this.#verdicts.delete(this.#verdicts.keys().next().value!);
        this.#verdicts.set(key, verdict === 'matches' ? changeCount : 'warned');
        if (verdict === 'matches') continue;
        const text = printable(truncate(JSON.stringify(selector), MAX_SELECTOR_CHARS));
        this.logger.warn(`In a toolset's "${kind}", ${text} matches no tool.${verdict.hint}`, { topic: 'toolset' });
        if (++warnings === MAX_WARNINGS) return;
      }
    }
  }

  #judge(filter: ToolFilter, kind: SelectorKind, selector: ToolSelector): 'matches' | 'pending' | { hint: string } {
    const { publisher } = this;
    const { server, tool, annotations } = selector;
    const candidates = this.servers.select(isExactName(server) ? server : undefined);
    const servers = candidates.filter(({ name }) => matchesGlobs(name, server));
    if (servers.length === 0) {
      // A server may be registered later, so only a likely misspelling is reported.
      const names = this.servers.entries.map(({ name }) => name);
      const meant = isExactName(server) && misspeltName(server, names);
      return meant ? { hint: ` Did you mean the server ${quoted(meant)}?` } : 'pending';
    }
    const isPending = (entry: ServerEntry): boolean =>
      !publisher.hasAllToolsOf(entry) && entry.connection.lifecycle.state !== 'failed' && filter.mayInclude(entry.name);
    const listed = servers.filter((entry) => publisher.hasAllToolsOf(entry));
    if (listed.length === 0 || servers.some(isPending)) return 'pending';

    const hasMatch = (entry: ServerEntry): boolean => {
      const matches = (definition: Tool | undefined): boolean =>
        !!definition && filter.matches(kind, selector, publisher.toolOf(entry.name, definition));
      if (isExactName(tool) && matches(toolsOf(entry).get(tool))) return true;
      for (const definition of toolsOf(entry).values()) if (matches(definition)) return true;
      return false;
    };
    if (listed.some(hasMatch)) return 'matches';
    if (annotations) return { hint: ' Annotations count only for "trustedServers".' };
    if (!isExactName(tool)) return { hint: '' };
    const names = new Set(listed.flatMap((entry) => [...toolsOf(entry).keys()]));
    return { hint: names.has(tool) ? ' Its parent toolset hides that one.' : suggestionFor(tool, names) };
  }
}
