import { lstatSync } from 'node:fs';
import { extname, posix, resolve } from 'node:path';
import { tryOrNothing } from '../../../contracts/errors.js';
import type { Launch } from '../platform.js';
import { shebangOf } from '../shebang.js';
import { batchArguments, splitCommand } from './command-line.js';
import { systemProgram } from './folders.js';

const EXECUTABLES = ['.com', '.exe'];
const BATCH_FILES = ['.bat', '.cmd'];
/** `PATHEXT` also lists files that Windows would open with whichever application has their type. */
const RUNNABLE = [...EXECUTABLES, ...BATCH_FILES];
/** Where Windows has a `python.exe` that only points to the Store, unless Python was installed from there. */
const STORE_ALIASES = /\\Microsoft\\WindowsApps\\[^\\]+$/i;

interface Invocation {
  readonly file: string;
  readonly args: readonly string[];
  /** Whether the arguments are quoted already. */
  readonly isVerbatim: boolean;
}

const extensionOf = (path: string): string => extname(path).toLowerCase();
const failure = (code: string): Error => Object.assign(new Error(code), { code });

/** Not `stat`, which fails on the alias of a Store application. */
const isFile = (path: string): boolean => tryOrNothing(() => lstatSync(path).isDirectory()) === false;

/**
 * The file that a command names. A bare name is looked for on the `PATH` alone. Windows would try the working folder
 * first, and so run the `npx.cmd` of a project that has just been cloned.
 */
export function findProgram(command: string, env: NodeJS.ProcessEnv, cwd = ''): string | undefined {
  const listed = env.PATHEXT?.toLowerCase().split(';') ?? [];
  const extensions = new Set([...listed.filter((extension) => RUNNABLE.includes(extension)), ...RUNNABLE]);
  const isPath = /[\\/:]/.test(command);
  const added = [...extensions].map((extension) => command + extension);
  // Beside its `tool.cmd`, npm writes a `tool` for Git Bash. So a file with no such extension comes last, or not at all.
  const names = RUNNABLE.includes(extensionOf(command))
    ? [command, ...added]
    : [...added, ...(isPath ? [command] : [])];
  const folders = isPath ? [''] : (env.PATH ?? '').replaceAll('"', '').split(';').filter(Boolean);
  return folders.flatMap((folder) => names.map((name) => resolve(cwd, folder, name))).find(isFile);
}

/** python.org's installer puts only `py` on the PATH. A `python` that is there, as in an active environment, comes first. */
export function interpreter(name: string, env: NodeJS.ProcessEnv): string {
  const program = name.startsWith('/') ? posix.basename(name) : name;
  if (!/^python3?$/.test(program)) return program;
  const isInstalled = (one: string): boolean => {
    const path = findProgram(one, env);
    return path !== undefined && !STORE_ALIASES.test(path);
  };
  return ['python', 'python3'].find(isInstalled) ?? (findProgram('py', env) ? 'py' : 'python');
}

/** What Windows has to start for a command: the program itself, cmd.exe for a batch file, or a script's interpreter. */
export function invocationOf({ command, args, env, cwd }: Launch, isInterpreter = false): Invocation {
  const file = findProgram(command, env, cwd);
  if (file === undefined) throw failure('ENOENT');
  if (EXECUTABLES.includes(extensionOf(file))) return { file, args, isVerbatim: false };
  if (BATCH_FILES.includes(extensionOf(file))) {
    if (resolve(cwd ?? '').startsWith('\\\\')) {
      const problem = 'It is a batch file, and cmd.exe would run it in the Windows folder in place of a network path.';
      throw new Error(`${problem} Give it a "cwd" with a drive letter.`);
    }
    return { file: systemProgram('cmd.exe'), args: batchArguments(file, args), isVerbatim: true };
  }
  const [name, ...options] = isInterpreter ? [] : shebangOf(file, splitCommand);
  if (name === undefined) throw failure('EACCES');
  return invocationOf({ command: interpreter(name, env), args: [...options, file, ...args], env, cwd }, true);
}
