import { inject, injectable } from 'inversify';
import type { McpClientLike } from '../contracts/client.js';
import type { ServerConfig } from '../contracts/config.js';
import type { Negotiator } from '../protocol/negotiator.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
import { isRecord } from '../support/json/json.js';
import type { LockFile } from '../support/lock-file/lock-file.js';
import type { StandIns } from '../support/lock-file/testing-hooks.js';
import { SERVER_RULES } from '../support/options/tables.js';
import { CatalogueCache } from './catalogue-cache.js';
import { Connection } from './connection.js';
import { foreignConnector } from './foreign-connector.js';
import type { PoolRole, ServerContext, ServerContextFactory } from './server-context.js';
import { type ServerSettings, settingsFor, withDefaults } from './settings.js';

@injectable()
export class ConnectionFactory {
  constructor(
    @inject(INTERNAL_TOKENS.ServerContextFactory) private readonly createContext: ServerContextFactory,
    @inject(INTERNAL_TOKENS.Connector) private readonly connector: Negotiator,
    @inject(INTERNAL_TOKENS.Role) private readonly role: PoolRole,
    @inject(INTERNAL_TOKENS.Lock) readonly lock: LockFile | undefined,
    @inject(INTERNAL_TOKENS.StandIns) private readonly standIns: StandIns,
  ) {}

  /** Checks a config, and starts nothing. */
  settingsFor(name: string, config: ServerConfig): ServerSettings {
    // The pool's check comes first: resolving a script reads the file system, and would tell a tenant what is there.
    const isExempt = this.role.checkConfig?.(name, config) === 'exempt';
    this.#assertLocked(name);
    const standIn = isRecord(config) && this.standIns(name, this.lock);
    let settings: ServerSettings;
    try {
      settings = settingsFor(standIn ? { ...commonOptionsOf(config), ...standIn } : config, this.connector.plugins);
    } catch (error) {
      throw this.#unusable(name).expose(error, 'INVALID_CONFIG');
    }
    if (standIn) return { ...settings, replaces: config };
    if (!isExempt) this.role.checkConfig?.(name, settings.config);
    return settings;
  }

  create(name: string, settings: ServerSettings): Connection {
    const server = this.createContext(name, settings, this.lock?.servers.get(name));
    return new Connection(server, this.connector, new CatalogueCache(server));
  }

  /** A connection for an invalid config. The server is listed as failed, and every use of it gives `error`. */
  createInvalid(name: string, error: unknown): Connection {
    return new Connection(this.#unusable(name), { open: () => Promise.reject(error) });
  }

  /** A connection to a user's own client object. */
  wrap(client: McpClientLike): Connection {
    const connector = foreignConnector(client);
    const { serverScript } = client as { serverScript?: string };
    const settings = withDefaults({ type: 'client' }, serverScript);
    // The application's own tools are reviewed as its code.
    if (connector.isApp) return new Connection(this.createContext(client.name, settings), connector);
    this.#assertLocked(client.name);
    return new Connection(this.createContext(client.name, settings, this.lock?.servers.get(client.name)), connector);
  }

  #assertLocked(name: string): void {
    if (this.lock && !this.lock.servers.has(name) && !this.role.isTenant) throw this.lock.lacks(name);
  }

  #unusable(name: string): ServerContext {
    return this.createContext(name, withDefaults({ type: 'invalid' }));
  }
}

/** Without `protocol`, which describes the server that is replaced. */
function commonOptionsOf(config: object): object {
  return Object.fromEntries(
    Object.entries(config).filter(([name]) => Object.hasOwn(SERVER_RULES, name) && name !== 'protocol'),
  );
}
