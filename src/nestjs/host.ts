import { isDeepStrictEqual } from 'node:util';
import { type BeforeApplicationShutdown, Inject, Injectable, type OnModuleInit } from '@nestjs/common';
import { ModuleRef } from '@nestjs/core';
import type { Logger } from 'winston';
import type { Interceptor, Middleware } from '../contracts/calls.js';
import type { ServerConfig, ServerConfigs } from '../contracts/config.js';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import type { ToolChange } from '../contracts/events.js';
import type { ClientManagerOptions, TenantOptions } from '../contracts/options.js';
import { ClientManager, createClientManager, TenantPool, WebApprovals, WebQuestions } from '../index.js';
import { APP_CLIENT } from '../support/mcp/app-client.js';
import { STAND_INS, type StandIns } from '../support/lock-file/testing-hooks.js';
import { checkOptions } from '../support/options/check.js';
import { quoted } from '../support/text/text.js';
import { ignore, settledWithin } from '../support/async/waiting.js';
import { WorkInProgress } from '../support/async/work-in-progress.js';
import { PluginExplorer, type ToolChangeHandler } from './explorer.js';
import { createNestLogger } from './logger.js';
import {
  MCP_FAKE_SERVERS,
  type McpFeatureOptions,
  type McpModuleOptions,
  MODULE_OPTIONS_TOKEN,
  MODULE_RULES,
} from './options.js';
import { AppServer } from './tools/app-server.js';

/** A pool whose `use` counts as work in progress, also between its calls. */
class TrackedPool extends TenantPool {
  readonly #work: WorkInProgress;

  constructor(options: TenantOptions, work: WorkInProgress) {
    super(options);
    this.#work = work;
  }

  override use<T>(tenant: string, work: (manager: ClientManager) => T | Promise<T>): Promise<T> {
    return this.#work.track(super.use(tenant, work));
  }
}

