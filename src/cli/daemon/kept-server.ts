import type { Logger } from 'winston';
import { gatewayHandlers } from '../../gateway/relay/gateway-handlers.js';
import type { ClientManagerOptions, ServerConfig, ServerStatus } from '../../index.js';
import { hashOf } from '../../support/json/json.js';
import { SharedServers } from '../../tenants/shared-servers.js';
import { FOLLOW_WAIT_MS, type LoadMode, type LogEntry } from '../session/command-session.js';
import { COMMAND_DEFAULTS, loggerTo } from '../session/manager-options.js';
import { type CommandSettings, withFolder } from './protocol.js';

/** A command whose manager uses one of the daemon's servers. */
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
  // Each operation passes its command's handler. This one only refuses the elicitations that belong to no command.
  return { ...COMMAND_DEFAULTS, onElicitation: canAsk ? gatewayHandlers.onElicitation : undefined };
}

/**
 * A server that the daemon keeps for commands to share. Each has its own `SharedServers`, because it declares the
 * capabilities of the first command that uses it.
 */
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
    /** Whether it serves only one command, whose config differs from the daemon's. */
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

  /** Loads the server for a command, with the same effect as registering it in that command's own manager. */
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

  /** A private server is closed when its command ends. */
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
