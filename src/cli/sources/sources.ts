import { resolve } from 'node:path';
import { workspaceOf } from '../../config/dialects.js';
import { type ConfigFile, type ConfigProblem, listsNoServers, readConfig } from '../../config/load-config.js';
import { mergeFiles } from '../../config/merge.js';
import type { WrittenServer } from '../../config/written.js';
import type { ServerConfig } from '../../contracts/config.js';
import { stringifyExactly } from '../../support/json/exact-json.js';
import { hashOf } from '../../support/json/json.js';
import type { LockFile } from '../../support/lock-file/lock-file.js';
import { realPathOf } from '../../support/process/real-paths.js';
import { suggestionFor } from '../../support/text/suggest.js';
import { quoted, unusedName } from '../../support/text/text.js';
import { parseNamed } from '../arguments/pairs.js';
import { asUsageError, type CommonOptions, invocation, UsageError } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { givenServers, scriptOf } from './given-servers.js';
import { LISTED_ONLY, readLock } from './locked-servers.js';
import { projectFile, stateDirOf } from './own-files.js';
import { prepareProfiles } from './profiles.js';
import { namesSources, type SourceFile, sourceFiles } from './source-files.js';
import { requireTrust } from './trust-gate.js';

type Servers = Record<string, ServerConfig>;

