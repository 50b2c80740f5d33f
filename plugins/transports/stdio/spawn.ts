import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { childEnvironment, messageOf, nextFreeTurn, quoted, type StdioConfig } from '../../../src/plugin/index.js';
import { pathFor } from './interpreter.js';

const isWindows = process.platform === 'win32';
/** The exit code of `env` and of a shell that has not found a program. */
const PROGRAM_NOT_FOUND = 127;

/** Starts a program with no shell, as the leader of a process group of its own. Its errors name the cause. */
export async function spawnChild(config: StdioConfig, tenant?: string): Promise<ChildProcessWithoutNullStreams> {
  const { command, args = [], cwd } = config;
  // Windows needs help to find .cmd shims and to quote for them.
  const start = isWindows ? ((await import('cross-spawn')).default as typeof spawn) : spawn;
  const { env } = childEnvironment(config.env, tenant);
  if (!isWindows) env.PATH = await pathFor(config, env.PATH);
  // A spawn blocks the event loop until the program runs, so only one is done in each turn of the loop.
  await nextFreeTurn();
  try {
    const child = start(command, args, { env, cwd, detached: !isWindows, windowsHide: true });
    await once(child, 'spawn');
    return child;
  } catch (error) {
    throw new Error(explain(error, config));
  }
}

export function describeExit({ exitCode, signalCode }: ChildProcessWithoutNullStreams): string {
  if (signalCode) return `The process was ended by ${signalCode}.`;
  const remedy = ' A program that it needs is probably not on its PATH: add that folder to PATH in "env".';
  return `The process exited with code ${exitCode}.${exitCode === PROGRAM_NOT_FOUND ? remedy : ''}`;
}

function explain(error: unknown, { command, cwd }: StdioConfig): string {
  if (cwd && !(existsSync(cwd) && statSync(cwd).isDirectory())) {
    return `The working directory ${quoted(cwd)} does not exist or is not a folder. Check "cwd".`;
  }
  const { code } = error as NodeJS.ErrnoException;
  const subject = `The command ${quoted(command)}`;
  if (code === 'EACCES') return `${subject} is not an executable file (EACCES). Check its path and its permissions.`;
  // Node's own message would show the value, which may be a secret.
  if (code === 'ERR_INVALID_ARG_VALUE') return `${subject} is empty, or has a NUL character in "args", "env" or "cwd".`;
  if (code !== 'ENOENT') return `${subject} could not be started: ${messageOf(error)}`;
  if (/[/\\]/.test(command) && existsSync(resolve(cwd ?? '', command))) {
    return `${subject} exists, but its interpreter was not found (ENOENT). Check its first line and its line endings.`;
  }
  const remedy = /\s/.test(command)
    ? 'No shell is used, so give only the program as "command" and the rest as "args".'
    : 'Install it, give its full path, or add its folder to PATH in "env".';
  return `${subject} was not found (ENOENT). ${remedy}`;
}
