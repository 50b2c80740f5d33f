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

export interface HostFile {
  readonly path: string;
  /** It came with the current folder, so the user may never have seen it. */
  readonly isProjects: boolean;
}

/** In the home folder, a project's file may be the user's own. */
function files(users: string[], projects: string[] = []): HostFile[] {
  return [...new Set([...users, ...projects])].map((path) => ({ path, isProjects: !users.includes(path) }));
}

/** Each host's usual files: the user's, and then the current project's, which wins a name. */
export const USUAL_FILES: Record<ConfigHost, () => HostFile[]> = {
  'claude-code': () => files([join(process.env.CLAUDE_CONFIG_DIR || home(), '.claude.json')], [resolve('.mcp.json')]),
  'claude-desktop': () => files([appData('Claude', 'claude_desktop_config.json')]),
  cline: () =>
    files([
      appData('Code', 'User', 'globalStorage', 'saoudrizwan.claude-dev', 'settings', 'cline_mcp_settings.json'),
      home('.cline', 'data', 'settings', 'cline_mcp_settings.json'),
    ]),
  codex: () =>
    files([join(process.env.CODEX_HOME || home('.codex'), 'config.toml')], [resolve('.codex', 'config.toml')]),
  continue: () => {
    const folder = process.env.CONTINUE_GLOBAL_DIR || home('.continue');
    const main = firstFound(['config.yaml', 'config.json'].map((name) => join(folder, name)));
    return files([...main, ...continueBlocks(folder)], continueBlocks(resolve('.continue')));
  },
  copilot: () =>
    files(
      [join(process.env.COPILOT_HOME || home('.copilot'), 'mcp-config.json')],
      [resolve('.github', 'mcp.json'), resolve('.mcp.json')],
    ),
  cursor: () => files([home('.cursor', 'mcp.json')], [resolve('.cursor', 'mcp.json')]),
  gemini: () => files([home('.gemini', 'settings.json')], [resolve('.gemini', 'settings.json')]),
  mcporter: () =>
    process.env.MCPORTER_CONFIG
      ? files(namedBy('MCPORTER_CONFIG'))
      : files(firstFound(withJsonc(home('.mcporter', 'mcporter.json'))), [resolve('config', 'mcporter.json')]),
  opencode: () =>
    files(
      [...withJsonc(xdgConfig('opencode', 'opencode.json')), ...namedBy('OPENCODE_CONFIG')],
      [...withJsonc(resolve('opencode.json')), ...withJsonc(resolve('.opencode', 'opencode.json'))],
    ),
  vscode: () => files([appData('Code', 'User', 'mcp.json')], [resolve('.vscode', 'mcp.json')]),
  windsurf: () => files([home('.codeium', 'windsurf', 'mcp_config.json')]),
  zed: () =>
    files(
      [process.platform === 'win32' ? appData('Zed', 'settings.json') : xdgConfig('zed', 'settings.json')],
      [resolve('.zed', 'settings.json')],
    ),
};

export const HOST_FILES = Object.fromEntries(
  Object.entries(USUAL_FILES).map(([host, usual]) => [host, () => usual().map(({ path }) => path)]),
) as Record<ConfigHost, () => string[]>;
