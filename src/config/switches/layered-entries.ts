import { join } from 'node:path';
import { isRecord } from '../../support/json/json.js';
import { foldersUpFrom } from '../../support/process/real-paths.js';
import { platform } from '../../support/platform/index.js';
import { type ConfigHost, HOSTS } from '../hosts.js';
import { member, membersOf, opencodeFilters, sectionsOf, switchOf } from '../sections.js';
import { canonical, nearestValues, projectFolders, withinCheckout } from './folders.js';
import { offIf, type SettingsFile, type Switch, type SwitchContext, textsIn } from './switch.js';

// Codex, Crush, opencode and Zed have a flag in the entry itself, and one server may have entries in several files.

const entriesIn = ({ root }: SettingsFile): Map<string, unknown> =>
  new Map(isRecord(root) ? sectionsOf(root, '').flatMap(({ entries }) => entries) : []);

const projectFiles = (host: ConfigHost, folder: string): string[] =>
  withinCheckout(folder)
    .reverse()
    .flatMap((one) => HOSTS[host].projects?.(one) ?? []);

/** Merges the files field by field. A later file overrides only the fields that it sets. */
function mergedEntries(layers: readonly SettingsFile[]): Switch {
  const files = layers.map((layer) => ({ file: layer.file, entries: entriesIn(layer) }));
  return (server) => {
    const last = files.findLast(({ entries }) => switchOf(entries.get(server)) !== undefined);
    if (last && switchOf(last.entries.get(server)) === 'off') return { offBy: last.file };
    const [included, excluded] = ['enabled_tools', 'disabled_tools'].map((field) =>
      files.map(({ entries }) => member(entries.get(server), field)).findLast(Array.isArray),
    );
    return { includeTools: included && textsIn(included), excludeTools: textsIn(excluded) };
  };
}

export async function codexSwitches({ folder, isProjectFile, read }: SwitchContext): Promise<Switch[]> {
  const system = platform.hostFolders.codexSystem();
  const own = await read([join(system, 'config.toml'), ...HOSTS.codex.users()]);
  const distrust = own.find(({ root }) => codexTrustLevels(root, folder).some((level) => level !== 'trusted'));
  if (distrust && isProjectFile) return [offIf(distrust.file, () => true, true)];

  const projects = distrust ? [] : await read(projectFiles('codex', folder));
  const required = await read([join(system, 'requirements.toml')]);
  return [
    mergedEntries([...own, ...projects, ...(await read([join(system, 'managed_config.toml')]))]),
    ...required.map(({ file, root }) =>
      offIf(file, (server, config) => breaksRequirement(member(root, 'mcp_servers'), server, config)),
    ),
  ];
}

/** What one of Codex's files says of the folder, or else of the nearest one above it. */
export function codexTrustLevels(root: unknown, folder: string): unknown[] {
  const levels = membersOf(member(root, 'projects')).map(([path, project]) => [path, member(project, 'trust_level')]);
  const table = Object.fromEntries(levels.filter(([, level]) => level !== undefined));
  return nearestValues(table, [...projectFolders(folder), ...foldersUpFrom(canonical(folder))]);
}

/** An administrator's table of the only servers that may run, each with the command or URL that it must have. */
function breaksRequirement(allowed: unknown, server: string, config: unknown): boolean {
  const differs = (field: string): boolean => {
    const identity = member(allowed, server, 'identity', field);
    return config !== undefined && typeof identity === 'string' && identity !== member(config, field);
  };
  return isRecord(allowed) && (member(allowed, server) === undefined || differs('command') || differs('url'));
}

export async function crushSwitches({ folder, read }: SwitchContext): Promise<Switch[]> {
  const merged = mergedEntries(await read([...HOSTS.crush.users(), ...projectFiles('crush', folder)]));
  // Crush joins the files' lists of allowed tools, so the last one alone says nothing.
  return [(server) => ({ ...merged(server), includeTools: undefined })];
}

export async function opencodeSwitches({ folder, read }: SwitchContext): Promise<Switch[]> {
  const managed = HOSTS.opencode.projects?.(platform.hostFolders.system('opencode', 'opencode', 'ProgramData')) ?? [];
  const layers = await read([...HOSTS.opencode.users(), ...projectFiles('opencode', folder), ...managed]);
  const merged = (key: string): unknown =>
    Object.fromEntries(layers.flatMap(({ root }) => membersOf(member(root, key))));
  const rules = { tools: merged('tools'), permission: merged('permission') };
  const toolRules: Switch = (server) => {
    const { enabled_tools: includeTools, disabled_tools: excludeTools } = opencodeFilters(rules, server);
    return { includeTools, excludeTools };
  };
  return [mergedEntries(layers), toolRules];
}

/** Zed's toggle writes to the user's file even for a project's server, so a project's file cannot turn it back on. */
export async function zedSwitches({ folder, read }: SwitchContext): Promise<Switch[]> {
  const layers = await read([...HOSTS.zed.users(), ...projectFiles('zed', folder)]);
  return layers.map((layer) => {
    const entries = entriesIn(layer);
    const isAllOff = member(layer.root, 'disable_ai') === true;
    return offIf(layer.file, (server) => isAllOff || switchOf(entries.get(server)) === 'off');
  });
}
