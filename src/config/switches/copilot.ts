import { join } from 'node:path';
import { platform } from '../../support/platform/index.js';
import { copilotHome } from '../host-paths.js';
import { member } from '../sections.js';
import { withinCheckout } from './folders.js';
import { allowList, denyList } from './server-lists.js';
import { namesUnder, offIfListed, type Switch, type SwitchContext } from './switch.js';

export async function copilotSwitches({ folder, read }: SwitchContext): Promise<Switch[]> {
  const settings = await read([
    copilotHome('settings.json'),
    // Earlier versions kept their settings here.
    copilotHome('config.json'),
    ...withinCheckout(folder).flatMap((one) =>
      ['settings.json', 'settings.local.json'].map((name) => join(one, '.github', 'copilot', name)),
    ),
    join(platform.hostFolders.system('github-copilot', 'GitHubCopilot', 'ProgramFiles'), 'managed-settings.json'),
  ]);
  return settings.flatMap(({ file, root }) => [
    offIfListed(file, namesUnder(root, 'disabledMcpServers')),
    denyList(file, member(root, 'deniedMcpServers')),
    allowList(file, member(root, 'allowedMcpServers')),
  ]);
}
