// These tests use Node's own runner and the built package, so that they need no tool that is built for one system.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { test as anyTest } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { createMcpClient } from 'mcp-patchbay';

export const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
export const SERVER = fixture('server.mjs');
export const COMMAND = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));
export const server = (env = {}) => ({ command: process.execPath, args: [SERVER], env });

/** A test that gets `defer`, whose clean-ups run last first, and a folder of its own with a space in its name. */
export function onWindows(name, body) {
  const skip = process.platform !== 'win32' && 'This is about Windows alone.';
  void anyTest(name, { skip, timeout: 120_000 }, async () => {
    const folder = realpathSync.native(mkdtempSync(join(tmpdir(), 'patchbay test-')));
    const cleanUps = [() => rm(folder, { recursive: true, force: true, maxRetries: 10 })];
    try {
      await body({ folder, defer: (cleanUp) => cleanUps.unshift(cleanUp) });
    } finally {
      while (cleanUps.length > 0) await cleanUps.shift()();
    }
  });
}

export function save(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return path;
}

/** A batch file that passes its arguments on to the server, as npm's shims do. */
export const shim = (path, ...args) => save(path, `@"${process.execPath}" "${SERVER}" ${args.join(' ')} %*\r\n`);

/** What the server of a config says about its process. */
export async function infoOf(config) {
  const client = createMcpClient(config);
  try {
    return JSON.parse((await client.callTool('info', {})).content[0].text);
  } finally {
    await client.disconnect();
  }
}

export function isRunning(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

export async function eventually(isSo, what) {
  for (let tries = 0; tries < 600 && !isSo(); tries++) await sleep(100);
  assert.ok(isSo(), what);
}

export const withOtherDriveCase = (path) =>
  (path[0] === path[0].toLowerCase() ? path[0].toUpperCase() : path[0].toLowerCase()) + path.slice(1);

/** A user with a home and a project folder of their own, whose `mcp.json` has `servers`. */
export function userIn({ folder, defer }, servers, variables = { PATCHBAY_TRUST: '1' }) {
  const [home, cwd] = [join(folder, 'home'), join(folder, 'project')];
  for (const path of [home, cwd]) mkdirSync(path);
  if (servers) save(join(cwd, 'mcp.json'), { mcpServers: servers });
  const [APPDATA, LOCALAPPDATA] = ['Roaming', 'Local'].map((name) => join(home, 'AppData', name));
  const env = { PATH: process.env.PATH, USERPROFILE: home, APPDATA, LOCALAPPDATA, ...variables };

  /** Starts a program, and leaves its stdin open. */
  function start(file, args, options = {}) {
    const child = spawn(file, args, { cwd, env, ...options });
    defer(() => child.kill());
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'])
      child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
    return { child, ended: once(child, 'close').then(([code]) => ({ code, ...output })) };
  }

  function run(args, { input, ...options } = {}) {
    const { child, ended } = start(process.execPath, [COMMAND, ...args], options);
    child.stdin.end(input);
    return ended;
  }

  async function json(args, options) {
    const { code, stdout, stderr } = await run(args, options);
    assert.equal(code, 0, stderr);
    return JSON.parse(stdout);
  }

  return { home, cwd, env, start, run, json };
}
