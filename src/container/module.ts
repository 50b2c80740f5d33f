import 'reflect-metadata';
import {
  ContainerModule,
  type ContainerModuleLoadOptions,
  type GetAllOptions,
  type ResolutionContext,
} from 'inversify';
import type { Logger } from 'winston';
import { OAuthPlugin } from '../../plugins/auth/index.js';
import { Negotiator } from '../../plugins/protocols/negotiator.js';
import { KeywordSearch } from '../../plugins/search/index.js';
import { InMemoryTransportPlugin } from '../../plugins/transports/in-memory.js';
import {
  HttpTransportPlugin,
  SseTransportPlugin,
  WebSocketTransportPlugin,
} from '../../plugins/transports/remote/index.js';
import { StdioTransportPlugin } from '../../plugins/transports/stdio/index.js';
import { ConnectionFactory } from '../connection/connection-factory.js';
import type { Environment } from '../connection/server-context.js';
import type { AuthPlugin } from '../contracts/auth.js';
import type { Naming } from '../contracts/naming.js';
import type { ClientManagerOptions } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { INTERNAL_TOKENS, TOKENS } from '../contracts/tokens.js';
import type { TransportPlugin } from '../contracts/transport.js';
import { CallPipeline } from '../manager/call-pipeline.js';
import { ClientManager } from '../manager/client-manager.js';
import { Clients } from '../manager/clients.js';
import { Confirmer } from '../manager/confirmer.js';
import { Directory } from '../manager/directory.js';
import { PublicationOrder } from '../manager/publication-order.js';
import { Publisher } from '../manager/publisher.js';
import { Resources } from '../manager/resources.js';
import { Roster } from '../manager/roster.js';
import { Scripts } from '../manager/scripts.js';
import { Services } from '../manager/services.js';
import { Startup } from '../manager/startup.js';
import { Streams } from '../manager/streams.js';
import { ToolSearch } from '../manager/tool-search.js';
import { Upkeep } from '../manager/upkeep.js';
import { createDefaultLogger } from '../support/logger.js';
import {
  confirmationFor,
  invalidOption,
  limitsFor,
  namingFor,
  storeFor,
  storeOfTenant,
  warnOfUnknownOptions,
} from './options.js';

type Binder = ContainerModuleLoadOptions;

const SERVICES = [
  CallPipeline,
  Clients,
  Confirmer,
  ConnectionFactory,
  Directory,
  PublicationOrder,
  Publisher,
  Resources,
  Roster,
  Scripts,
  Services,
  Startup,
  Streams,
  ToolSearch,
  Upkeep,
];

const BUILT_IN_TRANSPORTS: readonly ((auth: AuthPlugin) => TransportPlugin)[] = [
  () => new StdioTransportPlugin(),
  (auth) => new HttpTransportPlugin(auth),
  (auth) => new SseTransportPlugin(auth),
  () => new WebSocketTransportPlugin(),
  () => new InMemoryTransportPlugin(),
];

const builtIns = new WeakSet<TransportPlugin>();

/** Binds one `ClientManager`, the built-in plugins and the options. Plugins may be bound before or after it is loaded. */
export function clientManagerModule(options: ClientManagerOptions = {}): ContainerModule {
  return new ContainerModule((binder) => {
    bindExtensionPoints(binder, options);
    bindDerived(binder, options);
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
  bindOne(TOKENS.Store, (store ?? stateDir) !== undefined, () => storeFor(options));
  bindOne(TOKENS.Auth, oauth !== undefined, () => new OAuthPlugin(oauth));

  for (const make of BUILT_IN_TRANSPORTS) {
    bind<TransportPlugin>(TOKENS.Transport)
      .toResolvedValue(make, [INTERNAL_TOKENS.Auth])
      .inSingletonScope()
      .onActivation((_, plugin) => (builtIns.add(plugin), plugin));
  }
  for (const plugin of options.transports ?? []) bind(TOKENS.Transport).toConstantValue(plugin);
  for (const choice of [options.confirmation ?? []].flat())
    bind(TOKENS.Confirmation).toConstantValue(confirmationFor(choice));
  for (const middleware of [options.middleware ?? []].flat()) {
    if (typeof middleware !== 'function') throw invalidOption('"middleware" takes functions of (call, next).');
    bind(TOKENS.Middleware).toConstantValue(middleware);
  }
}

/** What the services take: the extension points, with their defaults and precedence settled. */
function bindDerived({ bind }: Binder, options: ClientManagerOptions): void {
  const derive = <T>(token: symbol, make: (context: ResolutionContext) => T): void => {
    bind<T>(token).toDynamicValue(make).inSingletonScope();
  };
  const limits = limitsFor(options);
  const { tenant, onElicitation, onSampling, roots } = options;

  derive(INTERNAL_TOKENS.Environment, (context): Environment => {
    const store = latest<StorePlugin>(context, TOKENS.Store);
    const logger = latest<Logger>(context, TOKENS.Logger);
    warnOfUnknownOptions(options, logger);
    return {
      logger,
      store: tenant === undefined ? store : storeOfTenant(store, tenant),
      limits,
      handlers: { onElicitation, onSampling, roots },
      tenant,
    };
  });
  derive(INTERNAL_TOKENS.Auth, (context) => latest(context, TOKENS.Auth));
  derive(INTERNAL_TOKENS.Search, (context) => latest(context, TOKENS.Search));
  derive(INTERNAL_TOKENS.Naming, (context) =>
    namingFor(latest<Naming>(context, TOKENS.Naming), latest<Logger>(context, TOKENS.Logger)),
  );
  derive(INTERNAL_TOKENS.Confirmations, (context) => {
    const bound = context.getAll(TOKENS.Confirmation);
    return (bound.length === 0 && options.confirmation === undefined ? ['prompt'] : bound).map(confirmationFor);
  });
  derive(INTERNAL_TOKENS.Connector, (context) => {
    // The built-ins hide a parent container's plugins from a plain look-up. This container's own come last, and win.
    const lookUps: GetAllOptions[] = [{ chained: true }, {}];
    const plugins = lookUps.flatMap((lookUp) => context.getAll<TransportPlugin>(TOKENS.Transport, lookUp));
    if (plugins.some((plugin) => typeof plugin?.type !== 'string' || typeof plugin.create !== 'function')) {
      throw invalidOption('A transport plugin needs a "type" and a create method.');
    }
    return new Negotiator(plugins.toSorted((a, b) => Number(builtIns.has(b)) - Number(builtIns.has(a))));
  });
}

/** So that `bind` replaces a default just as `rebind` does. */
function latest<T>(context: ResolutionContext, token: symbol): T {
  return context.getAll<T>(token).at(-1) as T;
}
