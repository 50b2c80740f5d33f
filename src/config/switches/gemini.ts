import { dirname, join } from 'node:path';
import { foldersUpFrom } from '../../support/process/real-paths.js';
import { platform } from '../../support/platform/index.js';
import { geminiHome, pathFromEnv } from '../host-paths.js';
import { member, membersOf } from '../sections.js';
import { canonical, nearestValues } from './folders.js';
import { namesUnder, offIf, offIfListed, type SettingsFile, type Switch, type SwitchContext } from './switch.js';

const normaliseName = (name: string): string => name.trim().toLowerCase();

export async function geminiSwitches({ folder, read }: SwitchContext): Promise<Switch[]> {
  const usualSystem = join(platform.hostFolders.system('gemini-cli', 'GeminiCli', 'ProgramData'), 'settings.json');
  const [system = usualSystem] = pathFromEnv('GEMINI_CLI_SYSTEM_SETTINGS_PATH');
  const [defaults = join(dirname(system), 'system-defaults.json')] = pathFromEnv('GEMINI_CLI_SYSTEM_DEFAULTS_PATH');
  const [folderRules = geminiHome('trustedFolders.json')] = pathFromEnv('GEMINI_CLI_TRUSTED_FOLDERS_PATH');
  const own = await read([defaults, geminiHome('settings.json'), system]);
  const isTrustAsked = own
    .map(({ root }) => member(root, 'security', 'folderTrust', 'enabled'))
    .findLast((flag) => flag !== undefined);

  return [
    ...(isTrustAsked === false ? [] : await read([folderRules])).map(({ file, root }) => {
      // In such a folder Gemini CLI starts no server, not even the user's.
      const isUntrusted = isMarkedUntrusted(root, folder);
      return offIf(file, () => isUntrusted);
    }),
    ...[...own, ...(await read([join(folder, '.gemini', 'settings.json')]))].flatMap(geminiLists),
    ...(await read([geminiHome('mcp-server-enablement.json')])).map(({ file, root }) => {
      const names = membersOf(root).flatMap(([name, state]) => (member(state, 'enabled') === false ? name : []));
      return offIfListed(file, names, normaliseName);
    }),
  ];
}

/** The allow and exclude lists of one settings file, under their current and their older names. */
export function geminiLists({ file, root }: SettingsFile): Switch[] {
  const mcp = member(root, 'mcp');
  const allowed = new Set([...namesUnder(mcp, 'allowed'), ...namesUnder(root, 'allowMCPServers')].map(normaliseName));
  return [
    offIfListed(file, [...namesUnder(mcp, 'excluded'), ...namesUnder(root, 'excludeMCPServers')], normaliseName),
    offIf(file, (server) => allowed.size > 0 && !allowed.has(normaliseName(server))),
  ];
}

/** The rule for the nearest folder counts. */
function isMarkedUntrusted(rules: unknown, folder: string): boolean {
  const parents = membersOf(rules).flatMap(([path, level]) =>
    level === 'TRUST_PARENT' ? [[dirname(path), level]] : [],
  );
  const table = Object.fromEntries([...parents, ...membersOf(rules).filter(([, level]) => level !== 'TRUST_PARENT')]);
  return nearestValues(table, foldersUpFrom(canonical(folder))).some(
    (level) => level !== 'TRUST_FOLDER' && level !== 'TRUST_PARENT',
  );
}
