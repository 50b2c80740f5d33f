import { isDeepStrictEqual } from 'node:util';
import { resolve } from 'node:path';
import { isRecord } from '../support/json/json.js';
import { quoted } from '../support/text/text.js';
import { hostOfEntry, hostOfFile, workspaceOf } from './dialects.js';
import { parseDocument } from './document.js';
import { isBuiltIntoGoose } from './goose-entry.js';
import { type ConfigHost, profileOf } from './hosts.js';
import { type InheritedEntry, readLayers } from './layers.js';
import { member, opencodeFilters, sectionsOf, switchOf } from './sections.js';
import { type ParseOptions, switchesFor } from './switches/index.js';
import type { Switch } from './switches/switch.js';
import { type FileVariables, variableFinder } from './variable-files.js';

/** A server's raw entry, with no variable expanded and no file read that it names. */
export interface WrittenServer {
  readonly name: string;
  readonly entry: unknown;
  /** The other parts of the file that affect the entry's meaning. */
  readonly context: {
    readonly host?: ConfigHost;
    readonly inputs?: Readonly<Record<string, string>>;
    /** opencode's rules for tools, as fields of an entry. */
    readonly filters?: Readonly<Record<string, string[]>>;
    /** The names of the fields that it takes from the user's entry, which may hold secrets. */
    readonly inherits?: readonly string[];
  };
  readonly inherited?: InheritedEntry;
  /** Whether it takes any field from another file. */
  readonly isMerged: boolean;
  readonly variables?: FileVariables;
  /** Whether its entry or its host's settings disable it. */
  readonly isOff: boolean;
}

export interface WrittenConfig {
  readonly servers: readonly WrittenServer[];
  readonly host: ConfigHost | undefined;
  readonly workspace: string;
  readonly warnings: readonly string[];
  /** The names that one list has twice. */
  readonly repeated: readonly string[];
  readonly hasSection: boolean;
  /** Servers in Claude Code's local scope, which a later file does not override. */
  readonly localScope: readonly string[];
  readonly switches: readonly Switch[];
  readonly callbackPort?: number;
}

export async function parseConfig(path: string, text: string, options: ParseOptions): Promise<WrittenConfig> {
  const { root, warnings: parseWarnings } = await parseDocument(path, text);
  const workspace = resolve(options.workspace ?? workspaceOf(path));
  const fileHost = options.host ?? hostOfFile(path, root);
  const { switches, warnings: unread } = await switchesFor(path, root, { ...options, workspace });
  const sections = sectionsOf(root, workspace, fileHost);
  const own = { file: resolve(path), root };
  const layers = await readLayers(own, fileHost, options);
  const variablesOf = variableFinder(own, { ...options, workspace });
  const inputs = defaultInputs(root);

  const warnings = [...parseWarnings, ...unread];
  if (fileHost === 'mcporter' && Array.isArray(root.imports) && root.imports.length > 0) {
    warnings.push(`${path}: "imports" is not followed. Load those hosts' own files too.`);
  }
  const [repeated, builtIn]: [string[], string[]] = [[], []];
  const servers = new Map<string, WrittenServer>();
  for (const { entries, host: knownHost = fileHost } of sections) {
    const seen = new Set<string>();
    for (const [name, given] of entries) {
      if (seen.has(name)) repeated.push(name);
      seen.add(name);
      if (knownHost === 'goose' && isBuiltIntoGoose(given)) {
        if (switchOf(given) !== 'off') builtIn.push(name);
        continue;
      }
      const { entry, inherited, isCompletedLater } = layers.entryOf(name, given);
      const host = knownHost ?? (isRecord(entry) ? hostOfEntry(entry) : undefined);
      const context = {
        ...(host && { host }),
        ...(host === 'opencode' && { filters: opencodeFilters(root, name) }),
        ...(inputs && { inputs }),
        ...(inherited && { inherits: inherited.fields.toSorted() }),
      };
      const isOff = switchOf(inherited?.merged ?? entry) === 'off' || switches.some((ask) => ask(name)?.offBy);
      if (isCompletedLater && !isOff) continue;
      const isMerged = inherited !== undefined || !isDeepStrictEqual(entry, given);
      servers.set(name, {
        name,
        entry,
        context,
        isOff,
        inherited,
        isMerged,
        variables: await variablesOf(host, entry),
      });
    }
  }
  if (builtIn.length > 0) warnings.push(`${path}: only goose can run its built-in ${builtIn.map(quoted).join(', ')}.`);
  const callbackPort = layers.setting(profileOf(fileHost)?.callback?.portSetting ?? '');
  const localScope = sections.flatMap(({ entries, isLocalScope }) =>
    isLocalScope ? entries.map(([name]) => name) : [],
  );
  const hasSection = sections.length > 0;
  return {
    servers: [...servers.values()],
    host: fileHost,
    workspace,
    warnings,
    repeated,
    hasSection,
    localScope,
    switches,
    callbackPort: typeof callbackPort === 'number' ? callbackPort : undefined,
  };
}

function defaultInputs({ inputs, mcp }: Record<string, unknown>): Record<string, string> | undefined {
  const declared = [inputs, member(mcp, 'inputs')].flat().filter(isRecord);
  const defaults = declared.flatMap((input) => (typeof input.default === 'string' ? [[input.id, input.default]] : []));
  return defaults.length > 0 ? Object.fromEntries(defaults) : undefined;
}
