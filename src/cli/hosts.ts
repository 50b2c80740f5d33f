import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { ConfigHost } from '../config/dialects.js';

const home = (...parts: string[]): string => join(homedir(), ...parts);
const xdgConfig = (...parts: string[]): string => join(process.env.XDG_CONFIG_HOME || home('.config'), ...parts);
const withJsonc = (path: string): string[] => [path, `${path}c`];
const namedBy = (variable: string): string[] => (process.env[variable] ? [resolve(process.env[variable])] : []);
const firstFound = (paths: string[]): string[] => [paths.find((path) => existsSync(path)) ?? paths[0] ?? ''];

/** Where desktop applications keep their settings. */
function appData(...parts: string[]): string {
  if (process.platform === 'darwin') return home('Library', 'Application Support', ...parts);
  if (process.platform === 'win32') return join(process.env.APPDATA || home('AppData', 'Roaming'), ...parts);
  return xdgConfig(...parts);
}

function continueBlocks(folder: string): string[] {
  const blocks = join(folder, 'mcpServers');
  const names = existsSync(blocks) ? readdirSync(blocks).filter((name) => /\.(ya?ml|json)$/.test(name)) : [];
  return names.sort().map((name) => join(blocks, name));
}

/** Each host's usual files: the user's, and then the current project's, which wins a name. */
export const HOST_FILES: Record<ConfigHost, () => string[]> = {
  'claude-code': () => [join(process.env.CLAUDE_CONFIG_DIR || home(), '.claude.json'), resolve('.mcp.json')],
  'claude-desktop': () => [appData('Claude', 'claude_desktop_config.json')],
  cline: () => [
    appData('Code', 'User', 'globalStorage', 'saoudrizwan.claude-dev', 'settings', 'cline_mcp_settings.json'),
    home('.cline', 'data', 'settings', 'cline_mcp_settings.json'),
  ],
  codex: () => [join(process.env.CODEX_HOME || home('.codex'), 'config.toml'), resolve('.codex', 'config.toml')],
  continue: () => {
    const folder = process.env.CONTINUE_GLOBAL_DIR || home('.continue');
    const main = firstFound(['config.yaml', 'config.json'].map((name) => join(folder, name)));
    return [...main, ...continueBlocks(folder), ...continueBlocks(resolve('.continue'))];
  },
  copilot: () => [
    join(process.env.COPILOT_HOME || home('.copilot'), 'mcp-config.json'),
    resolve('.github', 'mcp.json'),
    resolve('.mcp.json'),
  ],
  cursor: () => [home('.cursor', 'mcp.json'), resolve('.cursor', 'mcp.json')],
  gemini: () => [home('.gemini', 'settings.json'), resolve('.gemini', 'settings.json')],
  mcporter: () =>
    process.env.MCPORTER_CONFIG
      ? namedBy('MCPORTER_CONFIG')
      : [...firstFound(withJsonc(home('.mcporter', 'mcporter.json'))), resolve('config', 'mcporter.json')],
  opencode: () => [
    ...withJsonc(xdgConfig('opencode', 'opencode.json')),
    ...namedBy('OPENCODE_CONFIG'),
    ...withJsonc(resolve('opencode.json')),
    ...withJsonc(resolve('.opencode', 'opencode.json')),
  ],
  vscode: () => [appData('Code', 'User', 'mcp.json'), resolve('.vscode', 'mcp.json')],
  windsurf: () => [home('.codeium', 'windsurf', 'mcp_config.json')],
  zed: () => [
    process.platform === 'win32' ? appData('Zed', 'settings.json') : xdgConfig('zed', 'settings.json'),
    resolve('.zed', 'settings.json'),
  ],
};
