import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { type ConfigProblem, loadConfig, watchConfig } from '../config/index.js';
import { listsNoServers } from '../config/load-config.js';
import { createMcpClient, type ServerConfig } from '../index.js';
import { suggestionFor } from '../support/suggest.js';
import { quoted, unusedName } from '../support/text.js';
import { HOST_FILES } from './hosts.js';
import { asUsageError, type CommonOptions, type Invocation, UsageError } from './invocation.js';
import { parseEnvOptions, parseHeaderOptions, parsePairs } from './pairs.js';
import { PROFILES } from './profiles.js';

type Servers = Record<string, ServerConfig>;

interface SourceFile {
  readonly path: string;
  readonly workspace?: string;
  servers: Servers;
}

const DEFAULT_FILES = ['.mcp.json', 'mcp.json'];

/** The servers that the command line names: those of its config files, then its scripts, URLs and profiles. */
export class Sources {
  readonly problems: ConfigProblem[] = [];
  readonly #invocation: Invocation;
  readonly #options: CommonOptions;
  readonly #files: SourceFile[];
  /** A host keeps other settings in its files too, so one with no servers is no problem. */
  readonly #expected: string[];
  readonly #given: [string, ServerConfig][];

  constructor(invocation: Invocation, options: CommonOptions, stateDir: string) {
    this.#invocation = invocation;
    this.#options = options;
    this.#given = givenServers(options, stateDir);
    this.#files = (options.config ?? []).map((path) => ({ path, servers: {} }));

    const found = options.from?.flatMap(filesOfHost) ?? [];
    this.#expected = found.map(listsNoServers);
    if (this.#files.length + found.length + this.#given.length === 0) found.push(defaultFile());
    for (const path of new Set(found)) {
      invocation.terminal.note(`Using ${path}`);
      this.#files.push({ path, workspace: process.cwd(), servers: {} });
    }
  }

  get paths(): string[] {
    return this.#files.map(({ path }) => resolve(path));
  }

  get servers(): Servers {
    const { server: chosen, timeout } = this.#options;
    const limits = timeout === undefined ? {} : { timeout, connectTimeout: timeout };
    const wanted = [...this.#all()].filter(([name]) => !chosen || chosen.includes(name));
    return Object.fromEntries(wanted.map(([name, config]) => [name, { ...config, ...limits }]));
  }

  /** With `onChange`, the files are also followed for as long as the command runs. */
  async read(onChange?: () => unknown): Promise<void> {
    const inputs = Object.fromEntries(parsePairs(this.#options.input ?? [], '--input option'));
    let hasBeenRead = false;
    const onProblem = (problem: ConfigProblem): void => {
      if (problem.server !== undefined && this.#options.server?.includes(problem.server) === false) return;
      if (!hasBeenRead && this.#expected.includes(problem.message)) return;
      if (!hasBeenRead) this.problems.push(problem);
      const hint = problem.message.includes('needs the input') ? ' Give it with --input id=value.' : '';
      this.#invocation.terminal.warn(problem.message + hint);
    };

    for (const file of this.#files) {
      const options = { inputs, workspace: file.workspace };
      const applyConfig = (servers: Servers): unknown => {
        file.servers = servers;
        return hasBeenRead ? onChange?.() : undefined;
      };
      if (onChange) {
        const watcher = await watchConfig(file.path, { applyConfig }, { ...options, onProblem }).catch(asUsageError);
        this.#invocation.defer(() => watcher.close());
      } else {
        const { servers, problems } = await loadConfig(file.path, options).catch(asUsageError);
        problems.forEach(onProblem);
        applyConfig(servers);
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

  /** Among files, the later one wins a name, as in the hosts. A server from an option gets a name of its own. */
  #all(): Map<string, ServerConfig> {
    const all = new Map(this.#files.flatMap(({ servers }) => Object.entries(servers)));
    for (const [stem, config] of this.#given) {
      const name = unusedName(stem, (candidate) => all.has(candidate));
      all.set(name, config);
    }
    return all;
  }
}

function defaultFile(): string {
  const path = DEFAULT_FILES.find((name) => existsSync(name));
  if (path) return resolve(path);
  throw new UsageError(
    `This folder has no ${DEFAULT_FILES.join(' or ')}. Name the servers with --config, --from, --script or --url, ` +
      'or try --profile demo.',
    'INVALID_CONFIG',
  );
}

function filesOfHost(host: string): string[] {
  const usual = HOST_FILES[host]?.() ?? [];
  const found = usual.filter((path) => existsSync(path));
  if (found.length > 0) return found;
  throw new UsageError(`Found no config of ${host} at ${usual.join(' or ')}. Name it with --config.`, 'INVALID_CONFIG');
}

function givenServers(options: CommonOptions, stateDir: string): [string, ServerConfig][] {
  const { script: scripts = [], url: urls = [], profile: profiles = [] } = options;
  if (options.env && scripts.length === 0) throw new UsageError('--env is for --script and for "patchbay run".');
  if (options.header && urls.length === 0) throw new UsageError('--header is for --url.');
  const env = parseEnvOptions(options.env);
  const headers = parseHeaderOptions(options.header);
  return [
    ...[...scriptNames(scripts)].map(([script, name]): [string, ServerConfig] => [name, { script, env }]),
    ...urls.map((url): [string, ServerConfig] => [hostName(url), { url, headers }]),
    ...[...new Set(profiles)].flatMap((name) => Object.entries(PROFILES[name]?.(stateDir) ?? {})),
  ];
}

/** By real path, so that two spellings of one script are one server. */
function scriptNames(scripts: string[]): Map<string, string> {
  try {
    const entries = scripts.map((script) => {
      const { serverScript = script, name } = createMcpClient(script);
      return [serverScript, name] as const;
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
