import { mkdir } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ServerConfig } from '../../contracts/config.js';
import { isInside } from '../../support/process/real-paths.js';

/** A test keeps it at the version that the package is tested against. */
const PINNED_VERSION = '2026.8.31';
/** The first start downloads the server. */
const CONNECT_TIMEOUT_MS = 180_000;
/** What npx needs to reach the registry, beyond the variables that every server gets. */
const NPX_VARIABLE = /^(npm_config_(registry|cafile|offline)|(https?|no)_proxy|node_extra_ca_certs)$/i;
/** The file of each profile that has a memory server. */
const GRAPHS = { memory: 'memory.jsonl', demo: 'demo-memory.jsonl' };

/** In a project's folder, npx would use its packages and `.npmrc`. That is safe only if patchbay is installed there. */
const safeFolder = (): string | undefined =>
  isInside(process.cwd(), fileURLToPath(import.meta.url)) ? undefined : homedir();

function official(name: string, args: string[] = [], env: Record<string, string> = {}): ServerConfig {
  return {
    command: 'npx',
    args: ['--yes', '--prefer-offline', `@modelcontextprotocol/server-${name}@${PINNED_VERSION}`, ...args],
    env: { ...Object.fromEntries(Object.entries(process.env).filter(([key]) => NPX_VARIABLE.test(key))), ...env },
    cwd: safeFolder(),
    connectTimeout: CONNECT_TIMEOUT_MS,
  };
}

/** By default, the memory server keeps its graph inside npm's cache. */
function memory(stateDir: string, file: string): ServerConfig {
  return official('memory', [], { MEMORY_FILE_PATH: join(stateDir, file) });
}

export const PROFILES: Record<string, (stateDir: string) => Record<string, ServerConfig>> = {
  files: () => ({ files: official('filesystem', [process.cwd()]) }),
  memory: (stateDir) => ({ memory: memory(stateDir, GRAPHS.memory) }),
  demo: (stateDir) => ({ everything: official('everything'), memory: memory(stateDir, GRAPHS.demo) }),
};

/** Makes the folder for the memory server's graph, and has git ignore the graph, which holds the user's data. */
export async function prepareProfiles(names: readonly string[], stateDir: string): Promise<void> {
  const rules = Object.entries(GRAPHS).flatMap(([name, file]) => (names.includes(name) ? `/${file}*` : []));
  if (rules.length === 0) return;
  // Imported here, since `--help` loads this file.
  const { ignoreInGit } = await import('../../../plugins/stores/git-ignore.js');
  await mkdir(stateDir, { recursive: true, mode: 0o700 });
  await ignoreInGit(stateDir, rules);
}
