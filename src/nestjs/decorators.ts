import { SetMetadata } from '@nestjs/common';
import type { Interceptor, Middleware } from '../contracts/calls.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { TransportPlugin } from '../contracts/transport.js';
import { checkOptions, type Rules, rules } from '../support/options/check.js';

export interface McpPluginOptions {
  /** Lower comes first. By default 0, which is just before the plugins in the module's options. */
  readonly order?: number;
}

/** What an `@McpMiddleware()` provider implements. */
export interface McpMiddlewareProvider {
  use: Middleware;
}

/** What an `@McpInterceptor()` provider implements. */
export interface McpInterceptorProvider {
  intercept: Interceptor;
}

export type PluginMetadata =
  | { readonly method: 'create'; readonly type: string; readonly order: 0 }
  | { readonly method: 'requestConfirmation' | 'use' | 'intercept'; readonly order: number };

/** A class may be a plugin of several kinds, so each kind has a metadata key of its own. */
export const PLUGIN_KEYS = {
  create: 'mcp-patchbay:transport',
  requestConfirmation: 'mcp-patchbay:confirmation',
  use: 'mcp-patchbay:middleware',
  intercept: 'mcp-patchbay:interceptor',
} as const;
export const TOOL_CHANGE_KEY = 'mcp-patchbay:tool-change';

type DecoratorOf<Instance> = (target: abstract new (...dependencies: never[]) => Instance) => void;

function plugin<Instance>(mark: PluginMetadata): DecoratorOf<Instance> {
  return SetMetadata(PLUGIN_KEYS[mark.method], mark);
}

const PLUGIN_RULES: Rules<McpPluginOptions> = { order: rules.custom('a number', (value) => typeof value === 'number') };

function orderIn(options: McpPluginOptions): number {
  checkOptions('The decorator', options, PLUGIN_RULES);
  return options.order ?? 0;
}

/** Makes a provider the transport for servers of this `type`. */
export function McpTransport<Type extends string>(type: Type): DecoratorOf<Pick<TransportPlugin<Type>, 'create'>> {
  return plugin({ method: 'create', type, order: 0 });
}

/** Makes a provider a confirmation plugin. */
export function McpConfirmation(options: McpPluginOptions = {}): DecoratorOf<ConfirmationPlugin> {
  return plugin({ method: 'requestConfirmation', order: orderIn(options) });
}

/** Makes a provider's `use` method middleware around each tool call. */
export function McpMiddleware(options: McpPluginOptions = {}): DecoratorOf<McpMiddlewareProvider> {
  return plugin({ method: 'use', order: orderIn(options) });
}

/** Makes a provider's `intercept` method an interceptor around each request. */
export function McpInterceptor(options: McpPluginOptions = {}): DecoratorOf<McpInterceptorProvider> {
  return plugin({ method: 'intercept', order: orderIn(options) });
}

/** Calls a provider's or controller's method with each `ToolChange` of the injected `ClientManager`. */
export function OnToolChange(filter: { readonly server?: string } = {}): MethodDecorator {
  checkOptions('OnToolChange', filter, { server: rules.text });
  // The metadata goes on the prototype, since another decorator may replace the method's function.
  return (prototype, method) => Reflect.defineMetadata(TOOL_CHANGE_KEY, filter, prototype, method);
}
