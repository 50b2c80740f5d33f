import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { delimiter, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { stripVTControlCharacters } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { isRunning, linesOf, nodeServer, projectRoot, tempDir } from '../support/index.js';
import { symlink, unixOnly } from '../support/platform.js';

export const COMMAND = join(projectRoot, 'dist/src/cli/main.js');
export const helper = (name) => join(projectRoot, 'test/cli', name);
export const shop = (env = {}, args = []) => nodeServer(helper('shop-server.mjs'), args, { env });
export const desk = (env = {}, args = []) => nodeServer(helper('desk-server.mjs'), args, { env });
export const ON_TERMINAL = { NODE_OPTIONS: `--import=${pathToFileURL(helper('as-terminal.mjs')).href}` };

/** The variables that make `home` the user's folder, on every system. */
export const homeAt = (home) => ({ HOME: home, USERPROFILE: home, APPDATA: home, LOCALAPPDATA: home });

/** A user with a home and a project folder of their own, whose `mcp.json` has `servers`. They trust any folder. */
export const user = (servers?) => userWith({ PATCHBAY_TRUST: '1' }, servers);

/** The same user, who has trusted nothing yet. */
export const waryUser = (servers?) => userWith({}, servers);

function userWith(ownVariables, servers) {
  const [home, cwd] = [tempDir(), tempDir()];
  const save = (path, mcpServers) => {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, JSON.stringify({ mcpServers }));
  };
  if (servers) save(join(cwd, 'mcp.json'), servers);

  const variables = { PATH: process.env.PATH, ...homeAt(home), ...ownVariables };

  /** Starts the built command on real pipes, and leaves its stdin open. */
  function start(args, env = {}, { folder = cwd, command = COMMAND } = {}) {
    const child = spawn(process.execPath, [command, ...args], {
      cwd: folder,
      env: { ...variables, ...env },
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

  function run(args, { input, env, ...place }: { input?; env?; folder?; command? } = {}) {
    const { child, ended } = start(args, env, place);
    child.stdin.end(input);
    return ended;
  }

  /** Runs a shell's line on a pseudo-terminal, which `script` provides, with `patchbay` on the PATH. */
  function inTerminal(line, env = {}) {
    unixOnly('a pseudo-terminal');
    const bin = tempDir();
    writeFileSync(join(bin, 'patchbay'), `#!/bin/sh\nexec "${process.execPath}" "${COMMAND}" "$@"\n`, { mode: 0o755 });
    const sized = `stty cols 200 rows 50; ${line}`;
    const args = process.platform === 'linux' ? ['-qec', sized, '/dev/null'] : ['-q', '/dev/null', 'sh', '-c', sized];
    const PATH = `${bin}${delimiter}${process.env.PATH}`;
    const child = spawn('script', args, { cwd, env: { ...variables, PATH, SHELL: '/bin/sh', TERM: 'xterm', ...env } });
    onTestFinished(() => void child.kill('SIGKILL'));
    let [output, seen] = ['', 0];
    child.stdout.setEncoding('utf8').on('data', (text) => (output += text));
    const screen = () => stripVTControlCharacters(output);
    const type = (keys) => void child.stdin.write(keys);
    /** Waits for text that comes after what was last waited for, and then types. */
    async function after(text, keys = '') {
      await expect.poll(() => screen().slice(seen), { timeout: 40_000 }).toContain(text);
      seen = screen().indexOf(text, seen) + text.length;
      // Even an empty write fails if the shell has ended, as it may have with its last line.
      if (keys) type(keys);
    }
    return { bin, screen, output: () => output, type, after, exited: once(child, 'close').then(([code]) => code) };
  }

  /** Runs `patchbay up`, and gives the id of its background process, which ends with the test. */
  async function up(args = [], options?) {
    const { stdout, stderr } = await run(['up', '--json', ...args], options);
    const { pid } = JSON.parse(stdout);
    if (!pid) throw new Error(stderr);
    onTestFinished(async () => {
      if (isRunning(pid)) process.kill(pid);
      for (let waited = 0; isRunning(pid) && waited < 10_000; waited += 20) await sleep(20);
    });
    return pid;
  }

  return { home, cwd, save, start, run, inTerminal, up };
}

/** A copy of the built package whose dependencies are behind a symlink, as pnpm installs them. */
export function linkedInstall() {
  const folder = tempDir();
  for (const name of ['dist', 'package.json']) cpSync(join(projectRoot, name), join(folder, name), { recursive: true });
  symlink(join(projectRoot, 'node_modules'), join(folder, 'node_modules'));
  return { chunks: join(folder, 'dist/chunks'), command: join(folder, 'dist/src/cli/main.js') };
}

/** A file for `SPAWN_FILE`, and the ids of the processes that have started. */
export function spawnLog() {
  const SPAWN_FILE = join(tempDir(), 'spawns');
  const lines = () => linesOf(SPAWN_FILE);
  return {
    env: { SPAWN_FILE },
    lines,
    pids: () => lines().filter(Number),
    changeTools: () => writeFileSync(`${SPAWN_FILE}.change`, ''),
  };
}

export const rowsOf = (stdout) =>
  stdout
    .split('\n')
    .slice(0, -1)
    .map((line) => line.split('\t'));

/** A server that deletes things, and the arguments of each call that has reached it. */
export function cleaner(env = {}) {
  const CALLS_FILE = join(tempDir(), 'calls');
  const config = nodeServer(helper('cleaner-server.mjs'), [], { env: { CALLS_FILE, ...env } });
  return { config, calls: () => linesOf(CALLS_FILE).map((line) => JSON.parse(line)) };
}

/** A site that refuses every request, and the headers of each. */
export async function recordingSite() {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push(request.headers);
    response.writeHead(403).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}/mcp`, requests };
}
