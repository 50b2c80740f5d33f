import { Container } from 'inversify';
import type { Logger } from 'winston';
import { Pipeline, type RoutedServer } from '../calls/pipeline.js';
import { ToolCalls } from '../calls/tool-calls.js';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { identifyScript } from '../support/process/script.js';
import type { PoolRole, ServerContextFactory } from '../connection/server-context.js';
import { withDefaults } from '../connection/settings.js';
import { ServerClient } from '../calls/server-client.js';
import type { AuthPlugin } from '../contracts/auth.js';
import type { McpClient } from '../contracts/client.js';
import type { CheckedConfig, ServerConfig } from '../contracts/config.js';
import type { ClientManagerOptions, McpClientOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { TransportContext } from '../contracts/transport.js';
import { ClientManager } from '../manager/client-manager.js';
import { ServerTable } from '../manager/server-table.js';
import { Startup } from '../manager/startup.js';
import { CONNECTION_RULES } from '../support/options/tables.js';
import { checkOptions, rules } from '../support/options/check.js';
import { CheckedFactory, type ConfigCheck } from './checked-factory.js';
import { managerModule } from './module.js';
import { invalidOption } from './options.js';

/** A manager, and those of its services that a pool needs. */
export interface Composed {
  readonly manager: ClientManager;
  readonly servers: ServerTable;
  readonly startup: Startup;
  readonly pipeline: Pipeline;
  readonly logger: Logger;
  readonly store: StorePlugin;
  readonly auth: AuthPlugin;
  readonly createContext: ServerContextFactory;
}

let singleton: Composed | undefined;

function containerFor(options: ClientManagerOptions, role: PoolRole = {}): Container {
  const container = new Container();
  container.load(managerModule(options, role));
  return container;
}

export function compose(options: ClientManagerOptions, role?: PoolRole, check?: ConfigCheck): Composed {
  const container = containerFor(options, role);
  const createContext = container.get<ServerContextFactory>(INTERNAL_TOKENS.ServerContextFactory);
  if (check) {
    container
      .rebind(ConnectionFactory)
      .toConstantValue(new CheckedFactory(createContext, container.get(INTERNAL_TOKENS.Connector), check));
  }
  return {
    manager: container.get(ClientManager),
    servers: container.get(ServerTable),
    startup: container.get(Startup),
    pipeline: container.get(Pipeline),
    logger: container.get(INTERNAL_TOKENS.Logger),
    store: container.get(INTERNAL_TOKENS.Store),
    auth: container.get(INTERNAL_TOKENS.Auth),
    createContext,
  };
}

/** For a plugin's work on a manager's behalf that belongs to no one server. */
export function contextOf({ createContext }: Composed, name: string, signal: AbortSignal): TransportContext {
  return createContext(name, withDefaults({ type: 'none' })).transportContext(signal);
}

/** An independent manager, in a container of its own. */
export function createClientManager(options: ClientManagerOptions = {}): ClientManager {
  return compose(options).manager;
}

/** The process-wide manager. Only the first call takes options; once it is closed, the next call is a first one again. */
export function getClientManager(options?: ClientManagerOptions): ClientManager {
  if (!singleton || singleton.servers.isClosed) singleton = compose(options ?? {});
  else if (options) {
    throw invalidOption(
      'The shared manager exists already. Give options to the first call, or use createClientManager.',
    );
  }
  return singleton.manager;
}

/** One server with no manager, and so with no confirmation or middleware. It connects on first use. */
export function createMcpClient<Type extends string = string>(
  server: CheckedConfig<Type> | string,
  options: McpClientOptions = {},
): McpClient {
  const config: ServerConfig = typeof server === 'string' ? { script: server } : server;
  const script = (config as { script?: unknown } | null)?.script;
  checkOptions('createMcpClient', options, { ...CONNECTION_RULES, name: rules.text });
  const { name: givenName, ...rest } = options;
  const name = givenName ?? (typeof script === 'string' ? identifyScript(script).name : 'server');
  const container = containerFor(rest);
  container.rebind(INTERNAL_TOKENS.Confirmations).toConstantValue('allow');
  if (container.isBound(TOKENS.Middleware)) container.unbind(TOKENS.Middleware);
  const factory = container.get(ConnectionFactory);
  const target: RoutedServer = {
    connection: factory.create(name, factory.settingsFor(name, config)),
    registered: (tool) => ({ ...tool, server: name, originalName: tool.name }),
  };
  return new ServerClient(target, container.get(Pipeline), container.get(ToolCalls));
}
