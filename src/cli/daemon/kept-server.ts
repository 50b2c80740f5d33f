import type { Logger } from 'winston';
import { gatewayHandlers } from '../../gateway/relay/gateway-handlers.js';
import type { ClientManagerOptions, ServerConfig, ServerStatus } from '../../index.js';
import { hashOf } from '../../support/json/json.js';
import { SharedServers } from '../../tenants/shared-servers.js';
import { FOLLOW_WAIT_MS, type LoadMode, type LogEntry } from '../session/command-session.js';
import { COMMAND_DEFAULTS, loggerTo } from '../session/manager-options.js';
import { type CommandSettings, withFolder } from './protocol.js';

/** A command that has a kept server in its manager. */
export interface ServerUser {
  readonly settings: CommandSettings;
  log(entry: LogEntry): void;
  /** Called when the server is about to be closed. */
  drop(server: KeptServer): unknown;
}

const LIST_SOURCES = { cached: 'cache', refreshed: 'new-listing', followed: 'connection' } as const;

export const fingerprintOf = (config: ServerConfig): string => hashOf(withFolder(config));

/** Declares the same capabilities as the command's own manager would, and so uses the same cache. */
export function defaultsFor({ canAsk }: CommandSettings): ClientManagerOptions {
  // Each operation brings its own command's handler, so this one gets, and refuses, only what belongs to no command.
  return { ...COMMAND_DEFAULTS, onElicitation: canAsk ? gatewayHandlers.onElicitation : undefined };
}

/** One server that commands share. Each has its own `SharedServers`, since its capabilities are those of its first user. */
export class KeptServer {
  readonly fingerprint: string;
  readonly shared: SharedServers;
  status: ServerStatus;
  /** Whether it has had a request other than a listing, and so may hold state that a restart would lose. */
  hasBeenCalled = false;
  readonly #canAsk: boolean;
  readonly #logger: Logger;
  readonly #users = new Set<ServerUser>();

  constructor(
    readonly name: string,
    config: ServerConfig,
    { settings, mode, stateDir }: { settings: CommandSettings; mode: LoadMode; stateDir: string },
    /** Whether it is one command's own, since that command's config differs from the daemon's. */
    readonly isPrivate: boolean,
  ) {
    this.fingerprint = fingerprintOf(config);
    this.status = { name, state: 'idle' };
    this.#canAsk = settings.canAsk;
    this.#logger = loggerTo((entry) => this.#users.forEach((user) => user.log(entry)));
    const options = { ...defaultsFor(settings), stateDir, logger: this.#logger, nameScope: `up ${name}` };
    this.shared = SharedServers.create(options, { acrossTenants: false });
    this.shared.servers$.subscribe(([status]) => (this.status = status ?? this.status));
    const kept = {
      ...config,
      lazy: true,
      idleTimeout: config.idleTimeout ?? Infinity,
      connectTimeout: settings.timeout ?? config.connectTimeout,
    };
    this.shared.register(name, kept as ServerConfig, { waitMs: mode === 'followed' ? FOLLOW_WAIT_MS : undefined });
  }

  /** Does for one command what registering the server would do in that command's own manager. */
  load(mode: LoadMode): Promise<void> {
    return this.shared.load(this.name, LIST_SOURCES[mode]);
  }

  /**
   * Whether a command should use this one. An unused server is replaced if it is not running, so that no earlier failure
   * or cache applies, or if it was started with another elicitation capability and has never been called.
   */
  isReusableFor({ canAsk }: CommandSettings): boolean {
    const isRunning = this.status.state === 'ready' || this.status.state === 'connecting';
    return this.#users.size > 0 || (isRunning && (this.hasBeenCalled || canAsk === this.#canAsk));
  }

  addUser(user: ServerUser): void {
    this.#users.add(user);
    this.#setLogLevel();
  }

  /** A private server ends with its user. */
  async removeUser(user: ServerUser): Promise<void> {
    this.#users.delete(user);
    this.#setLogLevel();
    if (this.isPrivate) await this.shared.close();
  }

  close(): Promise<void> {
    for (const user of this.#users) user.drop(this);
    return this.shared.close();
  }

  #setLogLevel(): void {
    this.#logger.level = [...this.#users].some(({ settings }) => settings.isDebugging) ? 'debug' : 'warn';
  }
}
