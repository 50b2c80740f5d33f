import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { type ConfigHost, workspaceOf } from '../config/dialects.js';
import { type ConfigFile, type ConfigProblem, listsNoServers, readConfig } from '../config/load-config.js';
import { identifyScript } from '../support/script.js';
import type { ServerConfig } from '../contracts/config.js';
import { withHome } from '../support/paths.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted, unusedName } from '../support/text.js';
import { HOST_FILES } from './hosts.js';
import { asUsageError, type CommonOptions, type Invocation, UsageError } from './invocation.js';
import { PROJECT_FILES, projectFile, stateDirOf, userFile } from './own-files.js';
import { parseEnvOptions, parseHeaderOptions, parsePairs } from './pairs.js';
import { PROFILES } from './profiles.js';
import { nameOfCommand, parseServerCommand } from './server-command.js';

type Servers = Record<string, ServerConfig>;

interface SourceFile {
  readonly path: string;
  readonly workspace?: string;
  readonly host?: ConfigHost;
  read?: ConfigFile;
}

/** The servers that the command line names: those of its config files, then its scripts, commands, URLs and profiles. */
export class Sources {
  /** Those of the last `read`. */
  problems: ConfigProblem[] = [];
  readonly #invocation: Invocation;
  readonly #options: CommonOptions;
  readonly #files: SourceFile[];
  /** A host keeps other settings in its files too, so one with no servers is no problem. */
  readonly #expected: string[];
  readonly #given: [string, ServerConfig][];

  constructor(invocation: Invocation, options: CommonOptions) {
    this.#invocation = invocation;
    this.#options = options;
    this.#given = givenServers(options, stateDirOf(options));
    this.#files = (options.config ?? []).map((path) => ({ path }));

    const hosts = options.from?.flatMap(filesOfHost) ?? [];
    this.#expected = hosts.map(({ path }) => listsNoServers(path));
    const found = [...(options.user ? [{ path: existingUserFile() }] : []), ...hosts];
    if (!namesSources(options)) found.push({ path: defaultFile() });
    for (const file of new Map(found.map((one) => [one.path, one])).values()) {
      invocation.terminal.note(`Using ${file.path}`);
      this.#files.push({ ...file, workspace: process.cwd() });
    }
  }

  get paths(): string[] {
    return this.#files.map(({ path }) => resolve(path));
  }

  /** Equal for command lines that name the same files and servers, however their paths are spelt. */
  get identity(): unknown {
    const { command, url, profile, script } = this.#options;
    const files = this.#files.map(({ path, workspace = workspaceOf(path) }) => [path, workspace].map(realPathOf));
    const scripts = script && [...scriptNames(script).keys()];
    return { files, command, url, profile, scripts, folder: (command ?? script ?? profile) && process.cwd() };
  }

