import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, extname, join, parse, posix, resolve, sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { messageOf, PatchbayError, tryOrNothing } from '../../contracts/errors.js';
import type { StdioConfig } from '../../contracts/config.js';
import { platform } from '../platform/index.js';
import { shebangOf } from '../platform/shebang.js';
import { childEnvironment } from './child-environment.js';
import { splitCommand } from './command-line.js';
import { withHome } from './paths.js';
import { quoted } from '../text/text.js';

interface Launcher {
  command: string;
  args: string[];
}

const GENERIC_STEMS = new Set(['index', 'main', 'server', '__main__']);
const BUILD_FOLDERS = new Set(['bin', 'build', 'cjs', 'dist', 'esm', 'lib', 'out', 'src']);

const invalid = (path: string, problem: string, cause?: unknown): PatchbayError =>
  new PatchbayError('INVALID_CONFIG', `The script ${quoted(path)} ${problem}.`, { cause });

/** A script's id, which is its real path or its URL, and the default name for its server. */
export function identifyScript(pathOrUrl: string): { id: string; name: string } {
  if (/^https?:\/\//i.test(pathOrUrl)) return identifyUrl(pathOrUrl);
  const id = realScriptPath(pathOrUrl);
  const { name } = parse(id);
  return { id, name: (GENERIC_STEMS.has(name) && projectNameOf(dirname(id))) || name };
}

/** The program that runs a script, with the script as its last argument. `env` is the config's. */
export function scriptCommand(realPath: string, env: StdioConfig['env']): Launcher {
  const { command, args } = interpreterOf(realPath, env);
  return { command, args: [...args, realPath] };
}

function identifyUrl(text: string): { id: string; name: string } {
  const url = URL.parse(text);
  // The text is not shown, since it may hold a credential.
  if (!url) throw new PatchbayError('INVALID_CONFIG', 'A script that starts with http:// or https:// must be a URL.');
  url.hash = '';
  // A last segment that is not a file name is usually "mcp" or a key, so the host is the better name.
  const { name, ext } = posix.parse(url.pathname);
  return { id: url.href, name: /^\.[a-z]{2,4}$/.test(ext) && !GENERIC_STEMS.has(name) ? name : url.hostname };
}

function realScriptPath(given: string): string {
  let path: string;
  try {
    path = realpathSync.native(given.startsWith('file:') ? fileURLToPath(given) : withHome(given));
  } catch (error) {
    const { code, path: tried = given } = error as NodeJS.ErrnoException;
    if (code !== 'ENOENT' && code !== 'ENOTDIR') throw invalid(given, `cannot be read: ${messageOf(error)}`, error);
    const place = resolve(tried) === given ? '' : ` (looked for ${quoted(resolve(tried))})`;
    throw invalid(given, `was not found${place}. Check the path`, error);
  }
  if (!statSync(path).isFile()) throw invalid(given, 'is a folder or a device. Give the file that starts the server');
  return path;
}

/**
 * The name of the package in this folder, or of the one that it is a build folder of. It looks no higher, since a
 * package further up may hold many servers.
 */
function projectNameOf(folder: string): string {
  const name = packageNameIn(folder);
  if (name) return name;
  return BUILD_FOLDERS.has(basename(folder)) ? projectNameOf(dirname(folder)) : basename(folder);
}

function packageNameIn(folder: string): string | undefined {
  const manifest = tryOrNothing(() => JSON.parse(new TextDecoder().decode(readFileSync(join(folder, 'package.json')))));
  return typeof manifest?.name === 'string' ? manifest.name.replace(/^@[^/]+\//, '') : undefined;
}

function interpreterOf(path: string, env: StdioConfig['env']): Launcher {
  const extension = extname(path).toLowerCase();
  if (/^\.[mc]?js$/.test(extension)) return { command: process.execPath, args: [] };
  if (/^\.[mc]?ts$/.test(extension)) return { command: process.execPath, args: typeScriptFlagsFor(path) };
  const { command, args } = extension === '.py' ? { command: pythonFor(dirname(path)), args: [] } : fromShebang(path);
  return { command: platform.interpreter(command, childEnvironment(env).env), args };
}

function typeScriptFlagsFor(path: string): string[] {
  // Node refuses to strip types under node_modules.
  if (Reflect.get(process.features, 'typescript') && !path.split(sep).includes('node_modules')) {
    const hostFlags = [...process.execArgv, ...(process.env.NODE_OPTIONS ?? '').split(' ')];
    return hostFlags.filter((flag) => /^--experimental-(strip|transform)-types$/.test(flag));
  }
  try {
    return ['--import', pathToFileURL(createRequire(path).resolve('tsx')).href];
  } catch (error) {
    const problem = `is TypeScript that Node ${process.versions.node} cannot run by itself, and no tsx is installed near it`;
    throw invalid(path, `${problem}. Run "npm install tsx" in its project, or compile it`, error);
  }
}

function pythonFor(folder: string): string {
  const python = join(folder, '.venv', platform.venvPython);
  if (existsSync(python)) return python;
  return dirname(folder) === folder ? 'python3' : pythonFor(dirname(folder));
}

function fromShebang(path: string): Launcher {
  let words: string[];
  try {
    words = shebangOf(path, splitCommand);
  } catch (error) {
    throw invalid(path, `has a first line that cannot be read: ${messageOf(error)}`, error);
  }
  const [command, ...args] = words;
  if (command !== undefined) return { command, args };
  const remedy = 'Start it with a line such as "#!/usr/bin/env node", or give a "command" in place of a script';
  throw invalid(path, `has no shebang, and is not a .js, .ts or .py file. ${remedy}`);
}
