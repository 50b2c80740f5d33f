import { Inject, Injectable } from '@nestjs/common';
import { DiscoveryService, MetadataScanner } from '@nestjs/core';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import { PatchbayError } from '../contracts/errors.js';
import type { ToolChange } from '../contracts/events.js';
import type { ClientManagerOptions } from '../contracts/options.js';
import type { TransportPlugin } from '../contracts/transport.js';
import {
  type McpInterceptorProvider,
  type McpMiddlewareProvider,
  PLUGIN_KEYS,
  type PluginMetadata,
  TOOL_CHANGE_KEY,
} from './decorators.js';
import { FEATURE, type McpFeatureOptions, MODULE_OPTIONS_TOKEN } from './options.js';
import type { ToolMethod } from './tools/app-server.js';
import { type ToolMetadata, toolsOn } from './tools/decorator.js';

/** Where `@UseGuards()` keeps its guards. */
const GUARDS_KEY = '__guards__';

type NestProvider = ReturnType<DiscoveryService['getProviders']>[number];
type PluginMethod = PluginMetadata['method'];
type PluginMethods = ConfirmationPlugin & McpMiddlewareProvider & McpInterceptorProvider;

export interface ToolChangeHandler {
  /** Such as `ToolsGateway.onChange`. */
  readonly name: string;
  readonly server: string | undefined;
  handle(change: ToolChange): unknown;
}

/** Finds what the application has declared with decorators and `forFeature`. */
@Injectable()
export class PluginExplorer {
  constructor(@Inject(DiscoveryService) private readonly discovery: DiscoveryService) {}

