import { messageOf } from '../contracts/errors.js';
import { isRecord } from '../support/json/json.js';
import { splitCommand } from '../support/process/command-line.js';
import { withHome } from '../support/process/paths.js';
import { argumentPlaces } from './argument-places.js';
import { parseDotenv } from './document.js';
import { type EntryFields, type ServerOptions, withoutUndefined } from './fields.js';

export interface LocalContext {
  /** The working directory of a server with no `cwd`, or `undefined` for the current one. */
  readonly defaultFolder: string | undefined;
  readFile(path: string): Promise<string>;
}

export const COMMAND_FIELDS = ['command', 'executable'];
/** Commands whose arguments are for another system, so a `~` in them is not expanded. */
const REMOTE_SHELL = /(^|[\\/])(ssh|wsl|kubectl)(\.exe)?$/i;

export async function localOptions(entry: EntryFields, context: LocalContext): Promise<ServerOptions> {
  // Zed's earlier form has the program's path, arguments and variables inside `command`.
  const nested = entry.objectIfAny('command');
  const env = await environmentOf(nested ?? entry, context);
  const program = (nested ?? entry).deferring(Object.keys(env ?? {}));
  const listed = listedWords(program, 'args');
  const location = { env, cwd: entry.path('cwd') ?? entry.path('workingDirectory') ?? context.defaultFolder };
  const field = nested ? 'path' : entry.find(...COMMAND_FIELDS);
  if (field === undefined && entry.find('script')) {
    return { script: entry.path('script'), args: listed && expandWords(program, listed).map(withHome), ...location };
  }

  const words = commandWords(program, field ?? 'command', listed?.length ? 'whole' : 'split');
  const [first = '', ...rest] = expandWords(program, [...words, ...(listed ?? [])]);
  const command = withHome(first.trim());
  if (command === '' || words.length === 0) program.fail(field ?? 'command', 'must name a program');
  const args = rest.length > 0 || listed ? rest : undefined;
  return { command, args: REMOTE_SHELL.test(command) ? args : args?.map(withHome), ...location };
}

/** A word of a command line as it is written, and the field that has it. */
type Word = readonly [written: unknown, field: string];

function listedWords(program: EntryFields, field: string): Word[] | undefined {
  const written = program.raw(field);
  if (written === undefined) return undefined;
  if (!Array.isArray(written)) program.fail(field, 'must be a list in [ ]');
  return written.map((word: unknown, index) => [word, `${field}[${index}]`]);
}

/** opencode allows a list as `command`, and Cursor a whole command line. A path with a space is not split. */
function commandWords(program: EntryFields, field: string, line: 'whole' | 'split'): Word[] {
  const written = program.raw(field) ?? '';
  if (Array.isArray(written)) return listedWords(program, field) ?? [];
  if (line === 'whole' || typeof written !== 'string' || !/^([\w.-]+ |"[^"]+"( |$))/.test(written))
    return [[written, field]];
  try {
    return splitCommand(written).map((word) => [word, field]);
  } catch (error) {
    return program.fail(field, messageOf(error));
  }
}

function expandWords(program: EntryFields, words: readonly Word[]): string[] {
  const places = argumentPlaces(words.map(([written]) => (typeof written === 'string' ? written : '')));
  return words.map(([written, field], index) => program.at(places[index] ?? 'argument').textOf(written, field));
}

async function environmentOf(entry: EntryFields, context: LocalContext): Promise<ServerOptions | undefined> {
  if (!entry.find('env', 'environment', 'envFile', 'env_vars')) return undefined;
  const path = entry.path('envFile');
  const unreadable = (error: unknown): never => entry.fail('envFile', `is of no use: ${messageOf(error).slice(0, -1)}`);
  const fromFile = path === undefined ? {} : parseDotenv(await context.readFile(path).catch(unreadable));
  return { ...fromFile, ...inheritedVariables(entry), ...entry.map('env', 'environment'), ...namedVariables(entry) };
}

function namedVariables(entry: EntryFields): ServerOptions {
  const given = entry.profile?.envTakesNames ? Object.entries(entry.object('env')?.written ?? {}) : [];
  return withoutUndefined(
    Object.fromEntries(
      given.map(([name, value]) => [name, typeof value === 'string' ? entry.variable(value) : undefined]),
    ),
  );
}

/** The variables in Codex's `env_vars` that are set. Each item is a name, or a table with a `name`. */
function inheritedVariables(entry: EntryFields): ServerOptions {
  const given = entry.raw('env_vars');
  const names = Array.isArray(given) ? given.map((item: unknown) => (isRecord(item) ? item.name : item)) : given;
  const variables = entry.with({ env_vars: names }).list('env_vars') ?? [];
  return Object.fromEntries(
    variables.map((name) => [name, entry.variable(name)]).filter(([, value]) => value !== undefined),
  );
}
