import { normalize } from 'node:path';
import { isRecord } from '../support/json/json.js';
import { isSamePath } from '../support/process/paths.js';
import { matchesAny } from '../support/text/glob.js';
import type { ConfigHost } from './hosts.js';
import { URL_FIELDS } from './remote-entry.js';
import { ownValue } from './variables.js';

export interface Section {
  readonly entries: readonly (readonly [name: string, entry: unknown])[];
  /** The path of keys from the root. A section that is a list has none. */
  readonly path?: readonly string[];
  /** Set where only one host has such a section. */
  readonly host?: ConfigHost;
  /** Claude Code's local scope, whose servers override those of the project's own file. */
  readonly isLocalScope?: boolean;
}

type Root = Record<string, unknown>;

export const member = (value: unknown, ...names: string[]): unknown =>
  names.reduce((part, name) => (isRecord(part) ? ownValue(part, name) : undefined), value);

export const membersOf = (value: unknown): [string, unknown][] => (isRecord(value) ? Object.entries(value) : []);

const isServer = (entry: unknown): boolean => ['command', ...URL_FIELDS].some((field) => member(entry, field));

/** All sections of a file. A server in a later section overrides one of the same name in an earlier section. */
export function sectionsOf(root: Root, workspace: string, fileHost?: ConfigHost): Section[] {
  const named = (path: string[], more: Partial<Section> = {}): Section[] => {
    const servers = member(root, ...path);
    return isRecord(servers) ? [{ entries: Object.entries(servers), path, ...more }] : [];
  };
  const mcpHost = hostOfMcpSection(root.mcp, fileHost);
  const sections = [
    ...named(['mcpServers']),
    ...named(['mcp_servers']),
    ...named(['servers']),
    ...named(['context_servers'], { host: 'zed' }),
    ...(mcpHost ? named(['mcp'], { host: mcpHost }) : named(['mcp', 'servers'])),
    ...named(['settings', 'mcp', 'servers']),
    ...gooseExtensions(root.extensions, fileHost),
    ...listed(root.mcpServers),
    ...listed(member(root.experimental, 'modelContextProtocolServers')),
    ...named(['projects', claudeProjectKey(root, workspace), 'mcpServers'], { isLocalScope: true }),
  ];
  const entries = Object.values(root);
  return sections.length === 0 && entries.length > 0 && entries.every(isServer) ? named([]) : sections;
}

/** opencode and Crush keep their servers directly under `mcp`, where other hosts have settings or `servers`. */
function hostOfMcpSection(mcp: unknown, fileHost: ConfigHost | undefined): ConfigHost | undefined {
  const entries = membersOf(mcp).map(([, entry]) => entry);
  const types = entries.map((entry) => member(entry, 'type')).filter((type) => typeof type === 'string');
  // An entry may be only a part, such as a switch for a server of the user's file.
  const hasEntries = types.length > 0 || entries.some((entry) => switchOf(entry) !== undefined);
  if (fileHost === 'opencode' || fileHost === 'crush') {
    return hasEntries || (entries.length > 0 && !member(mcp, 'servers')) ? fileHost : undefined;
  }
  if (!hasEntries) return undefined;
  return types.length > 0 && types.every((type) => ['stdio', 'http', 'sse'].includes(type)) ? 'crush' : 'opencode';
}

/** goose's config has them by name, and a recipe has a list. Other programs use the same key for other things. */
function gooseExtensions(extensions: unknown, fileHost: ConfigHost | undefined): Section[] {
  const entries = Array.isArray(extensions)
    ? listed(extensions).flatMap((list) => list.entries)
    : membersOf(extensions);
  const isExtension = (entry: unknown): boolean =>
    Boolean(member(entry, 'type') && (member(entry, 'cmd') ?? member(entry, 'uri') ?? member(entry, 'bundled')));
  if (!extensions || (fileHost !== 'goose' && !entries.some(([, entry]) => isExtension(entry)))) return [];
  return [{ entries, host: 'goose' }];
}

/** Continue keeps a list, and in its older JSON the servers have no names. */
function listed(servers: unknown): Section[] {
  if (!Array.isArray(servers) || servers.length === 0) return [];
  const entries = servers.map((entry: unknown, index) => {
    const name = member(entry, 'name') ?? member(entry, 'uses');
    const isNamed = typeof name === 'string' || typeof name === 'number';
    return [isNamed ? String(name) : `server-${index + 1}`, entry] as const;
  });
  return [{ entries, host: 'continue' }];
}

/** On Windows, Claude Code writes a project's path with forward slashes, and the drive's letter in either case. */
function claudeProjectKey({ projects }: Root, workspace: string): string {
  if (!isRecord(projects)) return workspace;
  const twins = Object.keys(projects).filter((path) => isSamePath(normalize(path), workspace));
  const hasServers = (path: string): boolean => Object.keys(member(projects, path, 'mcpServers') ?? {}).length > 0;
  return twins.find(hasServers) ?? twins[0] ?? workspace;
}

export function claudeProjectOf(root: Root, workspace: string): unknown {
  return member(root.projects, claudeProjectKey(root, workspace));
}

/** The entry's literal `enabled` or `disabled` flag. Variables are not expanded. */
export function switchOf(entry: unknown): 'on' | 'off' | undefined {
  const [enabled, disabled] = [member(entry, 'enabled'), member(entry, 'disabled')];
  if (enabled === false || disabled === true) return 'off';
  return enabled === true || disabled === false ? 'on' : undefined;
}

/** Converts opencode's tool rules to filters. They are globs on `<server>_<tool>`, and the last match wins. */
export function opencodeFilters({ tools, permission }: Root, server: string): Record<string, string[]> {
  const prefix = `${server.replace(/[^\w-]/g, '_')}_`;
  let included: string[] | undefined;
  let excluded: string[] = [];
  for (const [pattern, rule] of [tools, permission].flatMap(membersOf)) {
    const coversAll = pattern.endsWith('*') && matchesAny(prefix, [pattern]);
    const isDenied = rule === false || rule === 'deny';
    const tool = pattern.startsWith(prefix) ? pattern.slice(prefix.length) : pattern.startsWith('*') && pattern;
    if (coversAll) [included, excluded] = [isDenied ? [] : undefined, []];
    else if (tool && isDenied) excluded.push(tool);
    else if (tool) [included, excluded] = [included?.concat(tool), excluded.filter((other) => other !== tool)];
  }
  return { ...(included && { enabled_tools: included }), ...(excluded.length > 0 && { disabled_tools: excluded }) };
}
