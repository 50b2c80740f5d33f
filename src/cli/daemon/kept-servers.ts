import type { ServerConfig } from '../../index.js';
import { ignore } from '../../support/async/waiting.js';
import type { LoadMode } from '../session/command-session.js';
import type { Sources } from '../sources/sources.js';
import { fingerprintOf, KeptServer } from './kept-server.js';
import type { CommandSettings, DaemonStatus, LoadParams } from './protocol.js';

/** The servers of the daemon's sources, as it reads them with the variables of `patchbay up`. */
export class KeptServers {
  readonly #kept = new Map<string, KeptServer>();
  /** By name. A server that is still ending may hold a port or a lock file that its successor needs. */
  readonly #closing = new Map<string, Promise<unknown>>();
  #configs = new Map<string, ServerConfig>();
  #reading: Promise<void> = Promise.resolve();

  constructor(
    private readonly sources: Sources,
    readonly stateDir: string,
  ) {}

  get statuses(): DaemonStatus['servers'] {
    return [...new Set([...this.#configs.keys(), ...this.#kept.keys()])].map((name) => {
      const { state = 'idle', error } = this.#kept.get(name)?.status ?? {};
      return { name, state, error: error?.message };
    });
  }

  /** Reads the sources, and again whenever a file changes. Only this first reading can reject. */
  async follow(): Promise<void> {
    await this.sources.read(() => this.#reread());
    this.#adoptConfigs();
  }

  /** Closes those of a command's servers that must be restarted for it, and waits until they have ended. */
  async prepare(servers: LoadParams['servers'], settings: CommandSettings): Promise<void> {
    // The command may have seen an edit before the daemon has.
    if (servers.some(([name, config]) => !this.#configFor(name, config))) await this.#reread();
    for (const [name, config] of servers) {
      const kept = this.#configFor(name, config) && this.#kept.get(name);
      if (kept && !kept.isReusableFor(settings)) this.#close(kept);
    }
    await Promise.all(servers.flatMap(([name]) => this.#closing.get(name) ?? []));
  }

  /** The daemon's server of this name, created on first use. If `config` differs from the daemon's, a private one. */
  serverFor(name: string, config: ServerConfig, settings: CommandSettings, mode: LoadMode): KeptServer {
    const own = this.#configFor(name, config);
    const start = { settings, mode, stateDir: this.stateDir };
    if (!own) return new KeptServer(name, config, start, true);
    const kept = this.#kept.get(name) ?? new KeptServer(name, own, start, false);
    this.#kept.set(name, kept);
    return kept;
  }

  /** Closes the servers of these names, or else all. A later command may start them again. */
  async close(names?: readonly string[]): Promise<void> {
    for (const kept of this.#kept.values()) if (!names || names.includes(kept.name)) this.#close(kept);
    await Promise.all(this.#closing.values());
  }

  #configFor(name: string, wanted: ServerConfig): ServerConfig | undefined {
    const own = this.#configs.get(name);
    return own && fingerprintOf(own) === fingerprintOf(wanted) ? own : undefined;
  }

  /** A file that does not parse, or is not trusted, changes nothing. The next command reports it. */
  #reread(): Promise<void> {
    this.#reading = this.#reading.then(() => this.sources.read()).then(() => this.#adoptConfigs(), ignore);
    return this.#reading;
  }

  #adoptConfigs(): void {
    const { configured, problems } = this.sources;
    this.#configs = new Map(Object.entries(configured).filter(([, config]) => config.disabled !== true));
    for (const kept of this.#kept.values()) {
      const config = this.#configs.get(kept.name);
      // A server keeps running while its entry has a mistake.
      const stays = config
        ? fingerprintOf(config) === kept.fingerprint
        : !Object.hasOwn(configured, kept.name) && problems.some(({ server }) => server === kept.name);
      if (!stays) this.#close(kept);
    }
  }

  #close(kept: KeptServer): void {
    this.#kept.delete(kept.name);
    this.#closing.set(kept.name, Promise.all([this.#closing.get(kept.name), kept.close()]).then(ignore));
  }
}
