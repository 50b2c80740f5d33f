import 'reflect-metadata';
import { ContainerModule, type ContainerModuleLoadOptions, type ResolvedValueInjectOptions } from 'inversify';
import type { Logger } from 'winston';
import { OAuthPlugin } from '../../plugins/auth/index.js';
import { KeywordSearch } from '../../plugins/search/keyword.js';
import { MemoryStore } from '../../plugins/stores/memory.js';
import { InMemoryTransportPlugin } from '../../plugins/transports/in-memory.js';
import {
  HttpTransportPlugin,
  SseTransportPlugin,
  WebSocketTransportPlugin,
} from '../../plugins/transports/remote/index.js';
import { StdioTransportPlugin } from '../../plugins/transports/stdio/plugin.js';
import { Confirmer } from '../calls/confirmer.js';
import { CallIndex } from '../calls/deferred/call-index.js';
import { CallRecords } from '../calls/deferred/call-records.js';
import { DeferredRunner } from '../calls/deferred/deferred-runner.js';
import { Deferrer } from '../calls/deferred/deferrer.js';
import { Pipeline } from '../calls/pipeline.js';
import { Requests } from '../calls/requests.js';
import { TaskHandles } from '../calls/task-handles.js';
import { ToolCalls } from '../calls/tool-calls.js';
import { ConnectionFactory } from '../connection/connection-factory.js';
import { type PoolRole, ServerContext, type ServerContextFactory } from '../connection/server-context.js';
import type { AuthPlugin } from '../contracts/auth.js';
import type { Interceptor } from '../contracts/calls.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { Naming } from '../contracts/naming.js';
import type { ClientManagerOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { TransportPlugin } from '../contracts/transport.js';
import { Approvals } from '../manager/approvals.js';
import { ClientManager } from '../manager/client-manager.js';
import { Inbox } from '../manager/inbox.js';
import { ListWaiter } from '../manager/list-waiter.js';
import { Logins } from '../manager/logins.js';
import { ManagerHost } from '../manager/manager-host.js';
import { ViewServices } from '../manager/manager-view.js';
import { NameMemory } from '../manager/name-memory.js';
import { Publisher } from '../manager/publisher.js';
import { Resources } from '../manager/resources.js';
import { Router } from '../manager/router.js';
import { Scripts } from '../manager/scripts.js';
import { SelectionStreams } from '../manager/selection-streams.js';
import { Selections } from '../manager/selections.js';
import { SelectorCheck } from '../manager/selector-check.js';
import { ServerTable } from '../manager/server-table.js';
import { Startup } from '../manager/startup.js';
import { Streams } from '../manager/streams.js';
import { ToolLookup } from '../manager/tool-lookup.js';
import { ToolSearch } from '../manager/tool-search.js';
import { Negotiator } from '../protocol/negotiator.js';
import { copyJson } from '../support/json/json.js';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { type StandIns, standInsOf } from '../support/lock-file/testing-hooks.js';
import { checkOptions } from '../support/options/check.js';
import { MANAGER_RULES } from '../support/options/tables.js';
import { FencedStore } from '../support/storage/fenced-store.js';
import { confirmationsFor } from './confirmations.js';
import { featuresFor, invalidOption, limitsFor, lockFor, namingFor, storeFor } from './options.js';

type Binder = ContainerModuleLoadOptions;
type Dependency = ResolvedValueInjectOptions<unknown> | ResolvedValueInjectOptions<unknown[]>;

/** The store with every tenant's records. */
const WHOLE_STORE = Symbol('WholeStore');

const SERVICES = [
  Approvals,
  CallIndex,
  CallRecords,
  Confirmer,
  ConnectionFactory,
  DeferredRunner,
  Deferrer,
  Inbox,
  ListWaiter,
  Logins,
  NameMemory,
  Pipeline,
  Publisher,
  Requests,
  Resources,
  Router,
  Scripts,
  Selections,
  SelectionStreams,
  SelectorCheck,
  ServerTable,
  Startup,
  Streams,
  TaskHandles,
  ToolCalls,
  ToolLookup,
  ToolSearch,
  ViewServices,
];

const DEFAULT_TRANSPORTS: readonly (new () => TransportPlugin)[] = [
  StdioTransportPlugin,
  HttpTransportPlugin,
  SseTransportPlugin,
  WebSocketTransportPlugin,
  InMemoryTransportPlugin,
];

/** The default store, which is discarded with its manager. */
class TransientStore extends MemoryStore {}

/** Binds one `ClientManager`, the built-in plugins and the options. Plugins may be bound before or after it is loaded. */
export function clientManagerModule(options: ClientManagerOptions = {}): ContainerModule {
  return managerModule(options, {});
}

export function managerModule(options: ClientManagerOptions, role: PoolRole): ContainerModule {
  checkOptions('The manager', options, MANAGER_RULES);
  return new ContainerModule((binder) => {
    bindExtensionPoints(binder, options);
    bindDerived(binder, options, role);
    for (const service of SERVICES) binder.bind<object>(service).toSelf().inSingletonScope();
    binder
      .bind(ClientManager)
      .toSelf()
      .inSingletonScope()
      .onDeactivation((manager) => manager.close());
    const loading = (options.modules ?? []).flatMap((module) => module.load(binder) ?? []);
    return loading.length === 0 ? undefined : Promise.all(loading).then(() => undefined);
  });
}

function bindExtensionPoints({ bind, isBound }: Binder, options: ClientManagerOptions): void {
  const bindOne = <T>(token: symbol, isGiven: boolean, make: () => T): void => {
    if (isGiven || !isBound(token)) bind<T>(token).toDynamicValue(make).inSingletonScope();
  };
  const { logger, naming, search, store, stateDir, oauth } = options;
  bindOne(TOKENS.Logger, logger !== undefined, () => logger ?? createDefaultLogger());
  bindOne(TOKENS.Naming, naming !== undefined, () => naming ?? 'first-wins');
  bindOne(TOKENS.Search, search !== undefined, () => search ?? new KeywordSearch());
  const hasStore = (store ?? stateDir) !== undefined;
  bindOne(TOKENS.Store, hasStore, () => (hasStore ? storeFor(options) : new TransientStore()));
  bindOne(TOKENS.Auth, oauth !== undefined, () => new OAuthPlugin(oauth));

  for (const plugin of DEFAULT_TRANSPORTS) bind<TransportPlugin>(TOKENS.Transport).to(plugin).inSingletonScope();
  for (const plugin of options.transports ?? []) bind(TOKENS.Transport).toConstantValue(plugin);
  for (const hook of [options.middleware ?? []].flat()) bind(TOKENS.Middleware).toConstantValue(hook);
  for (const hook of [options.interceptors ?? []].flat()) bind(TOKENS.Interceptor).toConstantValue(hook);
}

/**
 * Binds what the services inject: the extension points, with defaults and precedence applied. Each is a resolved value,
 * for which inversify awaits asynchronous dependencies and stays synchronous if there are none.
 */
function bindDerived({ bind }: Binder, options: ClientManagerOptions, role: PoolRole): void {
  const derive = (token: symbol, dependencies: Dependency[], make: (...values: never[]) => unknown): void => {
    bind(token)
      .toResolvedValue(make as () => unknown, dependencies as never)
      .inSingletonScope();
  };
  const limits = limitsFor(options);
  const features = featuresFor(options);
  const clientInfo = copyJson(options.clientInfo);
  const lock = lockFor(options);
  const { tenant, bigIntegers = false } = options;

  bind(INTERNAL_TOKENS.BigIntegers).toConstantValue(bigIntegers);
  bind(INTERNAL_TOKENS.Role).toConstantValue(role);
  bind(INTERNAL_TOKENS.Lock).toConstantValue(lock);
  bind(INTERNAL_TOKENS.DeferredCallsOptions).toConstantValue({ ...options.deferredCalls });
  bind(INTERNAL_TOKENS.Features).toConstantValue(features);
  derive(INTERNAL_TOKENS.Logger, [all(TOKENS.Logger)], last);
  derive(INTERNAL_TOKENS.Auth, [all(TOKENS.Auth)], last);
  derive(INTERNAL_TOKENS.Search, [all(TOKENS.Search)], last);
  derive(WHOLE_STORE, [all(TOKENS.Store)], last);
  derive(INTERNAL_TOKENS.Store, [WHOLE_STORE, INTERNAL_TOKENS.Logger], (store: StorePlugin, logger: Logger) =>
    tenant === undefined ? store : new FencedStore({ store, logger }, tenant),
  );
  derive(
    TOKENS.Host,
    [INTERNAL_TOKENS.Logger, INTERNAL_TOKENS.Store, ServerTable],
    (logger: Logger, store: StorePlugin, servers: ServerTable) =>
      new ManagerHost(tenant, limits, logger, store, servers, role.budget),
  );
  derive(
    INTERNAL_TOKENS.ServerContextFactory,
    [TOKENS.Host, INTERNAL_TOKENS.Auth],
    (host: ManagerHost, auth: AuthPlugin): ServerContextFactory =>
      (name, settings, locked) =>
        new ServerContext(name, settings, host, { auth, features, bigIntegers, clientInfo }, role, locked),
  );
  derive(INTERNAL_TOKENS.StandIns, [all(TOKENS.Interceptor)], (interceptors: Interceptor[]): StandIns => {
    const sources = [options, ...interceptors].flatMap((holder) => standInsOf(holder) ?? []);
    return (server) => sources.map((standIns) => standIns(server, lock)).find(Boolean);
  });
  derive(INTERNAL_TOKENS.CallEvents, [Streams], (streams: Streams) => streams.calls);
  derive(
    INTERNAL_TOKENS.Naming,
    [all(TOKENS.Naming), WHOLE_STORE, INTERNAL_TOKENS.Logger],
    (namings: Naming[], store: StorePlugin, logger: Logger) => {
      // The tools of shared servers are named by each tenant's manager, not by the manager that runs them.
      const isRemembered = !role.isShared && !(store instanceof TransientStore);
      return namingFor(last(namings), isRemembered ? (options.nameScope ?? '') : undefined, logger);
    },
  );
  derive(
    INTERNAL_TOKENS.Confirmations,
    [WHOLE_STORE, all(TOKENS.Confirmation)],
    (store: StorePlugin, bound: ConfirmationPlugin[]) => confirmationsFor(store, bound, options.confirmation),
  );
  derive(INTERNAL_TOKENS.ConfirmationsFor, [WHOLE_STORE], (store: StorePlugin) =>
    confirmationsFor.bind(undefined, store, []),
  );
  // The defaults hide a parent container's transports from an unchained look-up. This container's come last, and win.
  derive(INTERNAL_TOKENS.Connector, [all(TOKENS.Transport, true), all(TOKENS.Transport)], negotiatorFor);
}

function all(serviceIdentifier: symbol, chained = false): Dependency {
  return { serviceIdentifier, isMultiple: true, chained };
}

/** The last binding wins, so that `bind` replaces a default just as `rebind` does. */
function last<T>(bound: readonly T[]): T {
  return bound.at(-1) as T;
}

function negotiatorFor(...lists: TransportPlugin[][]): Negotiator {
  const plugins = lists.flat();
  if (plugins.some((plugin) => typeof plugin?.type !== 'string' || typeof plugin.create !== 'function')) {
    throw invalidOption('A transport plugin needs a "type" and a create method.');
  }
  // Any other plugin of the same type overrides a default, even one that was bound before this module was loaded.
  const rank = (plugin: TransportPlugin): number =>
    DEFAULT_TRANSPORTS.some((kind) => plugin.constructor === kind) ? 0 : 1;
  return new Negotiator(plugins.toSorted((a, b) => rank(a) - rank(b)));
}
