import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { StdioConfig } from '../../contracts/config.js';
import { messageOf } from '../../contracts/errors.js';
import { platform } from '../platform/index.js';
import type { StartedProcess } from '../platform/platform.js';
import { quoted } from '../text/text.js';
import { childEnvironment } from './child-environment.js';

/** Starts a config's program with no shell, so that it can be ended with all its descendants. Errors name the cause. */
export async function startProcess(config: StdioConfig, tenant?: string): Promise<StartedProcess> {
  const { command, args = [], cwd } = config;
  try {
    return await platform.start({ command, args, cwd, env: childEnvironment(config.env, tenant).env });
  } catch (error) {
    throw new Error(explain(error, config));
  }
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
  const path = resolve(cwd ?? '', command);
  if (existsSync(path) && statSync(path).isFile()) {
    return /[/\\]/.test(command)
      ? `${subject} exists, but its interpreter was not found (ENOENT). Check its first line and its line endings.`
      : `${subject} was not found (ENOENT) on the PATH. For the file in the working folder, put "./" before its name.`;
  }
  const remedy = /\s/.test(command)
    ? 'No shell is used, so give only the program as "command" and the rest as "args".'
    : 'Install it, give its full path, or add its folder to PATH in "env".';
  return `${subject} was not found (ENOENT). ${remedy}`;
}
