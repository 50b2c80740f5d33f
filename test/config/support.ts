import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadConfig } from 'mcp-patchbay';
import { onTestFinished, vi } from 'vitest';
import { tempDir } from '../support/index.js';

export const url = 'https://example.test/mcp';

export function save(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content));
  return path;
}

/** Gives this process an empty home, and a project named "app". A name that starts with `~/` is in the home. */
export function machine() {
  const [home, project] = [tempDir(), join(tempDir(), 'app')];
  mkdirSync(project);
  for (const name of ['HOME', 'USERPROFILE']) vi.stubEnv(name, home);
  for (const name of [
    'XDG_CONFIG_HOME',
    'APPDATA',
    'CLAUDE_CONFIG_DIR',
    'CODEX_HOME',
    'COPILOT_HOME',
    'GEMINI_CLI_HOME',
    'GOOSE_PATH_ROOT',
    'XDG_DATA_HOME',
    'LOCALAPPDATA',
  ])
    vi.stubEnv(name, '');
  onTestFinished(() => void vi.unstubAllEnvs());
  const apps =
    { darwin: 'Library/Application Support', win32: 'AppData/Roaming' }[process.platform as string] ?? '.config';
  const pathOf = (name) =>
    name.startsWith('~/') ? join(home, name.slice(2).replace('<apps>', apps)) : join(project, name);
  const write = (files) => Object.entries(files).map(([name, content]) => save(pathOf(name), content));
  const load = (name, options = {}) => loadConfig(pathOf(name), { workspace: project, ...options });
  /** The names of the servers that would run. */
  const running = async (name, options = {}) =>
    Object.entries((await load(name, options)).servers).flatMap(([server, { disabled }]) => (disabled ? [] : [server]));
  return { home, project, pathOf, write, load, running };
}

/** Loads one entry from a project's file of this name. Crush and opencode keep it under `mcp`. */
export async function loadOne(name, entry, options = {}) {
  const { write, load, project } = machine();
  write({ [name]: { [/crush|opencode/.test(name) ? 'mcp' : 'mcpServers']: { one: entry } } });
  const { servers, problems } = await load(name, { env: { TOKEN: 's3cret' }, ...options });
  return { server: servers.one, problems: problems.map(({ message }) => message), project };
}
