import { existsSync, readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { platform } from '../support/platform/index.js';
import { xdgConfigHome } from '../support/platform/unix.js';

export const home = (...parts: string[]): string => join(homedir(), ...parts);
export const xdgConfig = (...parts: string[]): string => join(xdgConfigHome(), ...parts);
export const withJsonc = (path: string): string[] => [path, `${path}c`];
export const pathFromEnv = (variable: string): string[] =>
  process.env[variable] ? [resolve(process.env[variable])] : [];
export const firstExisting = (paths: string[]): string[] => [paths.find((path) => existsSync(path)) ?? paths[0] ?? ''];

export const copilotHome = (name: string): string => join(process.env.COPILOT_HOME || home('.copilot'), name);
export const geminiHome = (name: string): string => join(process.env.GEMINI_CLI_HOME || home(), '.gemini', name);

export const continueHome = (name = ''): string => join(process.env.CONTINUE_GLOBAL_DIR || home('.continue'), name);

export function gooseHome(name: string): string {
  if (process.env.GOOSE_PATH_ROOT) return join(process.env.GOOSE_PATH_ROOT, 'config', name);
  return join(platform.hostFolders.goose(), name);
}

/** The user's own config, and then the one that Crush itself writes. */
export function crushFiles(): string[] {
  const { CRUSH_GLOBAL_CONFIG, CRUSH_GLOBAL_DATA, XDG_DATA_HOME } = process.env;
  const folders = [
    CRUSH_GLOBAL_CONFIG || xdgConfig('crush'),
    CRUSH_GLOBAL_DATA || join(XDG_DATA_HOME || platform.hostFolders.localData(), 'crush'),
  ];
  return folders.map((folder) => join(folder, 'crush.json'));
}

export const appData = (...parts: string[]): string => join(platform.hostFolders.appData(), ...parts);

/** The packaged application reads its own copy if it has one, and then the other is not in use. */
export function claudeDesktopFile(): string[] {
  const name = join('Claude', 'claude_desktop_config.json');
  const packaged = platform.hostFolders.packagedAppData('Claude').map((folder) => join(folder, name));
  return [packaged.find((path) => existsSync(path)) ?? appData(name)];
}

export function pathsIn(folder: string, pattern = /./): string[] {
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => pattern.test(name)) : [];
  return names.sort().map((name) => join(folder, name));
}

export const continueBlocks = (folder: string): string[] => pathsIn(join(folder, 'mcpServers'), /\.(ya?ml|json)$/);
