import { localNameOf, type RegisteredTool } from '../../src/plugin/index.js';
import { CAMEL_HUMP } from './analyzer.js';
import { Postings } from './postings.js';
import { STOP_WORDS } from './vocabulary.js';

/** Letters and digits, with the separators that names have between them. */
const TOKEN = /[\p{L}\p{M}\p{N}]+(?:[-_./]+[\p{L}\p{M}\p{N}]+){0,32}/gu;
/** What some hosts put before the names that they show a model. */
const HOST_PREFIX = /^mcp__/;
/** Only this much of a query is scanned for tool names. */
const MAX_SCANNED_CHARS = 4000;

export class ToolNames {
  readonly #byName = new Postings<RegisteredTool>();
  readonly #byServer = new Postings<RegisteredTool>();

  add(tool: RegisteredTool): void {
    for (const name of namesOf(tool)) this.#byName.add(keyOf(name), tool);
    this.#byServer.add(keyOf(tool.server), tool);
  }

  delete(tool: RegisteredTool): void {
    for (const name of namesOf(tool)) this.#byName.delete(keyOf(name), tool);
    this.#byServer.delete(keyOf(tool.server), tool);
  }

  /** For each name in the query, the tools that have it. */
  namedBy(query: string, server: string | undefined): RegisteredTool[][] {
    const whole = this.#toolsNamed(query.trim(), server);
    if (whole.length > 0) return [whole];

    const tokens = [...new Set(query.slice(0, MAX_SCANNED_CHARS).match(TOKEN))].map((token) =>
      token.replace(HOST_PREFIX, ''),
    );
    const mentions = tokens.map((token) => ({
      token,
      // Compare word by word. Otherwise "real-time" in a sentence would match a tool called `realtime`.
      tools: this.#toolsNamed(token, server).filter((tool) => namesOf(tool).map(wordsOf).includes(wordsOf(token))),
      isServer: this.#byServer.has(keyOf(token)),
    }));
    const names = mentions.filter(({ tools }) => tools.length > 0);
    // A plain word such as "search" counts as a tool name only if the query is a list of names.
    const isList =
      names.length > 1 &&
      mentions.every(({ token, tools, isServer }) => tools.length > 0 || isServer || STOP_WORDS.has(token));
    const servers = new Set(mentions.filter(({ isServer }) => isServer).map(({ token }) => keyOf(token)));
    return names
      .filter(({ token }) => isList || wordsOf(token).includes(' ') || query.includes(`\`${token}\``))
      .map(({ tools }) => {
        const onNamedServers = tools.filter((tool) => servers.has(keyOf(tool.server)));
        return onNamedServers.length > 0 ? onNamedServers : tools;
      });
  }

  #toolsNamed(typed: string, server: string | undefined): RegisteredTool[] {
    const exactness = (tool: RegisteredTool): number =>
      2 * Number(tool.name === typed) + Number(localNameOf(tool) === typed);
    return [...this.#byName.get(keyOf(typed)).keys()]
      .filter((tool) => server === undefined || tool.server === server)
      .sort((a, b) => exactness(b) - exactness(a) || (a.name < b.name ? -1 : 1));
  }
}

const namesOf = (tool: RegisteredTool): string[] => [
  tool.name,
  localNameOf(tool),
  `${tool.server} ${localNameOf(tool)}`,
];

/** A key that is the same for all spellings of a name, such as `readFile`, `read_file` and `"Read file"`. */
function keyOf(name: string): string {
  const folded = name.normalize('NFKC').toLowerCase();
  return folded.replace(/[^\p{L}\p{M}\p{N}]/gu, '') || folded.trim();
}

/** A name with spaces between its words: `readFile` and `read_file` both give `read file`. */
function wordsOf(name: string): string {
  return name
    .split(CAMEL_HUMP)
    .join(' ')
    .replace(/[-_./\s]+/g, ' ')
    .trim()
    .toLowerCase();
}
