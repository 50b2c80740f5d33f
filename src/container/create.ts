import { Container, type Newable } from 'inversify';
import type { RoutedServer } from '../calls/pipeline.js';
import { Requests } from '../calls/requests.js';
import { ToolCalls } from '../calls/tool-calls.js';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { identifyScript } from '../support/process/script.js';
import type { PoolRole } from '../connection/server-context.js';
import { ServerClient } from '../calls/server-client.js';
import type { McpClient } from '../contracts/client.js';
import type { CheckedConfig, ServerConfig } from '../contracts/config.js';
import { messageOf } from '../contracts/errors.js';
import type { ClientManagerOptions, McpClientOptions } from '../contracts/options.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import { ClientManager } from '../manager/client-manager.js';
import { ServerTable } from '../manager/server-table.js';
import { CONNECTION_RULES } from '../support/options/tables.js';
import { checkOptions, rules } from '../support/options/check.js';
import { managerModule } from './module.js';
import { invalidOption } from './options.js';

/** The token under which a service gets the `settings` of `compose`. */
export const SETTINGS = Symbol('Settings');

let singleton: { manager: ClientManager; servers: ServerTable } | undefined;

/** The user never sees this container, so inversify's advice to call its async methods would be of no use. */
function withContainer<T>(options: ClientManagerOptions, role: PoolRole, use: (container: Container) => T): T {
  try {
    const container = new Container();
    container.load(managerModule(options, role));
    return use(container);
  } catch (error) {
    if (!messageOf(error).startsWith('Unexpected asynchronous')) throw error;
    throw invalidOption(
      'Something in "modules" is asynchronous. Await the plugin and pass it as an option, or load ' +
        'clientManagerModule(options) into your own container and await container.getAsync(ClientManager).',
    );
  }
}

/** Makes a new manager, and an instance of `service` into which that manager's parts are injected. */
export function compose<Service, Settings>(
  service: new (settings: Settings, ...parts: never[]) => Service,
  options: ClientManagerOptions,
  role: PoolRole = {},
  settings?: Settings,
): Service {
  return withContainer(options, role, (container) => {
    container.bind(SETTINGS).toConstantValue(settings);
    return container.get(service as Newable<Service>, { autobind: true });
  });
}

/** An independent manager, in a container of its own. */
export function createClientManager(options: ClientManagerOptions = {}): ClientManager {
  return withContainer(options, {}, (container) => container.get(ClientManager));
}

/** The process-wide manager. Only the first call takes options. After `close()`, the next call makes a new one. */
export function getClientManager(options?: ClientManagerOptions): ClientManager {
  if (!singleton || singleton.servers.isClosed) {
    singleton = withContainer(options ?? {}, {}, (container) => ({
      manager: container.get(ClientManager),
      servers: container.get(ServerTable),
    }));
  } else if (options) {
    throw invalidOption(
      'The shared manager exists already. Give options to the first call, or use createClientManager.',
    );
  }
  return singleton.manager;
}

/** One server with no manager, and so with no confirmation or middleware. It connects on first use. */
export function createMcpClient<Type extends string = never>(
  server: CheckedConfig<Type> | string,
  options: McpClientOptions = {},
): McpClient {
  const config: ServerConfig = typeof server === 'string' ? { script: server } : (server as ServerConfig);
  const script = (config as { script?: unknown } | null)?.script;
  checkOptions('createMcpClient', options, { ...CONNECTION_RULES, name: rules.text });
  const { name: givenName, ...rest } = options;
  const name = givenName ?? (typeof script === 'string' ? identifyScript(script).name : 'server');
  return withContainer(rest, {}, (container) => {
    container.rebind(INTERNAL_TOKENS.Confirmations).toConstantValue('allow');
    if (container.isBound(TOKENS.Middleware)) container.unbind(TOKENS.Middleware);
    const factory = container.get(ConnectionFactory);
    const target: RoutedServer = {
      connection: factory.create(name, factory.settingsFor(name, config)),
      registered: (tool) => ({ ...tool, server: name, originalName: tool.name }),
    };
    return new ServerClient(target, container.get(Requests), container.get(ToolCalls));
  });
}
