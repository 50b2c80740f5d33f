import { constants } from 'node:fs';
import { access, open, readlink, realpath, stat } from 'node:fs/promises';
import { delimiter, dirname, resolve } from 'node:path';
import { ignore } from '../../async/waiting.js';
import type { Launch } from '../platform.js';

const MAX_SHEBANG_BYTES = 1024;
const MAX_LINKS = 40;
/** Where `env` looks if there is no `PATH`. */
const DEFAULT_PATH = '/bin:/usr/bin';

/**
 * The `PATH` for a command. A script that starts with `#!/usr/bin/env node` fails if `PATH` has no `node`, even when it
 * is given by its full path. A version manager installs the two side by side, so that folder is added then.
 */
export async function pathFor({ command, cwd = '', env: { PATH: path } }: Launch): Promise<string | undefined> {
  if (!command.includes('/')) return path;
  const script = resolve(cwd, command);
  const interpreter = await interpreterOf(script).catch(ignore);
  if (!interpreter) return path;
  const folders = (path ?? DEFAULT_PATH).split(delimiter);
  for (const folder of folders) if (await isProgram(resolve(cwd, folder, interpreter))) return path;
  for await (const folder of foldersOf(script)) {
    // An empty entry would stand for the working folder.
    if (await isProgram(resolve(folder, interpreter))) return [...folders.filter(Boolean), folder].join(delimiter);
  }
  return path;
}

/** The program that a script's first line has `env` look up. */
async function interpreterOf(script: string): Promise<string | undefined> {
  if (!(await isProgram(script))) return undefined;
  const file = await open(script);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_SHEBANG_BYTES)).finally(() => file.close());
  const words = /^#![ \t]*\S*\/env[ \t]+(.*)/.exec(buffer.toString('utf8', 0, bytesRead))?.[1]?.split(/[ \t]+/);
  return words?.find((word) => !/^-|=/.test(word));
}

/** The script's folder, and that of each link on the way to its file. nvm's `npx` is a link out of the folder of `node`. */
async function* foldersOf(script: string): AsyncGenerator<string> {
  for (let file = script, links = 0; links < MAX_LINKS; links++) {
    const folder = await realpath(dirname(file)).catch(() => dirname(file));
    yield folder;
    const target = await readlink(file).catch(ignore);
    if (!target) return;
    file = resolve(folder, target);
  }
}

async function isProgram(file: string): Promise<boolean> {
  try {
    await access(file, constants.X_OK);
    return (await stat(file)).isFile();
  } catch {
    return false;
  }
}
