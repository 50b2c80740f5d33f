import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onTestFinished } from 'vitest';
import { linesOf, nodeServer, projectRoot, tempDir } from '../support/index.js';

export const COMMAND = join(projectRoot, 'dist/src/cli/main.js');
export const helper = (name) => join(projectRoot, 'test/cli', name);
export const shop = (env = {}, args = []) => nodeServer(helper('shop-server.mjs'), args, { env });
export const ON_TERMINAL = { NODE_OPTIONS: `--import=${pathToFileURL(helper('as-terminal.mjs')).href}` };

/** A user with a home and a project folder of their own, whose `mcp.json` has `servers`. */
export function user(servers?) {
  const [home, cwd] = [tempDir(), tempDir()];
  const save = (path, mcpServers) => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, JSON.stringify({ mcpServers }));
  };
  if (servers) save(join(cwd, 'mcp.json'), servers);

  /** Starts the built command on real pipes, and leaves its stdin open. */
  function start(args, env = {}) {
    const child = spawn(process.execPath, [COMMAND, ...args], {
      cwd,
      env: { PATH: process.env.PATH, HOME: home, USERPROFILE: home, APPDATA: home, LOCALAPPDATA: home, ...env },
    });
    onTestFinished(() => void child.kill('SIGKILL'));
    child.stdin.on('error', () => {});
    const [out, err] = [[], []];
    child.stdout.on('data', (chunk) => out.push(chunk));
    child.stderr.on('data', (chunk) => err.push(chunk));
    const [stdout, stderr] = [out, err].map((chunks) => () => Buffer.concat(chunks).toString());
    const ended = once(child, 'close').then(([code]) => ({
      code,
      stdout: stdout(),
      stderr: stderr(),
      bytes: Buffer.concat(out),
    }));
    return { child, stdout, stderr, ended };
  }

  function run(args, { input, env }: { input?; env? } = {}) {
    const { child, ended } = start(args, env);
    if (input !== undefined) child.stdin.end(input);
    return ended;
  }

  return { home, cwd, save, start, run };
}

/** A file for `SPAWN_FILE`, and the ids of the processes that have started. */
export function spawnLog() {
  const SPAWN_FILE = join(tempDir(), 'spawns');
  const lines = () => linesOf(SPAWN_FILE);
  return { env: { SPAWN_FILE }, lines, pids: () => lines().filter(Number) };
}

export const rowsOf = (stdout) =>
  stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split('\t'));
