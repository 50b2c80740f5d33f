import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { ServerConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord, mapStrings } from '../support/json.js';
import { withHome } from '../support/paths.js';
import { printable, quoted } from '../support/text.js';
import { type ConfigHost, defaultFolderOf, hostOfEntry, hostOfFile, workspaceOf } from './dialects.js';
import { formatOf, parseDocument, parseDotenv } from './document.js';
import { type EntryContext, isDisabled, readEntry } from './entry.js';
import { Fields } from './fields.js';
import { member, opencodeFilters, sectionsOf, switchedOffIn } from './sections.js';
import { readTextFile } from './text-file.js';
import { FILE_REFERENCE, type Scope } from './variables.js';

export interface LoadConfigOptions {
  /** The variables that the file may use. By default, `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The values of `${input:id}`. */
  readonly inputs?: Readonly<Record<string, string>>;
  /** Where relative paths start. By default, the file's folder, or the one above `.vscode` and its like. */
  readonly workspace?: string;
  /** Whose file it is, for the few things that hosts read differently. By default, its path or its fields tell. */
  readonly host?: ConfigHost;
  /** The largest file that is read. By default, 10 MB. */
  readonly maxBytes?: number;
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

/** What a watcher, and a reader of several files, need besides. */
export interface ConfigFile extends LoadedConfig {
  readonly hasSection: boolean;
  /** The names that this file wins, though a later file has them too. */
  readonly localScope: readonly string[];
  readonly isSwitchedOff: (server: string) => boolean;
}

type ReadFile = (path: string) => Promise<string>;

export const DEFAULT_MAX_BYTES = 10 * 1024 * 1024;

/** Reads the servers from any host's config file. A bad entry is a problem; a file that does not parse throws. */
export async function loadConfig(path: string, options: LoadConfigOptions = {}): Promise<LoadedConfig> {
  const { servers, problems } = await readConfig(path, options);
  return { servers, problems };
}

/** `beforeRead` is told of each file that the result depends on. */
export async function readConfig(
  path: string,
  options: LoadConfigOptions,
  beforeRead?: (path: string) => Promise<void>,
): Promise<ConfigFile> {
  const { env = process.env, maxBytes = DEFAULT_MAX_BYTES } = options;
  const workspace = resolve(options.workspace ?? workspaceOf(path));
  const readFile: ReadFile = async (file) => {
    await beforeRead?.(file);
    return readTextFile(file, Math.min(maxBytes, Number.MAX_SAFE_INTEGER));
  };
  const { root, warnings } = await parseDocument(path, await readFile(path));
  const inputs = { ...defaultInputs(root), ...options.inputs };
  const fileHost = options.host ?? hostOfFile(path, root);
  const folder = defaultFolderOf(path, fileHost, workspace);
  const defaultFolder = folder === process.cwd() ? undefined : folder;
  const isSwitchedOff = switchedOffIn(root, workspace);
  const sections = sectionsOf(root, workspace);

  const problems: ConfigProblem[] = warnings.map((message) => ({ message }));
  if (sections.length === 0) problems.push({ message: listsNoServers(path) });
  if (fileHost === 'mcporter' && Array.isArray(root.imports) && root.imports.length > 0) {
    problems.push({ message: `${path}: "imports" is not followed. Load those hosts' own files too.` });
  }

  const serverOf = async (
    server: string,
    given: unknown,
    knownHost?: ConfigHost,
  ): Promise<ServerConfig | undefined> => {
    const warn = (problem: string): void => {
      problems.push({ server, message: `Server ${quoted(server)}: ${printable(problem)}` });
    };
    let disabled = isSwitchedOff(server);
    try {
      if (!isRecord(given))
        throw new PatchbayError('INVALID_CONFIG', 'It must be an object with a "command" or a "url".');
      const host = knownHost ?? hostOfEntry(given);
      const entry = host === 'opencode' ? { ...opencodeFilters(root, server), ...given } : given;
      const scope: Scope = { env, inputs, workspace, host };
      disabled ||= isDisabled(new Fields(entry, scope));
      const fields = new Fields(entry, {
        ...scope,
        files: host === 'opencode' ? await referencedFiles(entry, dirname(path), readFile) : undefined,
        secrets: host === 'continue' ? await continueSecrets(workspace, readFile) : undefined,
      });
      const isTimeoutInSeconds = host === 'zed' || host === 'cline' || hostOfEntry(entry) === 'cline';
      const context: EntryContext = { isTimeoutInSeconds, defaultFolder, readFile, warn };
      const config = await readEntry(fields, context);
      return disabled ? { ...config, disabled } : config;
    } catch (error) {
      if (!(error instanceof PatchbayError || error instanceof RangeError)) throw error;
      // A server is often switched off just because its variables are not set.
      if (disabled) return { disabled } as ServerConfig;
      warn(error instanceof RangeError ? 'It is nested too deeply.' : error.message);
      return undefined;
    }
  };

  const servers = new Map<string, ServerConfig>();
  for (const { entries, host = fileHost } of sections) {
    const seen = new Set<string>();
    for (const [server, entry] of entries) {
      if (seen.has(server))
        problems.push({ message: `${path}: ${quoted(server)} is given twice, and the last one counts.` });
      seen.add(server);
      const config = await serverOf(server, entry, host);
      if (config) servers.set(server, config);
      else servers.delete(server);
    }
  }
  const localScope = sections.flatMap(({ entries, isLocalScope }) =>
    isLocalScope ? entries.map(([name]) => name) : [],
  );
  return { servers: Object.fromEntries(servers), problems, hasSection: sections.length > 0, localScope, isSwitchedOff };
}

export function listsNoServers(path: string): string {
  const place = {
    json: 'an object named "mcpServers"',
    toml: 'tables named [mcp_servers.<name>]',
    yaml: 'a list named "mcpServers"',
  }[formatOf(path)];
  return `${path} lists no servers. They belong in ${place}.`;
}

function defaultInputs({ inputs, mcp }: Record<string, unknown>): Record<string, string> {
  const declared = [inputs, member(mcp, 'inputs')].flat().filter(isRecord);
  return Object.fromEntries(
    declared.flatMap((input) => (typeof input.default === 'string' ? [[input.id, input.default]] : [])),
  );
}

async function referencedFiles(entry: object, folder: string, readFile: ReadFile): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  mapStrings(entry, (text) => {
    for (const [, file = ''] of text.matchAll(FILE_REFERENCE)) files.set(file, '');
    return text;
  });
  for (const file of files.keys()) files.set(file, (await readFile(resolve(folder, withHome(file)))).trim());
  return files;
}

/** In Continue, the user's file wins over the project's. */
async function continueSecrets(workspace: string, readFile: ReadFile): Promise<Record<string, string>> {
  const folders = [workspace, join(workspace, '.continue'), join(homedir(), '.continue')];
  const texts = await Promise.all(folders.map((folder) => readFile(join(folder, '.env')).catch(() => '')));
  return Object.fromEntries(texts.flatMap((text) => Object.entries(parseDotenv(text))));
}