/** Owns the manager and the tenant pool, and ties them to the application's start and end. */
@Injectable()
export class McpHost implements OnModuleInit, BeforeApplicationShutdown {
  readonly manager: ClientManager;
  readonly tenants: TenantPool;
  readonly #options: McpModuleOptions;
  readonly #logger: Logger;
  readonly #work = new WorkInProgress();
  readonly #app: AppServer | undefined;
  #hasStarted = false;

  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) options: McpModuleOptions = {},
    @Inject(PluginExplorer) private readonly explorer: PluginExplorer,
    @Inject(ModuleRef) private readonly moduleRef: ModuleRef,
    @Inject(MCP_FAKE_SERVERS) private readonly fakes: ServerConfigs,
  ) {
    checkOptions('McpModule', options, MODULE_RULES);
    const { servers: _servers, scripts: _scripts, mode: _mode, shutdownTimeout: _timeout, ...forManagers } = options;
    const { start, tenants, ...shared } = forManagers;
    this.#options = options;
    this.#logger = options.logger ?? createNestLogger();
    const methods = explorer.toolMethods();
    const app = (this.#app = methods.length > 0 ? new AppServer(methods, this.#logger) : undefined);
    this.#checkNames(tenants?.sharedServers);
    this.manager = createClientManager(this.#complete(shared));
    // Hooks that run before this module's can use the tools. A failure is reported by `onModuleInit`.
    if (app) this.manager.registerOnly(app).getClient(app.name).connect().catch(ignore);

    const { tenant: _tenant, store, stateDir, ...inherited } = shared;
    const storage = tenants?.store || tenants?.stateDir ? {} : { store, stateDir };
    const own: TenantOptions = tenants ?? { servers: refuseTenants };
    const forPool = { ...inherited, ...storage, start, ...own, [APP_CLIENT]: app };
    this.tenants = new TrackedPool(this.#complete(forPool), this.#work);
  }

  /** The module is global, so this runs before the hooks of the modules that use the manager. */
  async onModuleInit(): Promise<void> {
    try {
      this.explorer.checkSingleRoot();
      this.explorer.checkPlugins();
      this.explorer.checkTools();
      await this.#startApp();
      // A test may have overridden the provider, with a mock that has no streams.
      const injected = this.moduleRef.get<Partial<ClientManager>>(ClientManager);
      for (const handler of this.explorer.toolChangeHandlers()) {
        if (injected === this.manager) this.#deliverAppTools(handler);
        injected.toolChanges$?.subscribe((change) => void this.#deliver(change, handler));
      }
      if (injected !== this.manager) return;
      this.#hasStarted = true;
      const startsPool = this.moduleRef.get(TenantPool) === this.tenants;
      await Promise.all([
        this.#connect([this.#options, ...this.explorer.features()]),
        startsPool && this.#tolerate(this.tenants.start(this.#options.mode)),
      ]);
    } catch (error) {
      // Nest does not shut down an application that failed to start.
      await this.#close();
      throw error;
    }
  }

  /** Connects the servers of a module that was loaded lazily, for which Nest runs no hooks. */
  async joinIfStarted(feature: McpFeatureOptions): Promise<void> {
    if (this.#hasStarted) await this.#connect([feature]);
  }

  /** `onApplicationShutdown` would never run: the HTTP server waits for streams that end only with the manager. */
  async beforeApplicationShutdown(): Promise<void> {
    await this.#work.wait(this.#options.shutdownTimeout ?? 5000);
    await this.#close();
  }

  #complete<Options extends ClientManagerOptions>(options: Options): Options {
    const complete = this.explorer.withPlugins(options);
    const track: Middleware = (call, next) => this.#work.track(next(call));
    const middleware = [track].concat(complete.middleware ?? []);
    // An approved call runs through the interceptors, and not through middleware.
    const trackDeferred: Interceptor = (_, next) => this.#work.track(next());
    const defers = [complete.confirmation].flat().includes('defer');
    const interceptors = (defers ? [trackDeferred] : []).concat(complete.interceptors ?? []);
    const standIns: StandIns = (server) => (Object.hasOwn(this.fakes, server) ? this.fakes[server] : undefined);
    return { ...complete, middleware, interceptors, logger: options.logger ?? this.#logger, [STAND_INS]: standIns };
  }

  #checkNames(servers: object | undefined): void {
    const server = this.#app?.name;
    if (server === undefined || !Object.hasOwn(servers ?? {}, server)) return;
    const message = `The server name ${quoted(server)} belongs to the @McpTool methods. Rename the configured server.`;
    throw new PatchbayError('INVALID_CONFIG', message, { server });
  }

  /** It is listed before any other server is registered, so that none gets its tools' names. */
  async #startApp(): Promise<void> {
    if (!this.#app) return;
    // A schema that cannot be listed is a fault in the application, and not a failed connection.
    await this.#app.listTools();
    await this.manager.getClient(this.#app.name).connect();
  }

  async #connect(features: readonly McpFeatureOptions[]): Promise<void> {
    const { mode = 'lenient', start } = this.#options;
    const isStrict = mode === 'strict';
    const scripts = features.flatMap((feature) => feature.scripts ?? []);
    const servers = serversOf(features);
    this.#checkNames(servers);
    await Promise.all([
      this.#tolerate(this.manager.initializeFromConfig(servers, mode, start)),
      this.#startScripts(scripts, isStrict),
    ]);
  }

  /** A lenient start rejects if every server fails, which is no reason to keep the application down. */
  #tolerate(start: Promise<void>): Promise<void> {
    return this.#options.mode === 'strict'
      ? start
      : start.catch((error: unknown) => void this.#logger.error(messageOf(error)));
  }

  async #startScripts(scripts: string[], failThenRaise: boolean): Promise<void> {
    if (scripts.length === 0) return;
    const started = this.manager.initializeScriptsAll(scripts, { failThenRaise });
    const waitMs = this.#options.start?.waitMs;
    await (waitMs === undefined ? started : Promise.race([started, settledWithin(started, waitMs)]));
  }

  /** They are listed before any handler has subscribed. */
  #deliverAppTools(handler: ToolChangeHandler): void {
    if (!this.#app) return;
    const server = this.#app.name;
    const added = this.manager.tools({ server });
    if (added.length > 0) void this.#deliver({ server, added, removed: [], updated: [] }, handler);
  }

  async #deliver(change: ToolChange, handler: ToolChangeHandler): Promise<void> {
    try {
      if ((handler.server ?? change.server) === change.server) await handler.handle(change);
    } catch (error) {
      this.#logger.error(`${handler.name} failed on a tool change: ${messageOf(error)}`);
    }
  }

  async #close(): Promise<void> {
    await Promise.all([this.manager.close(), this.tenants.close()]);
    const given = [this.#options, this.#options.tenants ?? {}].flatMap(({ confirmation, onElicitation }) =>
      [confirmation, onElicitation].flat(),
    );
    // A user's own provider has Nest's lifecycle hooks, which these two classes lack.
    const provided = this.explorer
      .instances()
      .filter((instance) => instance instanceof WebApprovals || instance instanceof WebQuestions);
    const plugins = new Set([...given, ...provided]) as Set<Partial<AsyncDisposable> | undefined>;
    // This must finish before `onApplicationShutdown`, in which the application closes its store.
    await Promise.all([...plugins].map(async (plugin) => plugin?.[Symbol.asyncDispose]?.()));
  }
}

function serversOf(features: readonly McpFeatureOptions[]): Record<string, ServerConfig> {
  const servers = new Map<string, ServerConfig>();
  for (const [name, config] of features.flatMap((feature) => Object.entries(feature.servers ?? {}))) {
    if (!isDeepStrictEqual(servers.get(name) ?? config, config)) {
      const message = `Two imports of McpModule declare a server named ${quoted(name)} differently. Rename one of them.`;
      throw new PatchbayError('INVALID_CONFIG', message, { server: name });
    }
    servers.set(name, config);
  }
  return Object.fromEntries(servers);
}

function refuseTenants(): never {
  throw new PatchbayError('INVALID_CONFIG', 'To use the TenantPool, give McpModule.forRoot the `tenants` option.');
}
