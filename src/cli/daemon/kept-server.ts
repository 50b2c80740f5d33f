import type { Logger } from 'winston';
import { type Composed, compose } from '../../container/create.js';
import { gatewayHandlers } from '../../gateway/index.js';
import type { ClientManagerOptions, ServerConfig, ServerStatus } from '../../index.js';
import { hashOf } from '../../support/json/json.js';
import { FOLLOW_WAIT_MS, type LoadMode, type LogEntry } from '../session/base-session.js';
import { COMMAND_DEFAULTS, loggerTo } from '../session/manager-options.js';
import { type CommandSettings, withFolder } from './protocol.js';

/** A command that has a kept server in its manager. */
export interface ServerUser {
  readonly settings: CommandSettings;
  log(entry: LogEntry): void;
  /** The server is about to be closed for good. */
  drop(server: KeptServer): void;
}

export const fingerprintOf = (config: ServerConfig): string => hashOf(withFolder(config));

/** A manager that declares what a command's own would, and so has the same cache. */
export function composeFor(canAsk: boolean, options: ClientManagerOptions): Composed {
  // Each request brings its own command's handler. This one refuses a question that belongs to none.
  const onElicitation = canAsk ? gatewayHandlers.onElicitation : undefined;
  return compose({ ...COMMAND_DEFAULTS, onElicitation, ...options });
}

/** One server in a manager of its own, which lends it to the manager of each command. */
export class KeptServer {
  readonly fingerprint: string;
  readonly host: Composed;
  status: ServerStatus;
  /** Whether it has had a request other than for its lists, and so may hold something that a restart would lose. */
  hasBeenCalled = false;
  readonly #canAsk: boolean;
  readonly #logger: Logger;
  readonly #users = new Set<ServerUser>();

  constructor(
    readonly name: string,
    config: ServerConfig,
    { settings, mode, stateDir }: { settings: CommandSettings; mode: LoadMode; stateDir: string },
  ) {
    this.fingerprint = fingerprintOf(config);
    this.status = { name, state: 'idle' };
    this.#canAsk = settings.canAsk;
    this.#logger = loggerTo((entry) => this.#users.forEach((user) => user.log(entry)));
    this.host = composeFor(settings.canAsk, { stateDir, logger: this.#logger, nameScope: `up ${name}` });
    const { manager, servers, startup } = this.host;
    manager.servers$.subscribe(([status]) => (this.status = status ?? this.status));
    const kept = {
      ...config,
      lazy: true,
      idleTimeout: config.idleTimeout ?? Infinity,
      connectTimeout: settings.timeout ?? config.connectTimeout,
    };
    // Registered and not started, since a start that is over leaves the server late, and no listing would wait for it.
    const waitMs = mode === 'followed' ? FOLLOW_WAIT_MS : undefined;
    servers.put(startup.entryFor(name, 'config', kept as ServerConfig, { waitMs }));
  }

  /** Does for one command what registering the server would do in that command's own manager. */
  load(mode: LoadMode): Promise<void> {
    const { connection } = this.host.servers.get(this.name);
    // Only a server whose config is wrong is not lazy, and connecting gives its error.
    if (mode === 'cached' && connection.isLazy) return connection.readCache();
    return mode === 'refreshed' && this.status.state === 'ready' ? connection.relist() : connection.connect();
  }

  /**
   * Whether a command should have it, and not a new one. A server that is not running is made anew, so that no earlier
   * failure or cache counts. So is one that was told otherwise about questions, as long as that loses nothing.
   */
  suits({ canAsk }: CommandSettings): boolean {
    const isRunning = this.status.state === 'ready' || this.status.state === 'connecting';
    return this.#users.size > 0 || (isRunning && (this.hasBeenCalled || canAsk === this.#canAsk));
  }

  addUser(user: ServerUser): void {
    this.#users.add(user);
    this.#setLogLevel();
  }

  removeUser(user: ServerUser): void {
    this.#users.delete(user);
    this.#setLogLevel();
  }

  close(): Promise<void> {
    for (const user of this.#users) user.drop(this);
    return this.host.manager.close();
  }

  #setLogLevel(): void {
    this.#logger.level = [...this.#users].some(({ settings }) => settings.isDebugging) ? 'debug' : 'warn';
  }
}
