import { dirname, resolve } from 'node:path';
import type { ServerConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json/json.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import { isSamePath, withHome } from '../support/process/paths.js';
import { printable, quoted } from '../support/text/text.js';
import { defaultFolderOf } from './dialects.js';
import { formatOf } from './document.js';
import { isDisabled, readEntry } from './entry.js';
import { EntryFields, textsOf, UnmetRestriction } from './fields.js';
import { fromGoose } from './goose-entry.js';
import { type ConfigHost, HOSTS, profileOf } from './hosts.js';
import type { ParseOptions } from './switches/index.js';
import { SwitchedServers } from './switches/switched-servers.js';
import { readTextFile } from './text-file.js';
import { FILE_REFERENCE, type VariableScope } from './variables.js';
import { parseConfig, type WrittenConfig, type WrittenServer } from './written.js';

export interface LoadConfigOptions {
  /** The variables that the file may use. By default, `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The values of `${input:id}`. */
  readonly inputs?: Readonly<Record<string, string>>;
  /** The base of relative paths. By default, the file's folder, or the parent of a host's folder such as `.vscode`. */
  readonly workspace?: string;
  /** The host whose rules apply where hosts differ. By default, it is inferred from the file's path or its fields. */
  readonly host?: ConfigHost;
  /** The largest file that is read. By default, 10 MB. */
  readonly maxBytes?: number;
}

export interface ReadOptions extends LoadConfigOptions, Pick<ParseOptions, 'beforeRead'> {
  /**
   * Called with the raw entries before any variable or file that they name is read. It throws to refuse them. The
   * result is built from these same entries. Disabled entries are then not read at all, so they need no approval.
   */
  readonly admit?: (servers: readonly WrittenServer[]) => unknown;
  /** Set if `admit` lets through only what the user has trusted. */
  readonly isTrustChecked?: boolean;
}

export interface ConfigProblem {
  readonly server?: string;
  /** A whole sentence, which names the server and the field but no value. */
  readonly message: string;
}

export interface LoadedConfig {
  readonly servers: Record<string, ServerConfig>;
  readonly problems: ConfigProblem[];
}

/** The extra information that a watcher or a merge of several files needs. */
export interface ConfigFile extends LoadedConfig, Pick<WrittenConfig, 'hasSection' | 'localScope'> {
  /** Servers whose entry in this file the host rejects, so that an earlier file's entry applies. */
  readonly rejected: ReadonlySet<string>;
  /** Servers that are left out because they ask for a restriction that cannot be applied. */
  readonly withheld: ReadonlySet<string>;
}

export const LOAD_RULES: Rules<LoadConfigOptions> = {
  env: rules.textMap,
  inputs: rules.textMap,
  workspace: rules.text,
  host: rules.oneOf(Object.keys(HOSTS)),
  maxBytes: rules.count,
};

/** Reads the servers from any host's config file. A bad entry is a problem; a file that does not parse throws. */
export async function loadConfig(path: string, options: LoadConfigOptions = {}): Promise<LoadedConfig> {
  checkOptions('loadConfig', options, LOAD_RULES);
  const { servers, problems } = await readConfig(path, options);
  return { servers, problems };
}

export async function readConfig(path: string, options: ReadOptions): Promise<ConfigFile> {
  const { env = process.env, admit } = options;
  const readFile = (file: string): Promise<string> => readText(file, options);
  const written = await parseConfig(path, await readFile(path), options);
  await admit?.(written.servers);
  const { workspace, hasSection, localScope, callbackPort } = written;
  const folder = defaultFolderOf(path, written.host, workspace);
  const defaultFolder = folder !== undefined && isSamePath(folder, process.cwd()) ? undefined : folder;

  const problems: ConfigProblem[] = written.warnings.map((message) => ({ message }));
  if (!hasSection) problems.push({ message: listsNoServers(path) });

  const withheld = new Set<string>();
  const serverOf = async (listed: WrittenServer): Promise<ServerConfig | undefined> => {
    const { name: server, context, isOff, inherited, variables } = listed;
    const warn = (problem: string): void => {
      problems.push({ server, message: `Server ${quoted(server)}: ${printable(problem)}` });
    };
    let disabled = isOff;
    if (disabled && admit) return { disabled } as ServerConfig;
    // Naming a file says that its programs may run, but not that they may have the secrets of the user's own entry.
    const standsAlone = inherited?.needsTrust && !options.isTrustChecked;
    if (standsAlone && !disabled) {
      warn(
        `It changes the address or the login of the entry in ${inherited.file}, so it gets none of that entry's fields until the project is trusted.`,
      );
    }
    const given = inherited && !standsAlone ? inherited.merged : listed.entry;
    try {
      if (!isRecord(given))
        throw new PatchbayError('INVALID_CONFIG', 'It must be an object with a "command" or a "url".');
      const profile = profileOf(context.host);
      const entry = { ...context.filters, ...given };
      const inputs = { ...context.inputs, ...options.inputs };
      const scope: VariableScope = { env, overrides: variables?.values, inputs, workspace, profile };
      disabled ||= isDisabled(new EntryFields(entry, scope));
      const readsFiles = profile?.variables.includes('{file:path}');
      const files = readsFiles ? await referencedFiles(entry, dirname(path), options) : undefined;
      const fields = new EntryFields(entry, { ...scope, files });
      const entryContext = { defaultFolder, callbackPort, readFile, warn };
      const config = await readEntry(context.host === 'goose' ? fromGoose(fields) : fields, entryContext);
      return disabled ? { ...config, disabled } : config;
    } catch (error) {
      if (!(error instanceof PatchbayError || error instanceof RangeError)) throw error;
      // A disabled server's errors are not reported: it is often disabled because its variables are not set.
      if (disabled) return { disabled } as ServerConfig;
      if (error instanceof UnmetRestriction) withheld.add(server);
      const notes = error.message.includes('which is not set') ? (variables?.notes ?? []) : [];
      warn(error instanceof RangeError ? 'It is nested too deeply.' : [error.message, ...notes].join(' '));
      return undefined;
    }
  };

  const servers = new Map<string, ServerConfig>();
  const switched = new SwitchedServers(path, written.switches);
  for (const server of written.servers) {
    const config = await serverOf(server);
    if (config) servers.set(server.name, switched.apply(server, config));
  }
  problems.push(...switched.notes.map((message) => ({ message })));
  for (const name of written.repeated)
    problems.push({ message: `${path}: ${quoted(name)} is given twice, and the last one counts.` });
  const { rejected } = switched;
  return { servers: Object.fromEntries(servers), problems, hasSection, localScope, rejected, withheld };
}

export function listsNoServers(path: string): string {
  const location = {
    json: 'an object named "mcpServers"',
    toml: 'tables named [mcp_servers.<name>]',
    yaml: 'a list named "mcpServers", or for goose under "extensions"',
  }[formatOf(path)];
  return `${path} lists no servers. They belong in ${location}.`;
}

async function readText(file: string, { beforeRead, maxBytes }: ReadOptions): Promise<string> {
  await beforeRead?.(file);
  return readTextFile(file, { maxBytes });
}

async function referencedFiles(entry: object, folder: string, options: ReadOptions): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  for (const text of textsOf(entry)) for (const [, file = ''] of text.matchAll(FILE_REFERENCE)) files.set(file, '');
  for (const file of files.keys()) files.set(file, (await readText(resolve(folder, withHome(file)), options)).trim());
  return files;
}
