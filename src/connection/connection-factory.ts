import { inject, injectable } from 'inversify';
import type { McpClientLike } from '../contracts/client.js';
import type { ServerConfig } from '../contracts/config.js';
import type { Negotiator } from '../protocol/negotiator.js';
import { INTERNAL_TOKENS } from '../contracts/tokens.js';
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
    @inject(INTERNAL_TOKENS.ConfigCheck) private readonly checkConfig: PoolRole['checkConfig'],
  ) {}

  /** Checks a config, and starts nothing. */
  settingsFor(name: string, config: ServerConfig): ServerSettings {
    // The pool's check comes first: resolving a script reads the file system, and would tell a tenant what is there.
    const isExempt = this.checkConfig?.(name, config) === 'exempt';
    let settings: ServerSettings;
    try {
      settings = settingsFor(config, this.connector.plugins);
    } catch (error) {
      throw this.#unusable(name).expose(error, 'INVALID_CONFIG');
    }
    if (!isExempt) this.checkConfig?.(name, settings.config);
    return settings;
  }

  create(name: string, settings: ServerSettings): Connection {
    const server = this.createContext(name, settings);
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
    return new Connection(this.createContext(client.name, withDefaults({ type: 'client' }, serverScript)), connector);
  }

  #unusable(name: string): ServerContext {
    return this.createContext(name, withDefaults({ type: 'invalid' }));
  }
}
