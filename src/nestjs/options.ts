import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type FactoryProvider,
  type ModuleMetadata,
} from '@nestjs/common';
import type { ServerConfig } from '../contracts/config.js';
import type { ClientManagerOptions, StartOptions, TenantOptions } from '../contracts/options.js';
import { MANAGER_RULES, START_RULES } from '../support/option-rules.js';
import { ANY, FUNCTION, nested, OBJECT, oneOf, type Rules, required, TEXT_LIST, WAIT } from '../support/options.js';

export interface McpFeatureOptions {
  readonly servers?: Record<string, ServerConfig>;
  /** Paths or URLs. */
  readonly scripts?: readonly string[];
}

export interface McpFeatureAsyncOptions
  extends Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<McpFeatureOptions>, 'useFactory' | 'inject'> {}

export interface McpModuleOptions extends ClientManagerOptions, McpFeatureOptions {
  /** With `'strict'`, a server that cannot connect stops the application from starting. By default, `'lenient'`. */
  readonly mode?: 'strict' | 'lenient';
  readonly start?: StartOptions;
  /** Sets up the `TenantPool`. Its managers take the module's other manager options, unless they are given here. */
  readonly tenants?: TenantOptions;
  /** How long tool calls and `pool.use` work in progress may go on at shutdown, in milliseconds. By default, 5000. */
  readonly shutdownTimeout?: number;
}

export const FEATURE_RULES: Rules<McpFeatureOptions> = { servers: OBJECT, scripts: TEXT_LIST };

export const MODULE_RULES: Rules<McpModuleOptions> = {
  ...MANAGER_RULES,
  ...FEATURE_RULES,
  mode: oneOf(['strict', 'lenient']),
  start: nested(START_RULES),
  // The pool checks its members.
  tenants: OBJECT,
  shutdownTimeout: WAIT,
};

export const FEATURE_ASYNC_RULES: Rules<McpFeatureAsyncOptions> = {
  imports: ANY,
  inject: ANY,
  useFactory: required(FUNCTION),
};

export const ROOT_ASYNC_RULES: Rules<ConfigurableModuleAsyncOptions<McpModuleOptions>> = {
  ...FEATURE_ASYNC_RULES,
  useFactory: FUNCTION,
  useClass: ANY,
  useExisting: ANY,
  provideInjectionTokensFrom: ANY,
};

/** What the class in `forRootAsync`'s `useClass` or `useExisting` implements. */
export interface McpOptionsFactory {
  createMcpOptions(): McpModuleOptions | Promise<McpModuleOptions>;
}

export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } = new ConfigurableModuleBuilder<McpModuleOptions>({
  moduleName: 'Mcp',
})
  .setClassMethodName('forRoot')
  .setFactoryMethodName('createMcpOptions')
  .build();

/** The token under which each `forFeature` module holds its options. */
export const FEATURE = Symbol('McpFeature');
