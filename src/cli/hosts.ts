import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

const home = (...parts: string[]): string => join(homedir(), ...parts);
const xdgConfig = (...parts: string[]): string => join(process.env.XDG_CONFIG_HOME || home('.config'), ...parts);

/** Where desktop applications keep their settings. */
function appData(...parts: string[]): string {
  if (process.platform === 'darwin') return home('Library', 'Application Support', ...parts);
  if (process.platform === 'win32') return join(process.env.APPDATA || home('AppData', 'Roaming'), ...parts);
  return xdgConfig(...parts);
}

/** Each host's usual files: the user's, and then the current project's, which wins a name. */
export const HOST_FILES: Record<string, () => string[]> = {
  'claude-code': () => [join(process.env.CLAUDE_CONFIG_DIR || home(), '.claude.json'), resolve('.mcp.json')],
  'claude-desktop': () => [appData('Claude', 'claude_desktop_config.json')],
  cline: () => [
    appData('Code', 'User', 'globalStorage', 'saoudrizwan.claude-dev', 'settings', 'cline_mcp_settings.json'),
    home('.cline', 'data', 'settings', 'cline_mcp_settings.json'),
  ],
  codex: () => [join(process.env.CODEX_HOME || home('.codex'), 'config.toml'), resolve('.codex', 'config.toml')],
  cursor: () => [home('.cursor', 'mcp.json'), resolve('.cursor', 'mcp.json')],
  gemini: () => [home('.gemini', 'settings.json'), resolve('.gemini', 'settings.json')],
  vscode: () => [appData('Code', 'User', 'mcp.json'), resolve('.vscode', 'mcp.json')],
  windsurf: () => [home('.codeium', 'windsurf', 'mcp_config.json')],
  zed: () => [
    process.platform === 'win32' ? appData('Zed', 'settings.json') : xdgConfig('zed', 'settings.json'),
    resolve('.zed', 'settings.json'),
  ],
};
