import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../contracts/errors.js';
import { ignore } from '../support/async/waiting.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';
import {
  type ConfigFile,
  type ConfigProblem,
  LOAD_RULES,
  type LoadConfigOptions,
  type LoadedConfig,
  readConfig,
  type ReadOptions,
} from './load-config.js';
import { ownValue } from './variables.js';

export interface WatchConfigOptions extends LoadConfigOptions {
  /** Called for each new problem. By default, a warning goes to stderr. */
  readonly onProblem?: (problem: ConfigProblem) => void;
  /** The polling interval. A changed file is read once it has stayed the same for one interval. By default, 250. */
  readonly intervalMs?: number;
}

const WATCH_RULES: Rules<WatchConfigOptions> = { ...LOAD_RULES, onProblem: rules.function, intervalMs: rules.duration };

export interface ConfigWatcher {
  /** Stops following the file. The servers stay as they are. */
  close(): void;
}

/**
 * Applies a config file to a manager, now and whenever it or one of its `envFile`s changes. Only the first reading can
 * reject: later, a file or an entry that is broken is a problem, and the servers that it concerns keep running.
 */
export async function watchConfig(
  path: string,
  manager: { applyConfig(servers: LoadedConfig['servers']): unknown },
  options: WatchConfigOptions = {},
): Promise<ConfigWatcher> {
  checkOptions('watchConfig', options, WATCH_RULES);
  return followConfig(path, ({ servers, hasSection }) => hasSection && manager.applyConfig(servers), options);
}

export async function followConfig(
  path: string,
  onRead: (file: ConfigFile) => unknown,
  options: WatchConfigOptions & ReadOptions,
): Promise<ConfigWatcher> {
  const { intervalMs = 250, onProblem = ({ message }) => createDefaultLogger().warn(message) } = options;
  const file = new WatchedConfig(resolve(path), options, onProblem);
  const closing = new AbortController();
  const report = (error: unknown): void => {
    if (!closing.signal.aborted) onProblem({ message: messageOf(error) });
  };
  const apply = async (read: ConfigFile | undefined): Promise<void> => {
    if (read && !closing.signal.aborted) await onRead(read);
  };
  const follow = async (): Promise<void> => {
    for (;;) {
      await sleep(intervalMs, undefined, { signal: closing.signal, ref: false });
      if (!(await file.hasChangedAndSettled())) continue;
      // Polling goes on without waiting for this version's servers to connect.
      await file.read().then((read) => void apply(read).catch(report), report);
    }
  };

  await apply(await file.read()).catch(report);
  follow().catch(ignore);
  return { close: () => closing.abort() };
}

/**
 * A config file and the files that it reads. They are polled by path: file events follow an inode, and so are lost
 * when an editor saves by renaming or a symlink is pointed elsewhere.
 */
class WatchedConfig {
  readonly #options: ReadOptions;
  /** Each file's inode, size and times from just before it was read. */
  readonly #stamps = new Map<string, string>();
  /** The last reading's problems. They are not repeated, since some hosts rewrite their file every few seconds. */
  #reported = new Set<string>();
  #lastSeen = '';
  #servers: LoadedConfig['servers'] = {};
  #hasListedServers = false;
  /** Why `admit` refused the last reading. The file is then read again, since it may be approved without changing. */
  #refusal: string | undefined;

  constructor(
    private readonly path: string,
    options: ReadOptions,
    private readonly onProblem: (problem: ConfigProblem) => void,
  ) {
    this.#options = options;
  }

  async hasChangedAndSettled(): Promise<boolean> {
    const earlier = this.#lastSeen;
    this.#lastSeen = (await Promise.all([...this.#stamps.keys()].map(stampOf))).join();
    const hasChanged = this.#refusal !== undefined || this.#lastSeen !== [...this.#stamps.values()].join();
    return hasChanged && this.#lastSeen === earlier;
  }

  /** Resolves to the servers that should run, or to `undefined` to leave them as they are. */
  async read(): Promise<ConfigFile | undefined> {
    const read = await this.#readUnlessStillRefused();
    if (!read) return undefined;
    const { servers, problems, hasSection, withheld } = read;
    for (const problem of problems) if (!this.#reported.has(problem.message)) this.onProblem(problem);
    this.#reported = new Set(problems.map(({ message }) => message));
    // A file that has lost its list is ignored. One that never had a list may still disable another file's servers.
    if (!hasSection && this.#hasListedServers) return undefined;
    this.#hasListedServers ||= hasSection;
    const kept = problems.flatMap(({ server }) => {
      const running =
        server !== undefined && !withheld.has(server) && !ownValue(servers, server) && ownValue(this.#servers, server);
      return running ? [[server, running]] : [];
    });
    this.#servers = { ...servers, ...Object.fromEntries(kept) };
    return { ...read, servers: this.#servers };
  }

  async #readUnlessStillRefused(): Promise<ConfigFile | undefined> {
    const [{ admit }, earlierRefusal] = [this.#options, this.#refusal];
    const notingRefusal: ReadOptions['admit'] = async (servers) => {
      try {
        await admit?.(servers);
      } catch (error) {
        this.#refusal = messageOf(error);
        throw error;
      }
    };
    this.#refusal = undefined;
    this.#stamps.clear();
    const beforeRead = async (file: string): Promise<void> => {
      if (!this.#stamps.has(file)) this.#stamps.set(file, await stampOf(file));
    };
    try {
      return await readConfig(this.path, { ...this.#options, admit: admit && notingRefusal, beforeRead });
    } catch (error) {
      if (earlierRefusal !== undefined && this.#refusal === earlierRefusal) return undefined;
      throw error;
    }
  }
}

/** A pipe can be read only once, so it never counts as changed. */
function stampOf(path: string): Promise<string> {
  return stat(path).then(
    (file) => (file.isFile() ? `${file.ino}:${file.size}:${file.mtimeMs}:${file.ctimeMs}` : 'no file'),
    () => 'missing',
  );
}