  /**
   * Adds the decorated providers to a manager's options. They may inject that manager, so they are not instantiated
   * yet. Each is found by its class, and its instance is looked up on each call.
   */
  withPlugins<Options extends ClientManagerOptions>(options: Options): Options {
    const transports = this.#find('create').map(({ provider, mark }): TransportPlugin => {
      const plugin = (): TransportPlugin => provider.instance as TransportPlugin;
      return {
        type: 'type' in mark ? mark.type : '',
        create: (config, context) => plugin().create(config, context),
        get checkConfig() {
          return plugin()?.checkConfig?.bind(plugin());
        },
        identify: (config) => plugin()?.identify?.(config) ?? {},
      };
    });
    // A fixed policy such as 'allow' decides every call, so the providers go before it, whatever their `order`.
    const choices = [options.confirmation ?? []].flat();
    const firstWord = choices.findIndex((choice) => typeof choice === 'string');
    const words = firstWord < 0 ? [] : choices.splice(firstWord);
    const confirmation = this.#around(choices, 'requestConfirmation', (requestConfirmation) => ({
      requestConfirmation,
    }));
    return {
      ...options,
      transports: [...(options.transports ?? []), ...transports],
      confirmation: confirmation.length > 0 ? [...confirmation, ...words] : options.confirmation,
      middleware: this.#around(options.middleware, 'use', (use) => use),
      interceptors: this.#around(options.interceptors, 'intercept', (intercept) => intercept),
    };
  }

  /** With two `forRoot` imports, Nest would inject one manager and ignore the other's servers and confirmation. */
  checkSingleRoot(): void {
    if (this.#providers().filter(({ token }) => token === MODULE_OPTIONS_TOKEN).length <= 1) return;
    const message =
      'McpModule.forRoot is imported more than once. Keep one, and add servers with McpModule.forFeature.';
    throw new PatchbayError('INVALID_CONFIG', message);
  }

  /** Throws for a plugin that would be skipped or called without its dependencies. Call it once all providers exist. */
  checkPlugins(): void {
    for (const provider of this.#providers()) {
      for (const method of Object.keys(PLUGIN_KEYS) as PluginMethod[]) {
        const instance: Partial<Record<PluginMethod, unknown>> | undefined = provider.instance;
        if (markOf(provider, method)) {
          checkSingleton(provider);
          if (typeof instance?.[method] !== 'function') refuse(provider, `needs a ${method}() method.`);
        } else if (markOn(instance?.constructor, method)) {
          refuseFactory(provider);
        }
      }
    }
  }

  /** Like plugins, they are found by class before any instance exists, so that no manager is ever without them. */
  toolMethods(): ToolMethod[] {
    return this.#withControllers().flatMap((provider) =>
      toolsOf(provider).map(({ method, options }) => ({
        label: `${String(provider.name)}.${method}`,
        options: { ...options, name: options.name ?? method },
        call: (args, call) => provider.instance[method](args, call),
      })),
    );
  }

  /** Throws for a tool that would be skipped, or called without its dependencies or guards. */
  checkTools(): void {
    const providers = this.#withControllers();
    for (const provider of providers) {
      const { instance } = provider;
      const isFound = (tool: ToolMetadata): boolean =>
        providers.some((other) => other.instance === instance && toolsOf(other).includes(tool));
      if (!toolsOn(instance).every(isFound)) refuseFactory(provider);
      for (const { prototype, method } of toolsOf(provider)) {
        checkSingleton(provider);
        const targets = [prototype, instance].flatMap((owner) => [owner?.constructor, owner?.[method]]);
        if (targets.some((target) => typeof target === 'function' && Reflect.hasMetadata(GUARDS_KEY, target))) {
          refuse(
            provider,
            `has guards, which a call of the tool ${method}() would bypass. Move it to a class with none.`,
          );
        }
      }
    }
  }

  toolChangeHandlers(): ToolChangeHandler[] {
    const scanner = new MetadataScanner();
    return this.#withControllers().flatMap((provider) => {
      const instance: Record<string, (change: ToolChange) => unknown> = provider.instance;
      if (typeof instance !== 'object' || instance === null) return [];
      return scanner.getAllMethodNames(Object.getPrototypeOf(instance)).flatMap((method) => {
        const filter: { server?: string } | undefined = Reflect.getMetadata(TOOL_CHANGE_KEY, instance, method);
        if (!filter) return [];
        checkSingleton(provider);
        const handle = (change: ToolChange): unknown => instance[method]?.(change);
        return { name: `${String(provider.name)}.${method}`, server: filter.server, handle };
      });
    });
  }

  instances(): unknown[] {
    return this.#providers().flatMap((provider) => (isSingleton(provider) ? [provider.instance] : []));
  }

  /** In import order, so that a conflict over a tool name is resolved the same way at each start. */
  features(): McpFeatureOptions[] {
    return this.#providers()
      .filter(({ token }) => token === FEATURE)
      .map(({ instance }) => instance as McpFeatureOptions);
  }

  #providers(): NestProvider[] {
    return this.discovery.getProviders().filter(({ isAlias }) => !isAlias);
  }

  #withControllers(): NestProvider[] {
    return [...this.#providers(), ...this.discovery.getControllers()];
  }

  #find(method: PluginMethod): { provider: NestProvider; mark: PluginMetadata }[] {
    return this.#providers()
      .flatMap((provider) => {
        const mark = markOf(provider, method);
        return mark ? [{ provider, mark }] : [];
      })
      .sort((a, b) => a.mark.order - b.mark.order);
  }

  /** Merges the decorated plugins of one kind with those in the options, by `order`. */
  #around<Plugin, Method extends Exclude<PluginMethod, 'create'>>(
    given: Plugin | readonly Plugin[] | undefined,
    method: Method,
    adapt: (call: PluginMethods[Method]) => NoInfer<Plugin>,
  ): Plugin[] {
    const found = this.#find(method);
    const side = (isAfter: boolean): Plugin[] =>
      found
        .filter(({ mark }) => mark.order > 0 === isAfter)
        .map(({ provider }) => adapt((...args: unknown[]) => provider.instance[method](...args)));
    return side(false).concat(given ?? [], side(true));
  }
}

function markOn(candidate: unknown, method: PluginMethod): PluginMetadata | undefined {
  return typeof candidate === 'function' ? Reflect.getMetadata(PLUGIN_KEYS[method], candidate) : undefined;
}

/** The token counts too, so that a plugin which a test overrides with a mock is still a plugin. */
function markOf({ metatype, token, instance }: NestProvider, method: PluginMethod): PluginMetadata | undefined {
  return markOn(metatype ?? instance?.constructor, method) ?? markOn(token, method);
}

/** The token counts too, as for a plugin. A factory's instance does not, since it is not there at first. */
function toolsOf({ metatype, token, instance }: NestProvider): readonly ToolMetadata[] {
  const own = toolsOn(metatype ? metatype.prototype : instance);
  return own.length === 0 && typeof token === 'function' ? toolsOn(token.prototype) : own;
}

const isSingleton = (provider: NestProvider): boolean => provider.isDependencyTreeStatic() && !provider.isTransient;

function checkSingleton(provider: NestProvider): void {
  if (isSingleton(provider)) return;
  refuse(provider, 'must be a singleton, but it is transient or request-scoped, or depends on a request.');
}

function refuseFactory(provider: NestProvider): never {
  refuse(provider, 'is made by a factory, which hides its decorator. Use its class as the token.');
}

function refuse({ name }: NestProvider, problem: string): never {
  throw new PatchbayError('INVALID_CONFIG', `McpModule cannot use ${String(name)}: it ${problem}`);
}
