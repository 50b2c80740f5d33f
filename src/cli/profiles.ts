import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { ServerConfig } from '../contracts/config.js';

/** A test keeps it at the version that the package is tested against. */
const PINNED_VERSION = '2026.8.31';
/** The first start downloads the server. */
const CONNECT_TIMEOUT_MS = 180_000;
/** What npx needs to reach the registry, beyond the variables that every server gets. */
const NPX_VARIABLE = /^(npm_config_(registry|cafile|offline)|(https?|no)_proxy|node_extra_ca_certs)$/i;

function official(name: string, args: string[] = [], env: Record<string, string> = {}): ServerConfig {
  return {
    command: 'npx',
    args: ['--yes', '--prefer-offline', `@modelcontextprotocol/server-${name}@${PINNED_VERSION}`, ...args],
    env: { ...Object.fromEntries(Object.entries(process.env).filter(([key]) => NPX_VARIABLE.test(key))), ...env },
    connectTimeout: CONNECT_TIMEOUT_MS,
  };
}

/** Left to itself, the server would keep its graph inside npm's cache. */
function memory(stateDir: string, file: string): ServerConfig {
  mkdirSync(stateDir, { recursive: true, mode: 0o700 });
  return official('memory', [], { MEMORY_FILE_PATH: join(stateDir, file) });
}

export const PROFILES: Record<string, (stateDir: string) => Record<string, ServerConfig>> = {
  files: () => ({ files: official('filesystem', [process.cwd()]) }),
  memory: (stateDir) => ({ memory: memory(stateDir, 'memory.jsonl') }),
  demo: (stateDir) => ({ everything: official('everything'), memory: memory(stateDir, 'demo-memory.jsonl') }),
};
