import { join } from 'node:path';
import { matchesAny } from '../../support/text/glob.js';
import { platform } from '../../support/platform/index.js';
import { home } from '../host-paths.js';
import { HOSTS } from '../hosts.js';
import { member } from '../sections.js';
import { listFolder, projectFolders, valuesFor } from './folders.js';
import { allowList, denyList } from './server-lists.js';
import {
  namesUnder,
  offIf,
  offIfListed,
  type SettingsFile,
  type Switch,
  type SwitchContext,
  textsIn,
} from './switch.js';

/** A server's name as Claude Code writes it inside a tool's name. */
const normaliseName = (name: string): string => name.replace(/[^\w-]/g, '_');
const hasAllowList = ({ root }: SettingsFile): boolean => Array.isArray(member(root, 'allowedMcpServers'));

export async function claudeCodeSwitches({ folder, isProjectFile, read }: SwitchContext): Promise<Switch[]> {
  const folders = projectFolders(folder);
  const system = platform.hostFolders.system('claude-code', 'ClaudeCode', 'ProgramFiles');
  const both = (location: string): string[] => [join(location, 'settings.json'), join(location, 'settings.local.json')];
  const managed = await read([
    join(system, 'managed-settings.json'),
    ...listFolder(join(system, 'managed-settings.d'), /^[^.].*\.json$/),
  ]);
  const users = await read(both(process.env.CLAUDE_CONFIG_DIR || home('.claude')));
  const projects = await read(folders.flatMap((one) => both(join(one, '.claude'))));
  const state = (await read(HOSTS['claude-code'].users())).flatMap(({ file, root }) =>
    [root, ...valuesFor(member(root, 'projects'), folders).flat()].map((part) => ({ file, root: part })),
  );
  const isManagedOnly = managed.some(({ root }) => member(root, 'allowManagedMcpServersOnly') === true);
  const own = [...managed, ...users];

  return [
    ...[...state, ...users, ...projects, ...managed].flatMap(({ file, root }) => [
      offIfListed(file, isProjectFile ? namesUnder(root, 'disabledMcpjsonServers') : [], normaliseName, true),
      offIfListed(file, namesUnder(root, 'disabledMcpServers')),
      denyList(file, member(root, 'deniedMcpServers')),
      deniedTools(file, textsIn(member(root, 'permissions', 'deny'))),
    ]),
    // A project's allow list counts only if the user has none, so it cannot add to the user's.
    mergedAllowList(isManagedOnly ? managed : own.some(hasAllowList) ? own : projects),
    // Where this file exists, Claude Code runs its servers and no others.
    ...(await read([join(system, 'managed-mcp.json')])).map(({ file }) => offIf(file, () => true)),
  ];
}

function mergedAllowList(settings: SettingsFile[]): Switch {
  const lists = settings.filter(hasAllowList);
  const items = lists.flatMap(({ root }) => member(root, 'allowedMcpServers'));
  return lists[0] ? allowList(lists[0].file, items, true) : () => undefined;
}

/** A rule is `mcp__<server>` or `mcp__<server>__<tool>`, and may contain `*`. */
function deniedTools(file: string, rules: readonly string[]): Switch {
  return (server) => {
    const prefix = `mcp__${normaliseName(server)}__`;
    const coversAll = (rule: string): boolean =>
      `${rule}__` === prefix || (rule.endsWith('*') && matchesAny(prefix, [rule]));
    if (rules.some(coversAll)) return { offBy: file };
    const tools = rules.flatMap((rule) =>
      [prefix, 'mcp__*__'].filter((start) => rule.startsWith(start)).map((start) => rule.slice(start.length)),
    );
    return { excludeTools: tools };
  };
}
