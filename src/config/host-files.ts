import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { ConfigHost } from './dialects.js';

export const home = (...parts: string[]): string => join(homedir(), ...parts);
const xdgConfig = (...parts: string[]): string => join(process.env.XDG_CONFIG_HOME || home('.config'), ...parts);
const withJsonc = (path: string): string[] => [path, `${path}c`];
export const pathFromEnv = (variable: string): string[] =>
  process.env[variable] ? [resolve(process.env[variable])] : [];
const firstExisting = (paths: string[]): string[] => [paths.find((path) => existsSync(path)) ?? paths[0] ?? ''];

export const copilotHome = (name: string): string => join(process.env.COPILOT_HOME || home('.copilot'), name);
export const geminiHome = (name: string): string => join(process.env.GEMINI_CLI_HOME || home(), '.gemini', name);

export function appData(...parts: string[]): string {
  if (process.platform === 'darwin') return home('Library', 'Application Support', ...parts);
  if (process.platform === 'win32') return join(process.env.APPDATA || home('AppData', 'Roaming'), ...parts);
  return xdgConfig(...parts);
}

/** Where an administrator puts a host's settings: `/etc/<unixName>` on Linux, and a folder `name` elsewhere. */
export function systemFolder(unixName: string, name: string, onWindows: 'ProgramFiles' | 'ProgramData'): string {
  if (process.platform === 'darwin') return join('/Library/Application Support', name);
  if (process.platform !== 'win32') return join('/etc', unixName);
  return join(process.env[onWindows] ?? 'C:\\', onWindows === 'ProgramData' ? unixName : name);
}

export function pathsIn(folder: string, pattern = /./): string[] {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.sort().map((name) => join(folder, name));
}

const continueBlocks = (folder: string): string[] => pathsIn(join(folder, 'mcpServers'), /\.(ya?ml|json)$/);

interface HostFiles {
  readonly users: () => string[];
  /** A project's files. Their servers override the user's servers of the same name. */
  readonly projects?: (folder: string) => string[];
}

export const HOSTS: Record<ConfigHost, HostFiles> = {
  'claude-code': {
    users: () => [join(process.env.CLAUDE_CONFIG_DIR || home(), '.claude.json')],
    projects: (folder) => [join(folder, '.mcp.json')],
  },
  'claude-desktop': { users: () => [appData('Claude', 'claude_desktop_config.json')] },
  cline: {
    users: () => [
      appData('Code', 'User', 'globalStorage', 'saoudrizwan.claude-dev', 'settings', 'cline_mcp_settings.json'),
      home('.cline', 'data', 'settings', 'cline_mcp_settings.json'),
    ],
  },
  codex: {
    users: () => [join(process.env.CODEX_HOME || home('.codex'), 'config.toml')],
    projects: (folder) => [join(folder, '.codex', 'config.toml')],
  },
  continue: {
    users: () => {
      const folder = process.env.CONTINUE_GLOBAL_DIR || home('.continue');
      return [
        ...firstExisting(['config.yaml', 'config.json'].map((name) => join(folder, name))),
        ...continueBlocks(folder),
      ];
    },
    projects: (folder) => continueBlocks(join(folder, '.continue')),
  },
  copilot: {
    users: () => [copilotHome('mcp-config.json')],
    projects: (folder) => [join(folder, '.github', 'mcp.json'), join(folder, '.mcp.json')],
  },
  cursor: { users: () => [home('.cursor', 'mcp.json')], projects: (folder) => [join(folder, '.cursor', 'mcp.json')] },
  gemini: {
    users: () => [geminiHome('settings.json')],
    projects: (folder) => [join(folder, '.gemini', 'settings.json')],
  },
  mcporter: {
    users: () =>
      firstExisting(
        process.env.MCPORTER_CONFIG ? pathFromEnv('MCPORTER_CONFIG') : withJsonc(home('.mcporter', 'mcporter.json')),
      ),
    projects: (folder) => (process.env.MCPORTER_CONFIG ? [] : [join(folder, 'config', 'mcporter.json')]),
  },
  opencode: {
    users: () => [...withJsonc(xdgConfig('opencode', 'opencode.json')), ...pathFromEnv('OPENCODE_CONFIG')],
    projects: (folder) =>
      [folder, join(folder, '.opencode')].flatMap((location) => withJsonc(join(location, 'opencode.json'))),
  },
  vscode: {
    users: () => [appData('Code', 'User', 'mcp.json')],
    projects: (folder) => [join(folder, '.vscode', 'mcp.json')],
  },
  windsurf: { users: () => [home('.codeium', 'windsurf', 'mcp_config.json')] },
  zed: {
    users: () => [process.platform === 'win32' ? appData('Zed', 'settings.json') : xdgConfig('zed', 'settings.json')],
    projects: (folder) => [join(folder, '.zed', 'settings.json')],
  },
};

export interface HostFile {
  readonly path: string;
  /** A project's file came with the folder, so the user may never have seen it. */
  readonly isProjectFile: boolean;
}

/** The user's files and then the project's. In the home folder, a project's file may be the user's own. */
export function usualFiles(host: ConfigHost, folder = process.cwd()): HostFile[] {
  const users = HOSTS[host].users();
  const paths = new Set([...users, ...(HOSTS[host].projects?.(folder) ?? [])]);
  return [...paths].map((path) => ({ path, isProjectFile: !users.includes(path) }));
}