  /** The chosen servers, as their sources have them. */
  get configured(): Servers {
    const { server: chosen } = this.#options;
    return Object.fromEntries([...this.#all()].filter(([name]) => !chosen || chosen.includes(name)));
  }

  /** The chosen servers, with the command's timeout. */
  get servers(): Servers {
    const { timeout } = this.#options;
    const limits = timeout === undefined ? {} : { timeout, connectTimeout: timeout };
    return Object.fromEntries(
      Object.entries(this.configured).map(([name, config]) => [name, { ...config, ...limits }]),
    );
  }

  /** With `onChange`, the files are also followed for as long as the command runs. */
  async read(onChange?: () => unknown): Promise<void> {
    const inputs = Object.fromEntries(parsePairs(this.#options.input ?? [], '--input option'));
    let hasBeenRead = false;
    this.problems = [];
    const onProblem = (problem: ConfigProblem): void => {
      if (problem.server !== undefined && this.#options.server?.includes(problem.server) === false) return;
      if (!hasBeenRead && this.#expected.includes(problem.message)) return;
      if (!hasBeenRead) this.problems.push(problem);
      const hint = problem.message.includes('needs the input') ? ' Give it with --input id=value.' : '';
      this.#invocation.terminal.warn(problem.message + hint);
    };

    for (const file of this.#files) {
      const options = { inputs, workspace: file.workspace, host: file.host };
      const onRead = (read: ConfigFile): unknown => {
        file.read = read;
        return hasBeenRead ? onChange?.() : undefined;
      };
      if (onChange) {
        const { followConfig } = await import('../config/watch-config.js');
        const watcher = await followConfig(file.path, onRead, { ...options, onProblem }).catch(asUsageError);
        this.#invocation.defer(() => watcher.close());
      } else {
        file.read = await readConfig(file.path, options).catch(asUsageError);
        file.read.problems.forEach(onProblem);
      }
    }
    hasBeenRead = true;
    for (const name of this.#options.server ?? []) this.#check(name);
  }

  #check(name: string): void {
    const all = this.#all();
    if (all.has(name)) return;
    if (this.problems.some(({ server }) => server === name)) {
      throw new UsageError(`The server ${quoted(name)} could not be loaded.`, 'INVALID_CONFIG');
    }
    throw new UsageError(`There is no server ${quoted(name)}.${suggestionFor(name, all.keys())}`, 'NOT_FOUND');
  }

  /** A server from an option gets a name of its own. */
  #all(): Map<string, ServerConfig> {
    const all = mergeFiles(this.#files);
    for (const [stem, config] of this.#given) {
      const name = unusedName(stem, (candidate) => all.has(candidate));
      all.set(name, config);
    }
    return all;
  }
}

export function namesSources({ config, user, from, command, script, url, profile }: CommonOptions): boolean {
  return [config, user, from, command, script, url, profile].some(Boolean);
}

function realPathOf(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return resolve(path);
  }
}

/** As in the hosts, a later file wins a name. It does so with a bad entry too, which an earlier one must not stand in for. */
function mergeFiles(files: SourceFile[]): Map<string, ServerConfig> {
  const all = new Map<string, ServerConfig>();
  const settled = new Set<string>();
  for (const { read, host } of files) {
    if (!read) continue;
    for (const { server } of read.problems) {
      if (server !== undefined && !settled.has(server) && !Object.hasOwn(read.servers, server)) all.delete(server);
    }
    const hostsFiles = files.filter((file) => host && file.host === host);
    for (const [name, config] of Object.entries(read.servers)) {
      const isOff = hostsFiles.some((file) => file.read?.isSwitchedOff(name));
      if (!settled.has(name)) all.set(name, isOff ? { ...config, disabled: true } : config);
    }
    for (const name of host ? read.localScope : []) settled.add(name);
  }
  return all;
}

function defaultFile(): string {
  const path = projectFile() ?? userFile();
  if (existsSync(path)) return path;
  throw new UsageError(
    `This folder has no ${PROJECT_FILES.join(' or ')}. Make one with "patchbay add", name the servers with --config, ` +
      '--from, --command, --script or --url, or try --profile demo.',
    'INVALID_CONFIG',
  );
}

function existingUserFile(): string {
  if (existsSync(userFile())) return userFile();
  throw new UsageError(`${userFile()} does not exist. Make it with "patchbay add --user".`, 'INVALID_CONFIG');
}

function filesOfHost(host: ConfigHost): SourceFile[] {
  const usual = HOST_FILES[host]();
  const found = usual.filter((path) => existsSync(path));
  if (found.length > 0) return found.map((path) => ({ path, host }));
  throw new UsageError(`Found no config of ${host} at ${usual.join(' or ')}. Name it with --config.`, 'INVALID_CONFIG');
}

function givenServers(options: CommonOptions, stateDir: string): [string, ServerConfig][] {
  const { script: scripts = [], command: commands = [], url: urls = [], profile: profiles = [] } = options;
  if (options.env && scripts.length + commands.length === 0)
    throw new UsageError('--env is for --script, --command, "patchbay add" and "patchbay run".');
  if (options.header && urls.length === 0) throw new UsageError('--header is for --url and "patchbay add".');
  const env = parseEnvOptions(options.env);
  const headers = parseHeaderOptions(options.header);
  return [
    ...[...scriptNames(scripts)].map(([script, name]): [string, ServerConfig] => [name, { script, env }]),
    ...commands.map((line): [string, ServerConfig] => {
      const parsed = parseServerCommand([line], '--command "node server.js"');
      const { command, args, assignments } = parsed;
      return [
        nameOfCommand(parsed),
        { command: withHome(command), args: args.map(withHome), env: { ...env, ...parseEnvOptions(assignments) } },
      ];
    }),
    ...urls.map((url): [string, ServerConfig] => [hostName(url), { url, headers }]),
    ...[...new Set(profiles)].flatMap((name) => Object.entries(PROFILES[name]?.(stateDir) ?? {})),
  ];
}

/** By real path, so that two spellings of one script are one server. */
function scriptNames(scripts: string[]): Map<string, string> {
  try {
    const entries = scripts.map((script) => {
      const { id, name } = identifyScript(script);
      return [id, name] as const;
    });
    return new Map(entries);
  } catch (error) {
    return asUsageError(error);
  }
}

function hostName(text: string): string {
  const url = URL.parse(text);
  if (url && /^(http|ws)s?:$/.test(url.protocol)) return url.hostname;
  throw new UsageError('--url must start with http://, https://, ws:// or wss://.');
}
