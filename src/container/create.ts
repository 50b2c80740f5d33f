import { Container } from 'inversify';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { identifyScript } from '../connection/script.js';
import { ServerClient } from '../connection/server-client.js';
import type { McpClient } from '../contracts/client.js';
import type { ServerConfig } from '../contracts/config.js';
import type { ClientManagerOptions, McpClientOptions } from '../contracts/options.js';
import { ClientManager } from '../manager/client-manager.js';
import { Services } from '../manager/services.js';
import { clientManagerModule } from './module.js';
import { invalidOption } from './options.js';

/** A manager, and the services behind it, for the package's own use. */
export interface Composed {
  readonly manager: ClientManager;
  readonly services: Services;
}

let singleton: Composed | undefined;

function containerFor(options: ClientManagerOptions): Container {
  const container = new Container();
  container.load(clientManagerModule(options));
  return container;
}

export function compose(options: ClientManagerOptions): Composed {
  const container = containerFor(options);
  return { manager: container.get(ClientManager), services: container.get(Services) };
}

/** An independent manager, in a container of its own. */
export function createClientManager(options: ClientManagerOptions = {}): ClientManager {
  return compose(options).manager;
}

/** The process-wide manager. Only the first call takes options; once it is closed, the next call is a first one again. */
export function getClientManager(options?: ClientManagerOptions): ClientManager {
  if (!singleton || singleton.services.roster.isClosed) singleton = compose(options ?? {});
  else if (options) {
    throw invalidOption(
      'The shared manager exists already. Give options to the first call, or use createClientManager.',
    );
  }
  return singleton.manager;
}

/** One server with no manager, and so with no confirmation or middleware. It connects on first use. */
export function createMcpClient(server: ServerConfig | string, options: McpClientOptions = {}): McpClient {
  const config = typeof server === 'string' ? { script: server } : server;
  const script = (config as { script?: unknown } | null)?.script;
  const { name: givenName, ...connection } = options;
  const name = givenName ?? (typeof script === 'string' ? identifyScript(script).name : 'server');
  const factory = containerFor(connection).get(ConnectionFactory);
  return new ServerClient(factory.create(name, factory.settingsFor(name, config)));
}
