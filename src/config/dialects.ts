import { homedir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { isRecord } from '../support/json/json.js';

/** The hosts whose config files can be read. Most differ only in their field names, which never clash. */
export type ConfigHost =
  | 'claude-code'
  | 'claude-desktop'
  | 'cline'
  | 'codex'
  | 'continue'
  | 'copilot'
  | 'cursor'
  | 'gemini'
  | 'mcporter'
  | 'opencode'
  | 'vscode'
  | 'windsurf'
  | 'zed';

/** Matched against the end of a file's path, in order. Roo Code is a fork of Cline. */
const HOST_PATHS: [ConfigHost, RegExp][] = [
  ['cline', /\/(cline[._][^/]*|mcp_settings\.json|\.roo\/[^/]+)$/],
  ['continue', /\/\.continue\/(mcpServers\/)?[^/]+$|\.ya?ml$/],
  ['copilot', /\/(\.copilot\/[^/]+|copilot[.-][^/]*|\.github\/mcp\.json)$/],
  ['gemini', /\/(\.gemini\/[^/]+|gemini[.-][^/]*)$/],
  ['mcporter', /\/mcporter\.[^/]*$/],
  ['opencode', /\/opencode\.[^/]*$/],
  ['claude-code', /\/\.claude\.json$/],
  ['claude-desktop', /\/claude_desktop_config\.json$/],
  ['codex', /\.toml$/],
  ['cursor', /\/\.cursor\/[^/]+$/],
  ['vscode', /\/(\.vscode|Code\/User)\/[^/]+$|\.code-workspace$/],
  ['zed', /\/(\.zed|[Zz]ed)\/settings\.json$/],
  ['windsurf', /\/windsurf\/mcp_config\.json$/],
];
const HOST_FOLDER =
  /[\\/]\.(vscode|cursor|zed|gemini|codex|claude|windsurf|cline|roo|kiro|amazonq|github|opencode|continue([\\/]mcpServers)?)$/;
const PROJECT_FILE = /^(\.mcp\.json|opencode\.jsonc?|.*\.code-workspace)$/;

const hasAny = (entry: unknown, fields: string[]): boolean => isRecord(entry) && fields.some((field) => field in entry);

/** The host that a file belongs to, by its path or else by fields that only one host writes. */
export function hostOfFile(path: string, root: Record<string, unknown>): ConfigHost | undefined {
  const slashed = resolve(path).replaceAll('\\', '/');
  const [named] = HOST_PATHS.find(([, pattern]) => pattern.test(slashed)) ?? [];
  if (named) return named;
  if (Array.isArray(root.imports) || String(root.$schema).includes('mcporter')) return 'mcporter';
  if (String(root.$schema).includes('opencode')) return 'opencode';
  const entries = isRecord(root.mcpServers) ? Object.values(root.mcpServers) : [];
  return entries.some((entry) => hasAny(entry, ['httpUrl', 'trust', 'authProviderType'])) ? 'gemini' : undefined;
}

/** The host that an entry comes from, for an entry that was pasted into a file of no known host. */
export function hostOfEntry(entry: Record<string, unknown>): ConfigHost | undefined {
  const type = typeof entry.type === 'string' ? entry.type.toLowerCase() : undefined;
  if (hasAny(entry, ['autoApprove', 'alwaysAllow', 'transportType'])) return 'cline';
  if (type === 'streamablehttp' || isRecord(entry.transport)) return 'cline';
  if (type === 'remote' || (type === 'local' && Array.isArray(entry.command))) return 'opencode';
  return Array.isArray(entry.tools) ? 'copilot' : undefined;
}

export function workspaceOf(path: string): string {
  return resolve(dirname(resolve(path)).replace(HOST_FOLDER, '/'));
}

/** The folder in which the host would start a server that has no `cwd`, if the file's location determines it. */
export function defaultFolderOf(path: string, host: ConfigHost | undefined, workspace: string): string | undefined {
  const folder = dirname(resolve(path));
  if (host === 'mcporter') return folder;
  const isProjectFile = HOST_FOLDER.test(folder) || PROJECT_FILE.test(basename(path));
  // A user-level file applies to whichever project is open, so it implies no folder.
  const isUserFile = workspace === homedir() || (basename(folder) === 'opencode' && workspace === folder);
  return isProjectFile && !isUserFile ? workspace : undefined;
}
