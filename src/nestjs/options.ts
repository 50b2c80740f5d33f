import {
  type ConfigurableModuleAsyncOptions,
  ConfigurableModuleBuilder,
  type FactoryProvider,
  type ModuleMetadata,
} from '@nestjs/common';
import type { ServerConfigs } from '../contracts/config.js';
import type { ClientManagerOptions, StartOptions, TenantOptions } from '../contracts/options.js';
import { MANAGER_RULES, START_RULES } from '../support/options/tables.js';
import { type Rules, rules } from '../support/options/check.js';

export interface McpFeatureOptions<Servers = ServerConfigs> {
  readonly servers?: Servers;
  /** Paths or URLs. */
  readonly scripts?: readonly string[];
}

export interface McpFeatureAsyncOptions<Servers = ServerConfigs>
  extends Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<McpFeatureOptions<Servers>>, 'useFactory' | 'inject'> {}

export interface McpModuleOptions<
  Servers = ServerConfigs,
  Own = ServerConfigs,
  Shared = ServerConfigs,
  Exempt = ServerConfigs,
> extends ClientManagerOptions,
    McpFeatureOptions<Servers> {
  /** With `'strict'`, a server that cannot connect stops the application from starting. By default, `'lenient'`. */
  readonly mode?: 'strict' | 'lenient';
  readonly start?: StartOptions;
  /** Sets up the `TenantPool`. Its managers take the module's other manager options, unless they are given here. */
  readonly tenants?: TenantOptions<Own, Shared, Exempt>;
  /** How long tool calls and `pool.use` work in progress may go on at shutdown, in milliseconds. By default, 5000. */
  readonly shutdownTimeout?: number;
}

export const FEATURE_RULES: Rules<McpFeatureOptions> = { servers: rules.object, scripts: rules.textList };

export const MODULE_RULES: Rules<McpModuleOptions> = {
  ...MANAGER_RULES,
  ...FEATURE_RULES,
  mode: rules.oneOf(['strict', 'lenient']),
  start: rules.nested(START_RULES),
  // The pool checks its members.
  tenants: rules.object,
  shutdownTimeout: rules.wait,
};

export const FEATURE_ASYNC_RULES: Rules<McpFeatureAsyncOptions> = {
  imports: rules.any,
  inject: rules.any,
  useFactory: rules.required(rules.function),
};

export const ROOT_ASYNC_RULES: Rules<ConfigurableModuleAsyncOptions<McpModuleOptions>> = {
  ...FEATURE_ASYNC_RULES,
  useFactory: rules.function,
  useClass: rules.any,
  useExisting: rules.any,
  provideInjectionTokensFrom: rules.any,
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

/**
 * A provider for a test to override with configs by name, such as those of `fakeServers`. Each replaces the server of
 * that name, wherever the application declares it.
 */
export const MCP_FAKE_SERVERS = Symbol('McpFakeServers');

export const FEATURE = Symbol('McpFeature');
