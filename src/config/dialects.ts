import { homedir } from 'node:os';
import { basename, dirname, resolve } from 'node:path';
import { isRecord } from '../support/json/json.js';
import { isSamePath } from '../support/process/paths.js';
import { type ConfigHost, HOSTS, profileOf } from './hosts.js';

const HOST_FOLDER =
  /[\\/]\.(vscode|cursor|zed|gemini|codex|claude|windsurf|cline|roo|github|opencode|(kiro|amazonq|continue)([\\/](settings|(cli-)?agents|mcpServers))?)$/;
const PROJECT_FILE = /^(\.mcp\.json|opencode\.jsonc?|\.?crush\.json|.*\.code-workspace)$/;
const SCHEMA_HOSTS = ['mcporter', 'opencode', 'crush'] as const;

const hasAny = (entry: unknown, fields: string[]): boolean => isRecord(entry) && fields.some((field) => field in entry);

/** The host that a file belongs to, by its path or else by fields that only one host writes. */
export function hostOfFile(path: string, root: Record<string, unknown>): ConfigHost | undefined {
  const slashed = resolve(path).replaceAll('\\', '/');
  const named = (Object.keys(HOSTS) as ConfigHost[]).find((host) => HOSTS[host].paths.test(slashed));
  if (named) return named;
  if (/\.ya?ml$/.test(path)) return 'continue';
  if (Array.isArray(root.imports)) return 'mcporter';
  const bySchema = SCHEMA_HOSTS.find((host) => typeof root.$schema === 'string' && root.$schema.includes(host));
  if (bySchema) return bySchema;
  if (isRecord(root.servers) && Array.isArray(root.inputs)) return 'vscode';
  const entries = isRecord(root.mcpServers) ? Object.values(root.mcpServers) : [];
  return entries.some((entry) => hasAny(entry, ['httpUrl', 'trust', 'authProviderType'])) ? 'gemini' : undefined;
}

/** The host that an entry comes from, for an entry that was pasted into a file of no known host. */
export function hostOfEntry(entry: Record<string, unknown>): ConfigHost | undefined {
  const type = typeof entry.type === 'string' ? entry.type.toLowerCase() : undefined;
  if (type === 'streamablehttp' || isRecord(entry.transport) || 'alwaysAllow' in entry) return 'cline';
  if (type === 'remote' || (type === 'local' && Array.isArray(entry.command))) return 'opencode';
  return Array.isArray(entry.tools) && !mayBeClines(entry) ? 'copilot' : undefined;
}

/** Whether an entry has fields that come from Cline, but that entries for Amazon Q and Kiro have too. */
export const mayBeClines = (entry: unknown): boolean => hasAny(entry, ['autoApprove', 'transportType']);

export function workspaceOf(path: string): string {
  return resolve(dirname(resolve(path)).replace(HOST_FOLDER, '/'));
}

/** The folder in which the host would start a server that has no `cwd`, if the file's location determines it. */
export function defaultFolderOf(path: string, host: ConfigHost | undefined, workspace: string): string | undefined {
  const folder = dirname(resolve(path));
  const profile = profileOf(host);
  if (profile?.startsBesideFile) return folder;
  const isProjectFile = HOST_FOLDER.test(folder) || PROJECT_FILE.test(basename(path));
  // A user-level file applies to whichever project is open, so it implies no folder.
  const isListed = (): boolean => profile?.users().some((own) => isSamePath(own, resolve(path))) ?? false;
  const isUserFile = isSamePath(workspace, homedir()) || (isSamePath(workspace, folder) && isListed());
  return isProjectFile && !isUserFile ? workspace : undefined;
}
