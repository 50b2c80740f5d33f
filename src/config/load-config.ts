import { basename, dirname, resolve } from 'node:path';
import type { ServerConfig } from '../contracts/config.js';
import { PatchbayError } from '../contracts/errors.js';
import { isRecord } from '../support/json.js';
import { printable, quoted } from '../support/text.js';
import { isToml, parseDocument } from './document.js';
import { type EntryContext, isDisabled, readEntry, URL_FIELDS } from './entry.js';
import { Fields } from './fields.js';
import { readTextFile } from './text-file.js';
import { ownValue, type Scope } from './variables.js';

export interface LoadConfigOptions {
  /** The variables that the file may use. By default, `process.env`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  /** The values of `${input:id}`. */
  readonly inputs?: Readonly<Record<string, string>>;
  /** Where relative paths start. By default, the file's folder, or the one above `.vscode` and its like. */
  readonly workspace?: string;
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

const DEFAULT_MAX_BYTES = 10 * 1024 * 1024;
const HOST_FOLDER = /^\.(vscode|cursor|zed|gemini|codex|claude|windsurf|cline|roo|kiro|amazonq)$/;

/** Reads the servers from any host's config file. A bad entry is a problem; a file that does not parse throws. */
export async function loadConfig(path: string, options: LoadConfigOptions = {}): Promise<LoadedConfig> {
  const { servers, problems } = await readConfig(path, options);
  return { servers, problems };
}

/** `loadConfig`, with what a watcher needs besides. `beforeRead` is told of each file that the result depends on. */
export async function readConfig(
  path: string,
  { env = process.env, inputs, workspace = workspaceOf(path), maxBytes = DEFAULT_MAX_BYTES }: LoadConfigOptions,
  beforeRead?: (path: string) => Promise<void>,
): Promise<LoadedConfig & { hasSection: boolean }> {
  const readFile = async (file: string): Promise<string> => {
    await beforeRead?.(file);
    return readTextFile(file, Math.min(maxBytes, Number.MAX_SAFE_INTEGER));
  };
  const { root, warnings } = await parseDocument(path, await readFile(path));
  const scope: Scope = { env, inputs: { ...defaultInputs(root), ...inputs }, workspace: resolve(workspace) };
  const problems: ConfigProblem[] = warnings.map((message) => ({ message }));
  const servers = new Map<string, ServerConfig>();

  const sections = sectionsOf(root, scope.workspace);
  if (sections.length === 0) problems.push({ message: listsNoServers(path) });
  for (const section of sections) {
    for (const [server, entry] of Object.entries(section)) {
      const warn = (problem: string): void => {
        problems.push({ server, message: `Server ${quoted(server)}: ${printable(problem)}` });
      };
      const config = await serverOf(entry, scope, { isZed: section === root.context_servers, readFile, warn });
      if (config) servers.set(server, config);
      else servers.delete(server);
    }
  }
  return { servers: Object.fromEntries(servers), problems, hasSection: sections.length > 0 };
}

export function listsNoServers(path: string): string {
  const place = isToml(path) ? 'tables named [mcp_servers.<name>]' : 'an object named "mcpServers"';
  return `${path} lists no servers. They belong in ${place}.`;
}

function workspaceOf(path: string): string {
  const folder = dirname(resolve(path));
  return HOST_FOLDER.test(basename(folder)) ? dirname(folder) : folder;
}

const member = (value: unknown, name: string): unknown => (isRecord(value) ? ownValue(value, name) : undefined);

/** The objects that map names to servers. A later one wins a name. */
function sectionsOf(root: Record<string, unknown>, workspace: string): Record<string, unknown>[] {
  const sections = [
    root.mcpServers,
    root.mcp_servers,
    root.servers,
    root.context_servers,
    // VS Code's settings.json, and the servers that ~/.claude.json keeps for one project.
    member(root.mcp, 'servers'),
    member(member(root.projects, workspace), 'mcpServers'),
  ].filter(isRecord);
  const entries = Object.values(root);
  const isServer = (entry: unknown): boolean => ['command', ...URL_FIELDS].some((field) => member(entry, field));
  return sections.length === 0 && entries.length > 0 && entries.every(isServer) ? [root] : sections;
}

function defaultInputs({ inputs, mcp }: Record<string, unknown>): Record<string, string> {
  const declared = [inputs, member(mcp, 'inputs')].flat().filter(isRecord);
  return Object.fromEntries(
    declared.flatMap((input) => (typeof input.default === 'string' ? [[input.id, input.default]] : [])),
  );
}

async function serverOf(entry: unknown, scope: Scope, context: EntryContext): Promise<ServerConfig | undefined> {
  let disabled = false;
  try {
    if (!isRecord(entry))
      throw new PatchbayError('INVALID_CONFIG', 'It must be an object with a "command" or a "url".');
    const fields = new Fields(entry, scope);
    disabled = isDisabled(fields);
    const config = await readEntry(fields, context);
    return disabled ? { ...config, disabled } : config;
  } catch (error) {
    if (!(error instanceof PatchbayError || error instanceof RangeError)) throw error;
    // A server is often switched off just because its variables are not set.
    if (disabled) return { disabled } as ServerConfig;
    context.warn(error instanceof RangeError ? 'It is nested too deeply.' : error.message);
    return undefined;
  }
}