const INPUT_REFERENCE = /\$\{input:([^{}]*)\}|\$\{\{\s*inputs\.([^\s}]+)/g;

/** The servers that the command line names: those of its config files, then its scripts, commands, URLs and profiles. */
export class Sources {
  problems: ConfigProblem[] = [];
  readonly lock: LockFile | undefined;
  /** Whether the lock's servers are used in place of a config. */
  #isLockAlone: boolean;
  readonly #options: CommonOptions;
  readonly #files: (SourceFile & { read?: ConfigFile })[];
  /** Messages that are not reported: a host's file may hold only other settings, and no servers. */
  readonly #ignoredProblems: string[];
  readonly #given: [string, ServerConfig][];

  /** With `listsOnly` and a lock, nothing will be started, so a server needs no config. */
  constructor(
    options: CommonOptions,
    private readonly listsOnly = false,
  ) {
    this.#options = options;
    this.lock = options.lock === undefined ? undefined : readLock(options.lock);
    this.#isLockAlone = this.#mayUseLockAlone && !projectFile();
    this.#given = givenServers(options);
    this.#files = this.#isLockAlone ? [] : sourceFiles(options);
    this.#ignoredProblems = this.#files.flatMap(({ path, host }) => (host ? listsNoServers(path) : []));
    for (const { path, origin } of this.#files) if (origin !== 'named') terminal.note(`Using ${path}`);
  }

  get #mayUseLockAlone(): boolean {
    return this.listsOnly && this.lock !== undefined && !namesSources(this.#options);
  }

  /** Whether every file has servers, and every server that is selected could be loaded. */
  get isComplete(): boolean {
    const isUsable = this.#files.every(({ host, read }) => host !== undefined || read?.hasSection);
    return isUsable && this.problems.every(({ server }) => server === undefined);
  }

  get paths(): string[] {
    return this.#files.map(({ path }) => resolve(path));
  }

  /** A value that is equal for command lines that name the same files and servers, however the paths are spelt. */
  get identity(): unknown {
    const { command, url, profile, script } = this.#options;
    const files = this.#files.map(({ path, workspace = workspaceOf(path) }) => [path, workspace].map(realPathOf));
    const scripts = script && [...new Set(script.map((path) => scriptOf(path).id))];
    return { files, command, url, profile, scripts, folder: (command ?? script ?? profile) && process.cwd() };
  }

  /** Keeps the stored tool names of this set of servers apart from other projects' in the same state folder. */
  get nameScope(): string {
    return hashOf([this.identity, this.#options.server && [...new Set(this.#options.server)].sort()]);
  }

  /** The servers that the command selects, as configured in their sources. */
  get configured(): Servers {
    const { server: chosen } = this.#options;
    return Object.fromEntries([...this.#all()].filter(([name]) => !chosen || chosen.includes(name)));
  }

  /** The servers that `--server` leaves out, as disabled. A manager needs them to match a stored login to its server. */
  get unchosen(): Servers {
    const others = [...this.#all()].filter(([name]) => this.#options.server?.includes(name) === false);
    return Object.fromEntries(others.map(([name, config]) => [name, { ...config, disabled: true }]));
  }

  /** The selected servers, with the command's timeout applied. */
  get servers(): Servers {
    const { timeout } = this.#options;
    const limits = timeout === undefined ? {} : { timeout, connectTimeout: timeout };
    return Object.fromEntries(
      Object.entries(this.configured).map(([name, config]) => [name, { ...config, ...limits }]),
    );
  }

  /** With `onChange`, the files are also watched until the command ends. Trust is checked at every read. */
  async read(onChange?: () => unknown): Promise<void> {
    const inputs = parseNamed(this.#options.input ?? [], '--input option');
    await prepareProfiles(this.#options.profile ?? [], stateDirOf(this.#options));
    const written: WrittenServer[] = [];
    const isFirstReading = !this.#files.some((file) => file.read);
    let hasBeenRead = false;
    this.problems = [];
    const onProblem = (problem: ConfigProblem): void => {
      if (problem.server !== undefined && this.#options.server?.includes(problem.server) === false) return;
      if (!hasBeenRead && this.#ignoredProblems.includes(problem.message)) return;
      if (!hasBeenRead) this.problems.push(problem);
      const hint = problem.message.includes('needs the input') ? ' Give it with --input id=value.' : '';
      terminal.warn(problem.message + hint);
    };

    for (const file of this.#files) {
      const admit = (servers: readonly WrittenServer[]): Promise<void> => {
        const isFirst = file.read === undefined;
        if (isFirst) written.push(...servers);
        return requireTrust(this.#options, file, servers, isFirst && !this.#mayUseLockAlone).catch((error: unknown) => {
          this.#isLockAlone = this.#mayUseLockAlone;
          throw error;
        });
      };
      const options = {
        inputs,
        admit,
        isTrustChecked: file.origin === 'project',
        workspace: file.workspace,
        host: file.host,
      };
      const onRead = (read: ConfigFile): unknown => {
        file.read = read;
        return hasBeenRead ? onChange?.() : undefined;
      };
      if (onChange) {
        const { followConfig } = await import('../../config/watch-config.js');
        const watcher = await followConfig(file.path, onRead, { ...options, onProblem }).catch(asUsageError);
        invocation.defer(() => watcher.close());
      } else {
        file.read = await readConfig(file.path, options).catch((error: unknown) =>
          this.#isLockAlone ? undefined : asUsageError(error),
        );
        if (!file.read) terminal.note('It is not trusted, so only the lock file is used.');
        file.read?.problems.forEach(onProblem);
      }
    }
    hasBeenRead = true;
    if (isFirstReading) checkInputsAreUsed(Object.keys(inputs), written);
    for (const name of this.#options.server ?? []) this.#check(name);
    for (const [name, { disabled }] of Object.entries(this.configured)) {
      if (this.lock?.servers.has(name) === false && !disabled) asUsageError(this.lock.lacks(name));
    }
  }

  #check(name: string): void {
    const all = this.#all();
    if (all.has(name)) return;
    if (this.problems.some(({ server }) => server === name)) {
      throw new UsageError(`The server ${quoted(name)} could not be loaded.`, 'INVALID_CONFIG');
    }
    throw new UsageError(`There is no server ${quoted(name)}.${suggestionFor(name, all.keys())}`, 'NOT_FOUND');
  }

  /** A server from an option is renamed if its name is in use. */
  #all(): Map<string, ServerConfig> {
    const all = mergeFiles(this.#files);
    for (const [stem, config] of this.#given) {
      const name = unusedName(stem, (candidate) => all.has(candidate));
      all.set(name, config);
    }
    for (const name of (this.listsOnly && this.lock?.servers.keys()) || []) {
      const isWanted = this.#isLockAlone || this.problems.some(({ server }) => server === name);
      if (isWanted && !all.has(name)) all.set(name, LISTED_ONLY);
    }
    return all;
  }
}

function checkInputsAreUsed(ids: string[], servers: WrittenServer[]): void {
  if (ids.length === 0) return;
  const references = stringifyExactly(servers.map(({ entry }) => entry)).matchAll(INPUT_REFERENCE);
  const used = new Set([...references].map(([, id, continueId = '']) => id ?? continueId));
  const unused = ids.find((id) => !used.has(id));
  if (unused) throw new UsageError(`No server uses the --input ${quoted(unused)}.${suggestionFor(unused, used)}`);
}
