import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import winston from 'winston';

export const projectRoot = fileURLToPath(new URL('../..', import.meta.url));
export const fixture = (name) => join(projectRoot, 'test/fixtures', name);
export const officialServer = (name) =>
  join(projectRoot, 'node_modules/@modelcontextprotocol', `server-${name}`, 'dist/index.js');

/** The config of a stdio server that runs on this Node. */
export const nodeServer = (script, args = [], more = {}) => ({
  command: process.execPath,
  args: [script, ...args],
  ...more,
});
export const unruly = (mode, more = {}) => nodeServer(fixture('unruly-server.mjs'), [mode], more);

export const textOf = (result) => result.content.map((block) => block.text).join('');
export const linesOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').filter(Boolean) : []);

/** A folder that is removed when the test ends. */
export function tempDir() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'patchbay-')));
  // A process that the test has just ended can still write here, so a removal may need another try.
  onTestFinished(() => rm(path, { recursive: true, force: true, maxRetries: 10 }));
  return path;
}

/** A debug-level winston logger, and the entries that it has received. */
export function recordingLogger() {
  const entries = [];
  const write = (entry, _, done) => {
    entries.push(entry);
    done();
  };
  const stream = new Writable({ objectMode: true, write });
  const logger = winston.createLogger({ level: 'debug', transports: [new winston.transports.Stream({ stream })] });
  const warnings = () => entries.filter(({ level }) => level === 'warn').map(({ message }) => message);
  return { logger, entries, warnings };
}

/** Starts a Node script that prints its URL as its first line, and ends it when the test ends. */
export async function startHttpServer(script, args = [], env = {}) {
  const child = spawn(process.execPath, [script, ...args], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const [url] = await once(createInterface({ input: child.stdout }), 'line');
  return { url, child };
}

/** A zombie counts as gone: a container may have no init process to reap it. */
export function isRunning(pid) {
  try {
    process.kill(Number(pid), 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
